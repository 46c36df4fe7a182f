/* Tracks the streams that a program has recorded on a block. Each holds the block until it has
 * finished all that was queued on it when the block was freed. */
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

/* Counts the lists of uses that threads have taken and not yet processed. Their streams must not be
 * destroyed meanwhile. */
extern atomic_int stream_uses_in_progress;

/* Takes over such a list, for example that of a block that has just been freed. It records an event
 * for each use, and drops the holds of those that are done. */
void stream_uses_process(struct stream_use *uses);

/* Drops the holds of the streams that have finished since. */
void stream_uses_collect(void);

/* Drops the holds on the device's blocks of untracked streams: those that were destroyed before the
 * free, or got no event. Their work may still be running, so if there are any, it waits for every
 * stream. */
void stream_uses_await_untracked(int device);

/* Holds the block at `pointer` for as long as the graph lives that the stream is capturing. */
tutti_status hold_for_graph(const void *pointer, tutti_stream stream, int device);
bool graph_holds_exist(void);

#endif
