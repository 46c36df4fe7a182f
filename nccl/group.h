/* NCCL's groups. Tutti's own group takes their operations, and their end starts their creations. */
#ifndef TUTTI_NCCL_GROUP_H
#define TUTTI_NCCL_GROUP_H

#include "abi.h"

struct new_comm;

/* How many groups this thread has open. */
extern _Thread_local int group_depth;

/* Returns `result`. If that is a failure in an open group, the group's end returns it too. */
nccl_result group_note(nccl_result result);

/* For each operation in an open group, which then holds a reference to `comm` until it ends. */
tutti_status group_hold(nccl_comm *comm);

/* Queues a copy on a stream. In a group, that happens at the group's end, as for its operations. */
tutti_status group_copy(void *to, const void *from, size_t bytes, nccl_comm *comm,
                        tutti_stream stream);

/* Returns the list of the open group's creations, or NULL if there is no group. */
struct new_comm **group_creations(void);

/* This is in creation.c. It starts and frees a list, and waits for those that block. With a
 * `refusal`, they all fail with that instead, since they might wait for the call that was refused.
 */
nccl_result creations_run(struct new_comm *list, nccl_result refusal);

#endif
