/* Messages between two ranks. A carrier, the node's inboxes or UCX, takes a piece of a message to
 * the other process, where it waits as a parcel until its receiver asks for that key. So nothing is
 * written to a buffer before its envelope has been checked.
 *
 * One lock guards the carriers and the parcels. Functions here take it; the carriers' expect it.
 */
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
    P2P_CREDIT, /* all that it has to say is in its envelope */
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
    uint64_t total, offset;  /* the message's size, and this piece's place in it */
    uint64_t process, taken; /* over a link: the sender, and its credit; see p2p/link.h */
};

/* The offset of a receipt, by which a receiver says that it is ready for a message. */
#define CLEAR_TO_SEND_OFFSET UINT64_MAX

struct node_rank;
struct link;

/* How to reach a peer: its link, or else its seat beside `node_rank`. */
struct route {
    struct link *link;
    struct node_rank *node_rank;
    int peer_node_rank;
};

enum fragment_state { FRAGMENT_ACTIVE, FRAGMENT_DONE, FRAGMENT_FAILED };

/* A piece on its way out or in. Its carrier owns it, and `data`, while it is FRAGMENT_ACTIVE. */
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
    /* For the inbox. */
    int action;
    uint64_t token, peer_token;
    struct fragment *next_in_transport;
    /* For whoever started it. */
    bool staged; /* `data` is its own */
    struct scratch *memory, *bounce;
    struct fragment *next;
};

struct unexpected_message {
    struct envelope envelope;
    size_t bytes;
    const char *data;        /* NULL if the payload is still with its sender */
    void *descriptor;        /* UCX's, or NULL */
    uint64_t address, token; /* in the sender's process, if it came by inbox */
    struct link *charged;    /* the link whose allowance it counts against, or NULL */
    int stale_sweeps;        /* sweeps that found no use for it */
    struct scratch *memory;
    struct unexpected_message *next;
};

/* For carriers. A parcel comes with `room` bytes after it; NULL if there is no memory. */
struct unexpected_message *unexpected_create(const struct envelope *envelope, size_t bytes,
                                             size_t room);
void p2p_deliver(struct unexpected_message *unexpected);

/* Writes a piece to its place if a posted flight expects exactly that. If not, it must be
 * delivered. */
bool p2p_write_if_posted(const struct envelope *envelope, const void *data, size_t bytes);

/* NULL, with the error worded, if there is no memory. `room` bytes follow it. */
struct fragment *fragment_create(const struct route *route, size_t room);
void fragment_destroy(struct fragment *fragment);

void p2p_lock(void);
bool p2p_try_lock(void);
void p2p_unlock(void);

/* Advances the carriers. True if anything happened. */
bool p2p_progress(void);

/* Rises whenever p2p_progress() is called. */
unsigned p2p_polls(void);

void p2p_send(struct fragment *fragment);

/* Sends a copy of a short message through UCX, and forgets it. */
void p2p_send_control(struct link *link, const struct envelope *envelope, const void *data,
                      size_t bytes);

/* The oldest parcel with this key, for the piece at `offset`, or NULL. */
struct unexpected_message *p2p_take_at(const struct p2p_key *key, uint64_t offset);

static inline struct unexpected_message *p2p_take(const struct p2p_key *key)
{
    return p2p_take_at(key, 0);
}

struct unexpected_message *p2p_take_request(void);

/* Saves a copy: eager pieces with the flight's envelope, from its offset on, go straight to `data`.
 * It lands, having `moved` that many bytes, when it is full or there is a parcel for its key. */
void p2p_post(struct fragment *fragment);

/* Either one ends the parcel. */
void p2p_fetch(struct unexpected_message *unexpected, struct fragment *fragment);
void p2p_discard(struct unexpected_message *unexpected);

/* Stops a flight if its carrier can. One that UCX has accepted flies on. */
void p2p_cancel(struct fragment *fragment);

/* Takes over a flight that uses no memory but its own, and destroys it once it has ended. */
void p2p_adopt(struct fragment *fragment);

/* Discards the parcels for which `unwanted`, which runs under the lock, says so. */
void p2p_sweep(bool (*unwanted)(struct unexpected_message *unexpected, const void *context),
               const void *context);

#endif
