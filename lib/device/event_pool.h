/* Events, kept for reuse until the process exits. */
#ifndef TUTTI_DEVICE_EVENT_POOL_H
#define TUTTI_DEVICE_EVENT_POOL_H

#include "device/device_stream.h"

struct pooled_event {
    struct device_event *event;
    int device;
    struct pooled_event *next;
};

/* An event that stands for all that is queued so far on `stream`, which is of `device`. */
tutti_status event_mark(int device, tutti_stream stream, struct pooled_event **event);

/* It calls no device function, and waits that are queued for the event still hold. Takes NULL. */
void event_give(struct pooled_event *event);

#endif
