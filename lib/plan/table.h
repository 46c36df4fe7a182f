/* The one table of algorithms, and every threshold that chooses among them. */
#ifndef TUTTI_PLAN_TABLE_H
#define TUTTI_PLAN_TABLE_H

#include "plan/builder.h"

/* From this block size on, an allgather takes one node at a time, so that its messages overlap with
 * its node steps. */
#define OVERLAP_BYTES (256 * KIB)

/* An alltoall in place swaps this much of each block at a time. */
#define PIECE_BYTES (384 * KIB)

/* The conditions under which a row is chosen, and its parameters. A field that is left out sets no
 * condition. A tuning file gives sizes in bytes. The table gives them for the reference machine of
 * scale.h, and on another machine each is scaled with the value that is named here. */
struct rule {
    int min_nodes, max_nodes;
    bool not_power_of_two;  /* the number of nodes is no power of two */
    bool multi_rank_nodes;  /* some node has more than one rank */
    bool single_rank_nodes; /* every node has one rank */
    bool few_peers;         /* a leader has fewer nodes to talk to than a tree has levels */
    bool peers_divided;     /* no leader talks to all the other nodes */
    bool over_tcp;
    /* Sending all the data in each of log2 n rounds is faster than halving it, which takes twice
     * the rounds. */
    bool whole_rounds;
    bool large_shares; /* a rail's share of a segment for one node is at least MESSAGE */
    int min_segments;

    /* These scale with MESSAGE. The size of a call is that of one block in a gather, scatter or
     * alltoall, and otherwise that of all its data. */
    size_t min_bytes, max_bytes;
    size_t max_fanout_bytes; /* the size, times the other nodes */
    /* These scale with AGGREGATE. They limit the size, and the size times the pairs of ranks that
     * two nodes have. */
    size_t max_aggregated_bytes, max_node_block_bytes;
    /* This scales with CACHE. */
    size_t max_scratch;

    int radix;            /* 2, 4 or 8; 2 if left out */
    size_t rail_bytes;    /* one rail for each this many; scales with MESSAGE, its default */
    size_t segment_bytes; /* scales with CACHE; by default the segments under way fill that */
};

#define SEGMENT (CACHE / 2 / SEGMENTS_AT_ONCE)

/* clang-format off */
#define ALWAYS .min_nodes = 1
#define MULTI_RANK .multi_rank_nodes = true
#define FEW_NOT_POWER_OF_TWO .max_nodes = 15, .not_power_of_two = true
#define FEW_PEERS .min_nodes = 3, MULTI_RANK, .few_peers = true
#define MULTI_LEADER .peers_divided = true, .over_tcp = true

#define REDUCE_SCATTER_ROWS(X, ID, name)                                                           \
    X(ID, name ":full_exchange", reduce_scatter_full_exchange, FEW_PEERS, .max_bytes = MESSAGE)    \
    X(ID, name ":direct", reduce_scatter_direct, .max_nodes = 2, .single_rank_nodes = true)        \
    X(ID, name ":recursive_doubling", reduce_scatter_doubling, .max_bytes = MESSAGE / 2)           \
    X(ID, name ":direct", reduce_scatter_direct, .few_peers = true, .rail_bytes = MESSAGE / 8)     \
    X(ID, name ":direct", reduce_scatter_direct, .large_shares = true, .rail_bytes = MESSAGE / 8)  \
    X(ID, name ":direct", reduce_scatter_direct, FEW_NOT_POWER_OF_TWO, .rail_bytes = MESSAGE / 8)  \
    X(ID, name ":recursive_halving", reduce_scatter_halving, ALWAYS)

#define SCAN_ROWS(X, ID, name)                                                                     \
    X(ID, name ":full_exchange", scan_full_exchange, .min_nodes = 3, .few_peers = true,            \
      .max_fanout_bytes = 2 * MESSAGE, .max_scratch = CACHE / 32)                                  \
    X(ID, name ":full_exchange", scan_full_exchange, .min_nodes = 3, .max_nodes = 3,               \
      .single_rank_nodes = true)                                                                   \
    X(ID, name ":recursive_doubling", scan_doubling, ALWAYS)

