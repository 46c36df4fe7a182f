#include "engine/watch.h"

#include "base/error.h"
#include "comm/failure.h"
#include "comm/status_query.h"
#include "engine/gpu_work.h"
#include "engine/work.h"
#include "exec/executor.h"
#include "tutti_private.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define ROUTINE_INTERVAL 0.25

/* A longer gap between two looks at an operation means that the process was suspended. */
#define SUSPENSION_GAP 1.0

/* After a peer has destroyed the communicator, its last messages have this long to arrive, and the
 * program to end the operation in its own way. */
#define FREED_PEER_GRACE 3.0

/* A call that the program gives up sooner than this after its start has not stalled. */
#define SHORTEST_GIVEN_UP 1.5

/* A routine status query asks only the ranks that this one waits for. Some rank waits for any that
 * has died or made another call, so that is enough, and its cost does not grow with the job. But
 * that rank may have met the loss on another communicator, and left this call out. Then all ranks
 * are asked. */
enum { ROUTINE_PEERS = 32, MOST_SEARCHES = 3 };

enum { MOST_ADVISED = 8 };

/* What an operation is waiting in: its own call, or for one that has not started, an earlier one.
 */
struct subject {
    struct record record;
    uint64_t number;
    uint64_t sequence; /* 0 for a send or receive */
    int peer;
};

static bool is_behind_default_stream(const struct operation *operation)
{
    return operation->gpu && operation->gpu->backlog;
}

static struct subject subject_of(const struct operation *operation)
{
    const struct call *call = &operation->description.call;
    struct record own = record_called(call->collective, operation->caller);
    struct history history;

    if (operation_is_exchange(operation))
        return (struct subject){own, operation->sequence, 0, call->root};
    history_read(operation->comm->channel->own, &history);
    if (history.finished)
        return (struct subject){own, history.last + 1, history.last + 1, ALL_PEERS};
    return (struct subject){history_entry(&history, history.last), history.last, history.last,
                            ALL_PEERS};
}

static void describe_subject(struct operation *operation, struct subject subject, struct text *text)
{
    text_add(text, "%s #%" PRIu64, record_name(subject.record), subject.number);
    if (subject.peer != ALL_PEERS)
        text_add(text, " of rank %d with rank %d", operation->comm->team.rank, subject.peer);
    text_add(text, " on %s", comm_title(operation->comm).text);
    if (is_behind_default_stream(operation))
        text_add(text, ", which is behind other work on CUDA's default stream,");
}

void watch_raise_fault(struct operation *operation)
{
    char buffer[FAILURE_BYTES];
    struct text text = text_in(buffer, sizeof buffer);

    text_add(&text, "%s", operation->status == TUTTI_ERR_MISMATCH ? "mismatch in " : "");
    describe_subject(operation, subject_of(operation), &text);
    if (operation->status != TUTTI_ERR_MISMATCH)
        text_add(&text, " failed on rank %d",
                 comm_shown_rank(operation->comm, operation->comm->team.rank));
    text_add(&text, ": %s", error_text());
    failure_raise(operation->comm, operation->status, buffer);
}

static void advise(const struct operation *operation, const struct record *records, int count,
                   struct text *text)
{
    records_advise(records, count, operation->comm->world->settings.disable, text);
}

/* MPI libraries let a rank leave some calls before all have come, and some programs count on it. */
static void advise_on_stall(const struct operation *operation, struct subject subject,
                            struct text *text)
{
    enum collective collective = record_collective(subject.record);

    if (collective_is(collective, FROM_ROOT | TO_ROOT | VARIES | NEIGHBORS) || collective == SCAN ||
        collective == EXSCAN || subject.record.facts & RECORD_CREATES)
        advise(operation, &subject.record, 1, text);
}

static void describe_mismatch(struct operation *operation, uint64_t number, bool truncates,
                              struct text *text)
{
    text_add(text, "%s in call #%" PRIu64 " on %s: ",
             truncates && operation->caller != 0 ? TUTTI_PRIVATE_TRUNCATION : "mismatch", number,
             comm_title(operation->comm).text);
}

