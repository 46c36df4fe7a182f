#include "watch/coordinator.h"

#include "base/random.h"
#include "pmpi/failure.h"
#include "watch/describe.h"
#include "watch/sample.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Writing a flight record reads debug information, and uses a shared file system. */
#define WRITING_SECONDS 10.0

/* A rank that has stopped checking exits by itself after this long. */
#define EXIT_SECONDS 5.0

/* Ranks meet a mismatch in different calls, and the earliest of those has this long to be heard. */
#define NOTICE_SECONDS 0.05

/* The runtime cuts a failure's text, so only its start tells one failure from another. */
enum { PRINTED_TEXTS = 64, COMPARED_BYTES = 400 };

static struct {
    bool is_checking;
    double next_check, next_request;
    double exit_due; /* 0 unless the job is about to end */
    struct snapshot snapshot;

    /* How long the present stall had lasted when each of these was last done, or 0. */
    double warned, recorded, expired;
    bool has_told_of_deadlock;

    struct failure_notice notice;
    double notice_due; /* 0 if there is none */
    uint64_t printed[PRINTED_TEXTS];
    unsigned printed_count;
} coordinator;

/* The candidates are spread over the job, so that one failed node holds few of the first. */
static int candidate(int index)
{
    int bits = job.size > 1 ? 32 - __builtin_clz((unsigned)job.size - 1) : 0, rank = 0;

    if (index >> bits)
        return -1;
    for (int bit = 0; bit < bits; bit++)
        rank |= (index >> bit & 1) << (bits - 1 - bit);
    return rank;
}

bool coordinator_ask(struct query *query)
{
    for (int index = 0; (query->rank = candidate(index)) >= 0; index++) {
        if (query->rank >= job.size || !job_can_ask(query->rank))
            continue;
        sockets_ask(query, 1, ANSWER_SECONDS);
        if (query->presence == ANSWERED || query->presence == NOT_ASKED || query->rank == job.rank)
            break;
    }
    return query->presence == ANSWERED;
}

static bool has_answered(int rank)
{
    return coordinator.snapshot.ranks[rank].state;
}

static bool earlier_candidate_answers(void)
{
    for (int index = 0, rank; (rank = candidate(index)) != job.rank; index++)
        if (rank < job.size && has_answered(rank))
            return true;
    return false;
}

static void release_answers(struct query *queries, int count)
{
    for (int i = 0; queries && i < count; i++)
        free(queries[i].answer.data);
    free(queries);
}

static bool is_finalizing(int rank)
{
    const struct rank_view *view = &coordinator.snapshot.ranks[rank];

    return wait_count_of(view) > 0 && view->state->waits->call == CALL_FINALIZE;
}

static void tell(bool (*selects)(int rank), enum question question, const char *text,
                 double seconds)
{
    struct query *queries = calloc((size_t)job.size, sizeof *queries);
    int count = 0;

    for (int rank = 0; queries && rank < job.size; rank++)
        if (selects(rank) && (rank != job.rank || question != ASK_TO_EXIT))
            queries[count++] = (struct query){
                .rank = rank, .question = question, .data = text, .bytes = strlen(text)};
    sockets_ask(queries, count, seconds);
    release_answers(queries, count);
}

static bool was_printed(const char *text)
{
    uint64_t hash = hash_text(text, COMPARED_BYTES);

    for (int i = 0; i < PRINTED_TEXTS; i++)
        if (coordinator.printed[i] == hash)
            return true;
    return false;
}

static void note_printed(const char *text)
{
    coordinator.printed[coordinator.printed_count++ % PRINTED_TEXTS] =
        hash_text(text, COMPARED_BYTES);
}

static bool is_by_tutti(const struct wait_node *node, const struct dependency *dependency)
{
    return node->is_involved && node->stalled >= job.timeout / 2 && dependency->by_tutti;
}