#define ALLGATHER_ROWS(X, ID, name)                                                                \
    X(ID, name ":full_exchange", allgather_full_exchange, MULTI_RANK, .few_peers = true,           \
      .max_bytes = 4 * MESSAGE)                                                                    \
    X(ID, name ":bruck", allgather_bruck, .min_nodes = 4, .max_bytes = 2 * MESSAGE)                \
    X(ID, name ":bruck", allgather_bruck, .min_nodes = 16, .max_bytes = 8 * MESSAGE)               \
    X(ID, name ":bruck", allgather_bruck, .min_nodes = 64, .max_bytes = 64 * MESSAGE)              \
    X(ID, name ":direct", allgather_direct, ALWAYS)

#define ROOTED_ROWS(X, ID, name)                                                                   \
    X(ID, name ":multiport", rooted_multiport, MULTI_LEADER, .few_peers = true,                    \
      .max_aggregated_bytes = AGGREGATE, .max_scratch = CACHE / 16)                                \
    X(ID, name ":knomial", rooted_knomial, MULTI_RANK, .max_aggregated_bytes = AGGREGATE / 2,      \
      .max_scratch = CACHE / 16, .radix = 4)                                                       \
    X(ID, name ":knomial", rooted_knomial, .min_nodes = 5, .max_aggregated_bytes = AGGREGATE / 2,  \
      .max_scratch = CACHE / 16, .radix = 4)                                                       \
    X(ID, name ":knomial", rooted_knomial, .min_nodes = 5, .max_bytes = MESSAGE / 16, .radix = 4)  \
    X(ID, name ":multiport", rooted_multiport, MULTI_RANK, .min_nodes = 64,                        \
      .max_bytes = MESSAGE / 8)                                                                    \
    X(ID, name ":relayed", rooted_relayed, MULTI_RANK, .over_tcp = true)                           \
    X(ID, name ":direct", rooted_direct, ALWAYS)

#define PRIVATE_ROOTED_ROWS(X, ID, name)                                                           \
    X(ID, name ":relayed", rooted_bundled_relayed, MULTI_RANK, .over_tcp = true)                   \
    X(ID, name ":bundled", rooted_bundled, MULTI_RANK)                                             \
    X(ID, name ":direct", rooted_direct, ALWAYS)

#define PRIVATE_ALLTOALL_ROWS(X, ID, name)                                                         \
    X(ID, name ":bundled", alltoall_bundled, MULTI_RANK)                                           \
    X(ID, name ":pairwise", alltoall_pairwise, ALWAYS)

/* X(collective, name, method, rule). The first row that fits a call is taken, so a collective's
 * last row fits all. A forced name takes its first row that fits, or else its last. */
