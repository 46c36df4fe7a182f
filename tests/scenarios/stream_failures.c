/* A failure drains every stream that waits, and nothing is written once it is reported. */
#include "call.h"
#include "suites.h"
#include "sums.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void expect_output_untouched(const struct sum *sum)
{
    test_stream_check(own_stream(), (struct test_words){sum->output, sum->count, 0, 0});
    expect_right_words(own_stream(), "the output of a failed call");
}

/* The caller sits in a free that waits for its stream, which only the timeout can release. */
static void timeout_drains_the_stream(void)
{
    if (!need_gpu())
        return;
    for (enum test_memory_kind kind = TEST_MEMORY_DEVICE; kind <= TEST_MEMORY_POOL; kind++) {
        struct sum sum = sum_create(world_with_timeout(0.3), 1000, kind);
        void *unrelated = test_memory_allocate(TEST_MEMORY_DEVICE, MIB);
        char name[30];

        meet();
        double start = now();
        if (job.rank != 1)
            MUST(sum_start(&sum, own_stream(), NULL));
        test_memory_free_waiting(unrelated);
        expect_to_drain(own_stream(), 1.3);
        expect_within(start, 1.3, "a timeout on a stream");
        expect_to_fail(sum.comm, TUTTI_ERR_TIMEOUT, 1.3);
        snprintf(name, sizeof name, "rank %d", 1);
        expect_words("missing: ");
        expect_words(name);
        EXPECT_STATUS(sum_start(&sum, own_stream(), NULL), TUTTI_ERR_TIMEOUT, "allreduce #1");
        expect_output_untouched(&sum);
        MUST(tutti_comm_destroy(sum.comm));
        sum_release(&sum);
    }
}

static void *abort_both(void *context)
{
    tutti_comm **comms = context;

    pause_for(0.05);
    for (int index = 0; index < 2; index++) {
        double start = now();

        MUST(tutti_comm_abort(comms[index]));
        expect_within(start, 0.1, "an abort");
    }
    return NULL;
}

static void another_thread_aborts_two_stuck_streams(void)
{
    if (!need_gpu() || !need(!launches_block(), "launches block"))
        return;
    tutti_stream streams[] = {own_stream(), test_stream_create()};
    for (int first = 0; first < 2; first++) {
        tutti_comm *comms[] = {world_with_timeout(0), world_with_timeout(0)};
        tutti_comm *order[] = {comms[first], comms[1 - first]};
        bool aborts = job.rank == 0;
        pthread_t thread;

        for (int index = 0; index < 2 && job.rank < job.size - 1; index++) {
            void *block;

            MUST(tutti_malloc(&block, 4000, streams[index]));
            for (int call = 0; call < 3; call++)
                MUST(tutti_allreduce(TUTTI_IN_PLACE, block, 1000, TUTTI_INT32, TUTTI_SUM,
                                     comms[index], streams[index], NULL));
            MUST(tutti_free(block));
        }
        meet();
        if (aborts && pthread_create(&thread, NULL, abort_both, order) != 0)
            give_up("cannot start a thread");
        for (int index = 0; index < 2; index++) {
            expect_to_drain(streams[index], 1.1);
            expect_to_fail(comms[index], TUTTI_ERR_ABORTED, 1.1);
        }
        if (aborts)
            pthread_join(thread, NULL);
        expect_nothing_pending();
        MUST(tutti_comm_destroy(comms[0]));
        MUST(tutti_comm_destroy(comms[1]));
    }
    test_stream_destroy(streams[1]);
}

/* All ranks have called, so the kernel is queued; but one rank's stream is held up until all have
 * their error. */
