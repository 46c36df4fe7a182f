/* What the interposer keeps for each intracommunicator whose creation it saw. */
#ifndef TUTTI_PMPI_COMMUNICATOR_H
#define TUTTI_PMPI_COMMUNICATOR_H

#include "handle_map.h"
#include "report.h"
#include "tutti.h"
#include "watch/group.h"

/* The op of a communicator's blocking call, if MPI has to apply it. */
struct mpi_op {
    MPI_Op op;
    MPI_Datatype type;
    ptrdiff_t extent;
    tutti_op callers[2]; /* Tutti's ops that apply it, by whether it commutes; made on first use */
};

struct communicator {
    tutti_comm *tutti;  /* NULL on all ranks if it is left to MPI */
    uint32_t fast_rows; /* a bit for each row whose blocking calls need no bookkeeping */
    int rank, size;
    void *arrays; /* room for a blocking call's counts and types, made on first use */
    struct comm_topology *topology; /* NULL until its first neighbourhood collective */
    MPI_Comm handle;                /* MPI_COMM_NULL once the program has freed it */
    atomic_int references;          /* the handle's, and one for each request */
    struct watched_group *group;    /* or NULL; valid while the program has the handle */
    struct mpi_op mpi_op;
    struct usage usage;
};

extern struct handle_map communicators;

static inline struct communicator *communicator_find(MPI_Comm handle)
{
    return handle_map_find(&communicators, KEY_OF(handle));
}

/* Whether duplicating `original` gave `status` because `original` has failed. Then the ranks have
 * not agreed on the outcome, so the duplicate cannot be left to MPI. */
bool communicator_dup_failed(const struct communicator *original, tutti_status status);

void communicators_start(void);
void communicators_stop(void);

/* Drops a handle that is no longer valid. */
void communicator_forget(MPI_Comm handle);

/* Reports that a set-up among the ranks of `handle` has failed with the runtime's last error. Only
 * the first failure is printed, by one rank. */
void communicator_report_failed_setup(MPI_Comm handle);

/* Records a new communicator, and takes `tutti` over; if `status` is a failure, its calls will go
 * to MPI. These two return an MPI error class, which has been printed but not raised. */
int communicator_attach(MPI_Comm handle, tutti_status status, tutti_comm *tutti);

/* Collective over `handle`. `original` is the communicator that it duplicates, or NULL. */
int communicator_adopt(MPI_Comm handle, const struct communicator *original);

/* Copies the name that MPI now has for it. */
void communicator_rename(MPI_Comm handle);

void communicator_retain(struct communicator *communicator);
void communicator_release(struct communicator *communicator);

#endif
