/* The interposer's state: what all ranks agreed on at its start, and each thread's MPI call. */
#ifndef TUTTI_PMPI_INTERPOSER_H
#define TUTTI_PMPI_INTERPOSER_H

#include "table.h"
#include "tutti.h"

#include <stdint.h>

/* It is written only as the interposer starts and stops, before any thread has a communicator of
 * Tutti's and after the last has gone, and in MPI_Init and MPI_Finalize. */
struct interposer {
    bool running; /* from the first communicator until MPI_Finalize and every session have ended */
    enum { WAITING, RUNNING, STOPPED } world; /* for MPI_COMM_WORLD */
    bool reporting;
    bool threaded;        /* MPI_THREAD_MULTIPLE, or sessions */
    bool waits_preempted; /* another tool takes a call that Tutti's requests depend on */
    bool off;
    bool reproducible;
    bool fault_tolerant;           /* see ulfm.h */
    uint32_t disabled[FORM_COUNT]; /* a bit for each row */
};

extern struct interposer interposer;

/* An MPI call on whose behalf a thread is in the runtime. `tutti` is NULL during a set-up. */
struct mpi_call {
    MPI_Comm handle;
    tutti_comm *tutti;
};

struct thread_state {
    const struct mpi_call *call; /* or NULL; with one, the thread may advance MPI */
    uint64_t handled;
};

extern _Thread_local struct thread_state this_thread __attribute__((tls_model("initial-exec")));

/* Evaluates a call of the runtime that may wait. */
#define WITHIN_MPI_CALL(handle, tutti, expression)                                                 \
    (__extension__({                                                                               \
        const struct mpi_call current = {handle, tutti};                                           \
        this_thread.call = &current;                                                               \
        tutti_status call_status = (expression);                                                   \
        this_thread.call = NULL;                                                                   \
        call_status;                                                                               \
    }))

/* Aborts `tutti` if MPI has found `handle` revoked, or one of its ranks dead, and fails it if the
 * monitor has found that its collective has timed out. */
void abort_if_mpi_failed(MPI_Comm handle, tutti_comm *tutti);

/* Whether MPI is initialized and not finalized. Even MPI_Init's success does not prove that, since
 * serial libraries bring stubs with MPI's names. */
bool mpi_is_up(void);

/* MPI ends a program that converts a Fortran handle too early. */
static inline bool may_convert_handles(void)
{
    return interposer.running || mpi_is_up();
}

/* Collective. Gives every rank the `text` of the first rank whose text is not "". */
void share_first_text(char *text, int capacity, MPI_Comm comm);

/* Collective. Sends lists of items of `bytes` up a binomial tree to rank 0, so that no rank holds
 * more than two. `merge` adds the `count` items in `received` to this rank's list. */
void reduce_list(const void *items, const int *count, void *received, int capacity, size_t bytes,
                 void (*merge)(int count), MPI_Comm comm);

#endif