#define ALGORITHMS(X)                                                                              \
    X(BARRIER, "barrier:full_exchange", barrier_full_exchange, .few_peers = true)                  \
    X(BARRIER, "barrier:dissemination", barrier_dissemination, ALWAYS)                             \
                                                                                                   \
    X(BROADCAST, "broadcast:multiport", broadcast_multiport, MULTI_LEADER,                         \
      .max_fanout_bytes = 8 * MESSAGE, .radix = 4)                                                 \
    X(BROADCAST, "broadcast:knomial", broadcast_knomial, .max_bytes = MESSAGE / 2, .radix = 4)     \
    X(BROADCAST, "broadcast:chain", broadcast_chain, .max_nodes = 8, .min_segments = 16,           \
      .rail_bytes = 2 * MESSAGE, .segment_bytes = SEGMENT / 2)                                     \
    X(BROADCAST, "broadcast:scatter_allgather", broadcast_scatter_allgather, .min_nodes = 5,       \
      .min_bytes = 8 * MESSAGE, .radix = 8, .rail_bytes = 4 * MESSAGE)                             \
    X(BROADCAST, "broadcast:knomial", broadcast_knomial, .max_bytes = 16 * MESSAGE,                \
      .segment_bytes = SEGMENT / 8)                                                                \
    X(BROADCAST, "broadcast:knomial", broadcast_knomial, .rail_bytes = 2 * MESSAGE,                \
      .segment_bytes = SEGMENT / 2)                                                                \
                                                                                                   \
    X(ALLREDUCE, "allreduce:full_exchange", allreduce_full_exchange, .min_nodes = 3,               \
      .few_peers = true, .max_fanout_bytes = 2 * MESSAGE)                                          \
    X(ALLREDUCE, "allreduce:recursive_doubling", allreduce_doubling, .whole_rounds = true,         \
      .max_bytes = 8 * MESSAGE, .rail_bytes = MESSAGE / 2)                                         \
    X(ALLREDUCE, "allreduce:direct", allreduce_direct, FEW_NOT_POWER_OF_TWO)                       \
    X(ALLREDUCE, "allreduce:direct", allreduce_direct, .few_peers = true, .large_shares = true)    \
    X(ALLREDUCE, "allreduce:recursive_halving", allreduce_halving, ALWAYS)                         \
                                                                                                   \
    X(REDUCE, "reduce:multiport", reduce_multiport, MULTI_LEADER, .few_peers = true,               \
      .max_fanout_bytes = 2 * MESSAGE)                                                             \
    X(REDUCE, "reduce:knomial", reduce_knomial, .max_bytes = MESSAGE / 2, .radix = 4)              \
    X(REDUCE, "reduce:knomial", reduce_knomial, .few_peers = true,                                 \
      .max_fanout_bytes = 24 * MESSAGE, .radix = 4, .rail_bytes = MESSAGE / 2)                     \
    X(REDUCE, "reduce:knomial", reduce_knomial, .whole_rounds = true,                              \
      .segment_bytes = SEGMENT / 2)                                                                \
    X(REDUCE, "reduce:direct", reduce_direct, .large_shares = true, .segment_bytes = SEGMENT / 2)  \
    X(REDUCE, "reduce:knomial", reduce_knomial, MULTI_RANK, .max_nodes = 64,                       \
      .max_bytes = 4 * MESSAGE)                                                                    \
    X(REDUCE, "reduce:direct", reduce_direct, FEW_NOT_POWER_OF_TWO)                                \
    X(REDUCE, "reduce:recursive_halving", reduce_halving, ALWAYS)                                  \
                                                                                                   \
    REDUCE_SCATTER_ROWS(X, REDUCE_SCATTER, "reduce_scatter")                                       \
    REDUCE_SCATTER_ROWS(X, REDUCE_SCATTERV, "reduce_scatterv")                                     \
    SCAN_ROWS(X, SCAN, "scan")                                                                     \
    SCAN_ROWS(X, EXSCAN, "exscan")                                                                 \
    ALLGATHER_ROWS(X, ALLGATHER, "allgather")                                                      \
    ALLGATHER_ROWS(X, ALLGATHERV, "allgatherv")                                                    \
    ROOTED_ROWS(X, GATHER, "gather")                                                               \
    PRIVATE_ROOTED_ROWS(X, GATHERV, "gatherv")                                                     \
    ROOTED_ROWS(X, SCATTER, "scatter")                                                             \
    PRIVATE_ROOTED_ROWS(X, SCATTERV, "scatterv")                                                   \
                                                                                                   \
    X(ALLTOALL, "alltoall:gathered", alltoall_gathered, MULTI_RANK, .few_peers = true,             \
      .max_node_block_bytes = 2 * AGGREGATE, .max_scratch = CACHE / 8)                             \
    X(ALLTOALL, "alltoall:bruck", alltoall_bruck, .min_nodes = 8,                                  \
      .max_aggregated_bytes = AGGREGATE / 64)                                                      \
    X(ALLTOALL, "alltoall:gathered", alltoall_gathered, MULTI_RANK,                                \
      .max_node_block_bytes = 2 * AGGREGATE, .max_scratch = CACHE / 8)                             \
    X(ALLTOALL, "alltoall:regrouped", alltoall_regrouped, MULTI_RANK,                              \
      .max_aggregated_bytes = AGGREGATE)                                                           \
    X(ALLTOALL, "alltoall:bruck", alltoall_bruck, .min_nodes = 8, .max_bytes = MESSAGE / 32)       \
    X(ALLTOALL, "alltoall:pairwise", alltoall_pairwise, ALWAYS)                                    \
    PRIVATE_ALLTOALL_ROWS(X, ALLTOALLV, "alltoallv")                                               \
    PRIVATE_ALLTOALL_ROWS(X, ALLTOALLW, "alltoallw")
/* clang-format on */

#define AS_DECLARATION(collective, name, symbol, ...) extern const struct method symbol;
ALGORITHMS(AS_DECLARATION)
#undef AS_DECLARATION

/* The table holds each row twice: as written, and in its flat form. */
struct algorithm {
    enum collective collective;
    bool flat;
    bool in_units; /* its sizes are scaled, as it is not from a tuning file */
    const char *name;
    const struct method *method;
    struct rule rule;
};

extern const struct algorithm algorithm_table[][2];
extern const int algorithm_rows;

#endif
