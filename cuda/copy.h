/* Copies within a GPU by the move kernel, and to and from the host by a copy engine.
 * These functions serve a job that has begun. */
#ifndef TUTTI_CUDA_COPY_H
#define TUTTI_CUDA_COPY_H

#include "queue.h"

/* Returns the address by which the queue's kernels reach the range, or NULL if they may not. */
void *kernel_address(const struct device_queue *queue, const void *pointer, size_t bytes);

void queue_copy(struct device_queue *queue, void *to, const void *from, size_t bytes);
void queue_move(struct device_queue *queue, const struct device_move *moves, size_t count,
                bool local);

#endif
