/* Where sizes are private, the ranks of a node exchange the counts that the algorithm asks for
 * before they build their plans. */
#ifndef TUTTI_EXEC_PREPARATION_H
#define TUTTI_EXEC_PREPARATION_H

#include "coll/node_coll.h"
#include "comm/comm.h"

/* This must be zeroed before its first use. */
struct preparation {
    bool is_running;
    struct scratch *gathered;
    size_t gathered_bytes;
    struct call own_call;
    struct node_coll coll;
};

/* `shape` is that of the whole call. */
tutti_status preparation_start(struct preparation *preparation, tutti_comm *comm,
                               const struct algorithm *algorithm, const struct shape *shape);
tutti_status preparation_advance(struct preparation *preparation);

/* Adds the results to a segment's shape. They stay valid until preparation_release(). */
void preparation_apply(const struct preparation *preparation, struct shape *shape);
void preparation_release(struct preparation *preparation);

/* Returns false while it must be called again, as node_coll_abandon() does. */
bool preparation_abandon(struct preparation *preparation);

#endif
