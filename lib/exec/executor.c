/* Runs up to WINDOW segments at once, so that the steps within and between nodes overlap.
 *
 * The ranks of a node must take node steps in the same order, whatever the network does. The nth
 * node step of segment s has the turn s + n * LAG, so the first steps run LAG segments ahead of the
 * second. In a plan by blocks, all node steps of segment s have the turn s. */
#include "exec/executor.h"

#include "base/error.h"
#include "exec/plan_cache.h"
#include "exec/preparation.h"
#include "exec/segments.h"

#include <stdlib.h>

enum { WINDOW = SEGMENTS_AT_ONCE, LAG = 2 };
_Static_assert(LAG < WINDOW, "the segment that has the next turn must be in the window");

/* At these intervals of calls and of segments, a sender waits for its receivers. */
enum { CALLS_BETWEEN_PACING = 128, SEGMENTS_BETWEEN_PACING = 8 };

struct running_segment {
    struct segment segment;
    struct plan_run run;
    struct cached_plan *plan;
    bool plan_done, done; /* the plan has finished; the output is also stored */
};

struct executor {
    tutti_comm *comm;
    const struct algorithm *algorithm;
    struct segmentation segmentation;
    struct preparation preparation;
    size_t started, retired; /* segments */
    uint64_t activity;
    bool has_received;
    struct running_segment running[WINDOW];
    struct plan_cache plans;
};

tutti_status executor_start(struct executor **cached, tutti_comm *comm, const struct call *call)
{
    const struct team *team = &comm->team;
    struct segment whole = {0};

    if (!*cached && !(*cached = calloc(1, sizeof **cached)))
        return fail(TUTTI_ERR_NO_MEMORY, "no memory to run a plan");
    struct executor *executor = *cached;
    executor->comm = comm;
    executor->segmentation = (struct segmentation){.comm = comm, .call = call, .width = SIZE_MAX};
    executor->started = executor->retired = 0;
    executor->has_received = false;

    tutti_status status = segment_shape(&whole, &executor->segmentation, 0);
    if (status != TUTTI_OK)
        return status;
    bool flat = !node_coll_fits(whole.shape.unit, team->largest_node, comm->channel->chunk);
    executor->algorithm = algorithm_choose(team, &whole.shape, &comm->world->forced, flat);
    segmentation_choose(
        &executor->segmentation,
        algorithm_segment(executor->algorithm, team, &whole.shape, comm->world->settings.segment));
    status = preparation_start(&executor->preparation, comm, executor->algorithm, &whole.shape);
    segment_release(&whole);
    return status;
}

/* Returns whether the received output is not read again, and is too large to stay in the cache. */
static bool is_large_result(const struct executor *executor)
{
    const struct call *call = executor->segmentation.call;

    return collective_is(call->collective, SPLIT_OUTPUT) &&
           collective_is(call->collective, SPLIT_INPUT | TO_ROOT) &&
           call->output.whole.bytes > executor->comm->channel->node_rank->tuning.bypass_bytes;
}

static tutti_status start_segment(struct executor *executor)
{
    size_t index = executor->started++;
    struct running_segment *running = &executor->running[index % WINDOW];
    const struct segmentation *segmentation = &executor->segmentation;

    running->plan_done = running->done = false;
    running->plan = NULL;
    running->run = (struct plan_run){
        .comm = executor->comm,
        .reducer = segmentation->call->reducer,
        .queue = segmentation->call->queue,
        .segment = (uint32_t)index,
        .bypass = is_large_result(executor),
        .paced = executor->comm->sequence % CALLS_BETWEEN_PACING == 0 ||
                 (index + 1) % SEGMENTS_BETWEEN_PACING == 0,
    };
    tutti_status status = segment_shape(&running->segment, segmentation,
                                        index == 0 ? 0 : index * segmentation->width);
    preparation_apply(&executor->preparation, &running->segment.shape);
    if (status == TUTTI_OK)
        status = plan_cache_take(&executor->plans, executor->algorithm, &executor->comm->team,
                                 &running->segment.shape, &running->plan);
    preparation_release(&executor->preparation);
    if (status != TUTTI_OK)
        return status;
    running->run.plan = &running->plan->plan;
    status = segment_load(&running->segment, segmentation, &running->run);
    return status == TUTTI_OK ? plan_run_start(&running->run) : status;
}

