/* Pools of GPU queues and staging slabs, shared by all communicators of the process. They live
 * until it exits: the program may reset a device before Tutti shuts down, and peers may still map a
 * slab. */
#ifndef TUTTI_DEVICE_DEVICE_POOL_H
#define TUTTI_DEVICE_DEVICE_POOL_H

#include "device/device.h"

struct pooled_queue {
    struct device_queue *queue;
    struct device_uuid uuid;
    int device;
    struct pooled_queue *next;
};

tutti_status queue_take(int device, struct pooled_queue **queue);

/* Returns a queue that has no job left to the pool. */
void queue_give(struct pooled_queue *queue);

/* Waits for the queue's jobs, returns it to the pool, and gives their status. */
tutti_status queue_finish(struct pooled_queue *queue);

struct slab {
    char *data;
    size_t bytes;
    struct memory memory;
    const void *holder; /* NULL while it is free */
    struct slab *next;
};

/* Returns NULL if there is no memory, or if `holder` has one on that device already. */
struct slab *slab_take(int device, size_t bytes, const void *holder);
void slab_give(struct slab *slab);

#endif
