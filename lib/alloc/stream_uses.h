/* The streams that a program has recorded on a block. Each holds the block until it has passed all
 * that was queued when the block was freed. */
#ifndef TUTTI_ALLOC_STREAM_USES_H
#define TUTTI_ALLOC_STREAM_USES_H

#include "device/event_pool.h"

#include <stdatomic.h>

struct stream_use {
    tutti_stream stream;
    uint64_t stream_id;
    int device;
    struct block *block;
    struct pooled_event *event; /* recorded once the block is freed */
    struct stream_use *next;
};

/* Lists of uses that threads have taken and not settled yet. Their streams must not go. */
extern atomic_int stream_uses_in_hand;

/* Takes over such a list, as of a block that has just been freed. */
void stream_uses_settle(struct stream_use *uses);

/* Drops the holds of the streams that have finished since. */
void stream_uses_collect(void);

/* Drops the holds on the device's blocks of streams that were destroyed before the free, or got no
 * event. Their work may go on, so if there are any, it waits for every stream. */
void stream_uses_await_orphans(int device);

#endif
