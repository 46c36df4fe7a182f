/* The table of all operations, with the name and the traits of each. */
#ifndef TUTTI_BASE_COLLECTIVE_H
#define TUTTI_BASE_COLLECTIVE_H

#include <stdbool.h>

enum collective_trait {
    REDUCES = 1 << 0,
    FROM_ROOT = 1 << 1,    /* only the root has input */
    TO_ROOT = 1 << 2,      /* only the root has output */
    SPLIT_INPUT = 1 << 3,  /* the input has a block for each rank */
    SPLIT_OUTPUT = 1 << 4, /* the output has a block for each rank */
    VARIES = 1 << 5,       /* blocks differ in size */
    PRIVATE_SIZES = 1 << 6 /* a rank knows the sizes of its own blocks only */
};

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
    X(ALLTOALLW, alltoallw, SPLIT_INPUT | SPLIT_OUTPUT | VARIES | PRIVATE_SIZES)                   \
    X(SEND, send, 0)                                                                               \
    X(RECV, recv, 0)

#define AS_ENUMERATOR(id, name, traits) id,
/* SEND and RECV come last, and are the only ones that involve two ranks rather than all. */
enum collective { COLLECTIVES(AS_ENUMERATOR) OPERATION_COUNT, COLLECTIVE_COUNT = SEND };
#undef AS_ENUMERATOR

/* Whether the collective has any of `traits`. */
static inline bool collective_is(enum collective collective, unsigned traits)
{
#define AS_TRAITS(id, name, traits) (traits),
    static const unsigned char table[] = {COLLECTIVES(AS_TRAITS)};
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
