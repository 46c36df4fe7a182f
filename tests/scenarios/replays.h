/* For scenarios on CUDA graphs: a sum whose input changes in every replay. */
#ifndef TUTTI_TESTS_SCENARIOS_REPLAYS_H
#define TUTTI_TESTS_SCENARIOS_REPLAYS_H

#include "sums.h"

/* Ends the capture. The job ends if something has spoiled it. */
void *end_graph(tutti_stream stream);

/* A sum in device memory whose input holds the data of its round. */
struct sum filled_sum(tutti_comm *comm, size_t count);

/* Queues a kernel that turns the input into the next round's. The caller counts that round. */
void sum_advance(const struct sum *sum, tutti_stream stream);

/* Returns a graph of that kernel and the allreduce. */
void *sum_capture(const struct sum *sum, tutti_stream stream);

/* Launches a graph that advances the sum, and queues the check of the new round. */
void sum_replay(struct sum *sum, void *graph, tutti_stream stream);

#endif
