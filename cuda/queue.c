#include "queue.h"

#include "base/basics.h"

/* A kernel that faults never sets its flag, so a long wait asks the driver now and then. */
#define QUERY_SECONDS 2e-3
enum { POLLS_PER_CLOCK = 16 };

bool queue_check(struct device_queue *queue, CUresult result, const char *action)
{
    queue->state = QUEUE_UNFLAGGED;
    if (queue->failure == CUDA_SUCCESS) {
        queue->failure = result;
        queue->failed_action = action;
    }
    return queue->failure == CUDA_SUCCESS;
}

bool queue_begin(struct device_queue *queue)
{
    if (queue->failure != CUDA_SUCCESS)
        return false;

    CUresult result = context_enter(&queue->context, &queue->scope);

    return result == CUDA_SUCCESS || queue_check(queue, result, "start a job");
}

void queue_end(struct device_queue *queue)
{
    context_leave(&queue->scope);
}

CUdeviceptr queue_allocate(struct device_queue *queue, size_t bytes)
{
    CUdeviceptr address = 0;
    CUresult result =
        queue->pool ? driver.cuMemAllocFromPoolAsync(&address, bytes, queue->pool, queue->stream)
                    : CUDA_ERROR_NOT_SUPPORTED;

    queue_check(queue, result, "allocate pool memory for a derived type");
    return result == CUDA_SUCCESS ? address : 0;
}

/* Once its flag has been seen, the last kernel has no work left. A launch that need not wait
 * for it spares the driver and the GPU half a microsecond. */
void queue_launch(struct device_queue *queue, const struct kernel *kernel, size_t blocks,
                  struct completion *completion, void *list)
{
    void *arguments[] = {completion, list};
    CUlaunchAttribute early = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                               .value.programmaticStreamSerializationAllowed = 1};
    bool follows_nothing = queue->state == QUEUE_IDLE && !queue->veto && !queue->has_borrowed;
    bool stores = queue->stores.count > 0 && queue->launch_ends_call;
    CUlaunchConfig launch = {
        .gridDimX = (unsigned)min_size(blocks, kernel->resident_blocks),
        .blockDimX = BLOCK_THREADS,
        .hStream = queue->stream,
        .attrs = &early,
        .numAttrs = follows_nothing && completion->local && queue->kernels->can_start_early,
    };

    launch.gridDimY = launch.gridDimZ = launch.blockDimY = launch.blockDimZ = 1;
    if (queue->failure != CUDA_SUCCESS)
        return;
    completion->grid = device_pointer(queue->grid);
    completion->veto = device_pointer(queue->veto);
    completion->done = stores ? device_pointer(queue->first_store) : (void *)queue->done;
    completion->sequence = stores ? queue->stores.value : ++queue->sequence;
    completion->more_flags = (uint8_t)(stores ? queue->stores.count - 1 : 0);
    if (stores)
        queue->stores.count = 0;

    CUresult result = driver.cuLaunchKernelEx(&launch, kernel->function, arguments, NULL);

    if (queue_check(queue, result, "launch a kernel") && !stores)
        queue->state = QUEUE_FLAGGED;
    queue->next_query = 0;
}

static bool is_time_to_query(struct device_queue *queue)
{
    if (++queue->polls % POLLS_PER_CLOCK != 0)
        return false;

    double time = now();
    bool due = queue->next_query != 0 && time >= queue->next_query;

    if (due || queue->next_query == 0)
        queue->next_query = time + QUERY_SECONDS;
    return due;
}

static CUresult query_stream(const struct context *context, CUstream stream)
{
    struct context_scope scope;
    CUresult result = context_enter(context, &scope);

    if (result == CUDA_SUCCESS) {
        result = driver.cuStreamQuery(stream);
        context_leave(&scope);
    }
    return result;
}

/* An error from the stream has ended the context, and with it every job. */
static tutti_status query(struct device_queue *queue, bool *idle)
{
    CUresult result = query_stream(&queue->context, queue->stream);

    *idle = result != CUDA_ERROR_NOT_READY;
    if (!*idle)
        return TUTTI_OK;
    queue_check(queue, result, "finish a job");
    queue->state = QUEUE_IDLE;
    return device_queue_status(queue);
}

tutti_status device_queue_status(struct device_queue *queue)
{
    CUresult result = queue->failure;

    queue->failure = CUDA_SUCCESS;
    return driver_status(result, queue->failed_action, queue->device);
}

tutti_status device_queue_check(const struct device_queue *queue)
{
    CUresult result = query_stream(&queue->context, queue->own_stream);

    return result == CUDA_ERROR_NOT_READY ? TUTTI_OK
                                          : driver_status(result, "finish a job", queue->device);
}

tutti_status device_poll(struct device_queue *queue, bool *idle)
{
    if (queue->state == QUEUE_FLAGGED &&
        atomic_load_explicit(queue->done, memory_order_acquire) == queue->sequence)
        queue->state = QUEUE_IDLE;
    *idle = queue->state == QUEUE_IDLE;
    if (*idle || (queue->state == QUEUE_FLAGGED && !is_time_to_query(queue)))
        return TUTTI_OK;
    return query(queue, idle);
}
