/* A process may exit with calls on streams in flight. Once its threads are gone, nothing would end
 * their waits and kernels, which CUDA's own teardown and an MPS server may wait for. */
#ifndef TUTTI_ENGINE_STREAM_EXIT_H
#define TUTTI_ENGINE_STREAM_EXIT_H

#include <stdatomic.h>

struct operation;

/* While it is set, the engine calls the next function for every operation, in turn or not. */
extern atomic_bool exit_aborts_streams;

/* Aborts the communicator of an operation that is on a stream, or that a stream has joined. */
void exit_abort_if_awaited(const struct operation *operation);

/* Installs the exit handler, once. Call it before a stream is made to wait. */
void exit_prepare(void);

#endif
