/* A queue keeps device copies of the layouts that it used last.
 * These functions serve a job that has begun. */
#ifndef TUTTI_CUDA_LAYOUT_CACHE_H
#define TUTTI_CUDA_LAYOUT_CACHE_H

#include "queue.h"

/* Returns NULL for NULL, and after a failure. */
const struct layout *layout_on_device(struct device_queue *queue, const struct layout *layout);
void layout_cache_clear(struct device_queue *queue);

#endif