/* For a mismatch that only `finding` tells of. */
static void raise_finding(struct operation *operation, struct subject subject, const char *finding)
{
    char buffer[FAILURE_BYTES];
    struct text text = text_in(buffer, sizeof buffer);
    int sender = 0, receiver = 0;
    size_t sent = 0, expected = 0;

    /* NOLINTNEXTLINE(cert-err34-c): the text is Tutti's own, and any other leaves the zeros */
    bool is_size = sscanf(finding, SIZE_MISMATCH_FORMAT, &sender, &sent, &receiver, &expected) == 4;
    describe_mismatch(operation, subject.number, sent > expected, &text);
    text_add(&text, "in %s, ", record_name(subject.record));
    if (is_size && operation->caller != 0)
        text_add(&text, SIZE_MISMATCH_FORMAT, comm_shown_rank(operation->comm, sender), sent,
                 comm_shown_rank(operation->comm, receiver), expected);
    else
        text_add(&text, "%s", finding);
    advise(operation, &subject.record, 1, &text);
    failure_raise(operation->comm, TUTTI_ERR_MISMATCH, buffer);
}

void watch_raise_own_mismatch(struct operation *operation)
{
    const tutti_comm *comm = operation->comm;
    struct subject subject = {
        .record = record_called(operation->description.call.collective, operation->caller),
        .number = (atomic_load(&engine_of(comm)->queued) > 0 ? engine_of(comm)->last_number
                                                             : comm->sequence) +
                  1};

    raise_finding(operation, subject, error_text());
}

static void raise_mismatch(struct operation *operation, const struct status_query *status_query)
{
    uint64_t sequence = status_query ? status_query_first_difference(status_query) : 0;
    const char *first_mismatch = operation->watch.first_mismatch;

    if (sequence == 0) {
        raise_finding(operation, subject_of(operation),
                      first_mismatch ? first_mismatch : "the ranks' calls differ");
        return;
    }
    char buffer[FAILURE_BYTES];
    struct text text = text_in(buffer, sizeof buffer);
    struct record calls[MOST_ADVISED];

    describe_mismatch(operation, sequence, status_query_finds_truncation(status_query, sequence),
                      &text);
    status_query_describe_difference(status_query, sequence, &text);
    advise(operation, calls, status_query_list_calls(status_query, sequence, calls, MOST_ADVISED),
           &text);
    failure_raise(operation->comm, TUTTI_ERR_MISMATCH, buffer);
}

static void raise_timeout(struct operation *operation, const struct status_query *status_query)
{
    char buffer[FAILURE_BYTES];
    struct text text = text_in(buffer, sizeof buffer);
    struct subject subject = subject_of(operation);

    describe_subject(operation, subject, &text);
    text_add(&text, " timed out after %g s", atomic_load(&operation->watch.limit));
    if (status_query)
        status_query_describe_missing(status_query, subject.sequence, subject.peer, &text);
    advise_on_stall(operation, subject, &text);
    failure_raise(operation->comm, TUTTI_ERR_TIMEOUT, buffer);
    work_fail_comms(operation->work, TUTTI_ERR_TIMEOUT, buffer);
}

/* Only an operation that would otherwise wait for ever gives up on a rank that has left. */
static bool describe_freed_peer(struct operation *operation,
                                const struct status_query *status_query, struct subject subject,
                                double time, struct text *text)
{
    struct watch *watch = &operation->watch;
    bool is_arriving = operation->state == OPERATION_RUNNING && operation->path == BY_TRANSFER &&
                       !operation->transfer.sending && operation->transfer.begun;

    if (is_arriving ||
        !status_query_describe_freed(status_query, subject.sequence, subject.peer, text))
        return false;
    if (watch->peer_freed_at == 0)
        watch->peer_freed_at = time;
    return isinf(atomic_load(&watch->deadline)) && time > watch->peer_freed_at + FREED_PEER_GRACE;
}

static bool raise_loss(struct operation *operation, const struct status_query *status_query,
                       double time)
{
    char buffer[FAILURE_BYTES];
    struct text text = text_in(buffer, sizeof buffer);
    struct subject subject = subject_of(operation);

    describe_subject(operation, subject, &text);
    text_add(&text, " cannot finish");
    if (!status_query_describe_lost(status_query, subject.sequence, subject.peer, &text)) {
        if (!describe_freed_peer(operation, status_query, subject, time, &text))
            return false;
        advise_on_stall(operation, subject, &text);
    }
    failure_raise(operation->comm, TUTTI_ERR_PEER_LOST, buffer);
    return true;
}

/* Of the ranks of a node that wait in one collective, the first to get here prints the warning. */
static bool claim_warning(const struct operation *operation, double waited)
{
    uint64_t mark =
        operation->sequence << 8 | (uint64_t)(63 - __builtin_clzll((uint64_t)(waited * 1e3) + 1));
    _Atomic uint64_t *warned = &operation->comm->channel->peers[0].slot->warned;
    uint64_t last = atomic_load(warned);

    return operation_is_exchange(operation) || is_behind_default_stream(operation) ||
           (last < mark && atomic_compare_exchange_strong(warned, &last, mark));
}

