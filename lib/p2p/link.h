/* Links to the processes of other nodes, and what arrives over them. All of it expects the mail
 * lock.
 *
 * An eager piece waits in its receiver's memory until it is asked for, so each link has an
 * allowance of them. Every envelope says how much of the allowance its sender has taken out of the
 * mail, and a link that carries nothing back gets a note for that alone.
 */
#ifndef TUTTI_P2P_LINK_H
#define TUTTI_P2P_LINK_H

#include "p2p/p2p.h"
#include "p2p/reconnect.h"

struct link {
    uint64_t process;
    void *endpoint;          /* the carrier's */
    atomic_int error_status; /* the carrier's status, once the link has failed for good */
    double heard;            /* when something last arrived; 0 if nothing has */
    /* Until a piece has left, a failed attempt to connect has lost nothing. */
    bool proven;
    int connect_error; /* the carrier's status of such an attempt, while it is not dealt with */
    struct reconnect reconnect;
    struct fragment *waiting; /* for the next attempt */
    struct link *next_to_reconnect;
    bool needs_reconnect;
    /* Running totals of link_charge(). */
    uint64_t sent, freed;     /* going out, and how much of that the peer has taken */
    uint64_t taken, reported; /* coming in, and how much of that the peer has been told of */
    bool owed;
    struct link *next, *next_owed;
    char address[];
};

/* The link to a process, which lasts as long as this one and connects on first use. NULL if there
 * is no memory, or if it is new and there is no address. */
struct link *net_link(uint64_t process, const void *address, size_t bytes);
void links_visit(void (*visit)(struct link *link));

/* Whether the peer has room for an eager message of `bytes`. */
bool link_has_room(const struct link *link, size_t bytes);

/* Whether the peer has shown life so lately that it will hardly hold a send up. */
bool link_is_responsive(const struct link *link);

/* Completes the envelope of a flight that is about to leave. */
void link_stamp(struct fragment *fragment);

/* Frees the room that an eager piece of `bytes` has had here. */
void link_take(struct link *link, size_t bytes);

/* A link whose peer should be told of free room, or NULL. */
struct link *link_next_owed(void);

/* A piece as the carrier has it. Without `data` the payload is still with its sender. With a
 * `descriptor` the carrier can keep the piece until net_release(). */
struct arrival {
    const void *header;
    size_t header_bytes;
    const void *data;
    size_t bytes;
    void *descriptor;
};

/* Checks a piece and hands it to the mail, or drops it. True if the descriptor has been kept. */
bool link_receive(const struct arrival *arrival);

#endif