static void queued_kernels_write_nothing_after_the_error(void)
{
    if (!need_gpu() || !need(!launches_block(), "launches block"))
        return;
    for (int turn = 0; turn < 4; turn++) {
        struct sum sum = sum_create(world_with_timeout(0), 1000, (enum test_memory_kind)(turn / 2));
        bool held = job.rank == turn % 2 * (job.size - 1), last = job.rank == job.size - 1;
        struct gate gate = {0};
        tutti_work *work;

        trim_on_all_ranks();
        sum_fill(&sum, own_stream(), 0);
        if (held)
            gate = gate_close(own_stream());
        if (last)
            meet();
        MUST(sum_start(&sum, own_stream(), &work));
        if (!last)
            meet();
        meet();
        if (job.rank == 0)
            MUST(tutti_work_abort(work));
        EXPECT_STATUS(tutti_work_wait(work, TUTTI_KEEP_TIMEOUT), TUTTI_ERR_ABORTED, "rank 0");
        EXPECT_STATUS(tutti_work_join(work, own_stream()), TUTTI_ERR_ABORTED, "rank 0");
        MUST(tutti_work_free(work));
        MUST(tutti_comm_destroy(sum.comm));
        /* A stream that was free to run may have written before the error. */
        if (!held) {
            test_stream_fill(own_stream(), (struct test_words){sum.output, sum.count, 0, 0}, 0);
            test_stream_synchronize(own_stream());
        }
        meet();
        if (held)
            gate_open(gate);
        /* It waits for Tutti's own streams too. */
        test_memory_free_waiting(test_memory_allocate(TEST_MEMORY_DEVICE, 1));
        meet();
        expect_output_untouched(&sum);
        sum_release(&sum);
    }
}

/* Whatever reports success is right, and once the rest has reported, the buffers stay as they are.
 */
static void abort_in_a_long_queue(uint64_t chance)
{
    enum { CALLS = 12 };
    tutti_comm *comm = world_with_timeout(0);
    enum test_memory_kind kind = (enum test_memory_kind)draw(&chance, 2);
    bool aborts = (int)draw(&chance, (size_t)job.size) == job.rank;
    size_t moment = draw(&chance, CALLS);
    struct sum sums[CALLS];
    tutti_work *works[CALLS];

    for (size_t call = 0; call < CALLS; call++) {
        sums[call] = sum_create(comm, 20000, kind);
        sum_fill(&sums[call], own_stream(), 0);
    }
    for (size_t call = 0; call < CALLS; call++)
        sum_start(&sums[call], own_stream(), &works[call]);
    for (size_t call = 0; call < CALLS && works[call]; call++) {
        if (aborts && call == moment)
            MUST(tutti_comm_abort(comm));
        tutti_status status = tutti_work_wait(works[call], TUTTI_KEEP_TIMEOUT);

        if (status != TUTTI_OK) {
            EXPECT_STATUS(status, TUTTI_ERR_ABORTED, NULL);
            test_stream_fill(own_stream(), (struct test_words){sums[call].output, 20000, 0, 0}, 0);
            sums[call].comm = NULL;
        }
        MUST(tutti_work_free(works[call]));
    }
    test_memory_free_waiting(test_memory_allocate(TEST_MEMORY_DEVICE, 1));
    meet();
    for (size_t call = 0; call < CALLS; call++) {
        if (works[call] && sums[call].comm)
            sum_check(&sums[call], own_stream());
        else
            expect_output_untouched(&sums[call]);
    }
    expect_right_words(own_stream(), "the calls that succeeded before an abort");
    MUST(tutti_comm_destroy(comm));
    for (size_t call = 0; call < CALLS; call++)
        sum_release(&sums[call]);
}

static void abort_strikes_queued_calls_at_any_moment(void)
{
    if (!need_gpu())
        return;
    for (unsigned round = 0; round < divide_up(job.rounds, 20); round++)
        abort_in_a_long_queue(mix(job.seed, round));
    expect_nothing_pending();
}

