/* Copies between pinned and device memory on a copy engine.
 * These functions serve a job that has begun. */
#ifndef TUTTI_CUDA_PINNED_COPY_H
#define TUTTI_CUDA_PINNED_COPY_H

#include "base/basics.h"
#include "queue.h"

/* The driver sends a shorter run to the GPU through the context, and not through an engine. */
#define SHORTEST_ENGINE_UPLOAD (32 * KIB)

void queue_copy_from_pinned(struct device_queue *queue, void *to, const void *pinned, size_t bytes);

struct rows {
    const char *first;
    size_t pitch;
};

/* Returns false if the driver refuses, which is no failure. */
bool queue_copy_rows(struct device_queue *queue, struct rows to, struct rows from, size_t width,
                     size_t count);

#endif
