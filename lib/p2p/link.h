/* Links to the processes of other nodes, with their flow control and the handling of what arrives.
 * These functions expect the p2p lock to be held.
 *
 * An eager fragment waits in its receiver's memory until it is asked for, so each link has an
 * allowance of bytes for them. Every envelope returns credit: it says how much eager data its
 * sender has consumed. A link with no traffic in the other direction gets a control message for
 * that alone. */
#ifndef TUTTI_P2P_LINK_H
#define TUTTI_P2P_LINK_H

#include "p2p/p2p.h"
#include "p2p/reconnect.h"

struct link {
    uint64_t process;
    void *endpoint;          /* the transport's */
    atomic_int error_status; /* the transport's status, once the link has failed for good */
    double last_arrival;     /* when something last arrived; 0 if nothing has */
    /* Whether a fragment has got through. Until then, a failed attempt to connect loses nothing. */
    bool established;
    int connect_error; /* the transport's status of such an attempt, until it is handled */
    struct reconnect reconnect;
    struct fragment *waiting; /* for the next attempt */
    struct link *next_to_reconnect;
    bool needs_reconnect;
    /* These are running totals of link_charge(). */
    uint64_t sent, freed;     /* going out, and how much of that the peer has taken */
    uint64_t taken, reported; /* coming in, and how much of that the peer has been told of */
    bool credit_due;
    struct link *next, *next_credit_due;
    char address[];
};

/* Returns the link to a process, which lasts as long as this process and connects on first use.
 * Returns NULL if there is no memory, or if the link is new and there is no address. */
struct link *net_link(uint64_t process, const void *address, size_t bytes);
void links_visit(void (*visit)(struct link *link));

/* Whether the peer has room for an eager message of `bytes`. */
bool link_has_room(const struct link *link, size_t bytes);

/* Whether something arrived from the peer so recently that it is unlikely to delay a send. */
bool link_is_responsive(const struct link *link);

/* Completes the envelope of a fragment that is about to be sent. An eager one is charged to the
 * allowance. */
void link_prepare_send(struct fragment *fragment);

/* Counts an eager fragment of `bytes` as consumed, so that its credit can be returned. */
void link_consume(struct link *link, size_t bytes);

/* Returns a link whose peer should be sent credit, or NULL. */
struct link *link_next_credit_due(void);

/* A fragment as the transport received it. Without `data` the payload is still with its sender.
 * With a `descriptor` the transport can keep the fragment until net_release(). */
struct arrival {
    const void *header;
    size_t header_bytes;
    const void *data;
    size_t bytes;
    void *descriptor;
};

/* Checks an arrival, and delivers or drops it. Returns true if the descriptor has been kept. */
bool link_receive(const struct arrival *arrival);

#endif
