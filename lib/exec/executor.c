/* Runs up to WINDOW segments at once, so that the stages in and between nodes overlap.
 *
 * The ranks of a node must take node steps in one order, whatever the network does. The nth node
 * step of segment s has the turn s + n * LAG: the first steps run LAG segments ahead of the second.
 * In a plan by blocks, all have the turn s.
 */
#include "exec/executor.h"

#include "base/error.h"
#include "exec/plan_cache.h"
#include "exec/preparation.h"
#include "exec/segments.h"

#include <stdlib.h>

enum { WINDOW = SEGMENTS_AT_ONCE, LAG = 2 };
_Static_assert(LAG < WINDOW, "a turn must come");

/* Every so many calls, and segments, a sender waits for its receivers. */
enum { CALLS_BETWEEN_PACING = 128, SEGMENTS_BETWEEN_PACING = 8 };

struct running_segment {
    struct piece piece;
    struct pass pass;
    struct cached_plan *plan;
    bool passed, done; /* its plan is over; and its output is stored */
};

struct executor {
    tutti_comm *comm;
    const struct algorithm *algorithm;
    struct cutting cutting;
    struct prelude prelude;
    size_t started, retired; /* segments */
    uint64_t activity;
    bool heard;
    struct running_segment running[WINDOW];
    struct plan_cache plans;
};

tutti_status executor_start(struct executor **kept, tutti_comm *comm, const struct call *call)
{
    const struct team *team = &comm->team;
    struct piece whole = {0};

    if (!*kept && !(*kept = calloc(1, sizeof **kept)))
        return fail(TUTTI_ERR_NO_MEMORY, "no memory to run a plan");
    struct executor *executor = *kept;
    executor->comm = comm;
    executor->cutting = (struct cutting){.comm = comm, .call = call, .width = SIZE_MAX};
    executor->started = executor->retired = 0;
    executor->heard = false;

    tutti_status status = piece_shape(&whole, &executor->cutting, 0);
    if (status != TUTTI_OK)
        return status;
    bool flat = !stage_fits(whole.shape.unit, team->largest_node, comm->channel->chunk);
    executor->algorithm = algorithm_choose(team, &whole.shape, &comm->world->forced, flat);
    cutting_choose(&executor->cutting, algorithm_segment(executor->algorithm, team, &whole.shape,
                                                         comm->world->settings.segment));
    status = prelude_start(&executor->prelude, comm, call, executor->algorithm, &whole.shape,
                           executor->cutting.count);
    piece_release(&whole);
    return status;
}

/* Whether what arrives in the output is not read again, and is too large to stay in the cache. */
static bool is_large_result(const struct executor *executor)
{
    const struct call *call = executor->cutting.call;

    return collective_is(call->collective, SPLIT_OUTPUT) &&
           collective_is(call->collective, SPLIT_INPUT | TO_ROOT) &&
           call->output.whole.bytes > executor->comm->channel->seat->tuning.bypass_bytes;
}

static tutti_status start_segment(struct executor *executor)
{
    size_t index = executor->started++;
    struct running_segment *work = &executor->running[index % WINDOW];
    const struct cutting *cutting = &executor->cutting;

    work->passed = work->done = false;
    work->plan = NULL;
    work->pass = (struct pass){
        .comm = executor->comm,
        .reducer = cutting->call->reducer,
        .segment = (uint32_t)index,
        .bypass = is_large_result(executor),
        .paced = executor->comm->sequence % CALLS_BETWEEN_PACING == 0 ||
                 (index + 1) % SEGMENTS_BETWEEN_PACING == 0,
    };
    tutti_status status =
        piece_shape(&work->piece, cutting, index == 0 ? 0 : index * cutting->width);
    prelude_inform(&executor->prelude, &work->piece.shape);
    if (status == TUTTI_OK)
        status = plan_cache_take(&executor->plans, executor->algorithm, &executor->comm->team,
                                 &work->piece.shape, &work->plan);
    prelude_release(&executor->prelude);
    if (status != TUTTI_OK)
        return status;
    work->pass.plan = &work->plan->plan;
    status = piece_load(&work->piece, cutting, &work->pass);
    return status == TUTTI_OK ? pass_start(&work->pass) : status;
}

static void retire_segment(struct executor *executor)
{
    struct running_segment *work = &executor->running[executor->retired++ % WINDOW];

    executor->activity += work->pass.activity;
    pass_release(&work->pass);
    piece_release(&work->piece);
    if (work->plan)
        plan_cache_give(work->plan);
}

/* A segment that has not started yet may have a node step with the turn of its own number. */
static void grant_node_turn(struct executor *executor)
{
    size_t best_turn = executor->started < executor->cutting.count ? executor->started : SIZE_MAX;
    struct pass *best = NULL;

    for (size_t index = executor->retired; index < executor->started; index++) {
        struct pass *pass = &executor->running[index % WINDOW].pass;

        if (pass->node_steps_done == pass->node_steps)
            continue;
        size_t turn = index + (pass->plan->by_blocks ? 0 : (size_t)pass->node_steps_done * LAG);
        if (turn < best_turn || (turn == best_turn && !best)) {
            best_turn = turn;
            best = pass;
        }
    }
    if (best)
        best->may_enter_node = true;
}