static void retire_segment(struct executor *executor)
{
    struct running_segment *running = &executor->running[executor->retired++ % WINDOW];

    executor->activity += running->run.activity;
    plan_run_release(&running->run);
    segment_release(&running->segment);
    if (running->plan)
        plan_cache_give(running->plan);
}

/* Lets the segment with the earliest turn take its node step. A segment that has not started yet
 * may have a node step whose turn is the segment's index. */
static void grant_node_turn(struct executor *executor)
{
    size_t best_turn =
        executor->started < executor->segmentation.count ? executor->started : SIZE_MAX;
    struct plan_run *best = NULL;

    for (size_t index = executor->retired; index < executor->started; index++) {
        struct plan_run *run = &executor->running[index % WINDOW].run;

        if (run->node_steps_done == run->node_steps)
            continue;
        size_t turn = index + (run->plan->by_blocks ? 0 : (size_t)run->node_steps_done * LAG);
        if (turn < best_turn || (turn == best_turn && !best)) {
            best_turn = turn;
            best = run;
        }
    }
    if (best)
        best->may_enter_node = true;
}

static tutti_status advance_segment(struct executor *executor, struct running_segment *running)
{
    bool idle = false;
    tutti_status status = segment_poll(&running->segment, &executor->segmentation, &idle);

    for (int before = -1; status == TUTTI_OK && idle && !running->plan_done &&
                          running->run.node_steps_done != before;) {
        before = running->run.node_steps_done;
        grant_node_turn(executor);
        status = plan_run_advance(&running->run, &running->plan_done);
        if (running->plan_done)
            status = segment_store(&running->segment, &executor->segmentation);
    }
    running->done = running->plan_done && running->segment.copy_count == 0;
    executor->has_received |= running->run.has_received;
    return status;
}

/* No segment overtakes one that a GPU is still loading. In an in-place reduce-scatter, its result
 * could overwrite the input of that one. */
static tutti_status advance_segments(struct executor *executor)
{
    for (size_t index = executor->retired; index < executor->started; index++) {
        struct running_segment *running = &executor->running[index % WINDOW];
        tutti_status status = advance_segment(executor, running);

        if (status != TUTTI_OK || (running->segment.copy_count > 0 && !running->plan_done))
            return status;
    }
    return TUTTI_OK;
}

static bool has_open_transfers(const struct executor *executor)
{
    for (size_t index = executor->retired; index < executor->started; index++)
        if (executor->running[index % WINDOW].run.open_transfers > 0)
            return true;
    return false;
}

tutti_status executor_advance(struct executor *executor, bool *done)
{
    tutti_status status = TUTTI_OK;

    if (executor->preparation.is_running) {
        status = preparation_advance(&executor->preparation);
        if (status != TUTTI_OK || executor->preparation.is_running)
            return status;
    }
    if (has_open_transfers(executor))
        executor->activity += p2p_progress();
    /* Segments start one at a time, so that the first is in flight while the next is loaded. */
    if (executor->started < min_size(executor->segmentation.count, executor->retired + WINDOW))
        status = start_segment(executor);
    if (status == TUTTI_OK)
        status = advance_segments(executor);
    while (status == TUTTI_OK && executor->retired < executor->started &&
           executor->running[executor->retired % WINDOW].done)
        retire_segment(executor);
    *done = status == TUTTI_OK && executor->retired == executor->segmentation.count;
    return status;
}

bool executor_abandon(struct executor *executor, bool force)
{
    bool quiet = preparation_abandon(&executor->preparation);

    for (size_t index = executor->retired; index < executor->started; index++)
        quiet &= plan_run_abandon(&executor->running[index % WINDOW].run, force);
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
        activity += executor->running[index % WINDOW].run.activity + 1;
    return activity;
}

static int list_peers(const struct executor *executor, bool senders_only, int *ranks, int limit)
{
    int count = 0;

    for (size_t index = executor->retired; index < executor->started; index++) {
        const struct plan_run *run = &executor->running[index % WINDOW].run;

        for (int open = 0; open < run->transfer_count && count < limit; open++)
            if (!run->transfers[open].done && !(senders_only && run->transfers[open].sending))
                ranks[count++] = transfer_peer(&run->transfers[open]);
    }
    return count;
}

int executor_awaited(const struct executor *executor, int *ranks, int limit)
{
    return executor ? list_peers(executor, false, ranks, limit) : 0;
}

int executor_first_awaited(const struct executor *executor)
{
    int rank = -1;

    if (!executor->has_received)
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
