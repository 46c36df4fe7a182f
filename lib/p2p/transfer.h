/* Sends one message from any view, or receives it into one, in fragments of bounded size. */
#ifndef TUTTI_P2P_TRANSFER_H
#define TUTTI_P2P_TRANSFER_H

#include "call/view.h"
#include "p2p/p2p.h"

/* The caller sets the fields up to `paced`, and zeroes the rest. */
struct transfer {
    struct route route;
    struct p2p_key key;
    uint64_t signature;
    struct view view;
    size_t room; /* if not 0, a receive takes a message of up to this size, and `view` follows */
    const void *owner;  /* for the caller's use */
    size_t eager_bytes; /* the largest eager send over a link; 0 for the transport's default */
    const atomic_bool *revoked; /* or NULL; once it is set, the view is the caller's again */
    bool sending;
    bool bypass; /* a receive writes past the cache where it can */
    bool paced;  /* keeps a rank that only sends from running far ahead */

    bool begun, done;
    bool eager, awaits_clear_to_send; /* a send's protocol, and its rendezvous state */
    int fragment_count;
    size_t started, finished; /* bytes */
    struct fragment *fragments;
    struct unpacker *unpacker;
};

/* Never waits for the peer; `done` tells when it is over. The caller calls p2p_progress(). */
tutti_status transfer_advance(struct transfer *transfer);

/* Takes the buffer back, once `revoked` is set. Returns false while UCX still uses it, which it
 * does only for fragments that both sides were active in; `force` closes the link to end that. It
 * may be called while transfer_advance() is stalled. */
bool transfer_revoke(const struct transfer *transfer, bool force);

/* Abandons the transfer. Returns false until the buffer is back, as above, and no kernel writes
 * it. */
bool transfer_abandon(struct transfer *transfer, bool force);

static inline int transfer_peer(const struct transfer *transfer)
{
    return transfer->sending ? transfer->key.to : transfer->key.from;
}

/* Adds the payload that this process has received. */
struct tutti_private_traffic;
void transfer_add_traffic(struct tutti_private_traffic *traffic);

#endif
