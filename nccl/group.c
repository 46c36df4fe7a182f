#include "group.h"

#include "result.h"

#include <stdatomic.h>

static atomic_int groups_with_operations;

static _Thread_local struct {
    int depth;
    bool has_operations;
    nccl_result result;
    struct new_comm *creations;
} group;

nccl_result group_note(nccl_result result)
{
    if (result != NCCL_OK && group.depth > 0 && group.result == NCCL_OK)
        group.result = result;
    return result;
}

void group_add_operation(void)
{
    if (group.depth > 0 && !group.has_operations) {
        group.has_operations = true;
        atomic_fetch_add(&groups_with_operations, 1);
    }
}

bool groups_have_operations(void)
{
    return atomic_load(&groups_with_operations) > 0;
}

struct new_comm **group_creations(void)
{
    return group.depth > 0 ? &group.creations : NULL;
}

nccl_result ncclGroupStart(void)
{
    nccl_result result = result_of(tutti_group_start());

    group.depth += result == NCCL_OK;
    return result;
}

nccl_result ncclGroupEnd(void)
{
    if (group.depth == 0)
        return refuse_usage("ncclGroupEnd: no ncclGroupStart is open on this thread");
    nccl_result result = result_of(tutti_group_end(NULL));
    if (--group.depth > 0)
        return result;

    struct new_comm *creations = group.creations;
    result = group.result == NCCL_OK ? result : group.result;
    if (group.has_operations)
        atomic_fetch_sub(&groups_with_operations, 1);
    group.has_operations = false;
    group.creations = NULL;
    group.result = NCCL_OK;
    nccl_result created = creations ? creations_run(creations) : NCCL_OK;
    return result == NCCL_OK ? created : result;
}

nccl_result ncclGroupSimulateEnd(void *estimate)
{
    (void)estimate;
    return refuse_usage("ncclGroupSimulateEnd: Tutti cannot estimate a group's time; the group is "
                        "still open, and ncclGroupEnd runs it");
}
