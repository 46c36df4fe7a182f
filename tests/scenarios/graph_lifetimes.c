/* What a CUDA graph keeps alive, and what is released when it is destroyed. */
#include "call.h"
#include "replays.h"
#include "suites.h"

enum { WORDS = 3000, BYTES_OF_BLOCK = WORDS * sizeof(uint32_t) };

/* A graph is destroyed before any replay, with replays queued, or after them. */
static void communicator_outlives_its_graphs(void)
{
    if (!need_gpu())
        return;
    struct sum sum = filled_sum(world(), WORDS);

    for (int turn = 0; turn < 3; turn++) {
        void *graph = sum_capture(&sum, own_stream());

        pause_for(job.rank == 0 ? 0.01 : 0);
        for (int replay = 0; replay < 2 * turn; replay++)
            sum_replay(&sum, graph, own_stream());
        if (turn == 2)
            test_stream_synchronize(own_stream());
        test_graph_destroy(graph);
        sum_queue(&sum, own_stream(), 0);
        expect_right_words(own_stream(), "the sums around the end of a graph");
        expect_usable(world());
    }
    sum_release(&sum);
}

/* Each new communicator may get the windows of the last. */
static void communicator_is_destroyed_with_its_graph(void)
{
    if (!need_gpu())
        return;
    for (int turn = 0; turn < 4; turn++) {
        struct sum sum = filled_sum(world_with_timeout(0), WORDS);
        void *graph = sum_capture(&sum, own_stream());
        bool graph_goes_first = turn < 2 || (job.rank + turn) % 2;

        sum_replay(&sum, graph, own_stream());
        sum_replay(&sum, graph, own_stream());
        if (turn == 0)
            test_stream_synchronize(own_stream());
        if (graph_goes_first)
            test_graph_destroy(graph);
        else
            test_stream_synchronize(own_stream());
        MUST(tutti_comm_destroy(sum.comm));
        if (!graph_goes_first)
            test_graph_destroy(graph);
        expect_right_words(own_stream(), "the last replays of a communicator");
        sum_release(&sum);
    }
}

/* Whether the allocator hands out the block's memory again, for work on the stream. */
static bool is_handed_out(const char *block)
{
    char *others[8];
    bool found = false;

    for (size_t index = 0; index < LENGTH_OF(others); index++) {
        MUST(tutti_malloc((void **)&others[index], BYTES_OF_BLOCK, own_stream()));
        found |= others[index] < block + BYTES_OF_BLOCK && block < others[index] + BYTES_OF_BLOCK;
    }
    for (size_t index = 0; index < LENGTH_OF(others); index++)
        MUST(tutti_free(others[index]));
    return found;
}

enum use { BY_AN_OPERATION, ALLOCATED_IN_CAPTURE, RECORDED_IN_CAPTURE, USES };

/* The result passes through the block on its way to the sum's output. */
static void *capture_use(const struct sum *sum, enum use use, void **block)
{
    tutti_stream stream = own_stream();
    struct sum first = *sum;

    if (use != ALLOCATED_IN_CAPTURE)
        MUST(tutti_malloc(block, BYTES_OF_BLOCK, stream));
    test_stream_begin_capture(stream);
    if (use == ALLOCATED_IN_CAPTURE)
        MUST(tutti_malloc(block, BYTES_OF_BLOCK, stream));
    if (use == RECORDED_IN_CAPTURE)
        MUST(tutti_record_stream(*block, stream));
    first.output = use == BY_AN_OPERATION ? *block : sum->output;
    sum_advance(sum, stream);
    MUST(sum_start(&first, stream, NULL));
    if (use != BY_AN_OPERATION)
        test_stream_copy(stream, *block, sum->output, BYTES_OF_BLOCK);
    test_stream_copy(stream, sum->output, *block, BYTES_OF_BLOCK);
    if (use == ALLOCATED_IN_CAPTURE)
        MUST(tutti_free(*block));
    return end_graph(stream);
}

static void freed_block_lives_as_long_as_its_graph(void)
{
    if (!need_gpu())
        return;
    struct sum sum = filled_sum(world(), WORDS);

    for (enum use use = BY_AN_OPERATION; use < USES; use++) {
        void *block, *graph = capture_use(&sum, use, &block);

        if (use != ALLOCATED_IN_CAPTURE)
            MUST(tutti_free(block));
        for (int replay = 0; replay < 2; replay++) {
            expect(!is_handed_out(block), "use %d: the block of a graph is handed out", use);
            sum_replay(&sum, graph, own_stream());
            expect_right_words(own_stream(), "a replay on a freed block");
            meet();
            MUST(tutti_memory_trim(test_memory_current()));
        }
        expect(stats_now().pending_bytes >= BYTES_OF_BLOCK, "use %d: the block is not held", use);
        test_graph_destroy(graph);
        expect_nothing_pending();
    }
    trim_on_all_ranks();
    expect(stats_now().reserved_bytes == 0, "%zu bytes stay reserved after the last graph",
           stats_now().reserved_bytes);
    sum_release(&sum);
}

const struct scenario graph_lifetimes_scenarios[] = {
    SCENARIO(communicator_outlives_its_graphs, 1),
    SCENARIO(communicator_is_destroyed_with_its_graph, 1),
    SCENARIO(freed_block_lives_as_long_as_its_graph, 1), END_OF_SCENARIOS};
