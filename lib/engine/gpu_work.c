#include "engine/gpu_work.h"

#include "alloc/allocator.h"
#include "base/error.h"
#include "comm/failure.h"
#include "device/fault_poller.h"
#include "shm/record.h"

/* An operation that takes longer has its GPU checked. */
#define UNSUSPECTED_TIME 0.25

void gpu_work_raise(struct operation *operation, tutti_status status, const char *what)
{
    char text[FAILURE_BYTES];

    snprintf(text, sizeof text, "%s on %s %s on rank %d: %s",
             record_name(record_called(operation->description.call.collective, operation->caller)),
             comm_title(operation->comm).text, what, operation->comm->team.rank, error_text());
    failure_raise(operation->comm, status, text);
}

static bool check(struct operation *operation, tutti_status status)
{
    if (unlikely(status != TUTTI_OK))
        gpu_work_raise(operation, status, "failed");
    return status == TUTTI_OK;
}

bool gpu_work_chain_id(const struct operation *operation, struct chain_id *id)
{
    const struct call *call = &operation->description.call;

    *id = (struct chain_id){CHAIN_COLLECTIVES, 0};
    if (operation_is_exchange(operation))
        *id = (struct chain_id){call->collective == SEND ? CHAIN_SENDS : CHAIN_RECEIVES,
                                comm_local(operation->comm, call->root)};
    return id->peer >= 0;
}

void gpu_work_take_turn(const struct operation *operation)
{
    struct gpu_work *gpu = operation->gpu;

    if (gpu->chain)
        gpu->turn = gpu->chain->gpu_messages++;
}

static tutti_status find_chain(struct operation *operation)
{
    struct gpu_work *gpu = operation->gpu;
    struct chain_id id;

    if (!operation_is_exchange(operation) || call_device(&operation->description.call) == HOST ||
        !gpu_work_chain_id(operation, &id))
        return TUTTI_OK;
    gpu->has_exchange = true;
    if (operation->is_captured)
        return TUTTI_OK;
    if (!(gpu->chain = operation_make_chain(operation)))
        return TUTTI_ERR_NO_MEMORY;
    if (!operation->stream_call)
        gpu_work_take_turn(operation);
    return TUTTI_OK;
}

/* Without room on the GPU, kernels read the layouts from host memory. */
bool gpu_work_open(struct operation *operation, int device)
{
    struct call *call = &operation->description.call;
    struct scratch *memory = scratch_take(sizeof(struct gpu_work));
    int output = call->output.whole.device, ranks = operation->comm->channel->size;
    tutti_status status = TUTTI_ERR_NO_MEMORY;
    struct command_queue *queue =
        memory ? command_queue_create(call, device, ranks, &status) : NULL;

    if (!queue) {
        scratch_give(memory);
        return check(operation, status);
    }
    struct gpu_work *gpu = operation->gpu = (struct gpu_work *)memory->data;
    memset(gpu, 0, offsetof(struct gpu_work, exchange));
    gpu->queue = call->queue = queue;
    gpu->first_watched = 0;
    gpu->memory = memory;
    if (unlikely(queue->layout_bytes > 0) &&
        (gpu->layouts = allocator_take_staging(device, queue->layout_bytes)))
        queue->layouts_for_kernels = gpu->layouts->start;
    if (unlikely(output != HOST && output != device))
        queue->other = command_queue_create(call, output, 0, &status);
    return check(operation, status == TUTTI_OK ? find_chain(operation) : status);
}

void gpu_work_upload(const struct operation *operation, struct device_queue *stream)
{
    const struct command_queue *queue = operation->gpu->queue;

    if (unlikely(operation->gpu->layouts != NULL))
        device_copy(stream, queue->layouts_for_kernels, queue->layouts, queue->layout_bytes);
}

void gpu_work_follow_default_stream(struct operation *operation)
{
    struct gpu_work *gpu = operation->gpu;
    tutti_status status = TUTTI_OK;

    if (call_device(&operation->description.call) == HOST)
        return;
    if (unlikely(gpu->layouts != NULL) && !operation->stream_call) {
        struct device_queue stream = command_queue_stream(gpu->queue);

        gpu_work_upload(operation, &stream);
        if ((status = stream.status) == TUTTI_OK)
            command_queue_mark(gpu->queue);
    }
    for (struct command_queue *queue = gpu->queue; queue && status == TUTTI_OK;
         queue = queue->other)
        status = device_backlog_add(queue->device, &gpu->backlog);
    check(operation, status);
}

static bool needs_mirror(const struct operation *operation)
{
    const struct call *call = &operation->description.call;

    return (call->bounces && call_device(call) != HOST) || operation->gpu->queue->other;
}

bool gpu_work_is_ready(struct operation *operation)
{
    struct gpu_work *gpu = operation->gpu;
    bool loaded = false;

    if (gpu->backlog)
        check(operation, device_backlog_poll(&gpu->backlog));
    if (unlikely(channel_failure(operation->comm->channel) != TUTTI_OK)) {
        device_backlog_drop(&gpu->backlog);
        return true;
    }
    if (gpu->backlog || (gpu->chain && !gpu->queue->is_launched &&
                         atomic_load(&gpu->chain->gpu_messages_over) < gpu->turn))
        return false;
    if (likely(!needs_mirror(operation)))
        return true;
    if (!gpu->mirror && !(gpu->mirror = mirror_create(&operation->description.call)))
        check(operation, TUTTI_ERR_NO_MEMORY);
    else if (check(operation, command_queue_poll(gpu->queue)))
        check(operation, mirror_load(gpu->mirror, &loaded));
    return loaded;
}

void gpu_work_watch(struct operation *operation, double time)
{
    struct gpu_work *gpu = operation->gpu;
    char text[FAILURE_BYTES];

    if (gpu->first_watched == 0)
        gpu->first_watched = time;
    const char *cause = fault_poller_report(gpu->queue->device);
    if (likely(!cause)) {
        if (time > gpu->first_watched + UNSUSPECTED_TIME)
            fault_poller_ask(gpu->queue->device, time);
        return;
    }
    snprintf(text, sizeof text, "rank %d has lost its GPU with %s on %s in flight: %s",
             operation->comm->team.rank, collective_name(operation->description.call.collective),
             comm_title(operation->comm).text, cause);
    failure_raise(operation->comm, TUTTI_ERR_SYSTEM, text);
    atomic_store(&gpu->queue->is_lost, true);
}

void gpu_work_end(struct operation *operation)
{
    struct gpu_work *gpu = operation->gpu;

    mirror_free(gpu->mirror);
    gpu->mirror = NULL;
    gpu->stores_mirror = false;
    gpu->first_watched = 0;
    if (gpu->chain)
        atomic_fetch_add(&gpu->chain->gpu_messages_over, 1);
}

void gpu_work_close(struct operation *operation)
{
    struct gpu_work *gpu = operation->gpu;

    if (!gpu)
        return;
    if (gpu->layouts)
        block_cache_drop(gpu->layouts);
    command_queue_destroy(gpu->queue);
    scratch_give(gpu->memory);
    operation->gpu = NULL;
}
