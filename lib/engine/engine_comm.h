/* What the engine keeps for each communicator. */
#ifndef TUTTI_ENGINE_ENGINE_COMM_H
#define TUTTI_ENGINE_ENGINE_COMM_H

#include "coll/gpu/gpu_stream.h"
#include "comm/comm.h"
#include "exec/executor.h"
#include "exec/neighborhood.h"

struct operation_list {
    struct operation *first, *last;
};

struct engine_comm {
    tutti_comm base;
    struct executor *executor;         /* NULL until its first plan */
    struct neighborhood *neighborhood; /* NULL until it is given neighbours */
    atomic_int queued;                 /* collectives in the engine */
    atomic_int buffered;               /* those of them whose blocking calls have returned */

    /* For the thread that makes its calls. */
    uint64_t *exchanges;  /* by rank: how many sends, and how many receives, have been made */
    uint64_t last_number; /* while any are queued: the sequence number that the last will have */
    struct board board;
    struct track *tracks;

    /* See the lock in engine.c. */
    struct operation_list submitted, collectives, others, landing;
    bool active, driven;
    double queue_watched;
    struct engine_comm *next_active, *previous_active;
};

/* As comm_allocate(). Every communicator is made by it. */
tutti_comm *engine_allocate_comm(double timeout, const char *name);

static inline struct engine_comm *engine_of(const tutti_comm *comm)
{
    return (struct engine_comm *)comm;
}

#endif
