/* A failure in a replay is named and frees the stream, and a refusal leaves a capture unharmed. */
#include "call.h"
#include "replays.h"
#include "suites.h"

#include <stdio.h>
#include <unistd.h>

enum { WORDS = 1000 };

static void replay_twice(struct sum *sum, void *graph)
{
    meet();
    sum_replay(sum, graph, own_stream());
    sum_replay(sum, graph, own_stream());
    expect_right_words(own_stream(), "the replays before a failure");
    MUST(tutti_comm_status(sum->comm));
}

/* A replay on a failed communicator waits for nobody, and leaves the output alone. */
static void expect_replay_to_do_nothing(const struct sum *sum, void *graph)
{
    struct test_words zeros = {sum->output, sum->count, 0, 0};

    test_stream_fill(own_stream(), zeros, 0);
    test_graph_launch(graph, own_stream());
    test_stream_check(own_stream(), zeros);
    expect_to_drain(own_stream(), 1);
    expect_right_words(own_stream(), "the output of a replay after a failure");
}

static void timeout_in_a_replay_names_the_missing_rank(void)
{
    const double timeout = 1;

    if (!need_gpu())
        return;
    struct sum sum = filled_sum(world_with_timeout(timeout), WORDS);

    meet();
    void *graph = sum_capture(&sum, own_stream());
    replay_twice(&sum, graph);
    meet();
    for (int replay = 0; replay < 3 && job.rank != 1; replay++)
        test_graph_launch(graph, own_stream());
    expect_to_drain(own_stream(), timeout + 1);
    expect_to_fail(sum.comm, TUTTI_ERR_TIMEOUT, timeout + 1);
    expect_words("allreduce #3");
    expect_words("missing: rank 1");
    /* The missing rank may still finish the call for which the others have sent their data. */
    meet();
    if (job.rank == 1)
        test_graph_launch(graph, own_stream());
    expect_replay_to_do_nothing(&sum, graph);
    test_graph_destroy(graph);
    MUST(tutti_comm_destroy(sum.comm));
    sum_release(&sum);
}

/* The last rank's second message to rank 0 never comes. */
static void timeout_in_a_replayed_receive_names_the_sender(void)
{
    const double timeout = 1;

    if (!need_gpu())
        return;
    struct sum sum = filled_sum(world_with_timeout(timeout), WORDS);
    int sender = job.size - 1;
    char missing[30];

    meet();
    test_stream_begin_capture(own_stream());
    sum_advance(&sum, own_stream());
    if (job.rank == 0)
        MUST(tutti_recv(sum.output, WORDS, TUTTI_UINT32, sender, sum.comm, own_stream(), NULL));
    if (job.rank == sender)
        MUST(tutti_send(sum.input, WORDS, TUTTI_UINT32, 0, sum.comm, own_stream(), NULL));
    void *graph = end_graph(own_stream());

    meet();
    for (int replay = 0; replay < (job.rank == 0 ? 3 : 1); replay++)
        test_graph_launch(graph, own_stream());
    expect_to_drain(own_stream(), timeout + 1);
    expect_to_fail(sum.comm, TUTTI_ERR_TIMEOUT, timeout + 1);
    snprintf(missing, sizeof missing, "missing: rank %d", sender);
    expect_words(missing);
    test_graph_destroy(graph);
    MUST(tutti_comm_destroy(sum.comm));
    sum_release(&sum);
}

/* Rank 1 launches the wrong one of two graphs. */
static void replay_with_counts(size_t count, size_t odd_count)
{
    struct sum sum = filled_sum(world_with_timeout(0), count),
               odd = filled_sum(sum.comm, odd_count);
    void *graph = sum_capture(&sum, own_stream()), *odd_graph = sum_capture(&odd, own_stream());
    char size[30];

    replay_twice(&sum, graph);
    replay_twice(&odd, odd_graph);
    meet();
    test_graph_launch(job.rank == 1 ? odd_graph : graph, own_stream());
    expect_to_drain(own_stream(), 1);
    expect_to_fail(sum.comm, TUTTI_ERR_MISMATCH, 1);
    snprintf(size, sizeof size, "%zu B", count * sizeof(uint32_t));
    expect_words(size);
    expect_words("rank 1");
    expect_replay_to_do_nothing(&sum, graph);
    test_graph_destroy(graph);
    test_graph_destroy(odd_graph);
    MUST(tutti_comm_destroy(sum.comm));
    sum_release(&sum);
    sum_release(&odd);
}

