/* For scenarios on streams: an allreduce between a kernel that fills and one that checks, and a
 * gate that holds a stream up for just as long as a scenario wants. */
#ifndef TUTTI_TESTS_SCENARIOS_SUMS_H
#define TUTTI_TESTS_SCENARIOS_SUMS_H

#include "harness.h"

#include "../device/test_memory.h"

struct sum {
    tutti_comm *comm;
    void *input, *output; /* the output starts as zeros */
    size_t count;
    uint32_t round; /* gives other data */
};

struct sum sum_create(tutti_comm *comm, size_t count, enum test_memory_kind kind);
void sum_release(struct sum *sum);

/* Queues the fill of a new round, which takes `delay` seconds. */
void sum_fill(struct sum *sum, tutti_stream stream, double delay);
tutti_status sum_start(const struct sum *sum, tutti_stream stream, tutti_work **work);
void sum_check(const struct sum *sum, tutti_stream stream);

/* All three, with no work handle. */
void sum_queue(struct sum *sum, tutti_stream stream, double delay);

/* All three, with a blocking call between the two kernels. */
void sum_block(struct sum *sum, tutti_stream stream);

/* Collective. test_memory_used(), while no rank changes it. */
size_t used_on_all_ranks(void);

/* Waits for the stream, and expects that no check so far has found a wrong word. */
void expect_right_words(tutti_stream stream, const char *what);

/* Expects the stream to run dry within the `promised` seconds. */
void expect_to_drain(tutti_stream stream, double promised);

/* Expects the path of the last collective, if the launch has all ranks in one node. */
void expect_path_in_a_node(tutti_comm *comm, const char *path);

/* The path of a small call without a stream, in a node, on GPU buffers that peers do not map. */
const char *blocking_path(void);

/* Collective. Afterwards the path of a call on a stream does not depend on who comes late. */
void connect_windows(tutti_comm *comm);

/* A UCX with assertions can abort a rank whose peer exits while the two connect. */
void connect_all_pairs(tutti_comm *comm);

/* Collective. It leaves no rank with a mapping that a gate would keep it from closing. */
void trim_on_all_ranks(void);

/* Expects all freed blocks to come back soon. */
void expect_nothing_pending(void);
tutti_memory_stats stats_now(void);

/* Whether the GPU is the test-only device. */
bool gpu_is_fake(void);
/* Whether the launch makes CUDA run all work of a process in one order, and whether its launches
 * block too. */
bool gpu_is_serial(void);
bool launches_block(void);

/* How many streams that wait hold all others back, and whether two do. */
int gpu_connections(void);
bool gpu_has_few_connections(void);

struct gate {
    tutti_comm *comms[2];
};

struct gate gate_close(tutti_stream stream);
void gate_open(struct gate gate);

#endif
