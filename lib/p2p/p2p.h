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

enum mail_channel {
    MAIL_COLLECTIVE,
    MAIL_EXCHANGE, /* send and receive */
    MAIL_SHRINK,
    MAIL_STATUS, /* the answer to a query */
    /* These need no receiver: mail_take_request() gives them to any thread. */
    MAIL_QUERY,
    MAIL_ABORT,
    MAIL_CREDIT, /* all that it has to say is in its envelope */
    MAIL_CHANNELS
};

/* It has no padding, so keys are compared as bytes. */
struct mail_key {
    tutti_id comm;
    uint64_t sequence;
    uint32_t segment, tag;
    int32_t from, to; /* ranks in the communicator */
    uint64_t channel;
};

struct envelope {
    struct mail_key key;
    uint64_t signature;
    uint64_t total, offset;  /* the message's size, and this piece's place in it */
    uint64_t process, taken; /* over a link: the sender, and its credit; see p2p/link.h */
};

/* The offset of a receipt, by which a receiver says that it is ready for a message. */
#define RECEIPT_OFFSET UINT64_MAX

struct seat;
struct link;

/* How to reach a peer: its link, or else its seat beside `seat`. */
struct route {
    struct link *link;
    struct seat *seat;
    int peer_seat;
};

enum flight_state { FLYING, LANDED, CRASHED };

/* A piece on its way out or in. Its carrier owns it, and `data`, while it is FLYING. */
struct flight {
    atomic_int state;
    struct route route;
    struct envelope envelope;
    char *data;
    size_t bytes;
    bool on_device;
    bool paced;  /* the send lasts until the receiver asks for it, however small it is */
    bool posted; /* see mail_post() */
    bool bypass; /* if so, it is written past the cache */
    size_t moved;
    /* For the inbox. */
    int action;
    uint64_t token, peer_token;
    struct flight *next_in_carrier;
    /* For whoever started it. */
    bool staged; /* `data` is its own */
    struct scratch *memory, *bounce;
    struct flight *next;
};

struct parcel {
    struct envelope envelope;
    size_t bytes;
    const char *data;        /* NULL if the payload is still with its sender */
    void *descriptor;        /* UCX's, or NULL */
    uint64_t address, token; /* in the sender's process, if it came by inbox */
    struct link *charged;    /* the link whose allowance it counts against, or NULL */
    int strikes;             /* sweeps that found no use for it */
    struct scratch *memory;
    struct parcel *next;
};

/* For carriers. A parcel comes with `room` bytes after it; NULL if there is no memory. */
struct parcel *parcel_create(const struct envelope *envelope, size_t bytes, size_t room);
void mail_deliver(struct parcel *parcel);

/* Writes a piece to its place if a posted flight expects exactly that. If not, it must be
 * delivered. */
bool mail_land(const struct envelope *envelope, const void *data, size_t bytes);

/* NULL, with the error worded, if there is no memory. `room` bytes follow it. */
struct flight *flight_create(const struct route *route, size_t room);
void flight_destroy(struct flight *flight);

void mail_lock(void);
bool mail_try_lock(void);
void mail_unlock(void);

/* Advances the carriers. True if anything happened. */
bool mail_progress(void);

/* Rises whenever mail_progress() is called. */
unsigned mail_polls(void);

void mail_send(struct flight *flight);

/* Sends a copy of a short message through UCX, and forgets it. */
void mail_send_note(struct link *link, const struct envelope *envelope, const void *data,
                    size_t bytes);

/* The oldest parcel with this key, for the piece at `offset`, or NULL. */
struct parcel *mail_take_at(const struct mail_key *key, uint64_t offset);

static inline struct parcel *mail_take(const struct mail_key *key)
{
    return mail_take_at(key, 0);
}

struct parcel *mail_take_request(void);

/* Saves a copy: eager pieces with the flight's envelope, from its offset on, go straight to `data`.
 * It lands, having `moved` that many bytes, when it is full or there is a parcel for its key. */
void mail_post(struct flight *flight);

/* Either one ends the parcel. */
void mail_fetch(struct parcel *parcel, struct flight *flight);
void mail_discard(struct parcel *parcel);

/* Stops a flight if its carrier can. One that UCX has accepted flies on. */
void mail_cancel(struct flight *flight);

/* Takes over a flight that uses no memory but its own, and destroys it once it has ended. */
void mail_adopt(struct flight *flight);

/* Discards the parcels for which `unwanted`, which runs under the lock, says so. */
void mail_sweep(bool (*unwanted)(struct parcel *parcel, const void *context), const void *context);

#endif