static void mismatch_in_a_replay_is_named(void)
{
    if (!need_gpu())
        return;
    replay_with_counts(10, 20);
    replay_with_counts(10, 150000);
}

static void abort_frees_a_stream_of_replays(void)
{
    if (!need_gpu() || !need(!launches_block(), "launches block"))
        return;
    struct sum sum = filled_sum(world_with_timeout(0), WORDS);
    void *graph = sum_capture(&sum, own_stream());

    replay_twice(&sum, graph);
    for (int replay = 0; replay < 3 && job.rank != 1; replay++)
        test_graph_launch(graph, own_stream());
    meet();
    if (job.rank == 1)
        MUST(tutti_comm_abort(sum.comm));
    expect_to_drain(own_stream(), 1);
    expect_to_fail(sum.comm, TUTTI_ERR_ABORTED, 1);
    expect_words("rank 1");
    test_graph_destroy(graph);
    MUST(tutti_comm_destroy(sum.comm));
    sum_release(&sum);
}

static void refusals_leave_the_capture_unharmed(void)
{
    if (!need_gpu())
        return;
    struct sum before = filled_sum(world(), WORDS), after = filled_sum(world(), WORDS + 1);
    tutti_op op = operation_named("user sum")->op;
    tutti_stream stream = own_stream();
    tutti_work *work = NULL;

    test_stream_begin_capture(stream);
    sum_advance(&before, stream);
    MUST(sum_start(&before, stream, NULL));
    for (int handle = 0; handle < 2; handle++)
        EXPECT_STATUS(tutti_allreduce(after.input, before.output, WORDS, TUTTI_FLOAT32, op, world(),
                                      stream, handle ? &work : NULL),
                      TUTTI_ERR_UNSUPPORTED, "user's op");
    expect(!work, "a refused call has a work handle");
    EXPECT_STATUS(
        tutti_broadcast(before.output, WORDS, TUTTI_UINT32, job.size, world(), stream, NULL),
        TUTTI_ERR_INVALID, "root");
    sum_advance(&after, stream);
    MUST(sum_start(&after, stream, &work));
    EXPECT_STATUS(tutti_work_wait(work, TUTTI_KEEP_TIMEOUT), TUTTI_ERR_INVALID, "graph");
    MUST(tutti_work_join(work, stream));
    MUST(tutti_work_free(work));
    void *graph = end_graph(stream);

    for (int replay = 0; replay < 2; replay++) {
        sum_replay(&before, graph, stream);
        after.round++;
        sum_check(&after, stream);
    }
    expect_right_words(stream, "the calls around a refusal");
    expect_usable(world());
    test_graph_destroy(graph);
    sum_release(&before);
    sum_release(&after);
}

/* It ends a rank, so it comes last in its launch. */
static void rank_is_lost_in_a_replay(void)
{
    if (!need_gpu())
        return;
    struct sum sum = filled_sum(world_with_timeout(0), WORDS);
    int victim = job.size - 1;
    char name[20];

    connect_all_pairs(sum.comm);
    void *graph = sum_capture(&sum, own_stream());
    replay_twice(&sum, graph);
    write_off(victim);
    if (job.rank == victim) {
        pause_for(0.1);
        _exit(0);
    }
    for (int replay = 0; replay < 3; replay++)
        test_graph_launch(graph, own_stream());
    expect_to_drain(own_stream(), 2.1);
    expect_to_fail(sum.comm, TUTTI_ERR_PEER_LOST, 0);
    snprintf(name, sizeof name, "rank %d", victim);
    expect_words(name);
    test_graph_destroy(graph);
    MUST(tutti_comm_destroy(sum.comm));
}

const struct scenario graph_failures_scenarios[] = {
    SCENARIO(timeout_in_a_replay_names_the_missing_rank, 2),
    SCENARIO(timeout_in_a_replayed_receive_names_the_sender, 2),
    SCENARIO(mismatch_in_a_replay_is_named, 2),
    SCENARIO(abort_frees_a_stream_of_replays, 2),
    SCENARIO(refusals_leave_the_capture_unharmed, 1),
    END_OF_SCENARIOS};

const struct scenario graph_losses_scenarios[] = {SCENARIO(rank_is_lost_in_a_replay, 3),
                                                  END_OF_SCENARIOS};
