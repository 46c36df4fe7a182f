/* The pinned memory through which all ferries' pieces pass. A slot is bound only until its kernel
 * has been, and then caches its bytes until it is needed again, so that a rank passes on what it
 * has received without asking the GPU. All but the first function need the ferries' lock. */
#ifndef TUTTI_ENGINE_STREAM_SLOTS_H
#define TUTTI_ENGINE_STREAM_SLOTS_H

#include "engine/stream/cargo.h"

#define SLOT_BYTES (256 * KIB)

/* Where the queue's kernels find the slots. NULL, with the error worded, on failure. */
char *slots_open(int device, struct device_queue *queue);

/* Each copies a first part of the range and returns its size. That is 0 while it needs a kernel. */
size_t slots_read(struct lot *lot, size_t offset, size_t bytes, char *to);
size_t slots_write(struct lot *lot, size_t offset, size_t bytes, const char *from);

/* Empties the cargo's pieces that are still on the board. */
void slots_cancel(const struct cargo *cargo);

/* No kernel may use the cargo's slots any more. */
void slots_forget(const struct cargo *cargo);

#endif
