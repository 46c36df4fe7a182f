/* NCCL's groups. Tutti's own group takes their operations, and their end starts their creations. */
#ifndef TUTTI_NCCL_GROUP_H
#define TUTTI_NCCL_GROUP_H

#include "abi.h"

struct new_comm;

/* Returns `result`. If that is a failure in an open group, the group's end returns it too. */
nccl_result group_note(nccl_result result);

/* Notes that the open group, if there is one, has recorded an operation. */
void group_add_operation(void);

/* Whether any thread has a group whose operations have not started. */
bool groups_have_operations(void);

/* Returns the list of the open group's creations, or NULL if there is no group. */
struct new_comm **group_creations(void);

/* This is in creation.c. It starts and frees a list, and waits for those that block. */
nccl_result creations_run(struct new_comm *list);

#endif
