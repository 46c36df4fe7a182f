/* Gathers a queue's stores and waits, since the host pays for each job and hardly for its length.
 * A batch has to be flushed before any other job is queued. */
#ifndef TUTTI_DEVICE_SIGNAL_BATCH_H
#define TUTTI_DEVICE_SIGNAL_BATCH_H

#include "base/basics.h"
#include "device/device_stream.h"

struct signal_batch {
    struct device_queue *queue;
    size_t count;
    struct device_signal signals[16];
};

/* Returns the queue, for the next job. */
static inline struct device_queue *batch_flush(struct signal_batch *batch)
{
    device_signal(batch->queue, batch->signals, batch->count);
    batch->count = 0;
    return batch->queue;
}

static inline void batch_add(struct signal_batch *batch, struct device_signal signal)
{
    if (batch->count == LENGTH_OF(batch->signals))
        batch_flush(batch);
    batch->signals[batch->count++] = signal;
}

static inline void batch_store(struct signal_batch *batch, device_flag *flag, uint32_t value)
{
    batch_add(batch, (struct device_signal){flag, value, false});
}

static inline void batch_wait(struct signal_batch *batch, device_flag *flag, uint32_t value)
{
    batch_add(batch, (struct device_signal){flag, value, true});
}

#endif