/* Fails the communicators of Tutti's stalled collectives, or with no `text` only counts them. */
static int expire_collectives(const struct wait_graph *graph, const char *text)
{
    size_t most = (size_t)(graph->end_of_waits - job.size);
    struct query *queries = text ? calloc(most, sizeof *queries) : NULL;
    struct expiry *expiries = queries ? calloc(most, sizeof *expiries) : NULL;
    int count = 0;

    for (const struct wait_node *node = graph->nodes + job.size;
         node < graph->nodes + graph->end_of_waits; node++)
        for (uint32_t i = 0; i < node->wait->dependency_count; i++) {
            if (!is_by_tutti(node, &node->wait->dependencies[i]))
                continue;
            if (expiries) {
                expiries[count].group = node->wait->dependencies[i].group;
                strncpy(expiries[count].text, text, sizeof expiries->text - 1);
                queries[count] = (struct query){.rank = node->rank,
                                                .question = ASK_TO_EXPIRE,
                                                .data = &expiries[count],
                                                .bytes = sizeof *expiries};
            }
            count++;
            break;
        }
    if (expiries)
        sockets_ask(queries, count, ANSWER_SECONDS);
    release_answers(queries, count);
    free(expiries);
    return count;
}

/* The launcher may kill this rank as soon as one has exited. Any rank that had not heard by then
 * would take over, and blame those that are gone.
 *
 * The mpirun of Open MPI 4.1 may deadlock if a rank exits while another is in MPI_Finalize. So such
 * ranks go first, and the others stay until the launcher ends them or their time is up. */
static void end_job(void)
{
    bool (*exits_now)(int rank) = has_answered;

    for (int rank = 0; rank < job.size; rank++)
        if (is_finalizing(rank))
            exits_now = is_finalizing;
    tell(has_answered, ASK_TO_STOP_CHECKING, "", ANSWER_SECONDS);
    coordinator_stop_checking();
    tell(exits_now, ASK_TO_EXIT, "", ANSWER_SECONDS);
    if (exits_now(job.rank))
        _exit(EXIT_FAILURE);
}

/* Tutti's own collectives return an error first, since the program may recover from that. */
static void time_out(struct wait_graph *graph, double longest)
{
    char buffer[DIAGNOSIS_BYTES];
    struct text text = text_in(buffer, sizeof buffer);

    describe_stall(graph, job.timeout, INFINITY, TIMED_OUT, &text);

    bool can_return = coordinator.expired == 0 && expire_collectives(graph, NULL) > 0;
    if (!can_return)
        text_end_with(&text,
                      "\n  the call cannot be made to return, so TUTTI_TIMEOUT ends the job");
    print_long_error(buffer);
    note_printed(buffer);
    if (job.flight_folder)
        tell(has_answered, ASK_TO_RECORD, buffer, WRITING_SECONDS);
    if (!can_return) {
        end_job();
        return;
    }
    expire_collectives(graph, buffer);
    coordinator.expired = longest;
}

static void act(struct wait_graph *graph)
{
    double longest = 0, deadlocked = 0;

    for (int node = job.size; node < graph->end_of_waits; node++) {
        longest = longer(longest, graph->nodes[node].stalled);
        deadlocked = longer(deadlocked, graph->nodes[node].deadlocked);
    }
    if (longest < longer(coordinator.warned, longer(coordinator.recorded, coordinator.expired))) {
        coordinator.warned = coordinator.recorded = coordinator.expired = 0;
        coordinator.has_told_of_deadlock = false;
    }
    if (longest >= job.timeout) {
        if (coordinator.expired == 0 || longest >= coordinator.expired + RETURN_SECONDS)
            time_out(graph, longest);
        return;
    }

    bool is_new_deadlock = deadlocked >= DEADLOCK_SECONDS && !coordinator.has_told_of_deadlock;
    bool warns = is_new_deadlock || longest >= longer(job.warn_after, 2 * coordinator.warned);
    bool records =
        job.flight_folder && (warns || longest >= longer(RECORD_SECONDS, 2 * coordinator.recorded));
    if (!warns && !records)
        return;

    char buffer[DIAGNOSIS_BYTES];
    struct text text = text_in(buffer, sizeof buffer);
    describe_stall(graph, warns ? job.warn_after : RECORD_SECONDS, DEADLOCK_SECONDS, KEEPS_WAITING,
                   &text);
    if (warns) {
        print_long_error(buffer);
        coordinator.warned = longest;
        coordinator.has_told_of_deadlock |= deadlocked >= DEADLOCK_SECONDS;
    }
    if (records) {
        tell(has_answered, ASK_TO_RECORD, buffer, WRITING_SECONDS);
        coordinator.recorded = longest;
    }
}

static bool is_long(double wait_seconds)
{
    return wait_seconds >= 2 * job_check_interval();
}

