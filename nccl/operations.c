/* NCCL's collectives, sends and receives. NCCL tells from its addresses that a call is in place. */
#include "base/basics.h"
#include "group.h"
#include "reduction.h"
#include "report.h"

struct nccl_call {
    const char *name;
    enum collective collective;
    const void *send;
    void *recv;
    size_t count;
    int type, op, root; /* the last is also the peer of a send or receive */
    tutti_stream stream;
};

/* Returns TUTTI_IN_PLACE if `part` starts `offset` bytes into `whole`, and otherwise `part`. */
static void *unless_within(const void *part, const void *whole, size_t offset)
{
    return part && (uintptr_t)part == (uintptr_t)whole + offset ? TUTTI_IN_PLACE : (void *)part;
}

/* The root's output is a copy on its stream. */
static tutti_status broadcast(const struct nccl_call *call, nccl_comm *comm,
                              struct nccl_type element)
{
    bool is_root = comm->rank == call->root;

    if (is_root && !call->recv)
        return tutti_private_fail(TUTTI_ERR_INVALID, "%s: the receive buffer is NULL", call->name);
    tutti_status status = tutti_broadcast(is_root ? (void *)call->send : call->recv, call->count,
                                          element.type, call->root, comm->comm, call->stream, NULL);
    if (status != TUTTI_OK || !is_root || call->send == call->recv)
        return status;
    return group_copy(call->recv, call->send, call->count * element.bytes, comm, call->stream);
}

static tutti_status start(const struct nccl_call *call, nccl_comm *comm, struct nccl_type element,
                          tutti_op op)
{
#define ON_STREAM comm->comm, call->stream, NULL
    const void *send = call->send;
    void *recv = call->recv;
    size_t count = call->count, own = (size_t)comm->rank * count * element.bytes;
    tutti_type type = element.type;
    int root = call->root;
    bool is_root = comm->rank == root;

    switch (call->collective) {
    case ALLREDUCE:
        return tutti_allreduce(unless_within(send, recv, 0), recv, count, type, op, ON_STREAM);
    case REDUCE:
        return tutti_reduce(is_root ? unless_within(send, recv, 0) : send, recv, count, type, op,
                            root, ON_STREAM);
    case REDUCE_SCATTER:
        if (unless_within(recv, send, own) == TUTTI_IN_PLACE)
            return tutti_private_reduce_scatter_in_place(send, recv, count, type, op, ON_STREAM);
        return tutti_reduce_scatter(send, recv, count, type, op, ON_STREAM);
    case ALLGATHER:
        return tutti_allgather(unless_within(send, recv, own), count, type, recv, count, type,
                               ON_STREAM);
    case ALLTOALL:
        return tutti_alltoall(unless_within(send, recv, 0), count, type, recv, count, type,
                              ON_STREAM);
    case GATHER:
        return tutti_gather(is_root ? unless_within(send, recv, own) : send, count, type, recv,
                            count, type, root, ON_STREAM);
    case SCATTER:
        return tutti_scatter(send, count, type, is_root ? unless_within(recv, send, own) : recv,
                             count, type, root, ON_STREAM);
    case SEND:
        return tutti_send(send, count, type, root, ON_STREAM);
    case RECV:
        return tutti_recv(recv, count, type, root, ON_STREAM);
    default:
        return broadcast(call, comm, element);
    }
#undef ON_STREAM
}

/* An empty call is no call at all in NCCL, and does not wait for other ranks. */
static nccl_result run_on(const struct nccl_call *call, nccl_comm *comm)
{
    struct nccl_type element = {0};
    tutti_op op = NULL;
    nccl_result result = find_type(call->name, call->type, &element);

    if (result != NCCL_OK || (result = find_op(call->name, comm, call->op, &op)) != NCCL_OK)
        return result;
    if (call->root < 0 || call->root >= comm->size)
        return refuse("%s: there is no rank %d among %d ranks", call->name, call->root, comm->size);
    if (call->stream == TUTTI_NO_STREAM)
        return refuse("%s: -1 is not a stream", call->name);
    if (unlikely(atomic_load(&comm->hides_failure)))
        atomic_store(&comm->hides_failure, false);

    tutti_status status = unlikely(group_depth > 0) ? group_hold(comm) : TUTTI_OK;

    if (likely(status == TUTTI_OK))
        status = call->count > 0 ? start(call, comm, element, op) : tutti_comm_status(comm->comm);
    if (unlikely(atomic_load_explicit(&report_is_due, memory_order_relaxed)) && status == TUTTI_OK)
        report_call(call->collective, call->count * element.bytes);
    return handle_result(comm, status);
}

static nccl_result run(const struct nccl_call *call, nccl_comm *comm)
{
    nccl_result result = handle_enter(comm, call->name);

    if (likely(result == NCCL_OK)) {
        result = run_on(call, comm);
        handle_leave(comm);
    }
    return likely(result == NCCL_OK) ? result : group_note(result);
}

#define RUN(collective, send, recv, op, root)                                                      \
    run(&(struct nccl_call){__func__, collective, send, recv, count, type, op, root, stream}, comm)

nccl_result ncclAllReduce(const void *send, void *recv, size_t count, int type, int op,
                          nccl_comm *comm, tutti_stream stream)
{
    return RUN(ALLREDUCE, send, recv, op, 0);
}

nccl_result ncclReduce(const void *send, void *recv, size_t count, int type, int op, int root,
                       nccl_comm *comm, tutti_stream stream)
{
    return RUN(REDUCE, send, recv, op, root);
}

nccl_result ncclReduceScatter(const void *send, void *recv, size_t count, int type, int op,
                              nccl_comm *comm, tutti_stream stream)
{
    return RUN(REDUCE_SCATTER, send, recv, op, 0);
}

nccl_result ncclBroadcast(const void *send, void *recv, size_t count, int type, int root,
                          nccl_comm *comm, tutti_stream stream)
{
    return RUN(BROADCAST, send, recv, NCCL_SUM, root);
}

nccl_result ncclBcast(void *buffer, size_t count, int type, int root, nccl_comm *comm,
                      tutti_stream stream)
{
    return RUN(BROADCAST, buffer, buffer, NCCL_SUM, root);
}

nccl_result ncclAllGather(const void *send, void *recv, size_t count, int type, nccl_comm *comm,
                          tutti_stream stream)
{
    return RUN(ALLGATHER, send, recv, NCCL_SUM, 0);
}

nccl_result ncclAlltoAll(const void *send, void *recv, size_t count, int type, nccl_comm *comm,
                         tutti_stream stream)
{
    return RUN(ALLTOALL, send, recv, NCCL_SUM, 0);
}

nccl_result ncclGather(const void *send, void *recv, size_t count, int type, int root,
                       nccl_comm *comm, tutti_stream stream)
{
    return RUN(GATHER, send, recv, NCCL_SUM, root);
}

nccl_result ncclScatter(const void *send, void *recv, size_t count, int type, int root,
                        nccl_comm *comm, tutti_stream stream)
{
    return RUN(SCATTER, send, recv, NCCL_SUM, root);
}

nccl_result ncclSend(const void *send, size_t count, int type, int peer, nccl_comm *comm,
                     tutti_stream stream)
{
    return RUN(SEND, send, NULL, NCCL_SUM, peer);
}

nccl_result ncclRecv(void *recv, size_t count, int type, int peer, nccl_comm *comm,
                     tutti_stream stream)
{
    return RUN(RECV, NULL, recv, NCCL_SUM, peer);
}
