/* Where Tutti keeps its windows, and how much GPU memory they take. */
#include "call.h"
#include "replays.h"
#include "suites.h"

#include <stdlib.h>
#include <string.h>

/* test_memory_used() counts the memory of this many ranks. */
static size_t counted_ranks(void)
{
    return gpu_is_fake() ? (size_t)job.size
                         : divide_up((size_t)job.size, (size_t)test_memory_device_count());
}

static size_t growth_since(size_t before)
{
    size_t after = used_on_all_ranks();

    return after > before ? (after - before) / counted_ranks() : 0;
}

/* A barrier on a stream loads Tutti's kernel, and opens no window. */
static void load_kernel(void)
{
    MUST(tutti_barrier(world(), own_stream(), NULL));
    test_stream_synchronize(own_stream());
}

static void sum_in_every_way(struct sum *sum, const char *what)
{
    sum_block(sum, own_stream());
    sum_queue(sum, own_stream(), 0);
    expect_right_words(own_stream(), what);
}

/* --rounds is the number of communicators, which all live at once. */
static void windows_of_many_communicators_are_bounded(void)
{
    const size_t allowed = 64 * MIB;

    if (!need_new_process() || !need_gpu())
        return;
    struct sum sum = filled_sum(world(), 100000);
    tutti_comm **comms = allocate(job.rounds * sizeof(tutti_comm *));

    load_kernel();
    size_t before = used_on_all_ranks();
    sum_in_every_way(&sum, "the first sums");
    size_t growth = growth_since(before);
    expect(growth <= allowed, "the first communicator takes %zu KiB", growth / KIB);

    before = used_on_all_ranks();
    sum.count = 100;
    for (unsigned index = 0; index < job.rounds; index++) {
        MUST(tutti_comm_dup(world(), &comms[index]));
        sum.comm = comms[index];
        sum_in_every_way(&sum, "the sums of a further communicator");
        expect_path_in_a_node(sum.comm, "gpu-stream");
    }
    growth = growth_since(before);
    /* Memory is taken in chunks, so a short run may get one more than its share. */
    expect(growth <= min_size(allowed, allowed * job.rounds / 1000 + 4 * MIB),
           "%u communicators add %zu KiB", job.rounds, growth / KIB);
    for (unsigned index = 0; index < job.rounds; index++)
        MUST(tutti_comm_destroy(comms[index]));
    free(comms);
    sum_release(&sum);
}

/* --expect is `gpu` or `host`. Only the test-only device tells how much memory is pinned. */
static void windows_are_in_the_expected_memory(void)
{
    const size_t least_of_windows = 4 * MIB;

    if (!need(job.expected != NULL, "it needs --expect") || !need_new_process() || !need_gpu())
        return;
    struct sum sum = filled_sum(world(), 150000);

    load_kernel();
    size_t used = used_on_all_ranks(), pinned = test_memory_pinned();
    sum_in_every_way(&sum, "the first sums");
    expect_path_in_a_node(world(), "gpu-stream");
    if (gpu_is_fake()) {
        pinned = test_memory_pinned() - pinned;
        expect((pinned >= least_of_windows) == (strcmp(job.expected, "host") == 0),
               "%zu KiB are pinned for windows that should be on the %s", pinned / KIB,
               job.expected);
    }
    if (setting_is("TUTTI_GPU_PEER", "0")) {
        used = growth_since(used);
        expect(used < least_of_windows, "windows on the host take %zu KiB of the GPU", used / KIB);
    }
    void *graph = sum_capture(&sum, own_stream());
    sum_replay(&sum, graph, own_stream());
    sum_replay(&sum, graph, own_stream());
    expect_right_words(own_stream(), "the replays");
    test_graph_destroy(graph);
    sum_release(&sum);
    FOR_EACH_COLLECTIVE (collective)
        run_trial((struct trial){.collective = collective,
                                 .count = collective % 2 ? 30 : 20000,
                                 .memory = MEMORY_DEVICE,
                                 .streams = STREAMS_ALWAYS},
                  world());
}

/* With CUDA, rank 0 also fills the GPU of the ranks that share it. */
static void first_collective_finds_the_gpu_full(void)
{
    if (!need_new_process() || !need_gpu())
        return;
    struct sum sum = filled_sum(world(), 1 << 18);

    meet();
    void *taken = job.rank == 0 ? test_memory_exhaust() : NULL;
    meet();
    sum_in_every_way(&sum, "the sums on a full GPU");
    EXPECT_STATUS(tutti_comm_status(world()), TUTTI_OK, NULL);
    meet();
    if (taken)
        test_memory_release(taken);
    meet();
    sum_in_every_way(&sum, "the sums once there is room again");
    sum_release(&sum);
}

const struct scenario gpu_memory_scenarios[] = {
    SCENARIO(windows_of_many_communicators_are_bounded, 2),
    SCENARIO(windows_are_in_the_expected_memory, 2),
    SCENARIO(first_collective_finds_the_gpu_full, 2), END_OF_SCENARIOS};
