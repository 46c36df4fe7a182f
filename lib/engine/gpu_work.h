/* What an operation needs if it has buffers on a GPU, or a stream. */
#ifndef TUTTI_ENGINE_GPU_WORK_H
#define TUTTI_ENGINE_GPU_WORK_H

#include "call/mirror.h"
#include "coll/gpu/gpu_exchange.h"
#include "engine/operation.h"

struct gpu_work {
    struct command_queue *queue;
    struct device_backlog *backlog; /* that has to end before it starts */
    struct block *layouts;          /* their copy on the GPU, or NULL */
    struct mirror *mirror;          /* where the whole call runs on one */
    bool stores_mirror;
    struct chain
        *chain; /* of a message that kernels may move, which waits for `turn` earlier ones */
    uint64_t turn;
    bool has_exchange;
    struct gpu_exchange exchange;
    double first_watched;
    struct scratch *memory;
};

/* Returns the GPU that a call without a stream uses, or HOST. A rank that has no data in it still
 * runs its kernel, if it has done so before. */
static inline int gpu_work_device(const tutti_comm *comm, const struct call *call)
{
    if (likely(!atomic_load_explicit(&comm->channel->windows, memory_order_relaxed)) ||
        call->input.whole.bytes + call->output.whole.bytes > 0 ||
        !collective_is(call->collective, VARIES))
        return call_device(call);
    return device_is_alive(windows_device(comm->channel)) ? windows_device(comm->channel) : HOST;
}

/* For one that is described. A failure, here and in the next two, fails the communicator. */
bool gpu_work_open(struct operation *operation, int device);

/* For one on a stream, which is opened ahead of its group's others: it follows the messages of its
 * chain that have been submitted. */
void gpu_work_take_turn(const struct operation *operation);

/* Puts its layouts on the GPU, ahead of its kernels. */
void gpu_work_upload(const struct operation *operation, struct device_queue *stream);

/* For one without a stream: it starts after the work that is on CUDA's legacy default stream now.
 */
void gpu_work_follow_default_stream(struct operation *operation);

/* Fails the communicator because of what the last error says. */
void gpu_work_raise(struct operation *operation, tutti_status status, const char *what);

/* The chain of a call among ranks of this node. Returns false for a message to another node. */
bool gpu_work_chain_id(const struct operation *operation, struct chain_id *id);

/* Does what must precede its start. Returns true once it may start, or end for a failure. */
bool gpu_work_is_ready(struct operation *operation);

/* Now and then. If its GPU has failed, this fails its communicator and marks its queue as lost. */
void gpu_work_watch(struct operation *operation, double time);

/* It is over, though a graph may run it again. */
void gpu_work_end(struct operation *operation);

/* No kernel uses it any more. */
void gpu_work_close(struct operation *operation);

#endif