static void print_warning(struct operation *operation, const struct status_query *status_query,
                          double time)
{
    char buffer[ERROR_BYTES];
    struct text text = text_in(buffer, sizeof buffer);
    struct subject subject = subject_of(operation);

    describe_subject(operation, subject, &text);
    text_add(&text, " has waited %.3g s, and keeps waiting", time - operation->watch.started);
    status_query_describe_missing(status_query, subject.sequence, subject.peer, &text);
    advise_on_stall(operation, subject, &text);
    warn("%s", buffer);
    operation->watch.has_record = operation->comm->world->settings.flight_recorder[0];
    if (operation->watch.has_record)
        failure_write_record(operation->comm, buffer);
}

static void drop_status_query(struct watch *watch)
{
    status_query_free(watch->status_query);
    watch->status_query = NULL;
    watch->purpose = NO_PURPOSE;
}

static void start_status_query(struct operation *operation, enum purpose purpose)
{
    struct watch *watch = &operation->watch;
    int awaited[ROUTINE_PEERS];
    int count = operation_awaited(operation, awaited, ROUTINE_PEERS);
    bool asks_all = purpose != ROUTINE && !(operation_is_exchange(operation) && count > 0);

    drop_status_query(watch);
    watch->status_query = status_query_start(operation->comm, asks_all ? NULL : awaited, count);
    if (watch->status_query)
        watch->purpose = purpose;
    else if (purpose == MISMATCH)
        raise_mismatch(operation, NULL);
    else if (purpose == EXPIRY)
        raise_timeout(operation, NULL);
}

static void conclude(struct operation *operation, double time)
{
    struct watch *watch = &operation->watch;
    const struct status_query *status_query = watch->status_query;
    bool differs =
        !operation_is_exchange(operation) && status_query_first_difference(status_query) > 0;

    if (differs && watch->purpose == ROUTINE) {
        start_status_query(operation, MISMATCH);
        return;
    }
    if (differs || watch->purpose == MISMATCH)
        raise_mismatch(operation, status_query);
    else if (raise_loss(operation, status_query, time))
        ;
    else if (watch->purpose == EXPIRY && time >= atomic_load(&watch->deadline))
        raise_timeout(operation, status_query);
    else if (watch->purpose == WARNING)
        print_warning(operation, status_query, time);

    bool searches = watch->purpose == ROUTINE && !operation_is_exchange(operation) &&
                    watch->searches < MOST_SEARCHES &&
                    status_query_saw_loss(status_query, subject_of(operation).sequence);
    drop_status_query(watch);
    watch->next_routine = time + ROUTINE_INTERVAL;
    if (searches && channel_failure(operation->comm->channel) == TUTTI_OK) {
        watch->searches++;
        start_status_query(operation, SEARCH);
    }
}

void watch_set_deadline(struct watch *watch, double time, double seconds)
{
    atomic_store(&watch->limit, seconds);
    atomic_store(&watch->deadline, time + seconds);
}

static void begin(struct operation *operation, double time)
{
    struct watch *watch = &operation->watch;

    if (atomic_load(&watch->deadline) == 0)
        watch_set_deadline(watch, time, operation->comm->timeout);
    watch->started = watch->last_time = time;
    watch->next_routine = time + ROUTINE_INTERVAL;
    watch->warn_after = operation->comm->world->settings.warn_after;
}

void watch_suspect_mismatch(struct operation *operation)
{
    if (operation->watch.started == 0)
        begin(operation, now());
    operation->watch.first_mismatch = strdup(error_text());
    start_status_query(operation, MISMATCH);
}

/* A rank of another node counts as late until the first of its messages is here. */
static int find_late_rank(const struct operation *operation)
{
    const struct channel *channel = operation->comm->channel;

    for (int local = 0; local < channel->size; local++)
        if (atomic_load(&channel->peers[local].slot->position) / 2 < operation->sequence)
            return channel->peers[local].comm_rank;
    return operation->path == BY_PLAN ? executor_first_awaited(engine_of(operation->comm)->executor)
                                      : -1;
}

/* This is for libnccl's report. The interposer compares the ranks' times of arrival instead, which
 * needs a moment at which all ranks end together. */
