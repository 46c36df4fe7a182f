#include "device/event_pool.h"

#include "base/error.h"
#include "base/spinlock.h"

#include <stdlib.h>

static spinlock lock;
static struct pooled_event *spares;

static tutti_status take(int device, struct pooled_event **taken)
{
    struct pooled_event **link = &spares, *event = NULL;

    spin_lock(&lock);
    while (*link && (*link)->device != device)
        link = &(*link)->next;
    if ((*taken = *link))
        *link = (*link)->next;
    spin_unlock(&lock);
    if (*taken)
        return TUTTI_OK;

    if (!(event = calloc(1, sizeof *event)))
        return fail(TUTTI_ERR_NO_MEMORY, "no memory for an event on GPU %d", device_gpu(device));
    event->device = device;
    tutti_status status = device_event_create(device, &event->event);
    if (status == TUTTI_OK)
        *taken = event;
    else
        free(event);
    return status;
}

tutti_status event_mark(int device, tutti_stream stream, struct pooled_event **event)
{
    tutti_status status = take(device, event);
    struct device_queue queue = {device, stream, status};

    device_record(&queue, *event ? (*event)->event : NULL);
    if (queue.status != TUTTI_OK) {
        event_give(*event);
        *event = NULL;
    }
    return queue.status;
}

void event_give(struct pooled_event *event)
{
    if (!event)
        return;
    spin_lock(&lock);
    event->next = spares;
    spares = event;
    spin_unlock(&lock);
}
