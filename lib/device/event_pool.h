/* A pool of GPU events, which are kept for reuse until the process exits. */
#ifndef TUTTI_DEVICE_EVENT_POOL_H
#define TUTTI_DEVICE_EVENT_POOL_H

#include "device/device_stream.h"

struct pooled_event {
    struct device_event *event;
    int device;
    struct pooled_event *next;
};

/* Takes an event from the pool and records it on `stream`, which belongs to `device`. */
tutti_status event_mark(int device, tutti_stream stream, struct pooled_event **event);

/* Returns an event to the pool, and accepts NULL. It makes no CUDA call, and waits that are already
 * queued for the event stay valid. */
void event_give(struct pooled_event *event);

#endif
