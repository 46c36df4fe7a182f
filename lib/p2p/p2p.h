/* Point-to-point messages between two ranks. A transport, which is the node's receive FIFOs or UCX,
 * takes a fragment of a message to the other process. It waits there as an unexpected message until
 * its receiver asks for its key, so nothing is written to a buffer before the envelope has been
 * checked.
 *
 * One lock, the p2p lock, guards the transports and the unexpected messages. The functions here
 * take it, and those of the transports expect it to be held. */
#ifndef TUTTI_P2P_P2P_H
#define TUTTI_P2P_P2P_H

#include "device/scratch.h"

#include <stdatomic.h>
#include <stdint.h>

enum p2p_kind {
    P2P_COLLECTIVE,
    P2P_EXCHANGE, /* send and receive */
    P2P_SHRINK,
    P2P_STATUS, /* the answer to a query */
    /* These need no receiver: p2p_take_request() gives them to any thread. */
    P2P_QUERY,
    P2P_ABORT,
    P2P_CREDIT, /* has an envelope and no payload */
    P2P_KINDS
};

/* It has no padding, so keys are compared as bytes. */
struct p2p_key {
    tutti_id comm;
    uint64_t sequence;
    uint32_t segment, tag;
    int32_t from, to; /* ranks in the communicator */
    uint64_t kind;
};

struct envelope {
    struct p2p_key key;
    uint64_t signature;
    uint64_t total, offset;  /* the message's size, and this fragment's place in it */
    uint64_t process, taken; /* over a link: the sender, and its credit; see p2p/link.h */
};

/* The offset that marks a clear-to-send, by which a receiver says that it is ready for a
 * message. */
#define CLEAR_TO_SEND_OFFSET UINT64_MAX

struct node_rank;
struct link;

/* How to reach a peer: by its link, or else as `peer_node_rank` in the node of `node_rank`. */
struct route {
    struct link *link;
    struct node_rank *node_rank;
    int peer_node_rank;
};

enum fragment_state { FRAGMENT_ACTIVE, FRAGMENT_DONE, FRAGMENT_FAILED };

/* A part of a message that is being sent or received. The transport owns it, and `data`, while it
 * is FRAGMENT_ACTIVE. */
struct fragment {
    atomic_int state;
    struct route route;
    struct envelope envelope;
    char *data;
    size_t bytes;
    bool on_device;
    bool paced;  /* the send lasts until the receiver asks for it, however small it is */
    bool posted; /* see p2p_post() */
    bool bypass; /* if so, it is written past the cache */
    size_t moved;
    /* The FIFO transport uses these. */
    int action;
    uint64_t token, peer_token;
    struct fragment *next_in_transport;
    /* The fragment's creator uses these. */
    bool staged; /* `data` is the fragment's own memory */
    struct scratch *memory, *bounce;
    struct gpu_copy *copy; /* between `data` and a GPU, or NULL */
    struct fragment *next;
};

struct unexpected_message {
    struct envelope envelope;
    size_t bytes;
    const char *data;        /* NULL if the payload is still with its sender */
    void *descriptor;        /* UCX's, or NULL */
    uint64_t address, token; /* in the sender's process, if it came by FIFO */
    struct link *charged;    /* the link whose allowance it counts against, or NULL */
    int stale_sweeps;        /* sweeps that found no use for it */
    struct scratch *memory;
    struct unexpected_message *next;
};

/* Transports call these. An unexpected message is followed by `room` bytes. The first returns NULL
 * if there is no memory. */
struct unexpected_message *unexpected_create(const struct envelope *envelope, size_t bytes,
                                             size_t room);
void p2p_deliver(struct unexpected_message *unexpected);

/* Writes arrived data to its place if a posted receive expects exactly that. If it returns false,
 * the caller must deliver the data as an unexpected message. */
bool p2p_write_if_posted(const struct envelope *envelope, const void *data, size_t bytes);

/* Creates a fragment that is followed by `room` bytes. Returns NULL and sets the last error if
 * there is no memory. */
struct fragment *fragment_create(const struct route *route, size_t room);
void fragment_destroy(struct fragment *fragment);

void p2p_lock(void);
bool p2p_try_lock(void);
void p2p_unlock(void);

/* Advances the transports. Returns true if anything happened. */
bool p2p_progress(void);

/* Returns a count that rises whenever p2p_progress() runs. */
unsigned p2p_polls(void);

void p2p_send(struct fragment *fragment);

/* Sends a copy of a short control message through UCX, and does not report the outcome. */
void p2p_send_control(struct link *link, const struct envelope *envelope, const void *data,
                      size_t bytes);

/* Takes the oldest unexpected message with this key and `offset`, or returns NULL. */
struct unexpected_message *p2p_take_at(const struct p2p_key *key, uint64_t offset);

static inline struct unexpected_message *p2p_take(const struct p2p_key *key)
{
    return p2p_take_at(key, 0);
}

struct unexpected_message *p2p_take_request(void);

/* Posts a receive, which saves a copy: eager data with the fragment's envelope, from its offset on,
 * goes straight to `data`. The fragment completes when it is full or there is an unexpected message
 * for its key, and `moved` then counts the bytes that were written. */
void p2p_post(struct fragment *fragment);

/* Both release the unexpected message. The first starts receiving its payload into `fragment`. */
void p2p_fetch(struct unexpected_message *unexpected, struct fragment *fragment);
void p2p_discard(struct unexpected_message *unexpected);

/* Cancels a fragment if its transport can. One that UCX has accepted stays active. */
void p2p_cancel(struct fragment *fragment);

/* Takes over a fragment that uses no memory but its own, and destroys it once it has ended. */
void p2p_detach(struct fragment *fragment);

/* Discards the unexpected messages for which `unwanted` returns true. It runs under the lock. */
void p2p_sweep(bool (*unwanted)(struct unexpected_message *unexpected, const void *context),
               const void *context);

#endif
