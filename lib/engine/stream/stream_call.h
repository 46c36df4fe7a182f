/* An operation on a stream. Its call launches one kernel, and the engine then does host work only.
 *
 * In a node whose windows are connected, the kernel is direct: it does the whole operation with its
 * peers' kernels, and the engine only watches it. Any other kernel serves a proxy queue: once it
 * has started, the engine runs the operation as it would without a stream, and the kernel stays to
 * run its commands. A graph replays either kind with the same arguments. */
#ifndef TUTTI_ENGINE_STREAM_STREAM_CALL_H
#define TUTTI_ENGINE_STREAM_STREAM_CALL_H

#include "engine/gpu_work.h"

struct stream_call {
    tutti_stream stream; /* TUTTI_NO_STREAM if it only has to keep its order with graphs */
    struct stream_facts facts;
    bool joins; /* later work on its stream waits for it */
    bool has_handle;

    /* Set when it is submitted. */
    struct chain *chain;
    struct call_batch *batch;
    struct proxy *proxy; /* NULL if it is direct */
    struct command_status *status;
    uint32_t value;
    struct kernel_call kernel;

    /* For the calling thread. */
    struct operation *operation;
    struct stream_call *next_in_batch, *next_in_part;
    bool starts_part, takes_turns, shares_proxy;

    /* For the engine. */
    bool is_reported, is_replaying;
    uint32_t counted; /* the value of the last replay that has its number */
    uint32_t replays;
    atomic_bool graph_has_ended;
    struct operation *next_captured;

    struct scratch *memory;
};

/* The calls of one group that have one device and one capture, and share a launch. */
struct call_batch {
    atomic_int references, running; /* each counts its calls, and the thread that launches it */
    int device;
    uint64_t capture;
    struct stream_call *first, *last;
    struct proxy *proxies;
    struct pooled_stream *stream; /* or NULL */
    tutti_stream launch_stream;
    device_node node; /* in a capture: its last node */
    char *pinned;     /* its parts and their commands, or NULL */
    size_t pinned_bytes;
    device_flag *doorbells;
    size_t doorbell_count;
    atomic_bool is_launched, is_refused; /* its thread is done with it; CUDA has refused a job */
    struct call_batch *next;
    struct scratch *memory;
};

#define FOR_BATCH(call, batch)                                                                     \
    for (struct stream_call *call = (batch)->first; call; call = call->next_in_batch)

/* Whether the chain's last call on a stream has yet to finish. */
static inline bool chain_is_pending(const struct chain *chain)
{
    return chain->last.status &&
           !flag_has_reached(&chain->last.status->finished, chain->last.value);
}

/* ---- For the calling thread, in this order ---- */

/* Returns the stream as it is, unless a kernel there could not run the call: it could not wait for
 * its peers, or the GPU has no room for it. Then it waits for the stream, and returns
 * TUTTI_NO_STREAM. On a full GPU a call in a group fails instead, since it would miss what is
 * queued before the group's end. */
tutti_stream stream_call_choose(const tutti_comm *comm, tutti_stream stream, bool is_grouped);

/* Like device_stream_examine(), but a default stream is that of the communicator's GPU, if it has
 * one. */
tutti_status stream_examine_for(const tutti_comm *comm, tutti_stream stream,
                                struct stream_facts *facts);

/* Checks the stream, and gives the operation its stream call. */
tutti_status stream_call_create(struct operation *operation, tutti_stream stream);

/* Refuses a call that has been described, and that its stream cannot take. */
tutti_status stream_call_check(const struct operation *operation);

/* Gives a call without a stream a stream call, if its chain has calls in graphs. */
tutti_status stream_call_follow_graphs(struct operation *operation);

/* The stream calls that start together. It is zeroed at first. */
struct stream_group {
    bool has_several_chains;
    struct call_batch *batches;
};

/* Prepares the GPU for the operations that have stream calls and are described. */
void stream_group_open(struct stream_group *group, struct operation *const *operations, int count);

/* Hands one of them to the engine. If that fails, it fails the communicator and returns false. */
bool stream_group_submit(struct stream_group *group, struct operation *operation);

/* Launches what has been submitted. With `is_last`, nothing else of the group is left to start. */
void stream_group_launch(struct stream_group *group, bool is_last);

/* Makes the operation's own stream wait for it if it is to, and calls the stream hook. */
void stream_call_close(struct operation *operation);

/* Makes later work on a stream wait for the operation. */
tutti_status stream_call_join(const struct operation *operation, tutti_stream stream,
                              const struct stream_facts *facts);

/* ---- For the engine ---- */

bool stream_call_has_started(const struct operation *operation);

/* Replaces operation_advance() for an operation on a stream. */
bool stream_call_advance(struct operation *operation);

/* Follows an operation that is over until its kernel has left, and reports its result meanwhile.
 * Returns true once the engine is done with it. */
bool stream_call_drain(struct operation *operation);

void batch_end_call(struct call_batch *batch);
void batch_release(struct call_batch *batch);
void stream_call_free(struct operation *operation);

#endif
