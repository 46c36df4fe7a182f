/* What only the algorithms between nodes can get wrong. */
#include "call.h"
#include "suites.h"
#include "sums.h"

#include <string.h>
#include <tutti_private.h>

static const enum collective with_private_sizes[] = {GATHERV, SCATTERV, ALLTOALLV, ALLTOALLW};

/* Empty, small, either side of the limit of a bundle, and of several pieces. It is symmetric. */
static size_t of_every_kind(int from, int to)
{
    static const size_t counts[] = {0, 3, 4096, 4097, 150001};

    return counts[(size_t)(from + to) % LENGTH_OF(counts)];
}

static void small_and_large_blocks_share_a_call(void)
{
    for (size_t i = 0; i < LENGTH_OF(with_private_sizes); i++)
        for (int variant = 0; variant < 3; variant++)
            run_trial((struct trial){.collective = with_private_sizes[i],
                                     .counts = of_every_kind,
                                     .root = variant,
                                     .in_place = variant == 1,
                                     .shaping = variant == 2 ? SHAPED_BY_RANK : ALL_PLAIN},
                      world());
}

static size_t more_with_the_last_rank(int from, int to)
{
    return from + to == job.size - 1 && from * to == 0 ? 9 : 4;
}

/* The ranks in between make the same call twice, but one of them relays the block that changes. */
static void plan_follows_a_neighbours_sizes(void)
{
    for (size_t i = 0; i < 2 * LENGTH_OF(with_private_sizes); i++)
        run_trial((struct trial){.collective = with_private_sizes[i / 2],
                                 .counts = i % 2 ? more_with_the_last_rank : four_each},
                  world());
}

/* The launch has two nodes of two ranks. Each pass has host buffers on another number of ranks. */
static void gpus_reduce_a_long_allreduce_in_their_node(void)
{
    if (!need_gpu() ||
        !need(strcmp(blocking_path(), "gpu-window") == 0, "the ranks take turns on a GPU"))
        return;
    for (int pass = 0; pass < 6; pass++) {
        int on_host = pass / 2;
        bool by_kernel = on_host == 0 || job.rank >= 2;
        uint64_t before = tutti_private_traffic().cuda;

        run_trial((struct trial){.collective = ALLREDUCE,
                                 .count = 800001,
                                 .in_place = pass % 2,
                                 .nonblocking = pass % 3 == 1,
                                 .memory = job.rank < on_host ? MEMORY_HOST : MEMORY_DEVICE},
                  world());
        expect((tutti_private_traffic().cuda > before) == by_kernel,
               "with %d ranks on the host, a kernel was %sused", on_host, by_kernel ? "not " : "");
    }
}

/* A node's partial sums are floats. The launch has two nodes of two ranks. */
static void sum_on_a_stream_crosses_the_network_once(void)
{
    const size_t count = 200000;

    if (!need_gpu())
        return;
    meet();
    uint64_t bytes = -tutti_private_traffic().ucx;

    run_trial((struct trial){.collective = ALLREDUCE,
                             .count = count,
                             .type = "bfloat16",
                             .op = "sum",
                             .memory = MEMORY_DEVICE,
                             .streams = STREAMS_ALWAYS},
              world());
    bytes += tutti_private_traffic().ucx;
    MPI_Allreduce(MPI_IN_PLACE, &bytes, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    expect(bytes > 0 && bytes <= 2 * count * sizeof(float), "the two nodes received %zu bytes",
           (size_t)bytes);
}

static size_t short_but_for_the_last(int from, int to)
{
    (void)from;
    return to == job.size - 1 ? 1600 : 300;
}

/* The launch has five nodes and segments of 16 KiB. The last rank's second segment is quick to
 * load, and its result lands on the first segment's input. That rank is late, so no message delays
 * it. */
static void result_in_place_spares_input_that_is_being_loaded(void)
{
    for (uint64_t salt = 0; salt < 10 && need_gpu(); salt++) {
        struct call *call = call_prepare((struct trial){.collective = REDUCE_SCATTERV,
                                                        .counts = short_but_for_the_last,
                                                        .in_place = true,
                                                        .memory = MEMORY_DEVICE,
                                                        .salt = salt},
                                         world());

        meet();
        if (job.rank == job.size - 1)
            pause_for(0.05);
        MUST(call_start(call, NULL));
        call_finish(call);
    }
}

const struct scenario nodes_scenarios[] = {
    SCENARIO(small_and_large_blocks_share_a_call, 3),
    SCENARIO(plan_follows_a_neighbours_sizes, 3),
    SCENARIO(gpus_reduce_a_long_allreduce_in_their_node, 4),
    SCENARIO(sum_on_a_stream_crosses_the_network_once, 4),
    SCENARIO(result_in_place_spares_input_that_is_being_loaded, 5),
    END_OF_SCENARIOS};
