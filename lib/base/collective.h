/* The table of all operations, with the name and the traits of each. */
#ifndef TUTTI_BASE_COLLECTIVE_H
#define TUTTI_BASE_COLLECTIVE_H

#include <stdbool.h>

enum collective_trait {
    REDUCES = 1 << 0,
    FROM_ROOT = 1 << 1,     /* only the root has input */
    TO_ROOT = 1 << 2,       /* only the root has output */
    SPLIT_INPUT = 1 << 3,   /* the input has a block for each rank */
    SPLIT_OUTPUT = 1 << 4,  /* the output has a block for each rank */
    VARIES = 1 << 5,        /* blocks differ in size */
    PRIVATE_SIZES = 1 << 6, /* a rank knows the sizes of its own blocks only */
    TYPED = 1 << 7,         /* each block has its own type, and its displacement counts bytes */
    NEIGHBORS = 1 << 8      /* a split side has a block for each neighbour, and not for each rank */
};

/* Only the two ends of an edge have to agree on its size, even where a rank's blocks are equal. */
#define FROM_NEIGHBORS (NEIGHBORS | SPLIT_OUTPUT | PRIVATE_SIZES)

#define COLLECTIVES(X)                                                                             \
    X(BARRIER, barrier, 0)                                                                         \
    X(BROADCAST, broadcast, FROM_ROOT)                                                             \
    X(ALLREDUCE, allreduce, REDUCES)                                                               \
    X(REDUCE, reduce, REDUCES | TO_ROOT)                                                           \
    X(REDUCE_SCATTER, reduce_scatter, REDUCES | SPLIT_INPUT)                                       \
    X(REDUCE_SCATTERV, reduce_scatterv, REDUCES | SPLIT_INPUT | VARIES)                            \
    X(SCAN, scan, REDUCES)                                                                         \
    X(EXSCAN, exscan, REDUCES)                                                                     \
    X(ALLGATHER, allgather, SPLIT_OUTPUT)                                                          \
    X(ALLGATHERV, allgatherv, SPLIT_OUTPUT | VARIES)                                               \
    X(GATHER, gather, TO_ROOT | SPLIT_OUTPUT)                                                      \
    X(GATHERV, gatherv, TO_ROOT | SPLIT_OUTPUT | VARIES | PRIVATE_SIZES)                           \
    X(SCATTER, scatter, FROM_ROOT | SPLIT_INPUT)                                                   \
    X(SCATTERV, scatterv, FROM_ROOT | SPLIT_INPUT | VARIES | PRIVATE_SIZES)                        \
    X(ALLTOALL, alltoall, SPLIT_INPUT | SPLIT_OUTPUT)                                              \
    X(ALLTOALLV, alltoallv, SPLIT_INPUT | SPLIT_OUTPUT | VARIES | PRIVATE_SIZES)                   \
    X(ALLTOALLW, alltoallw, SPLIT_INPUT | SPLIT_OUTPUT | VARIES | PRIVATE_SIZES | TYPED)           \
    X(SEND, send, 0)                                                                               \
    X(RECV, recv, 0)                                                                               \
    X(NEIGHBOR_ALLGATHER, neighbor_allgather, FROM_NEIGHBORS)                                      \
    X(NEIGHBOR_ALLGATHERV, neighbor_allgatherv, FROM_NEIGHBORS | VARIES)                           \
    X(NEIGHBOR_ALLTOALL, neighbor_alltoall, FROM_NEIGHBORS | SPLIT_INPUT)                          \
    X(NEIGHBOR_ALLTOALLV, neighbor_alltoallv, FROM_NEIGHBORS | SPLIT_INPUT | VARIES)               \
    X(NEIGHBOR_ALLTOALLW, neighbor_alltoallw, FROM_NEIGHBORS | SPLIT_INPUT | VARIES | TYPED)

#define AS_ENUMERATOR(id, name, traits) id,
enum collective {
    COLLECTIVES(AS_ENUMERATOR) COLLECTIVE_TABLE_ROWS,
    COLLECTIVE_COUNT = SEND,             /* the collectives of the C API come first */
    OPERATION_COUNT = NEIGHBOR_ALLGATHER /* and with a send and a receive, all its operations */
};
#undef AS_ENUMERATOR

/* Whether it involves two ranks rather than all. */
static inline bool collective_is_exchange(enum collective collective)
{
    return collective == SEND || collective == RECV;
}

/* Whether the collective has any of `traits`. */
static inline bool collective_is(enum collective collective, unsigned traits)
{
#define AS_TRAITS(id, name, traits) (traits),
    static const unsigned short table[] = {COLLECTIVES(AS_TRAITS)};
#undef AS_TRAITS
    return (table[collective] & traits) != 0;
}

static inline const char *collective_name(enum collective collective)
{
#define AS_NAME(id, name, traits) #name,
    static const char *const table[] = {COLLECTIVES(AS_NAME)};
#undef AS_NAME
    return table[collective];
}

#endif
