/* What the ranks of a node do together before they write their plans.
 *
 * Where sizes are private, they take the survey that the algorithm asks for. Before a long
 * allreduce they tell each other where their buffers are. If all are on GPUs, one kernel reduces
 * the whole call within the node, which is far quicker than the host's way with each segment. */
#ifndef TUTTI_EXEC_PREPARATION_H
#define TUTTI_EXEC_PREPARATION_H

#include "comm/comm.h"
#include "coll/node_coll.h"

/* Zeroed before its first use. */
struct prelude {
    enum { PRELUDE_OVER, PRELUDE_SURVEYING, PRELUDE_ASKING, PRELUDE_REDUCING } state;
    const struct call *call; /* what is left for the plans to do, once it is over */
    bool node_reduced;
    struct scratch *answers;
    size_t answer_bytes;
    struct call own_call;
    struct stage stage;
};

/* `shape` is that of the whole call, which goes through the algorithm in that many segments. */
tutti_status prelude_start(struct prelude *prelude, tutti_comm *comm, const struct call *call,
                           const struct algorithm *algorithm, const struct shape *shape,
                           size_t segments);
tutti_status prelude_advance(struct prelude *prelude);

/* Adds what it has found to a segment's shape, which holds until prelude_release(). */
void prelude_inform(const struct prelude *prelude, struct shape *shape);
void prelude_release(struct prelude *prelude);

/* As stage_abandon(). */
bool prelude_abandon(struct prelude *prelude);

#endif
