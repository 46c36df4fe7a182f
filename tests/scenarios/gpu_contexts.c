/* Programs that manage their CUDA contexts. Each scenario needs a launch of its own. */
#include "replays.h"
#include "suites.h"

#include <stdlib.h>

static int gpu;

/* It runs after MPI_Finalize(). */
static void expect_no_primary_context(void)
{
    if (test_memory_has_context(gpu))
        give_up("finalizing has made a context on GPU %d", gpu);
}

static void run_sums(tutti_comm *comm, const char *what)
{
    tutti_stream stream = test_stream_create();

    for (size_t count = 10; count <= 100000; count *= 10000) {
        struct sum sum = sum_create(comm, count, TEST_MEMORY_DEVICE);

        sum_block(&sum, stream);
        sum_queue(&sum, stream, 0);
        void *graph = sum_capture(&sum, stream);
        sum_replay(&sum, graph, stream);
        expect_right_words(stream, what);
        test_graph_destroy(graph);
        sum_release(&sum);
    }
    EXPECT_STATUS(tutti_comm_status(comm), TUTTI_OK, NULL);
    test_stream_destroy(stream);
}

/* All ranks reset, and then only the first. */
static void collectives_work_after_a_reset(void)
{
    if (!need_new_process() || !need_gpu())
        return;
    gpu = test_memory_current();
    run_sums(world(), "the sums before a reset");
    for (int turn = 0; turn < 2; turn++) {
        if (turn == 0 || job.rank == 0) {
            test_memory_reset();
            test_memory_select(gpu);
        }
        run_sums(world(), "the sums after a reset");

        tutti_comm *fresh = world_with_timeout(0);
        run_sums(fresh, "the sums of a new communicator");
        MUST(tutti_comm_destroy(fresh));
    }
    test_memory_reset();
    expect(!test_memory_has_context(gpu), "the reset has left a context");
    atexit(expect_no_primary_context);
}

static void own_context_gets_no_primary_one(void)
{
    if (!need_new_process() || !need(test_memory_device_count() > 0, "there is no GPU"))
        return;
    test_memory_own_context();
    gpu = test_memory_current();
    run_sums(world(), "the sums in the program's own context");
    expect(!test_memory_has_context(gpu), "GPU %d has got a primary context", gpu);
    atexit(expect_no_primary_context);
}

const struct scenario gpu_contexts_scenarios[] = {SCENARIO(collectives_work_after_a_reset, 2),
                                                  SCENARIO(own_context_gets_no_primary_one, 2),
                                                  END_OF_SCENARIOS};
