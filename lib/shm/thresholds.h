/* The sizes at which one path in a node gives way to another, unless a tuning file says otherwise.
 */
#ifndef TUTTI_SHM_THRESHOLDS_H
#define TUTTI_SHM_THRESHOLDS_H

#include "base/basics.h"

enum { FEW_RANKS = 8 };

/* Up to here, blocks in plain memory take the paths for small messages. */
#define SMALL_BLOCK KIB

/* A rank reduces all inputs itself, in one round, while they fit its L1 cache. In an allreduce all
 * ranks fetch them at once, which takes about four times as long. */
#define WHOLE_REDUCE_BYTES(l1_bytes) (l1_bytes)
#define WHOLE_ALLREDUCE_BYTES(l1_bytes) ((l1_bytes) / 4)

/* Single copy costs a system call and the pinning of pages, which a block repays once it outgrows
 * the L1 cache. For reductions it wins only on some machines, and then by little. */
#define PULL_MOVE_BYTES(l1_bytes) (l1_bytes)
#define PULL_REDUCTION_BYTES SIZE_MAX

/* An allgather among a few ranks uses single copy from this many times that size, until its output
 * is this many times too large for the cache. */
enum { GET_ALLGATHER_FACTOR = 4 };

/* Zero copy pays from these sizes of a block and of the whole input. Where data flows one way it
 * starts later, since the writer then has to wait for its readers, as a staging writer does not. */
#define ZERO_COPY_BYTES (4 * KIB)
#define ZERO_COPY_INPUT_BYTES (16 * KIB)
#define ZERO_COPY_ONE_WAY_BYTES (32 * KIB)

/* A reader takes back lines of its own messages after each such piece. Longer bursts of prefetches
 * hold up its reads. */
#define RECLAIM_STEP (16 * KIB)

/* Where data flows one way, the first piece is kept short so that readers start early. */
#define SMALLEST_PIECE (8 * KIB)

#endif
