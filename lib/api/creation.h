/* The one constructor of communicators. Every way of making one differs only in how the ranks
 * exchange: first their founders, and then how building went. So it fails on all ranks or on none,
 * and no message is sent to a rank that does not know the communicator yet. */
#ifndef TUTTI_API_CREATION_H
#define TUTTI_API_CREATION_H

#include "comm/comm.h"

/* What a rank brings. */
struct creation_record {
    tutti_id id; /* the first rank's becomes the communicator's */
    uint64_t world;
    int world_rank, slot;
    int color, key;
    int rank; /* among the founders; it breaks ties of keys */
    tutti_status status;
};

struct creation {
    tutti_comm *comm; /* NULL on a rank that opts out, or has no memory */
    struct world *world;
    struct creation_record own;
    bool has_slot;
};

/* Takes a slot for `comm`. A failure so far, or here, travels in the founder. */
void creation_begin(struct creation *creation, tutti_status status, tutti_comm *comm,
                    struct world *world, int world_rank, int rank, int color, int key);

/* Builds the communicator from all founders, which it reorders. The result is to be exchanged. */
tutti_status creation_build(struct creation *creation, struct creation_record *records, int count);

/* The first failure among all ranks' results, worded. `own_text` words this rank's. */
tutti_status creation_first_failure(const char *results, int count, int rank, const char *own_text);

/* With the agreed result: makes the communicator ready, or else stillborn. */
void creation_end(struct creation *creation, tutti_status agreed);

/* For when the exchange itself has failed. Some peer may have the communicator by now, so one that
 * has been built is kept, and failed; and the slot of one that has not is never used again. */
void creation_interrupt(struct creation *creation, tutti_status status);

/* Does all of it over a bootstrap. If the founders turn out to be of different worlds, it sets
 * `mixed_worlds`, cancels, and succeeds. */
tutti_status creation_over(struct creation *creation, const struct bootstrap *bootstrap,
                           bool *mixed_worlds);

#endif
