/* Scenarios in which a rank is absent, wrong or gone. They are for three processes or more. */
#include "ranks.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

/* Returns once the processes that `come` have called, and have had time to reach the listener. */
static tutti_work *start_rank(bool comes, int size, int rank, tutti_comm **comm)
{
    tutti_unique_id id = share_id(0);
    tutti_work *work = NULL;

    if (comes) {
        OK(tutti_group_start());
        OK(tutti_comm_init_rank(size, &id, rank, NULL, comm));
        OK(tutti_group_end(&work));
    }
    meet();
    usleep(300000);
    return work;
}

static void expect_end(tutti_work *work, tutti_comm *comm, tutti_status status, const char *text)
{
    if (!work)
        return;
    TUTTI_FAILS(tutti_work_wait(work, TUTTI_KEEP_TIMEOUT), status, text);
    TUTTI_FAILS(tutti_comm_status(comm), status, text);
    OK(tutti_work_free(work));
    OK(tutti_comm_destroy(comm));
}

/* One rank's timeout ends the wait of all. */
static void rank_never_comes(void)
{
    tutti_options options = TUTTI_OPTIONS_INIT;
    tutti_unique_id id = share_id(0);
    tutti_comm *comm = NULL;

    options.timeout = process == 2 ? 1.2 : 0;
    if (process != 1)
        TUTTI_FAILS(tutti_comm_init_rank(processes, &id, process, &options, &comm),
                    TUTTI_ERR_TIMEOUT,
                    "timed out after 1.2 s\n  missing: rank 1, which has not come");
    CHECK(!comm);
}

static void abort_ends_the_wait(void)
{
    tutti_comm *comm = NULL;
    tutti_work *work = start_rank(process != 1, processes, process, &comm);

    if (process == 2)
        OK(tutti_comm_abort(comm));
    expect_end(work, comm, TUTTI_ERR_ABORTED, "was aborted by rank 2");
}

static void ranks_disagree(void)
{
    tutti_comm *comm = NULL;
    tutti_work *work = start_rank(process < 2, processes, 1, &comm);

    expect_end(work, comm, TUTTI_ERR_MISMATCH, "rank 1 has come twice");
    work = start_rank(process < 2, processes + process, process, &comm);
    expect_end(work, comm, TUTTI_ERR_MISMATCH, "ranks, and those before it said");
}

/* The others would wait for the rank that is refused. The ID serves a second try. */
static void wrong_rank_in_a_group(void)
{
    tutti_unique_id id = share_id(0);
    nccl_comm *comms[2];

    OK(ncclGroupStart());
    OK(ncclCommInitRank(&comms[0], 2 * processes, id, process));
    ncclCommInitRank(&comms[1], 2 * processes, id, 2 * processes);
    NCCL_FAILS(ncclGroupEnd(), NCCL_INVALID_ARGUMENT, "there is no rank");
    CHECK(!comms[0] && !comms[1]);
    OK(ncclCommInitRank(&comms[0], processes, id, process));
    check_sum(comms[0], process, processes);
    OK(ncclCommDestroy(comms[0]));
}

/* This and the next end a process, so they come last. */
static void rank_exits_in_the_wait(void)
{
    tutti_comm *comm = NULL;
    tutti_work *work = start_rank(true, processes + 1, process, &comm);

    if (process == 1)
        _exit(0);
    expect_end(work, comm, TUTTI_ERR_PEER_LOST, "lost: rank 1 (host ");
}

static void maker_exits_in_the_wait(void)
{
    tutti_comm *comm = NULL;
    tutti_work *work = start_rank(process > 0, processes, process, &comm);

    if (process == 0)
        _exit(0);
    expect_end(work, comm, TUTTI_ERR_PEER_LOST, "its process has exited");
}

static void *abort_later(void *place)
{
    usleep(300000);
    OK(ncclGroupStart());
    OK(ncclCommAbort(__atomic_load_n((nccl_comm **)place, __ATOMIC_ACQUIRE)));
    OK(ncclGroupEnd());
    return NULL;
}

static void abort_a_blocking_creation(void)
{
    tutti_unique_id id = share_id(0);
    nccl_comm *comm = NULL;
    pthread_t thread;

    if (process == 0) {
        OK(pthread_create(&thread, NULL, abort_later, (void *)&comm));
        NCCL_FAILS(ncclCommInitRank(&comm, 2, id, 0), NCCL_REMOTE_ERROR, "missing: rank 1");
        OK(pthread_join(thread, NULL));
    }
}

