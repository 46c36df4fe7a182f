/* What the host and the unpack kernel say to each other, through pinned memory. This header
 * compiles as C11 and as CUDA C++.
 *
 * The host posts pieces of packed bytes. Every block takes its own chunks of each piece, in order,
 * and has a flag of its own: with one flag for all, the first block to finish would speak for the
 * rest. Each word has one writer while the kernel runs, and the host writes a report only after
 * every block has signed off. No block waits for another.
 *
 * The same kernel packs a piece for a call on a stream, which can queue no other work any more.
 */
#ifndef TUTTI_DEVICE_DEVICE_UNPACK_H
#define TUTTI_DEVICE_DEVICE_UNPACK_H

#include "data/table.h"

#include <stdalign.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct layout;

enum { UNPACK_PIECES = 16 }; /* that can be posted and not yet taken by all blocks */

enum unpack_command {
    UNPACK_GO_ON, /* wait a short while for more pieces */
    UNPACK_STOP,  /* take what is posted, and sign off */
    UNPACK_ABORT, /* sign off at once */
    UNPACK_STAY   /* wait for more pieces until there is another command */
};

struct unpack_flag {
    alignas(64) uint32_t order; /* by the host; its release store publishes the pieces */
    uint32_t report;            /* by the block; its release store publishes the items */
};

struct unpack_piece {
    char *packed;                /* as kernels address it */
    char *items;                 /* in device memory */
    const struct layout *layout; /* from device_place_layouts(); NULL if the items are one run */
    size_t offset, bytes;        /* in the items' packed form */
    bool packs;                  /* it goes from the items to `packed` */
};

struct unpack_board {
    struct unpack_piece pieces[UNPACK_PIECES]; /* by number, round and round */
    struct unpack_flag flags[];                /* by block */
};

SHARED_INLINE uint32_t unpack_order(uint32_t posted, enum unpack_command command)
{
    return posted << 2 | command;
}

SHARED_INLINE uint32_t unpack_report(uint32_t taken, bool signed_off)
{
    return taken << 1 | signed_off;
}

SHARED_INLINE uint32_t unpack_taken(uint32_t report)
{
    return report >> 1;
}

SHARED_INLINE bool unpack_signed_off(uint32_t report)
{
    return report & 1;
}

enum unpack_step { UNPACK_WAIT, UNPACK_TAKE, UNPACK_SIGN_OFF };

/* What a block does next. Unless told to stay, it does not hold the GPU for a late peer. */
SHARED_INLINE enum unpack_step unpack_next_step(uint32_t order, uint32_t taken, bool idle_for_long)
{
    uint32_t command = order & 3;

    if (command != UNPACK_ABORT && taken < order >> 2)
        return UNPACK_TAKE;
    if (command == UNPACK_STAY || (command == UNPACK_GO_ON && !idle_for_long))
        return UNPACK_WAIT;
    return UNPACK_SIGN_OFF;
}

#endif
