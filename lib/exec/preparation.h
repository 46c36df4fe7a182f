/* Runs the node collectives that must finish before the ranks of a node build their plans.
 *
 * Where sizes are private, the ranks exchange the counts that the algorithm asks for. Before a long
 * allreduce they tell each other where their buffers are. If all are on GPUs, one kernel reduces
 * the whole call within the node, which is far faster than reducing each segment on the host. */
#ifndef TUTTI_EXEC_PREPARATION_H
#define TUTTI_EXEC_PREPARATION_H

#include "coll/node_coll.h"
#include "comm/comm.h"

/* This must be zeroed before its first use. */
struct preparation {
    enum {
        PREPARATION_DONE,
        PREPARATION_COUNT_EXCHANGE,
        PREPARATION_GPU_CHECK,
        PREPARATION_REDUCING
    } state;
    const struct call *call; /* what is left for the plans to do afterwards */
    bool node_reduced;
    struct scratch *gathered;
    size_t gathered_bytes;
    struct call own_call;
    struct node_coll coll;
};

/* `shape` is that of the whole call, which goes through the algorithm in that many segments. */
tutti_status preparation_start(struct preparation *preparation, tutti_comm *comm,
                               const struct call *call, const struct algorithm *algorithm,
                               const struct shape *shape, size_t segments);
tutti_status preparation_advance(struct preparation *preparation);

/* Adds the results to a segment's shape. They stay valid until preparation_release(). */
void preparation_apply(const struct preparation *preparation, struct shape *shape);
void preparation_release(struct preparation *preparation);

/* Returns false while it must be called again, as node_coll_abandon() does. */
bool preparation_abandon(struct preparation *preparation);

#endif
