/* Makes a stream wait for an operation. */
#ifndef TUTTI_ENGINE_STREAM_JOIN_H
#define TUTTI_ENGINE_STREAM_JOIN_H

#include "engine/operation.h"

/* Operations on GPU buffers that have no stream, and that the engine has. */
extern atomic_int unordered_gpu_operations;

/* Such operations queue GPU work as they go. Where CUDA runs nothing that is queued behind a wait,
 * this lets them finish before one is queued. */
void join_await_unordered(void);

/* Releases the streams that wait for the operation, once it is done. */
void join_release(struct operation *operation);

void join_flag_free(struct join_flag *flag);

#endif