static void mismatch_on_a_stream_is_named(void)
{
    if (!need_gpu())
        return;
    for (int turn = 0; turn < 2; turn++) {
        struct sum sum = sum_create(world_with_timeout(0), 1000, TEST_MEMORY_DEVICE);
        size_t counts[MAX_RANKS];
        ptrdiff_t displacements[MAX_RANKS];
        size_t count = job.rank == 1 ? 20 : 10;

        for (int rank = 0; rank < job.size; rank++) {
            counts[rank] = 10;
            displacements[rank] = (ptrdiff_t)10 * rank;
        }
        meet();
        if (turn == 0)
            tutti_allreduce(sum.input, sum.output, count, TUTTI_INT32, TUTTI_SUM, sum.comm,
                            own_stream(), NULL);
        else
            tutti_gatherv(sum.input, count, TUTTI_INT32, sum.output, counts, displacements,
                          TUTTI_INT32, 0, sum.comm, own_stream(), NULL);
        expect_to_drain(own_stream(), 1);
        expect_to_fail(sum.comm, TUTTI_ERR_MISMATCH, 1);
        expect_words("80 B");
        expect_output_untouched(&sum);
        MUST(tutti_comm_destroy(sum.comm));
        sum_release(&sum);
    }
}

/* Streams that wait for the last rank hold every connection. That rank's messages, on the failing
 * communicator ('f') or on a bystander ('b'), then each need a copy to the GPU. Tutti's thread is
 * stuck in all of them when the failure comes. No other thread helps. */
static void fail_with_all_connections_held(const char *messages, tutti_status status)
{
    enum { MOST_STREAMS = 32, MOST_MESSAGES = 2, WORDS = 100 };
    tutti_comm *bystander = world();
    tutti_comm *comm = world_with_timeout(status == TUTTI_ERR_TIMEOUT ? 0.5 : 0);
    struct sum sum = sum_create(comm, WORDS, TEST_MEMORY_DEVICE);
    uint32_t words[WORDS] = {0};
    char *landing = test_memory_allocate(TEST_MEMORY_DEVICE, MOST_MESSAGES * sizeof words);
    int last = job.size - 1, count = job.rank == 0 ? gpu_connections() : 0;
    tutti_stream streams[MOST_STREAMS];
    tutti_work *works[MOST_MESSAGES] = {0};

    for (int index = 0; index < count; index++)
        streams[index] = test_stream_create();
    meet();
    for (int index = 0; index < count; index++)
        sum_start(&sum, streams[index], NULL);
    for (size_t index = 0; job.rank == 0 && messages[index]; index++)
        tutti_recv(landing + index * sizeof words, WORDS, TUTTI_UINT32, last,
                   messages[index] == 'f' ? comm : bystander, TUTTI_NO_STREAM, &works[index]);
    meet();
    for (size_t index = 0; job.rank == last && messages[index]; index++) {
        tutti_send(words, WORDS, TUTTI_UINT32, 0, messages[index] == 'f' ? comm : bystander,
                   TUTTI_NO_STREAM, NULL);
        pause_for(0.1);
    }
    if (job.rank == last && status == TUTTI_ERR_ABORTED)
        MUST(tutti_comm_abort(comm));
    for (int index = 0; index < count; index++) {
        expect_to_drain(streams[index], 1.5);
        test_stream_destroy(streams[index]);
    }
    expect_to_fail(comm, status, 1.5);
    for (size_t index = 0; messages[index]; index++) {
        if (!works[index])
            continue;
        tutti_status received = tutti_work_wait(works[index], TUTTI_KEEP_TIMEOUT);

        expect(received == TUTTI_OK || messages[index] == 'f', "a bystander's message failed");
        MUST(tutti_work_free(works[index]));
    }
    MUST(tutti_comm_destroy(comm));
    test_memory_free_waiting(landing);
    sum_release(&sum);
}

static void failure_frees_streams_that_hold_every_connection(void)
{
    if (!need_gpu() || !need(!launches_block(), "launches block"))
        return;
    fail_with_all_connections_held("b", TUTTI_ERR_ABORTED);
    fail_with_all_connections_held("f", TUTTI_ERR_ABORTED);
    fail_with_all_connections_held("f", TUTTI_ERR_TIMEOUT);
    fail_with_all_connections_held("fb", TUTTI_ERR_ABORTED);
    fail_with_all_connections_held("fb", TUTTI_ERR_TIMEOUT);
}

static void await_own_stream(void)
{
    test_stream_synchronize(own_stream());
}

