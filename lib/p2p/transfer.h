/* Sends one message from any view, or receives it into one, in fragments of bounded size. */
#ifndef TUTTI_P2P_TRANSFER_H
#define TUTTI_P2P_TRANSFER_H

#include "call/command_queue.h"
#include "p2p/p2p.h"

/* In a node, whether this side's kernel could move the message instead. It travels in the `taken`
 * of a rendezvous request, and the receiver's answer in that of its clear-to-send. */
enum kernel_readiness { KERNEL_NONE, KERNEL_POSSIBLE, KERNEL_WANTED, KERNEL_LAUNCHED };

/* The caller sets the fields up to `paced`, and zeroes the rest. */
struct transfer {
    struct route route;
    struct p2p_key key;
    uint64_t signature;
    struct view view;
    size_t room; /* if not 0, a receive takes a message of up to this size, and `view` follows */
    const void *owner;  /* for the caller's use */
    size_t eager_bytes; /* the largest eager send over a link; 0 for the transport's default */
    struct command_queue *queue; /* for a view on a GPU */
    enum kernel_readiness kernel;
    bool sending;
    bool bypass; /* a receive writes past the cache where it can */
    bool paced;  /* keeps a rank that only sends from running far ahead */

    bool begun, done;
    bool by_kernel; /* both sides have agreed on that, so the transfer moves nothing */
    bool eager, awaits_clear_to_send; /* a send's protocol, and its rendezvous state */
    int fragment_count;
    size_t started, finished; /* bytes */
    struct fragment *fragments;
    struct fragment *loading; /* the next to be sent, while the GPU fills it */
};

/* Never waits for the peer; `done` tells when it is over. The caller calls p2p_progress(). */
tutti_status transfer_advance(struct transfer *transfer);

/* Abandons the transfer, whose queue has drained. Returns false while UCX still uses the buffer,
 * which it does only for fragments that both sides were active in; `force` closes the link to end
 * that. */
bool transfer_abandon(struct transfer *transfer, bool force);

static inline int transfer_peer(const struct transfer *transfer)
{
    return transfer->sending ? transfer->key.to : transfer->key.from;
}

/* Adds the payload that this process has received. */
struct tutti_private_traffic;
void transfer_add_traffic(struct tutti_private_traffic *traffic);

#endif
