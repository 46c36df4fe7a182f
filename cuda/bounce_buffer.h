/* Uploads pageable memory through a pinned bounce buffer, in a job that has begun. */
#ifndef TUTTI_CUDA_BOUNCE_BUFFER_H
#define TUTTI_CUDA_BOUNCE_BUFFER_H

#include "queue.h"

/* `host` is read at once, and the stream may be blocked. */
void queue_upload(struct device_queue *queue, void *to, const void *host, size_t bytes);

#endif
