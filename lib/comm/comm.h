/* The communicator's structure, its reference count, and the registry in which incoming messages
 * find it. */
#ifndef TUTTI_COMM_COMM_H
#define TUTTI_COMM_COMM_H

#include "comm/world.h"
#include "p2p/p2p.h"
#include "shm/channel.h"

enum { COMM_NAME_BYTES = 64, COMM_TITLE_BYTES = COMM_NAME_BYTES + 16 };

enum comm_state {
    COMM_READY,
    COMM_PENDING, /* a group has recorded its creation, or that is under way */
    COMM_CREATION_FAILED
};

struct tutti_comm {
    _Atomic enum comm_state state; /* publishes the fields up to `members` */
    struct channel *channel;
    struct world *world;
    struct team team;
    tutti_id id;
    int *members; /* world ranks */

    /* These belong to the thread that runs the current collective. */
    uint64_t sequence;
    const char *_Atomic last_path;

    atomic_int references; /* the program's, and one for each operation that is not blocking */
    double timeout;
    unsigned char caller; /* see tutti_private_set_caller() */
    bool is_watched;      /* see tutti_private_set_watched() */
    uint64_t shrinks;
    atomic_uint aborts;         /* calls of tutti_comm_abort() in this process */
    int gpu;                    /* see tutti_private_set_gpu(); or -1 */
    _Atomic double gives_up_at; /* see tutti_private_give_up_in(); or 0 */

    spinlock lock; /* for the fields up to `late_rank`, and for failing */
    char name[COMM_NAME_BYTES];
    tutti_comm *parent; /* set while a split creates this one; the split keeps it alive */
    bool aborted_while_pending, failure_noticed;
    double lateness;
    int late_rank;

    tutti_status creation_status; /* the error, in the state COMM_CREATION_FAILED */
    char *creation_text;

    void (*destructor)(tutti_comm *comm);
    tutti_comm *next_registered;
};

/* Returns a pending communicator with one reference, at the start of `bytes` of zeroed memory. The
 * remaining bytes are the caller's, and `destructor` releases what they hold. Returns NULL and sets
 * the last error if there is no memory. */
tutti_comm *comm_allocate(size_t bytes, void (*destructor)(tutti_comm *comm), double timeout,
                          const char *name);
void comm_retain(tutti_comm *comm);
void comm_release(tutti_comm *comm);

/* Incoming messages can find a communicator only while it is registered. */
void comm_register(tutti_comm *comm);
void comm_unregister(tutti_comm *comm);

/* Returns a new reference to the communicator with this ID in which this process has `rank`, or
 * NULL if there is none. */
tutti_comm *comm_find(const tutti_id *id, int rank);

/* Returns whether this process has such a communicator, and sets `failed` if it has failed. */
bool comm_exists(const tutti_id *id, int rank, bool *failed);

/* Calls `visit`, which must not take or drop references, on every registered communicator. */
void comm_visit_all(void (*visit)(const tutti_comm *comm, void *context), void *context);

/* Returns an error and sets the last error if `comm` is NULL, is not ready, or has failed. */
tutti_status comm_check(const tutti_comm *comm, const char *caller);

struct route comm_route(const tutti_comm *comm, int rank);

static inline const struct world_peer *comm_peer(const tutti_comm *comm, int rank)
{
    return &comm->world->peers[comm->members[rank]];
}

/* Messages about MPI's calls give ranks of MPI_COMM_WORLD. */
static inline int comm_shown_rank(const tutti_comm *comm, int rank)
{
    return comm->caller != 0 ? comm_peer(comm, rank)->job_rank : rank;
}

/* Returns the local rank of `rank`, or -1 if it is in another node. */
static inline int comm_local(const tutti_comm *comm, int rank)
{
    const struct team *team = &comm->team;

    return team->node_of[rank] == team->node_of[team->rank] ? team->local_of[rank] : -1;
}

/* Returns the first four bytes of the ID, which error messages show. */
uint32_t comm_short_id(const tutti_comm *comm);

/* How error messages name a communicator, such as "9f3c21ab (MPI_COMM_WORLD)". */
struct comm_title {
    char text[COMM_TITLE_BYTES];
};
struct comm_title comm_title(tutti_comm *comm);

#endif
