/* What the ranks of a node do together before they write their plans.
 *
 * Where sizes are private, they take the survey that the algorithm asks for. Before a long
 * allreduce they tell each other where their buffers are. If all are on GPUs, one kernel reduces
 * the whole call within the node, which is far quicker than the host's way with each segment. */
#ifndef TUTTI_EXEC_PREPARATION_H
#define TUTTI_EXEC_PREPARATION_H

#include "coll/node_coll.h"
#include "comm/comm.h"

/* Zeroed before its first use. */
struct preparation {
    enum {
        PREPARATION_OVER,
        PREPARATION_COUNT_EXCHANGE,
        PREPARATION_ASKING,
        PREPARATION_REDUCING
    } state;
    const struct call *call; /* what is left for the plans to do, once it is over */
    bool node_reduced;
    struct scratch *answers;
    size_t answer_bytes;
    struct call own_call;
    struct node_coll coll;
};

/* `shape` is that of the whole call, which goes through the algorithm in that many segments. */
tutti_status preparation_start(struct preparation *preparation, tutti_comm *comm,
                               const struct call *call, const struct algorithm *algorithm,
                               const struct shape *shape, size_t segments);
tutti_status preparation_advance(struct preparation *preparation);

/* Adds what it has found to a segment's shape, which holds until preparation_release(). */
void preparation_inform(const struct preparation *preparation, struct shape *shape);
void preparation_release(struct preparation *preparation);

/* As node_coll_abandon(). */
bool preparation_abandon(struct preparation *preparation);

#endif
