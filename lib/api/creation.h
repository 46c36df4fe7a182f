/* Creates communicators. The ranks exchange first their creation records, and then the results of
 * building. The calls that create a communicator differ only in how they exchange these. So
 * creation fails on all ranks or on none, and no message is sent to a rank that does not know the
 * communicator yet. */
#ifndef TUTTI_API_CREATION_H
#define TUTTI_API_CREATION_H

#include "comm/comm.h"

/* What each rank sends in the first exchange. */
struct creation_record {
    tutti_id id; /* the first rank's becomes the communicator's */
    uint64_t world;
    int world_rank, slot;
    int color, key;
    int rank; /* among the ranks that take part; it orders equal keys */
    tutti_status status;
};

struct creation {
    tutti_comm *comm; /* NULL on a rank that opts out, or has no memory */
    struct world *world;
    struct creation_record own;
    bool has_slot;
    bool interposed; /* as in the bootstrap, if there is one */
};

/* Takes a slot for `comm` and fills in this rank's record. The record carries a failed `status`, or
 * a failure of this step, to the other ranks. */
void creation_begin(struct creation *creation, tutti_status status, tutti_comm *comm,
                    struct world *world, int world_rank, int rank, int color, int key);

/* Builds the communicator from the records of all ranks, which it reorders. The caller must
 * exchange the result. */
tutti_status creation_build(struct creation *creation, struct creation_record *records, int count);

/* Returns the first failure among all ranks' results, and sets the last error. `own_text` describes
 * this rank's failure. */
tutti_status creation_first_failure(const char *results, int count, int rank, const char *own_text);

/* Sets the communicator's state to COMM_READY or COMM_CREATION_FAILED, by the agreed result. */
void creation_end(struct creation *creation, tutti_status agreed);

/* Ends a creation whose exchange has itself failed. Some peer may have the communicator by now. So
 * a communicator that has been built is kept and failed, and the slot of one that has not is never
 * used again. */
void creation_interrupt(struct creation *creation, tutti_status status);

/* Runs both exchanges over a bootstrap, and ends the creation. If the ranks turn out to be of
 * different worlds, it sets `mixed_worlds`, cancels the creation, and returns TUTTI_OK. */
tutti_status creation_run(struct creation *creation, const struct bootstrap *bootstrap,
                          bool *mixed_worlds);

#endif