/* The first call can finish, and the second cannot. An exit handler waits for the stream, as a
 * library's may. It ends a rank. */
static void rank_exits_with_calls_in_flight(void)
{
    if (!need_gpu() || !need(!launches_block(), "launches block"))
        return;
    struct sum sum = sum_create(world_with_timeout(0), 200000, TEST_MEMORY_DEVICE);
    int victim = job.size - 1;

    own_stream();
    connect_all_pairs(sum.comm);
    if (job.rank == victim)
        atexit(await_own_stream);
    write_off(victim);
    sum_queue(&sum, own_stream(), 0.01);
    if (job.rank == victim) {
        MUST(sum_start(&sum, own_stream(), NULL));
        exit(0);
    }
    expect_to_drain(own_stream(), 1);
    expect_right_words(own_stream(), "a sum that a rank queued just before its exit");
    expect_to_fail(sum.comm, TUTTI_ERR_ABORTED, 2);
    expect_words("exited with allreduce");
    MUST(tutti_comm_destroy(sum.comm));
}

/* The stream waits for a barrier that has no stream and cannot finish: because it has joined that,
 * or because its own call comes next. It ends a rank. */
static void exit_behind_a_barrier(bool joins)
{
    if (!need_gpu() || !need(!launches_block(), "launches block"))
        return;
    tutti_comm *comm = world_with_timeout(0);
    int victim = job.size - 1;
    tutti_work *work;

    own_stream();
    connect_all_pairs(comm);
    write_off(victim);
    if (job.rank == victim) {
        atexit(await_own_stream);
        MUST(tutti_barrier(comm, TUTTI_NO_STREAM, &work));
        MUST(joins ? tutti_work_join(work, own_stream()) : tutti_barrier(comm, own_stream(), NULL));
        exit(0);
    }
    expect_to_fail(comm, TUTTI_ERR_ABORTED, 2);
    expect_words("exited with barrier");
    MUST(tutti_comm_destroy(comm));
}

static void rank_exits_with_a_stream_that_has_joined(void)
{
    exit_behind_a_barrier(true);
}

static void rank_exits_before_its_calls_turn(void)
{
    exit_behind_a_barrier(false);
}

/* It ends a rank, so it comes last in its launch. */
static void streams_drain_when_a_rank_exits(void)
{
    if (!need_gpu())
        return;
    struct sum sum = sum_create(world_with_timeout(0), 1000, TEST_MEMORY_DEVICE);
    int victim = job.size - 1;

    sum_queue(&sum, own_stream(), 0);
    expect_right_words(own_stream(), "a sum before the loss");
    connect_all_pairs(sum.comm);
    write_off(victim);
    if (job.rank == victim) {
        /* It has made its call, but its stream never gets there. */
        pause_for(0.1);
        gate_close(own_stream());
        MUST(sum_start(&sum, own_stream(), NULL));
        _exit(0);
    }
    for (int call = 0; call < 3; call++)
        sum_start(&sum, own_stream(), NULL);
    expect_to_drain(own_stream(), 2.1);
    expect_to_fail(sum.comm, TUTTI_ERR_PEER_LOST, 0);
    MUST(tutti_comm_destroy(sum.comm));
}

const struct scenario stream_failures_scenarios[] = {
    SCENARIO(timeout_drains_the_stream, 2),
    SCENARIO(another_thread_aborts_two_stuck_streams, 2),
    SCENARIO(queued_kernels_write_nothing_after_the_error, 2),
    SCENARIO(abort_strikes_queued_calls_at_any_moment, 2),
    SCENARIO(failure_frees_streams_that_hold_every_connection, 2),
    SCENARIO(mismatch_on_a_stream_is_named, 2),
    END_OF_SCENARIOS};

const struct scenario stream_losses_scenarios[] = {
    SCENARIO(streams_drain_when_a_rank_exits, 3), SCENARIO(rank_exits_with_calls_in_flight, 3),
    SCENARIO(rank_exits_with_a_stream_that_has_joined, 3),
    SCENARIO(rank_exits_before_its_calls_turn, 3), END_OF_SCENARIOS};
