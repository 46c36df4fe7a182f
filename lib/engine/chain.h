/* What the engine knows of a chain: a communicator's collectives, or its messages in one direction
 * with one peer. The calls of a chain run on a GPU one after another, in the order in which they
 * were made or their graphs were launched. */
#ifndef TUTTI_ENGINE_CHAIN_H
#define TUTTI_ENGINE_CHAIN_H

#include "device/pools.h"

struct chain {
    /* For the thread that makes the calls. */
    struct {
        const struct command_status *status; /* NULL if there has been none */
        uint32_t value;
        uint64_t stream_id;
        struct pooled_stream *stream; /* or NULL */
        struct stream_call *unlaunched;
    } last;                 /* call on a stream */
    bool follows_unordered; /* the last call had no stream */
    int vain_waits[2];      /* for the windows, outside a capture and in one */
    uint64_t gpu_messages;  /* that were made, if the peer is in this node */
    struct captured_chain {
        uint64_t capture;
        device_node tail, record; /* its last call, and the node that records `serial` after that */
        tutti_stream joined; /* a stream whose later nodes follow the tail, or TUTTI_NO_STREAM */
    } captured[2];

    /* While the chain has calls in graphs, each graph and each other call waits for this event, and
     * records it again. */
    atomic_int captured_calls;
    struct device_event *serial;
    int serial_device;

    atomic_int unordered; /* its calls without a stream that the engine has */
    _Atomic uint64_t gpu_messages_over;

    /* For the engine. A message's number is that of its call, plus the replays before it. */
    _Atomic uint64_t last_started, replays;
};

/* A graph cannot be launched once its context is gone, though CUDA may not have released it. */
static inline bool chain_has_graphs(const struct chain *chain)
{
    return unlikely(atomic_load(&chain->captured_calls) > 0) &&
           device_is_alive(chain->serial_device);
}

#endif
