/* The public collective and point-to-point calls. Each only puts its arguments into a request and
 * starts it. */
#include "engine/start.h"

#define EVEN(data, items, item_type)                                                               \
    {                                                                                              \
        .buffer = (data), .count = (items), .type = (item_type)                                    \
    }
#define VARYING(data, items, offsets, item_type)                                                   \
    {                                                                                              \
        .buffer = (data), .counts = (items), .displacements = (offsets), .type = (item_type)       \
    }
#define START(...) start_request(&(struct request){__VA_ARGS__}, comm, stream, work, NULL)
#define START_REDUCTION(which, items, ...)                                                         \
    START(.collective = (which), .op = op, .send = EVEN(send, items, type),                        \
          .recv = EVEN(recv, items, type), __VA_ARGS__)
#define START_EVEN_MOVE(which, ...)                                                                \
    START(.collective = (which), .send = EVEN(send, send_count, send_type),                        \
          .recv = EVEN(recv, recv_count, recv_type), __VA_ARGS__)

tutti_status tutti_barrier(tutti_comm *comm, tutti_stream stream, tutti_work **work)
{
    return START(.collective = BARRIER);
}

tutti_status tutti_broadcast(void *buffer, size_t count, tutti_type type, int root,
                             tutti_comm *comm, tutti_stream stream, tutti_work **work)
{
    return START(.collective = BROADCAST, .root = root, .send = EVEN(buffer, count, type),
                 .recv = EVEN(buffer, count, type));
}

tutti_status tutti_allreduce(const void *send, void *recv, size_t count, tutti_type type,
                             tutti_op op, tutti_comm *comm, tutti_stream stream, tutti_work **work)
{
    return START_REDUCTION(ALLREDUCE, count, .root = 0);
}

tutti_status tutti_reduce(const void *send, void *recv, size_t count, tutti_type type, tutti_op op,
                          int root, tutti_comm *comm, tutti_stream stream, tutti_work **work)
{
    return START_REDUCTION(REDUCE, count, .root = root);
}

tutti_status tutti_reduce_scatter(const void *send, void *recv, size_t recv_count, tutti_type type,
                                  tutti_op op, tutti_comm *comm, tutti_stream stream,
                                  tutti_work **work)
{
    return START_REDUCTION(REDUCE_SCATTER, recv_count, .root = 0);
}

tutti_status tutti_reduce_scatterv(const void *send, void *recv, const size_t *recv_counts,
                                   tutti_type type, tutti_op op, tutti_comm *comm,
                                   tutti_stream stream, tutti_work **work)
{
    return START(.collective = REDUCE_SCATTERV, .op = op,
                 .send = VARYING(send, recv_counts, NULL, type), .recv = EVEN(recv, 0, type));
}

tutti_status tutti_scan(const void *send, void *recv, size_t count, tutti_type type, tutti_op op,
                        tutti_comm *comm, tutti_stream stream, tutti_work **work)
{
    return START_REDUCTION(SCAN, count, .root = 0);
}

tutti_status tutti_exscan(const void *send, void *recv, size_t count, tutti_type type, tutti_op op,
                          tutti_comm *comm, tutti_stream stream, tutti_work **work)
{
    return START_REDUCTION(EXSCAN, count, .root = 0);
}

tutti_status tutti_allgather(const void *send, size_t send_count, tutti_type send_type, void *recv,
                             size_t recv_count, tutti_type recv_type, tutti_comm *comm,
                             tutti_stream stream, tutti_work **work)
{
    return START_EVEN_MOVE(ALLGATHER, .root = 0);
}

tutti_status tutti_allgatherv(const void *send, size_t send_count, tutti_type send_type, void *recv,
                              const size_t *recv_counts, const ptrdiff_t *recv_displacements,
                              tutti_type recv_type, tutti_comm *comm, tutti_stream stream,
                              tutti_work **work)
{
    return START(.collective = ALLGATHERV, .send = EVEN(send, send_count, send_type),
                 .recv = VARYING(recv, recv_counts, recv_displacements, recv_type));
}

tutti_status tutti_gather(const void *send, size_t send_count, tutti_type send_type, void *recv,
                          size_t recv_count, tutti_type recv_type, int root, tutti_comm *comm,
                          tutti_stream stream, tutti_work **work)
{
    return START_EVEN_MOVE(GATHER, .root = root);
}

tutti_status tutti_gatherv(const void *send, size_t send_count, tutti_type send_type, void *recv,
                           const size_t *recv_counts, const ptrdiff_t *recv_displacements,
                           tutti_type recv_type, int root, tutti_comm *comm, tutti_stream stream,
                           tutti_work **work)
{
    return START(.collective = GATHERV, .root = root, .send = EVEN(send, send_count, send_type),
                 .recv = VARYING(recv, recv_counts, recv_displacements, recv_type));
}

tutti_status tutti_scatter(const void *send, size_t send_count, tutti_type send_type, void *recv,
                           size_t recv_count, tutti_type recv_type, int root, tutti_comm *comm,
                           tutti_stream stream, tutti_work **work)
{
    return START_EVEN_MOVE(SCATTER, .root = root);
}

tutti_status tutti_scatterv(const void *send, const size_t *send_counts,
                            const ptrdiff_t *send_displacements, tutti_type send_type, void *recv,
                            size_t recv_count, tutti_type recv_type, int root, tutti_comm *comm,
                            tutti_stream stream, tutti_work **work)
{
    return START(.collective = SCATTERV, .root = root,
                 .send = VARYING(send, send_counts, send_displacements, send_type),
                 .recv = EVEN(recv, recv_count, recv_type));
}

tutti_status tutti_alltoall(const void *send, size_t send_count, tutti_type send_type, void *recv,
                            size_t recv_count, tutti_type recv_type, tutti_comm *comm,
                            tutti_stream stream, tutti_work **work)
{
    return START_EVEN_MOVE(ALLTOALL, .root = 0);
}

tutti_status tutti_alltoallv(const void *send, const size_t *send_counts,
                             const ptrdiff_t *send_displacements, tutti_type send_type, void *recv,
                             const size_t *recv_counts, const ptrdiff_t *recv_displacements,
                             tutti_type recv_type, tutti_comm *comm, tutti_stream stream,
                             tutti_work **work)
{
    return START(.collective = ALLTOALLV,
                 .send = VARYING(send, send_counts, send_displacements, send_type),
                 .recv = VARYING(recv, recv_counts, recv_displacements, recv_type));
}

tutti_status tutti_alltoallw(const void *send, const size_t *send_counts,
                             const ptrdiff_t *send_displacements, const tutti_type *send_types,
                             void *recv, const size_t *recv_counts,
                             const ptrdiff_t *recv_displacements, const tutti_type *recv_types,
                             tutti_comm *comm, tutti_stream stream, tutti_work **work)
{
    return START(.collective = ALLTOALLW,
                 .send = {send, 0, NULL, send_counts, send_displacements, send_types},
                 .recv = {recv, 0, NULL, recv_counts, recv_displacements, recv_types});
}

tutti_status tutti_send(const void *buffer, size_t count, tutti_type type, int peer,
                        tutti_comm *comm, tutti_stream stream, tutti_work **work)
{
    return START(.collective = SEND, .root = peer, .send = EVEN(buffer, count, type));
}

tutti_status tutti_recv(void *buffer, size_t count, tutti_type type, int peer, tutti_comm *comm,
                        tutti_stream stream, tutti_work **work)
{
    return START(.collective = RECV, .root = peer, .recv = EVEN(buffer, count, type));
}
