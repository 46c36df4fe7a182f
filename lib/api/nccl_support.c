/* The private calls for NCCL's rules on GPUs, streams, buffers and the end of a communicator. */
#include "base/waiter.h"
#include "device/device_stream.h"
#include "engine/engine.h"
#include "engine/start.h"
#include "engine/stream/stream_call.h"
#include "tutti_private.h"

int tutti_private_current_gpu(void)
{
    device_load();
    return device_current_gpu();
}

int tutti_private_gpu_of(const void *pointer)
{
    struct memory memory;

    device_load();
    device_classify(pointer, &memory);
    return memory.on_device ? device_gpu(memory.device) : -1;
}

void tutti_private_set_gpu(tutti_comm *comm, int gpu)
{
    comm->gpu = gpu;
}

tutti_status tutti_private_reduce_scatter_in_place(const void *send, void *recv, size_t count,
                                                   tutti_type type, tutti_op op, tutti_comm *comm,
                                                   tutti_stream stream, tutti_work **work)
{
    struct request request = {.collective = REDUCE_SCATTER,
                              .op = op,
                              .send = {.buffer = send, .count = count, .type = type},
                              .recv = {.buffer = recv, .count = count, .type = type},
                              .into_own_block = true};

    return start_request(&request, comm, stream, work, NULL);
}

tutti_status tutti_private_copy(void *to, const void *from, size_t bytes, const tutti_comm *comm,
                                tutti_stream stream)
{
    struct stream_facts facts = {0};
    tutti_status status = stream_examine_for(comm, stream, &facts);
    struct device_queue queue = {facts.device, stream, status};

    device_copy(&queue, to, from, bytes);
    return queue.status;
}

bool tutti_private_drain(tutti_comm *comm, double seconds)
{
    struct waiter waiter = {.needed = comm, .oversubscribed = true};
    double end = now() + seconds;

    engine_progress_for(comm, 0); /* it finds the replays that are running */
    while (engine_is_busy(comm))
        if (waiter_pause(&waiter, 0) > end)
            return false;
    return true;
}

bool tutti_private_has_graphs(const tutti_comm *comm)
{
    return atomic_load(&engine_of(comm)->captured_calls) > 0;
}

void tutti_private_give_up_in(tutti_comm *comm, double seconds)
{
    atomic_store(&comm->gives_up_at, now() + seconds);
}
