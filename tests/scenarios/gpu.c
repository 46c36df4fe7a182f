/* What is peculiar to GPU memory: its kinds, its mappings and its contexts. */
#include "call.h"
#include "process.h"
#include "suites.h"
#include "sums.h"
#include "tutti_private.h"

#include "../device/test_memory.h"

#include <stdlib.h>
#include <string.h>

/* Each round's buffers may come back at the last round's addresses. */
static void freed_buffers_are_forgotten(void)
{
    enum { LARGEST = 1 << 20, ALLOWED_MIB_PER_RANK = 48 };
    unsigned rounds = job.rounds;

    if (!need_gpu())
        return;
    run_trial((struct trial){.collective = ALLREDUCE, .count = LARGEST, .memory = MEMORY_DEVICE},
              world());
    meet();
    size_t before = test_memory_used();
    for (unsigned round = 0; round < rounds; round++) {
        size_t count = round < rounds / 2 ? LARGEST / 2 : LARGEST / rounds * (round + 1);

        run_trial((struct trial){.collective = ALLREDUCE,
                                 .count = count,
                                 .in_place = true,
                                 .memory = MEMORY_DEVICE,
                                 .salt = round},
                  world());
    }
    meet();
    size_t after = test_memory_used();
    expect(after < before + ALLOWED_MIB_PER_RANK * MIB * (size_t)job.size,
           "%u rounds left %zu MiB of GPU memory held", rounds, (after - before) / MIB);
}

/* Only the start of each buffer is used. CUDA refuses the program's own mapping of a new allocation
 * while a freed one at that address is mapped. */
static void freed_memory_is_free_at_once(void)
{
    enum { COUNT = 4096, LARGE_MIB = 256 };
    struct test_memory_handle handles[MAX_RANKS];

    if (!need_gpu())
        return;
    for (int on_stream = 0; on_stream < 2; on_stream++) {
        tutti_stream stream = on_stream ? own_stream() : TUTTI_NO_STREAM;
        size_t before = 0;

        /* The first round sets Tutti's own memory up. */
        for (size_t bytes = MIB; bytes <= LARGE_MIB * MIB; bytes *= LARGE_MIB) {
            before = used_on_all_ranks();
            void *data = test_memory_allocate(TEST_MEMORY_DEVICE, bytes);
            MUST(tutti_allreduce(TUTTI_IN_PLACE, data, COUNT, TUTTI_INT32, TUTTI_MAX, world(),
                                 stream, NULL));
            test_memory_free_waiting(data);
        }
        size_t after = used_on_all_ranks();
        expect(after < before + LARGE_MIB * MIB / 2, "%zu MiB are held after the free",
               (after - before) / MIB);
    }
    void *own = test_memory_allocate(TEST_MEMORY_DEVICE, LARGE_MIB * MIB);
    test_memory_export(own, &handles[job.rank]);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, handles, sizeof *handles, MPI_BYTE, MPI_COMM_WORLD);
    test_memory_close(test_memory_import(&handles[next_rank()]));
    meet();
    test_memory_free(own);
}

/* The launch makes the test-only device small. Each size is larger than all that was staged before.
 */
static void staging_for_streams_is_bounded(void)
{
    enum { GPU_MIB = 256, STEP_MIB = 2, STEPS = 7 };

    if (!need(setting_is("FAKE_DEVICE_MIB", "256"), "it needs a small GPU") || !need_gpu())
        return;
    for (size_t step = 1; step <= STEPS; step++) {
        struct sum sum = sum_create(world(), step * STEP_MIB * MIB / 4, TEST_MEMORY_DEVICE);

        sum_queue(&sum, own_stream(), 0);
        expect_right_words(own_stream(), "a growing sum");
        sum_release(&sum);
    }
    expect(stats_now().reserved_bytes <= GPU_MIB * MIB / 8, "staging holds %zu MiB",
           stats_now().reserved_bytes / MIB);
}

static void each_rank_has_its_own_kind_of_memory(void)
{
    if (!need_gpu())
        return;
    for (int turn = 0; turn < 4; turn++) {
        enum memory_kind kind = (enum memory_kind)(MEMORY_DEVICE + (job.rank + turn) % 4);
        size_t count = (size_t)3 << 6 * turn;

        run_trial((struct trial){.collective = ALLREDUCE, .count = count, .memory = kind}, world());
        const char *path = tutti_comm_last_path(world());
        expect(strcmp(path, "gpu-window") == 0 || strcmp(path, blocking_path()) == 0,
               "GPU buffers took the path %s", path);
    }
}

/* The launch hides the ranks' GPUs from one another, or makes a mapping fail. */
static void hindered_ranks_find_a_way(void)
{
    if (!need_gpu())
        return;
    for (size_t count = 1; count < 1000000; count *= 90) {
        run_trial((struct trial){.collective = ALLREDUCE, .count = count, .memory = MEMORY_DEVICE},
                  world());
        run_trial((struct trial){.collective = ALLTOALL, .count = count, .memory = MEMORY_DEVICE},
                  world());
    }
    expect(strcmp(tutti_comm_last_path(world()), "none") != 0, "no path is reported");
}

