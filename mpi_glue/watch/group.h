/* The ranks behind each communicator, file and window, and this rank's collective calls on it. */
#ifndef TUTTI_WATCH_GROUP_H
#define TUTTI_WATCH_GROUP_H

#include "pmpi/handle_map.h"
#include "watch/record.h"

enum { GROUP_HISTORY = 16, GROUP_NAME_BYTES = 128 };

/* Stands for a member that is in another job, or on a host that the monitor cannot reach. */
enum { OTHER_JOB = -1 };

enum group_kind { COMMUNICATOR_GROUP, FILE_GROUP, WINDOW_GROUP };

/* World ranks. An intercommunicator's remote group comes first. Copies share the list. */
struct members {
    atomic_int references;
    int count, peer_count; /* a call can name the first `peer_count` */
    bool has_other_job;
    uint64_t hash; /* equal on all members */
    int ranks[];
};

struct watched_group {
    /* MPI lets one thread at a time make collective calls on it. The release store of `sequence`
     * publishes that call's entry. */
    atomic_uint sequence;
    struct {
        const void *_Atomic site;
        atomic_uint signature;
    } history[GROUP_HISTORY];

    /* These are constant. */
    uint64_t id; /* equal on all members, and derived without a message */
    enum group_kind kind;
    struct members *members;
    uintptr_t handle, fortran_handle;
    const void *origin; /* where the program made it, or NULL */

    /* Under the lock. */
    char name[GROUP_NAME_BYTES];
    char *expiry; /* why the collective that this rank waits in must fail, or NULL */
    struct watched_group *previous, *next;

    /* These are only for the report. The last is on a clock that stops while the thread waits. */
    _Atomic uint64_t name_hash;
    _Atomic double last_arrival, last_busy_time;
};

extern struct handle_map groups_by_handle;

/* The map marks its free slots with this and the value below it. 0 is a handle in Fortran. */
#define NO_HANDLE UINTPTR_MAX

/* For a thread that may use the handle, or that holds the lock. Takes a communicator's Fortran
 * handle too. */
static inline struct watched_group *group_find(uintptr_t handle)
{
    return handle >= NO_HANDLE - 1 ? NULL : handle_map_find(&groups_by_handle, KEY_OF(handle));
}

/* What the members must agree on in a call: which it is, and its root. */
static inline unsigned call_signature(unsigned call, int root)
{
    return call | (unsigned)root * (STATE_CALL + 1);
}

/* Numbers a collective call, and puts it in the thread's record. `group` may be NULL. */
static inline void group_record_call(struct watched_group *group, struct thread_record *thread,
                                     uintptr_t handle, unsigned call, int root, const void *site)
{
    PUT(thread->handle, handle);
    PUT(thread->peer, root);
    if (unlikely(!group))
        return;

    unsigned sequence = GET(group->sequence) + 1;
    PUT(group->history[sequence % GROUP_HISTORY].site, site);
    PUT(group->history[sequence % GROUP_HISTORY].signature, call_signature(call, root));
    atomic_store_explicit(&group->sequence, sequence, memory_order_release);
    PUT(thread->sequence, sequence);
}

/* Likewise for a slow wrapper, and a call that has no root. */
void group_record_scope(const struct watch_scope *scope, uintptr_t handle, unsigned call);

/* Adds MPI_COMM_WORLD and MPI_COMM_SELF. `can_ask` tells which world ranks the monitor reaches. */
void groups_start(uint64_t job, bool (*can_ask)(int rank));

/* No other thread may be using any group. */
void groups_release(void);

/* Each adds what a call has just made. `parent` is the communicator on which that call was the last
 * collective, or MPI_COMM_NULL. Without memory, the new object stays unknown. */
void group_add_comm(MPI_Comm comm, MPI_Comm parent, const void *site);
void group_add_copy(enum group_kind kind, uintptr_t handle, MPI_Comm parent, const void *site);

/* Adds the ranks that make a communicator of an MPI_Group, under the name of `parent`. */
void group_add_callers(uintptr_t handle, MPI_Group callers, MPI_Comm parent, const void *site);

/* MPI_Comm_idup's result cannot be asked for its members until its request is complete. */
void group_add_pending_dup(MPI_Comm comm, MPI_Comm parent, const void *site);

/* The first returns 0 for an unknown handle. The second drops a group if it still has that ID. */
uint64_t group_id_of(uintptr_t handle);
void group_remove(uintptr_t handle, uint64_t id);

void group_rename(uintptr_t handle, const char *name, size_t length);

/* Makes the next wait in one of Tutti's collectives on the group fail with `text`. */
void group_expire(uint64_t id, const char *text);

/* Returns that text once, for the caller to free; otherwise NULL. */
char *group_take_expiry(uintptr_t handle);

void groups_lock(void);
void groups_unlock(void);

/* These two need the lock. */
struct watched_group *groups_first(void);
struct watched_group *group_with_id(uint64_t id);

#endif
