/* What stands behind an ncclComm_t. Any thread may abort it while others are in calls on it. */
#ifndef TUTTI_NCCL_HANDLE_H
#define TUTTI_NCCL_HANDLE_H

#include "result.h"

#include <pthread.h>
#include <stdatomic.h>

/* A handle is never freed, so a call on one that has been destroyed gets an error. All that it
 * holds goes with its last reference. */
struct nccl_comm {
    atomic_int references; /* the program's, its creation's, and those of calls and open groups */
    atomic_bool is_closed; /* the program has destroyed or aborted it */
    atomic_bool is_aborted;
    atomic_bool has_started; /* its creation has, so no group holds that back */
    int gpu;
    bool blocking;

    /* NCCL_IN_PROGRESS, until a store of its creation's result publishes the next three. */
    _Atomic nccl_result created;
    int rank, size;
    char *creation_error;
    tutti_comm *_Atomic comm; /* it may be pending before that */

    atomic_int creations; /* its splits and shrinks that are under way */
    atomic_bool is_finalizing, is_shrinking, hides_failure, failure_is_printed;

    pthread_mutex_t lock; /* for the next three */
    tutti_op *ops;        /* by number, from NCCL_OP_COUNT; NULL where a number is free */
    int op_count;
    nccl_registration *registrations;

    nccl_comm *next; /* among all handles */
};

/* Returns a handle with the program's reference, or NULL if there is no memory. */
nccl_comm *handle_create(int gpu, bool blocking);

/* Publishes the result of its creation, and returns that. A failure's text is the last error. */
nccl_result handle_publish(nccl_comm *comm, tutti_status status);

/* Takes a reference for a call, unless the handle is NULL, is closed, or has no communicator. */
nccl_result handle_enter(nccl_comm *comm, const char *caller);
void handle_leave(nccl_comm *comm);

/* Like result_of(). A stream cannot return an error, so this prints the communicator's failure, the
 * first time that a call meets it. */
nccl_result handle_result(nccl_comm *comm, tutti_status status);

/* These are in reduction.c and memory.c, for a handle's last reference. */
void handle_free_ops(nccl_comm *comm);
void handle_free_registrations(nccl_comm *comm);

#endif
