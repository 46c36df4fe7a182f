#include "replays.h"

void *end_graph(tutti_stream stream)
{
    void *graph = test_stream_end_graph(stream);

    if (!graph)
        give_up("the capture was spoiled");
    return graph;
}

struct sum filled_sum(tutti_comm *comm, size_t count)
{
    struct sum sum = sum_create(comm, count, TEST_MEMORY_DEVICE);

    sum_fill(&sum, own_stream(), 0);
    test_stream_synchronize(own_stream());
    return sum;
}

void sum_advance(const struct sum *sum, tutti_stream stream)
{
    test_stream_add(stream, sum->input, sum->count, 1000);
}

void *sum_capture(const struct sum *sum, tutti_stream stream)
{
    test_stream_begin_capture(stream);
    sum_advance(sum, stream);
    MUST(sum_start(sum, stream, NULL));
    return end_graph(stream);
}

void sum_replay(struct sum *sum, void *graph, tutti_stream stream)
{
    test_graph_launch(graph, stream);
    sum->round++;
    sum_check(sum, stream);
}
