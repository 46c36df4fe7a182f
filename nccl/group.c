#include "group.h"

#include "handle.h"

#include <stdlib.h>

struct copy {
    void *to;
    const void *from;
    size_t bytes;
    nccl_comm *comm;
    tutti_stream stream;
    struct copy *next;
};

struct held_comm {
    nccl_comm *comm; /* a reference */
    struct held_comm *next;
};

_Thread_local int group_depth;

static _Thread_local struct {
    nccl_result result;
    struct held_comm *comms; /* of its operations, each once */
    struct new_comm *creations;
    struct copy *copies; /* in any order, since no call of a group uses another's output */
} group;

nccl_result group_note(nccl_result result)
{
    if (result != NCCL_OK && group_depth > 0 && group.result == NCCL_OK)
        group.result = result;
    return result;
}

tutti_status group_hold(nccl_comm *comm)
{
    for (const struct held_comm *held = group.comms; held; held = held->next)
        if (held->comm == comm)
            return TUTTI_OK;

    struct held_comm *added = malloc(sizeof *added);

    if (!added)
        return tutti_private_fail(TUTTI_ERR_NO_MEMORY, "no memory to record a call in a group");
    *added = (struct held_comm){comm, group.comms};
    atomic_fetch_add(&comm->references, 1);
    group.comms = added;
    return TUTTI_OK;
}

static void release_comms(void)
{
    for (struct held_comm *held = NULL; (held = group.comms); free(held)) {
        group.comms = held->next;
        handle_leave(held->comm);
    }
}

tutti_status group_copy(void *to, const void *from, size_t bytes, nccl_comm *comm,
                        tutti_stream stream)
{
    if (group_depth == 0)
        return tutti_private_copy(to, from, bytes, comm->comm, stream);
    struct copy *copy = malloc(sizeof *copy);
    if (!copy)
        return tutti_private_fail(TUTTI_ERR_NO_MEMORY, "no memory to record a copy in a group");
    *copy = (struct copy){to, from, bytes, comm, stream, group.copies};
    group.copies = copy;
    return TUTTI_OK;
}

static void queue_copies(void)
{
    for (struct copy *copy = NULL; (copy = group.copies); free(copy)) {
        group.copies = copy->next;
        group_note(handle_result(copy->comm, tutti_private_copy(copy->to, copy->from, copy->bytes,
                                                                copy->comm->comm, copy->stream)));
    }
}

struct new_comm **group_creations(void)
{
    return group_depth > 0 ? &group.creations : NULL;
}

nccl_result ncclGroupStart(void)
{
    nccl_result result = result_of(tutti_group_start());

    group_depth += result == NCCL_OK;
    return result;
}

nccl_result ncclGroupEnd(void)
{
    if (group_depth == 0)
        return refuse_usage("ncclGroupEnd: no ncclGroupStart is open on this thread");
    if (group_depth == 1)
        queue_copies();
    nccl_result result = result_of(tutti_group_end(NULL));
    if (--group_depth > 0)
        return result;

    struct new_comm *creations = group.creations;
    nccl_result refusal = group.result;
    result = refusal == NCCL_OK ? result : refusal;
    release_comms();
    group.creations = NULL;
    group.result = NCCL_OK;
    nccl_result created = creations ? creations_run(creations, refusal) : NCCL_OK;
    return result == NCCL_OK ? created : result;
}

nccl_result ncclGroupSimulateEnd(void *estimate)
{
    (void)estimate;
    return refuse_usage("ncclGroupSimulateEnd: Tutti cannot estimate a group's time; the group is "
                        "still open, and ncclGroupEnd runs it");
}
