/* The suites. NAME_scenarios lists a suite's scenarios. */
#ifndef TUTTI_TESTS_SCENARIOS_SUITES_H
#define TUTTI_TESTS_SCENARIOS_SUITES_H

#include "harness.h"

/* clang-format off */
#define SUITES(X) \
    X(collectives) X(reductions) X(pairs) X(bad_input) X(sequences) X(communicators) X(groups) \
    X(stall_settings) X(timeouts) X(aborts) X(mismatches) X(losses) X(setup) X(paths) X(gpu) \
    X(gpu_layouts) X(default_stream) X(spans) X(nodes) \
    X(huge) X(beside_mpi) X(recovery) X(streams) X(stream_failures) X(stream_losses) \
    X(stream_faults) X(stream_refusals) X(stream_stalls) X(stream_pieces) X(local_streams) \
    X(allocator) X(allocator_races) \
    X(graphs) X(graph_calls) X(graph_lifetimes) X(graph_failures) X(graph_losses) \
    X(registration) X(gpu_memory) X(gpu_contexts) X(gpu_peers) X(scaled_sums)
/* clang-format on */

#define DECLARE_SUITE(name) extern const struct scenario name##_scenarios[];
#define LIST_SUITE(name) {#name, name##_scenarios},
SUITES(DECLARE_SUITE)

/* What a program can run. A NULL name ends the table. */
extern const struct suite {
    const char *name;
    const struct scenario *scenarios;
} suites[];

#endif
