#include "sums.h"

#include <stdlib.h>
#include <string.h>

struct sum sum_create(tutti_comm *comm, size_t count, enum test_memory_kind kind)
{
    size_t bytes = count * sizeof(uint32_t);
    struct sum sum = {comm, test_memory_allocate(kind, bytes), test_memory_allocate(kind, bytes),
                      count, 0};
    void *zeros = allocate(bytes);

    test_memory_upload(sum.output, zeros, bytes);
    free(zeros);
    return sum;
}

void sum_release(struct sum *sum)
{
    test_memory_free_waiting(sum->input);
    test_memory_free_waiting(sum->output);
}

void sum_fill(struct sum *sum, tutti_stream stream, double delay)
{
    uint32_t first = ++sum->round * 1000 + (uint32_t)tutti_comm_rank(sum->comm);

    test_stream_fill(stream, (struct test_words){sum->input, sum->count, first, 3}, delay);
}

tutti_status sum_start(const struct sum *sum, tutti_stream stream, tutti_work **work)
{
    return tutti_allreduce(sum->input, sum->output, sum->count, TUTTI_UINT32, TUTTI_SUM, sum->comm,
                           stream, work);
}

void sum_check(const struct sum *sum, tutti_stream stream)
{
    uint32_t ranks = (uint32_t)tutti_comm_size(sum->comm);
    uint32_t first = sum->round * 1000 * ranks + ranks * (ranks - 1) / 2;

    test_stream_check(stream, (struct test_words){sum->output, sum->count, first, 3 * ranks});
}

void sum_queue(struct sum *sum, tutti_stream stream, double delay)
{
    sum_fill(sum, stream, delay);
    MUST(sum_start(sum, stream, NULL));
    sum_check(sum, stream);
}

void expect_right_words(tutti_stream stream, const char *what)
{
    test_stream_synchronize(stream);

    size_t wrong = test_stream_take_mismatches();
    expect(wrong == 0, "%s: %zu words are wrong", what, wrong);
}

void connect_windows(tutti_comm *comm)
{
    struct sum sum = sum_create(comm, 1, TEST_MEMORY_DEVICE);

    MUST(sum_start(&sum, TUTTI_NO_STREAM, NULL));
    sum_release(&sum);
}

void connect_all_pairs(tutti_comm *comm)
{
    int heard[MAX_RANKS];

    MUST(tutti_group_start());
    for (int peer = 0; peer < job.size; peer++) {
        MUST(tutti_recv(&heard[peer], 1, TUTTI_INT32, peer, comm, TUTTI_NO_STREAM, NULL));
        MUST(tutti_send(&job.rank, 1, TUTTI_INT32, peer, comm, TUTTI_NO_STREAM, NULL));
    }
    MUST(tutti_group_end(NULL));
}

void sum_block(struct sum *sum, tutti_stream stream)
{
    sum_fill(sum, stream, 0);
    test_stream_synchronize(stream);
    MUST(sum_start(sum, TUTTI_NO_STREAM, NULL));
    sum_check(sum, stream);
}

size_t used_on_all_ranks(void)
{
    meet();
    size_t used = test_memory_used();
    meet();
    return used;
}

void expect_to_drain(tutti_stream stream, double promised)
{
    double start = now();

    while (!test_stream_query(stream)) {
        if (now() > start + promised + 20)
            give_up("a stream is still blocked after %.0f s", now() - start);
        pause_for(0.0005);
    }
    expect_within(start, promised, "draining a stream");
}

void expect_path_in_a_node(tutti_comm *comm, const char *path)
{
    double end = now() + 2;

    if (setting_is("TUTTI_NODE_MAP", NULL) || setting_is("TUTTI_STREAM_DIRECT", "0"))
        return;
    /* A stream can be done before Tutti's own thread has taken note. */
    while (strcmp(tutti_comm_last_path(comm), path) != 0 && now() < end)
        pause_for(0.001);
    expect(strcmp(tutti_comm_last_path(comm), path) == 0, "the path was %s, not %s",
           tutti_comm_last_path(comm), path);
}

/* Without MPS, the processes of a GPU take turns, and the host is quicker. */
const char *blocking_path(void)
{
    return test_memory_has_mps() || test_memory_device_count() >= job.size ? "gpu-window"
                                                                           : "shm-staged";
}

tutti_memory_stats stats_now(void)
{
    tutti_memory_stats stats = TUTTI_MEMORY_STATS_INIT;

    MUST(tutti_memory_get_stats(test_memory_current(), &stats));
    return stats;
}

/* Tutti's own thread may take note of an operation a little after its stream. */
void expect_nothing_pending(void)
{
    double end = now() + 3;

    while (stats_now().pending_bytes > 0 && now() < end)
        pause_for(0.0005);
    expect(stats_now().pending_bytes == 0, "%zu freed bytes are held", stats_now().pending_bytes);
}

void trim_on_all_ranks(void)
{
    expect_nothing_pending();
    meet();
    MUST(tutti_memory_trim(test_memory_current()));
    meet();
}

bool gpu_is_fake(void)
{
    return strcmp(test_memory_name(), "fake") == 0;
}

bool launches_block(void)
{
    return setting_is("CUDA_LAUNCH_BLOCKING", "1");
}

bool gpu_is_serial(void)
{
    return setting_is("CUDA_DEVICE_MAX_CONNECTIONS", "1") || launches_block();
}

int gpu_connections(void)
{
    const char *text = getenv("CUDA_DEVICE_MAX_CONNECTIONS");

    if (launches_block())
        return 1;
    return text ? (int)strtol(text, NULL, 10) : test_memory_has_mps() ? 2 : 8;
}

bool gpu_has_few_connections(void)
{
    return gpu_connections() <= 2;
}

struct gate gate_close(tutti_stream stream)
{
    struct gate gate;

    MUST(tutti_comm_init_all(2, NULL, NULL, gate.comms));
    MUST(tutti_barrier(gate.comms[0], stream, NULL));
    return gate;
}

void gate_open(struct gate gate)
{
    MUST(tutti_barrier(gate.comms[1], TUTTI_NO_STREAM, NULL));
    MUST(tutti_comm_destroy(gate.comms[0]));
    MUST(tutti_comm_destroy(gate.comms[1]));
}
