/* A kernel of the program's own faults while calls are in flight on streams. Each scenario costs a
 * rank its GPU, so it is alone in its launch. */
#include "suites.h"
#include "sums.h"

#include <stdlib.h>

enum { CALLS = 6 };

static int victim(void)
{
    return job.size - 1;
}

static bool can_lose_a_gpu(void)
{
    return need_gpu() && need(!launches_block(), "launches block") &&
           need(!test_memory_has_mps(), "under MPS, a fault ends every client's work");
}

static struct sum warm_sum(void)
{
    struct sum sum = sum_create(world_with_timeout(0), job.limit / 4, TEST_MEMORY_DEVICE);

    sum_queue(&sum, own_stream(), 0);
    expect_right_words(own_stream(), "a sum before the fault");
    connect_all_pairs(sum.comm);
    return sum;
}

static void leave(tutti_comm *comm)
{
    if (job.rank == victim())
        expect_nothing_pending();
    else
        expect_to_drain(own_stream(), 1);
    MUST(tutti_comm_destroy(comm));
    write_off(victim());
    if (job.rank == victim())
        exit(0);
}

/* The output is the allocator's, and comes back only once the call has let go of it. */
static void fault_ahead_of_a_call(bool has_handle)
{
    if (!can_lose_a_gpu())
        return;
    struct sum sum = warm_sum();
    tutti_work *work = NULL;
    double start = now();

    MUST(tutti_malloc(&sum.output, job.limit, own_stream()));
    if (job.rank == victim())
        test_stream_fault(own_stream(), 1);
    MUST(sum_start(&sum, own_stream(), has_handle ? &work : NULL));
    MUST(tutti_free(sum.output));
    if (work)
        EXPECT_STATUS(tutti_work_wait(work, 20), TUTTI_ERR_SYSTEM, NULL);
    expect_to_fail(sum.comm, TUTTI_ERR_SYSTEM, 3);
    expect_words("has lost its GPU");
    expect_within(start, 3, "the report of a GPU's fault");
    MUST(tutti_work_free(work));
    leave(sum.comm);
}

static void gpu_fault_ends_a_wait(void)
{
    fault_ahead_of_a_call(true);
}

static void gpu_fault_fails_a_call_without_a_handle(void)
{
    fault_ahead_of_a_call(false);
}

/* Rank 0 leaves the last call out, so the fault finds at least that one in flight. A slow kernel
 * holds the victim's work back until all is queued. */
static void gpu_fault_strikes_at_any_moment(void)
{
    if (!can_lose_a_gpu())
        return;
    struct sum sum = warm_sum();
    tutti_work *works[CALLS] = {0};
    uint64_t chance = job.seed;

    if (job.rank == victim()) {
        void *beside = test_stream_create();

        test_stream_fault(beside, 1 + 1e-5 * (double)draw(&chance, 4000));
        test_stream_fill(own_stream(), (struct test_words){sum.input, sum.count, 0, 0}, 1);
    }
    for (int call = 0; call < CALLS - (job.rank == 0); call++)
        MUST(sum_start(&sum, own_stream(), &works[call]));
    double start = now();
    for (int call = 0; call < CALLS - (job.rank == 0); call++) {
        tutti_status status = tutti_work_wait(works[call], 20);

        expect(status == TUTTI_ERR_SYSTEM || (status == TUTTI_OK && call < CALLS - 1),
               "call %d gave %s", call, tutti_status_name(status));
        MUST(tutti_work_free(works[call]));
    }
    expect_to_fail(sum.comm, TUTTI_ERR_SYSTEM, 3);
    expect_within(start, 3, "the report of a GPU's fault");
    leave(sum.comm);
}

/* Two ranks of one process share the default stream, so a call waits on the host for the other's.
 * That never comes, as from a thread that has seen the fault. */
static void gpu_fault_ends_a_call_that_waits_for_a_neighbour(void)
{
    if (!can_lose_a_gpu())
        return;
    struct sum sum = warm_sum();

    if (job.rank == victim()) {
        int devices[] = {test_memory_current(), test_memory_current()};
        tutti_options options = TUTTI_OPTIONS_INIT;
        tutti_comm *comms[2];

        options.timeout = 10;
        MUST(tutti_comm_init_all(2, devices, &options, comms));
        struct sum local = sum_create(comms[0], 1000, TEST_MEMORY_DEVICE);
        double start = now();

        test_stream_fault(own_stream(), 1);
        MUST(sum_start(&local, NULL, NULL));
        expect_to_fail(comms[0], TUTTI_ERR_SYSTEM, 0);
        expect_words("has lost its GPU");
        expect_within(start, 3, "the report of a GPU's fault");
        MUST(tutti_comm_destroy(comms[0]));
        MUST(tutti_comm_destroy(comms[1]));
    }
    leave(sum.comm);
}

const struct scenario stream_faults_scenarios[] = {
    SCENARIO(gpu_fault_ends_a_wait, 3), SCENARIO(gpu_fault_fails_a_call_without_a_handle, 3),
    SCENARIO(gpu_fault_strikes_at_any_moment, 3),
    SCENARIO(gpu_fault_ends_a_call_that_waits_for_a_neighbour, 3), END_OF_SCENARIOS};