static bool has_long_wait(const struct snapshot *snapshot)
{
    for (int rank = 0; rank < snapshot->size; rank++)
        for (int i = 0; i < wait_count_of(&snapshot->ranks[rank]); i++)
            if (is_long(snapshot->ranks[rank].state->waits[i].seconds))
                return true;
    return false;
}

static void check_job(void)
{
    struct wait_graph graph;

    if (!snapshot_take(&coordinator.snapshot))
        return;
    if (coordinator.exit_due != 0 || earlier_candidate_answers() ||
        !has_long_wait(&coordinator.snapshot)) {
        snapshot_release(&coordinator.snapshot);
        coordinator.is_checking = coordinator.has_told_of_deadlock = false;
        coordinator.warned = coordinator.recorded = coordinator.expired = 0;
        return;
    }
    if (wait_graph_build(&graph, &coordinator.snapshot))
        act(&graph);
    wait_graph_release(&graph);
}

void coordinator_check(void)
{
    coordinator.is_checking = true;
}

void coordinator_stop_checking(void)
{
    coordinator.exit_due = now() + EXIT_SECONDS;
}

struct payload coordinator_print(const struct failure_notice *notice)
{
    struct failure_notice *pending = &coordinator.notice;

    if (was_printed(notice->text))
        return (struct payload){calloc(1, 1), 1};
    if (coordinator.notice_due == 0) {
        *pending = *notice;
        coordinator.notice_due =
            now() + (notice->status == TUTTI_ERR_MISMATCH ? NOTICE_SECONDS : 0);
    } else if (notice->call.group == pending->call.group &&
               (int32_t)(notice->call.sequence - pending->call.sequence) < 0) {
        pending->call = notice->call;
    }
    return (struct payload){0};
}

static void add_mismatched_calls(const struct call_number *call, struct text *text)
{
    struct query *queries = calloc((size_t)job.size, sizeof *queries);
    int count = 0;

    for (int rank = 0; queries && rank < job.size; rank++)
        if (job_can_ask(rank))
            queries[count++] = (struct query){
                .rank = rank, .question = ASK_CALL, .data = call, .bytes = sizeof *call};
    sockets_ask(queries, count, ANSWER_SECONDS);
    describe_calls(queries, count, text);
    release_answers(queries, count);
}

/* The ranks that have met the failure stay in their calls until it is printed. */
static void add_failed_waits(uint64_t group, struct text *text)
{
    struct snapshot snapshot = {0};
    struct wait_graph graph = {0};

    if (snapshot_take(&snapshot) && wait_graph_build(&graph, &snapshot))
        describe_failed_waits(&graph, group, text);
    wait_graph_release(&graph);
    snapshot_release(&snapshot);
}

static void print_notice(void)
{
    const struct failure_notice notice = coordinator.notice;
    char buffer[DIAGNOSIS_BYTES];
    struct text text = text_in(buffer, sizeof buffer);
    int first_line = (int)strcspn(notice.text, "\n");

    text_add(&text, "%.*s", first_line, notice.text);
    if (notice.status == TUTTI_ERR_MISMATCH)
        add_mismatched_calls(&notice.call, &text);
    else if (notice.status == TUTTI_ERR_PEER_LOST)
        add_failed_waits(notice.call.group, &text);
    text_add(&text, "%s", notice.text + first_line);
    print_long_error(buffer);
    note_printed(notice.text);
    coordinator.notice_due = 0;
}

void coordinator_work(double longest_wait, double unchecked)
{
    double interval = job_check_interval();

    if (coordinator.exit_due != 0 && now() >= coordinator.exit_due)
        _exit(EXIT_FAILURE);
    if (coordinator.exit_due != 0)
        return;
    if (coordinator.notice_due != 0 && now() >= coordinator.notice_due)
        print_notice();
    if (is_long(longest_wait) && !coordinator.is_checking && now() >= coordinator.next_request &&
        unchecked > 2 * interval) {
        struct query query = {.question = ASK_TO_CHECK};

        coordinator_ask(&query);
        free(query.answer.data);
        coordinator.next_request = now() + 2 * interval;
    }
    if (coordinator.is_checking && now() >= coordinator.next_check) {
        check_job();
        coordinator.next_check = now() + interval;
    }
}

void coordinator_release(void)
{
    snapshot_release(&coordinator.snapshot);
}