static void count_lateness(struct operation *operation, double seconds)
{
    tutti_comm *comm = operation->comm;
    int rank = find_late_rank(operation);

    if (rank < 0)
        return;
    spin_lock(&comm->lock);
    comm->lateness += seconds;
    comm->late_rank = rank;
    spin_unlock(&comm->lock);
}

/* A failed operation waits only for a peer's kernel, or for UCX. */
static void watch_failing(struct operation *operation, double time)
{
    struct watch *watch = &operation->watch;
    const struct channel *channel = operation->comm->channel;
    int peer = -1;

    if (time <= operation->failure_seen + 1 || watch->warn_after == 0)
        return;
    int writer = channel_writer(channel);
    if (writer >= 0)
        warn("%s has failed, but the error waits for the GPU kernel of rank %d to end",
             comm_title(operation->comm).text, channel->peers[writer].comm_rank);
    else if (operation_awaited(operation, &peer, 1) > 0)
        warn("%s has failed, but the error waits for a transfer with rank %d, which has stalled",
             comm_title(operation->comm).text, peer);
    if (writer >= 0 || peer >= 0)
        watch->warn_after = 0;
}

static enum purpose what_is_due(struct operation *operation, double time)
{
    struct watch *watch = &operation->watch;

    if (time >= atomic_load(&watch->deadline))
        return EXPIRY;
    if ((operation->state != OPERATION_RUNNING && !is_behind_default_stream(operation)) ||
        watch->purpose >= WARNING)
        return NO_PURPOSE;
    double gives_up_at = atomic_load(&operation->comm->gives_up_at);
    if (time >= gives_up_at && gives_up_at >= watch->started + SHORTEST_GIVEN_UP &&
        isfinite(watch->warn_after)) {
        atomic_store(&operation->comm->gives_up_at, 0);
        watch->warn_after = gives_up_at - watch->started;
    }
    if (time >= watch->started + watch->warn_after) {
        double threshold = watch->warn_after;

        watch->warn_after = 2 * (time - watch->started) + ROUTINE_INTERVAL;
        if ((!operation->comm->is_watched || is_behind_default_stream(operation)) &&
            claim_warning(operation, threshold))
            return WARNING;
    }
    return time >= watch->next_routine && !is_behind_default_stream(operation) ? ROUTINE
                                                                               : NO_PURPOSE;
}

/* The first SUSPENSION_GAP of each gap counts, so a deadline passes however rare the looks are. One
 * that was set since the last look has lost only the time since then. */
static void discount_suspension(struct watch *watch, double time)
{
    double lost = time - watch->last_time - SUSPENSION_GAP;
    double deadline = atomic_load(&watch->deadline);

    if (lost <= 0)
        return;
    if (watch->started != 0)
        watch->started += lost;
    if (deadline == 0 || isinf(deadline))
        return;
    double set_at = deadline - atomic_load(&watch->limit);
    if (set_at > watch->last_time)
        lost -= set_at - watch->last_time;
    if (lost > 0)
        atomic_compare_exchange_strong(&watch->deadline, &deadline, deadline + lost);
}

void watch_operation(struct operation *operation, double time)
{
    struct watch *watch = &operation->watch;
    tutti_comm *comm = operation->comm;

    discount_suspension(watch, time);
    if (watch->started == 0)
        begin(operation, time);
    atomic_store_explicit(&comm->channel->node_rank->control->last_seen, time,
                          memory_order_relaxed);
    if (comm->world->settings.report[0] && operation->caller == 0 &&
        operation->state == OPERATION_RUNNING && !operation_is_exchange(operation))
        count_lateness(operation, time - watch->last_time);
    watch->last_time = time;
    if (operation->gpu)
        gpu_work_watch(operation, time);

    if (operation->state == OPERATION_FAILING)
        watch_failing(operation, time);
    if (channel_failure(comm->channel) != TUTTI_OK)
        return;
    enum purpose due = what_is_due(operation, time);
    if (due > watch->purpose)
        start_status_query(operation, due);
    if (watch->status_query && status_query_poll(watch->status_query, time))
        conclude(operation, time);
}

void watch_end(struct operation *operation)
{
    struct watch *watch = &operation->watch;

    /* The record of a stall that has passed would be taken for that of a later failure. */
    if (watch->has_record && channel_failure(operation->comm->channel) == TUTTI_OK)
        failure_remove_record(operation->comm);
    watch->has_record = false;
    drop_status_query(watch);
    free(watch->first_mismatch);
    watch->first_mismatch = NULL;
}