/* Rank 1 is absent from the call that this starts. */
static nccl_comm *start_stalled_call(void)
{
    nccl_comm *comm = NULL;
    float *data = floats(10, 1, 0);

    OK(ncclCommInitRankConfig(&comm, processes, share_id(0), process, CONFIG(1, "layers")));
    check_sum(comm, process, processes);
    if (process != 1)
        OK(ncclAllReduce(data, data, 10, NCCL_FLOAT32, NCCL_SUM, comm, stream));
    return comm;
}

static void expect_async_error(nccl_comm *comm, nccl_result result, const char *text)
{
    NCCL_FAILS(state_after(comm, NCCL_OK), result, text);
    test_stream_synchronize(stream);
    OK(ncclCommAbort(comm));
}

/* Rank 0 waits for its stream, and later has a group open, while another thread aborts. */
static void abort_from_a_thread(void)
{
    nccl_comm *comm = start_stalled_call();
    float *data = floats(1, 0, 0);
    pthread_t thread;

    meet();
    if (process == 0) {
        OK(pthread_create(&thread, NULL, abort_later, (void *)&comm));
        test_stream_synchronize(stream);
        OK(pthread_join(thread, NULL));
    } else {
        expect_async_error(comm, NCCL_REMOTE_ERROR, "(layers) was aborted by rank 0");
    }

    comm = make_comm();
    if (process == 0) {
        OK(ncclGroupStart());
        OK(ncclRecv(data, 1, NCCL_FLOAT32, 1, comm, stream));
        OK(pthread_create(&thread, NULL, abort_later, (void *)&comm));
        OK(pthread_join(thread, NULL));
        ncclGroupEnd(); /* a stream's failure need not be known yet */
        test_stream_synchronize(stream);
    } else {
        expect_async_error(comm, NCCL_REMOTE_ERROR, "was aborted by rank 0");
    }
}

/* Rank 1 is absent, and is not excluded. The second time, the others try again without it. */
static void abort_ends_a_shrink(void)
{
    nccl_comm *comm = make_comm(), *rest = NULL;
    pthread_t thread;

    if (process == 0) {
        OK(pthread_create(&thread, NULL, abort_later, (void *)&comm));
        TUTTI_FAILS(ncclCommShrink(comm, NULL, 0, &rest, NULL, 0), NCCL_REMOTE_ERROR,
                    "was aborted by rank 0\n  missing: rank 1");
        OK(pthread_join(thread, NULL));
    } else {
        expect_async_error(comm, NCCL_REMOTE_ERROR, "was aborted by rank 0");
    }

    comm = make_comm();
    if (process != 1) {
        CHECK(ncclCommShrink(comm, NULL, 0, &rest, CONFIG(0, NULL), 0) == NCCL_IN_PROGRESS);
        OK(ncclCommAbort(rest));
        OK(state_after(comm, NCCL_IN_PROGRESS));
        OK(ncclCommShrink(comm, &(int){1}, 1, &rest, NULL, 0));
        check_sum(rest, process - (process > 1), processes - 1);
    }
    meet();
    OK(ncclCommDestroy(rest) | ncclCommDestroy(comm));
}

/* The replay is behind a slow kernel, so Tutti cannot know of it when the abort comes. */
static void abort_ends_a_queued_replay(void)
{
    nccl_comm *comm = make_comm();
    float *data = floats(1, 0, 0);

    check_sum(comm, process, processes);
    if (process == 0) {
        test_stream_begin_capture(stream);
        OK(ncclAllReduce(data, data, 1, NCCL_FLOAT32, NCCL_SUM, comm, stream));
        void *captured = test_stream_end_graph(stream);
        test_stream_fill(stream, (struct test_words){data, 1, 0, 0}, 0.3);
        test_graph_launch(captured, stream);
        OK(ncclCommAbort(comm));
        test_stream_synchronize(stream);
        test_graph_destroy(captured);
    }
    meet();
    if (process > 0)
        expect_async_error(comm, NCCL_REMOTE_ERROR, "was aborted by rank 0");
}

/* A graph's replay uses the parent with no call that libnccl sees. */
static void parent_fails_after_a_shrink(void)
{
    nccl_comm *comm = make_comm(), *rest = NULL;
    float *data = floats(1, 0, 0);
    nccl_result state = NCCL_OK;

    check_sum(comm, process, processes);
    test_stream_begin_capture(stream);
    OK(ncclAllReduce(data, data, 1, NCCL_FLOAT32, NCCL_SUM, comm, stream));
    void *captured = test_stream_end_graph(stream);
    if (process != 1)
        OK(ncclCommShrink(comm, &(int){1}, 1, &rest, NULL, 0));
    meet();
    if (process != 1) {
        test_graph_launch(captured, stream);
        test_stream_synchronize(stream);
        OK(ncclCommGetAsyncError(comm, &state));
        NCCL_FAILS(state, NCCL_REMOTE_ERROR, "was aborted by rank 1");
    }
    OK(ncclCommAbort(comm) | ncclCommDestroy(rest));
    test_graph_destroy(captured);
}

