/* A track is the queue of operations that must keep their order: a communicator's collectives, or
 * its messages to or from one peer. It is lent while it has any, so idle communicators hold none.
 */
#ifndef TUTTI_ENGINE_STREAM_TRACK_H
#define TUTTI_ENGINE_STREAM_TRACK_H

#include "device/signal_batch.h"
#include "engine/engine_comm.h"
#include "engine/stream/shadow.h"

/* All but the first four fields are for the thread that makes the communicator's calls. */
struct track {
    int key, users;
    struct track *next;
    int device;
    struct signal_batch batch; /* it has the queue, and is empty between calls */

    /* Of the last operation: its end, and the stream that it ran on. */
    struct device_signal end;
    uint64_t stream_id;

    /* Of those whose ends are not queued yet, which a group has several of. */
    int open;
    uint64_t last_ticket;
    size_t shadow_used[2];

    struct shadow_memory *shadows[2]; /* pinned, and on the device */
};

tutti_status track_take(tutti_comm *comm, const struct call *call, int device,
                        struct track **taken);

/* One that belongs to no communicator, and is given back with NULL for it. */
tutti_status track_take_loose(int device, struct track **taken);

/* Any thread may; it calls no device function. */
void track_give(tutti_comm *comm, struct track *track);

/* Room for the next operation, with a reference. NULL, with the error worded, on failure. */
struct shadow_memory *track_shadow(struct track *track, enum shadow_place place, size_t bytes,
                                   size_t *offset);

/* An operation's end has been queued. */
void track_close(struct track *track, struct device_signal end);

#endif