static tutti_status advance_segment(struct executor *executor, struct running_segment *work)
{
    bool settled = false;
    tutti_status status = piece_settle(&work->piece, &settled);

    for (int before = -1;
         status == TUTTI_OK && settled && !work->passed && work->pass.node_steps_done != before;) {
        before = work->pass.node_steps_done;
        grant_node_turn(executor);
        status = pass_advance(&work->pass, &work->passed);
        if (work->passed)
            status = piece_store(&work->piece, &executor->cutting);
    }
    work->done = work->passed && !work->piece.queue;
    executor->heard |= work->pass.heard;
    return status;
}

/* None overtakes one that a GPU is still loading: in a reduce-scatter in place, its result may land
 * on the input of that one. */
static tutti_status advance_segments(struct executor *executor)
{
    for (size_t index = executor->retired; index < executor->started; index++) {
        struct running_segment *work = &executor->running[index % WINDOW];
        tutti_status status = advance_segment(executor, work);

        if (status != TUTTI_OK || (work->piece.queue && !work->passed))
            return status;
    }
    return TUTTI_OK;
}

static bool has_open_transfers(const struct executor *executor)
{
    for (size_t index = executor->retired; index < executor->started; index++)
        if (executor->running[index % WINDOW].pass.open_transfers > 0)
            return true;
    return false;
}

tutti_status executor_advance(struct executor *executor, bool *done)
{
    tutti_status status = TUTTI_OK;

    if (executor->prelude.state != PRELUDE_OVER) {
        status = prelude_advance(&executor->prelude);
        if (status != TUTTI_OK || executor->prelude.state != PRELUDE_OVER)
            return status;
        executor->cutting.call = executor->prelude.call;
    }
    if (has_open_transfers(executor))
        executor->activity += mail_progress();
    /* One at a time, so that the first is on its way while the next is loaded. */
    if (executor->started < min_size(executor->cutting.count, executor->retired + WINDOW))
        status = start_segment(executor);
    if (status == TUTTI_OK)
        status = advance_segments(executor);
    while (status == TUTTI_OK && executor->retired < executor->started &&
           executor->running[executor->retired % WINDOW].done)
        retire_segment(executor);
    if (status == TUTTI_OK && executor->cutting.unpacker)
        status = unpacker_advance(&executor->cutting.unpacker);
    *done = status == TUTTI_OK && executor->retired == executor->cutting.count &&
            !executor->cutting.unpacker;
    return status;
}

bool executor_recall(const struct executor *executor, bool force)
{
    bool quiet = true;

    for (size_t index = executor->retired; index < executor->started; index++) {
        const struct pass *pass = &executor->running[index % WINDOW].pass;

        for (int open = 0; open < pass->transfer_count; open++)
            quiet &= transfer_recall(&pass->transfers[open], force);
    }
    return quiet;
}

bool executor_abandon(struct executor *executor, bool force)
{
    bool quiet = unpacker_abandon(&executor->cutting.unpacker);

    quiet &= prelude_abandon(&executor->prelude);
    for (size_t index = executor->retired; index < executor->started; index++)
        quiet &= pass_abandon(&executor->running[index % WINDOW].pass, force);
    while (quiet && executor->retired < executor->started)
        retire_segment(executor);
    return quiet;
}

const char *executor_algorithm(const struct executor *executor)
{
    return algorithm_name(executor->algorithm);
}

uint64_t executor_activity(const struct executor *executor)
{
    uint64_t activity = executor->activity;

    for (size_t index = executor->retired; index < executor->started; index++)
        activity += executor->running[index % WINDOW].pass.activity + 1;
    return activity;
}

static int list_peers(const struct executor *executor, bool senders_only, int *ranks, int limit)
{
    int count = 0;

    for (size_t index = executor->retired; index < executor->started; index++) {
        const struct pass *pass = &executor->running[index % WINDOW].pass;

        for (int open = 0; open < pass->transfer_count && count < limit; open++)
            if (!pass->transfers[open].done && !(senders_only && pass->transfers[open].sending))
                ranks[count++] = transfer_peer(&pass->transfers[open]);
    }
    return count;
}

int executor_awaited(const struct executor *executor, int *ranks, int limit)
{
    return executor ? list_peers(executor, false, ranks, limit) : 0;
}

int executor_unheard(const struct executor *executor)
{
    int rank = -1;

    if (!executor->heard)
        list_peers(executor, true, &rank, 1);
    return rank;
}

void executor_forget_plans(struct executor *executor)
{
    if (executor)
        plan_cache_forget(&executor->plans);
}

void executor_destroy(struct executor *executor)
{
    if (executor)
        plan_cache_release(&executor->plans);
    free(executor);
}