/* --expect is `straight` or `staged`. */
static void gpu_data_crosses_nodes_the_expected_way(void)
{
    if (!need(job.expected != NULL, "it needs --expect") || !need_gpu())
        return;
    for (int nonblocking = 0; nonblocking < 2; nonblocking++) {
        uint64_t before = tutti_private_traffic().ucx_to_gpu;

        run_trial((struct trial){.collective = ALLTOALL,
                                 .count = 300000,
                                 .nonblocking = nonblocking,
                                 .memory = MEMORY_DEVICE},
                  world());
        const char *way = tutti_private_traffic().ucx_to_gpu > before ? "straight" : "staged";
        expect(strcmp(way, job.expected) == 0, "the data went %s, not %s", way, job.expected);
    }
}

static void expect_context_on(int chosen)
{
    for (int device = 0; device < test_memory_device_count(); device++)
        expect(test_memory_has_context(device) == (device == chosen), "device %d has %s context",
               device, device == chosen ? "no" : "a");
    expect(test_memory_current() == chosen, "the current device is %d, not %d",
           test_memory_current(), chosen);
}

static void contexts_are_the_programs_choice(void)
{
    if (!need_new_process() || !need(job.memory == MEMORY_HOST, "it starts on host memory"))
        return;
    expect_usable(world());

    int chosen = test_memory_device_count() - 1;
    if (!need(chosen >= 0, "there is no GPU"))
        return;
    expect_context_on(-1);
    test_memory_select(chosen);
    run_trial((struct trial){.collective = ALLREDUCE, .count = 5000, .memory = MEMORY_DEVICE},
              world());
    expect_context_on(chosen);
}

static void programs_own_mapping_survives(void)
{
    enum { COUNT = 4096 };
    struct test_memory_handle handles[MAX_RANKS];
    int32_t values[COUNT];

    if (!need_gpu())
        return;
    test_memory_select(0);
    int32_t *own = test_memory_allocate(TEST_MEMORY_DEVICE, sizeof values);
    for (int i = 0; i < COUNT; i++)
        values[i] = i + job.rank;
    test_memory_upload(own, values, sizeof values);
    test_memory_export(own, &handles[job.rank]);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, handles, sizeof *handles, MPI_BYTE, MPI_COMM_WORLD);
    void *neighbours = test_memory_import(&handles[next_rank()]);

    tutti_comm *comm = world_with_timeout(0);
    MUST(tutti_allreduce(TUTTI_IN_PLACE, own, COUNT, TUTTI_INT32, TUTTI_SUM, comm, TUTTI_NO_STREAM,
                         NULL));
    /* The mapping serves as a buffer too. */
    struct buffer copy = buffer_of(MEMORY_DEVICE, values, sizeof values);
    meet();
    MUST(tutti_allreduce(neighbours, copy.data, COUNT, TUTTI_INT32, TUTTI_MAX, comm,
                         TUTTI_NO_STREAM, NULL));
    MUST(tutti_comm_destroy(comm));
    meet();

    test_memory_download(values, neighbours, sizeof values);
    for (int i = 0; i < COUNT; i++)
        expect(values[i] == i * job.size + job.size * (job.size - 1) / 2, "element %d is %d", i,
               values[i]);
    memcpy(copy.image, values, sizeof values);
    buffer_check(&copy, "result", "an allreduce from a mapped buffer");
    buffer_release(&copy);
    test_memory_close(neighbours);
    meet();
    test_memory_free(own);
}

/* The launch makes the test-only device fail every job. */
static void failing_gpu_fails_all_ranks(void)
{
    if (!need(setting_is("FAKE_DEVICE_FAULTS", NULL), "it needs a GPU that fails") || !need_gpu())
        return;
    for (size_t count = 1; count < 1000000; count *= 500) {
        struct trial trial = {.collective = ALLREDUCE, .count = count, .memory = MEMORY_DEVICE};
        tutti_comm *comm = world_with_timeout(0);
        struct call *call = call_prepare(trial, comm);

        EXPECT_STATUS(call_start(call, NULL), TUTTI_ERR_SYSTEM, NULL);
        EXPECT_STATUS(tutti_comm_status(comm), TUTTI_ERR_SYSTEM, NULL);
        call_release(call);
        MUST(tutti_comm_destroy(comm));
    }
    expect_usable(world());
}

static void absent_gpu_is_a_clear_error(void)
{
    int device = test_memory_device_count();
    tutti_comm *comm = NULL;

    capture_stderr();
    expect_usable(world());
    tutti_status status = tutti_comm_init_all(1, &device, NULL, &comm);
    const char *noise = captured_stderr();
    expect(!*noise, "Tutti printed: %s", noise);
    expect(status == TUTTI_ERR_UNSUPPORTED || status == TUTTI_ERR_INVALID,
           "asking for GPU %d gave %s", device, tutti_status_name(status));
    expect(strstr(tutti_last_error(), "GPU") || strstr(tutti_last_error(), "CUDA"),
           "this does not name the cause: %s", tutti_last_error());
}

const struct scenario gpu_scenarios[] = {SCENARIO(contexts_are_the_programs_choice, 1),
                                         SCENARIO(absent_gpu_is_a_clear_error, 1),
                                         SCENARIO(each_rank_has_its_own_kind_of_memory, 4),
                                         SCENARIO(programs_own_mapping_survives, 2),
                                         SCENARIO(hindered_ranks_find_a_way, 2),
                                         SCENARIO(gpu_data_crosses_nodes_the_expected_way, 2),
                                         SCENARIO(freed_buffers_are_forgotten, 2),
                                         SCENARIO(freed_memory_is_free_at_once, 2),
                                         SCENARIO(staging_for_streams_is_bounded, 2),
                                         SCENARIO(failing_gpu_fails_all_ranks, 2),
                                         END_OF_SCENARIOS};
