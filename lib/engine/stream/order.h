/* Stream order. CUDA may hold back any work that is queued after a stream began to wait, so all GPU
 * work of an operation is queued by its call, and the engine does host work only:
 *
 *   head   pack the input into a shadow; store `ready`
 *          (the engine runs the operation on the shadows, or a peer's kernel does it all)
 *   tail   wait for `done`; unpack the output, unless it is vetoed; store `finished`
 *
 * A side that is too large for a shadow goes by a ferry, whose kernels lie between head and tail.
 * A group queues all heads, then one ferry, then all tails, so no order of its calls can deadlock.
 */
#ifndef TUTTI_ENGINE_STREAM_ORDER_H
#define TUTTI_ENGINE_STREAM_ORDER_H

#include "engine/operation.h"

/* ---- For the calling thread, in this order ---- */

/* Finds the GPU of a stream, and refuses one that is capturing a graph. */
tutti_status order_examine_stream(const char *caller, tutti_stream stream, int *device);

/* Checks the stream and gives the operation its order, which operation_release() frees. */
tutti_status order_create(struct operation *operation, tutti_stream stream);
void order_free(struct order *order);

/* Refuses a call that has been described and that no stream can serve. */
tutti_status order_check(const struct operation *operation);

/* Waits while hundreds of the communicator's calls are in flight, as CUDA's own queues do. */
void order_await_room(tutti_comm *comm);

/* Queues the head and hands the operation to the engine. If order_close() follows at once and
 * the stream is to wait, all goes on the program's stream. A failure fails the communicator. */
void order_submit(struct operation *operation, bool tail_follows);

/* Whether a group, all of whose communicators are made, may hold its data back for a ferry. */
bool order_group_can_ferry(const tutti_work *work);

/* Queues the ferries of a group that has been submitted. */
void order_launch_ferries(const tutti_work *work, bool has_handle);

/* Queues the tail, if the head was. With `joins`, the program's stream waits for it. */
void order_close(struct operation *operation, bool joins);

/* Makes later work on `stream` wait for an operation that has been closed. */
tutti_status order_join(const struct operation *operation, tutti_stream stream);

/* ---- For the engine ---- */

/* In place of operation_advance(). */
bool order_advance(struct operation *operation);

/* Now and then, until it has landed. If its GPU has failed, this fails its communicator and stores
 * the flags that its queue never will. */
void order_watch(struct operation *operation, double time);

/* After a failure of its communicator, for one that cannot advance now. It may be repeated. */
void order_release_streams(struct operation *operation);

/* Follows one that is over until its queue has passed it, and completes it on the way. True once it
 * has dropped the engine's reference. */
bool order_land(struct operation *operation);

#endif