/* PyTorch aborts at a normal exit, when other ranks may not have seen their last call end. */
static void idle_abort_spares_the_peers(void)
{
    nccl_comm *comm = make_comm();
    nccl_result state = NCCL_REMOTE_ERROR;

    check_sum(comm, process, processes);
    if (process == 0)
        OK(ncclCommAbort(comm));
    meet();
    if (process > 0) {
        OK(ncclCommGetAsyncError(comm, &state));
        OK(state);
        OK(ncclCommDestroy(comm));
    }
}

static void idle_abort_beside_a_group(void)
{
    nccl_comm *idle = make_comm(), *busy = make_comm();
    float *data = floats(1, 1, 0);
    nccl_result state = NCCL_REMOTE_ERROR;

    OK(ncclGroupStart());
    OK(ncclAllReduce(data, data, 1, NCCL_FLOAT32, NCCL_SUM, busy, stream));
    if (process == 0)
        OK(ncclCommAbort(idle));
    OK(ncclGroupEnd());
    CHECK(floats_are(data, 1, (float)processes, 0));
    meet();
    if (process > 0) {
        OK(ncclCommGetAsyncError(idle, &state));
        OK(state);
        OK(ncclCommDestroy(idle));
    }
    OK(ncclCommDestroy(busy));
}

/* It needs TUTTI_TIMEOUT. */
static void times_out(void)
{
    expect_async_error(start_stalled_call(), NCCL_REMOTE_ERROR, "missing: rank 1 (host ");
}

static void calls_differ(void)
{
    nccl_comm *comm = make_comm();
    float *data = floats(10, 0, 0);

    check_sum(comm, process, processes);
    ncclAllReduce(data, data, process == 1 ? 5 : 10, NCCL_FLOAT32, NCCL_SUM, comm, stream);
    expect_async_error(comm, NCCL_INVALID_USAGE, "rank 1 called allreduce(20 B");
}

static void poll_for(nccl_comm *comm, int tenths)
{
    for (nccl_result state = NCCL_OK; tenths-- > 0; usleep(100000))
        OK(ncclCommGetAsyncError(comm, &state) | state);
}

static void say(const char *text)
{
    if (process == 0)
        fprintf(stderr, "%s\n", text);
}

/* This is all that Tutti sees of PyTorch's own timeout. */
static void polling_stops(void)
{
    nccl_comm *comm = start_stalled_call();

    poll_for(comm, 18);
    say("the watchdog gives up");
    usleep(1500000);
    say("the process ends");
    meet();
    OK(ncclCommAbort(comm));
}

static void abort_names_the_missing(void)
{
    nccl_comm *comm = start_stalled_call();

    usleep(2000000);
    if (process == 0)
        OK(ncclCommAbort(comm));
    else
        expect_async_error(comm, NCCL_REMOTE_ERROR, "was aborted by rank 0");
}

/* The others wait for rank 1 in the second of two calls, and nothing is destroyed. */
static void late_rank_and_exit(void)
{
    nccl_comm *comm = make_comm();

    check_sum(comm, process, processes);
    if (process == 1)
        usleep(300000);
    check_sum(comm, process, processes);
}

const struct scenario failure_scenarios[] = {
    {"rank_never_comes", rank_never_comes},
    {"abort_ends_the_wait", abort_ends_the_wait},
    {"ranks_disagree", ranks_disagree},
    {"wrong_rank_in_a_group", wrong_rank_in_a_group},
    {"rank_exits_in_the_wait", rank_exits_in_the_wait},
    {"maker_exits_in_the_wait", maker_exits_in_the_wait},
    {"abort_a_blocking_creation", abort_a_blocking_creation},
    {"abort_ends_a_shrink", abort_ends_a_shrink},
    {"abort_from_a_thread", abort_from_a_thread},
    {"abort_ends_a_queued_replay", abort_ends_a_queued_replay},
    {"idle_abort_spares_the_peers", idle_abort_spares_the_peers},
    {"idle_abort_beside_a_group", idle_abort_beside_a_group},
    {"parent_fails_after_a_shrink", parent_fails_after_a_shrink},
    {"times_out", times_out},
    {"calls_differ", calls_differ},
    {"polling_stops", polling_stops},
    {"abort_names_the_missing", abort_names_the_missing},
    {"late_rank_and_exit", late_rank_and_exit},
    {NULL, NULL}};
