/* Freeing pinned or device memory waits for the whole GPU, so a destroyed queue is kept as a spare
 * for the next one, and nothing here is ever freed. */
#include "queue.h"

#include "base/basics.h"
#include "base/error.h"

#include <pthread.h>
#include <stdlib.h>

/* A kernel that faults never sets its flag, so a long wait asks the driver now and then. */
#define QUERY_SECONDS 2e-3
enum { POLLS_PER_CLOCK = 16 };

enum { FLAGS_PER_BLOCK = 256, FLAG_BLOCK_BYTES = FLAGS_PER_BLOCK * LINE_PAIR };

/* What the queues of one context share. */
struct gpu {
    bool loaded;
    struct context context;
    struct kernels kernels;
    CUmemoryPool pool;
    struct device_queue *spares;
    struct bounce_buffer *couriers;
    size_t flags_left; /* in the two blocks below */
    void *host_flags;
    CUdeviceptr device_counters;
};

static pthread_mutex_t gpus_lock = PTHREAD_MUTEX_INITIALIZER;
static struct gpu gpus[DEVICE_MAX_GPUS];

/* The pool must never make one queue wait for another in order to reuse a block. */
static CUmemoryPool create_pool(int device)
{
    CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device}};
    CUmemoryPool pool;
    int allowed = 0;

    if (driver.cuMemPoolCreate(&pool, &properties) != CUDA_SUCCESS)
        return NULL;
    driver.cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES, &allowed);
    return pool;
}

/* After cudaDeviceReset() all that the old context held is gone. */
static tutti_status load_gpu(struct gpu *gpu, int device, const struct context *context)
{
    if (gpu->loaded && gpu->context.id == context->id)
        return TUTTI_OK;
    while (gpu->spares) {
        struct device_queue *spare = gpu->spares;

        gpu->spares = spare->next_spare;
        free(spare);
    }
    *gpu = (struct gpu){.context = *context};

    CUresult result = kernels_load(device, &gpu->kernels);

    gpu->loaded = result == CUDA_SUCCESS;
    gpu->pool = gpu->loaded ? create_pool(device) : NULL;
    return driver_status(result, "load Tutti's kernels", device);
}

/* Gives the queue its flag and its counter. Under unified addressing, kernels reach memory from
 * cuMemHostAlloc() by its host address. */
static CUresult take_flag(struct gpu *gpu, struct device_queue *queue)
{
    if (gpu->flags_left == 0) {
        CUresult result = driver.cuMemAlloc(&gpu->device_counters, FLAG_BLOCK_BYTES);

        if (result == CUDA_SUCCESS)
            result = driver.cuMemHostAlloc(&gpu->host_flags, FLAG_BLOCK_BYTES,
                                           CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
        if (result != CUDA_SUCCESS)
            return result;
        gpu->flags_left = FLAGS_PER_BLOCK;
    }

    size_t offset = --gpu->flags_left * LINE_PAIR;

    queue->grid = gpu->device_counters + offset;
    queue->done = (atomic_uint *)((char *)gpu->host_flags + offset);
    atomic_init(queue->done, 0);
    return CUDA_SUCCESS;
}

/* The stream has the highest priority, since peers wait for its work. */
static CUresult equip(struct gpu *gpu, struct device_queue *queue)
{
    static const struct grid_state zero;
    int lowest, highest;
    CUresult result = driver.cuCtxGetStreamPriorityRange(&lowest, &highest);

    if (result == CUDA_SUCCESS)
        result = take_flag(gpu, queue);
    if (result == CUDA_SUCCESS)
        result = driver.cuStreamCreateWithPriority(&queue->stream, CU_STREAM_NON_BLOCKING, highest);
    queue->own_stream = queue->stream;
    if (result == CUDA_SUCCESS)
        result =
            driver.cuMemcpyAsync(queue->grid, device_address(&zero), sizeof zero, queue->stream);
    return result;
}

static tutti_status take_queue(struct gpu *gpu, int device, struct device_queue **taken)
{
    struct device_queue *queue = gpu->spares;

    if (queue) {
        gpu->spares = queue->next_spare;
        *taken = queue;
        return TUTTI_OK;
    }
    queue = malloc(sizeof *queue);
    if (!queue)
        return fail(TUTTI_ERR_NO_MEMORY, "no memory for a queue on GPU %d", device);
    *queue = (struct device_queue){.device = device,
                                   .context = gpu->context,
                                   .kernels = &gpu->kernels,
                                   .pool = gpu->pool,
                                   .couriers = &gpu->couriers};

    CUresult result = equip(gpu, queue);

    if (result == CUDA_SUCCESS)
        *taken = queue;
    else
        free(queue);
    return driver_status(result, "make a queue", device);
}

tutti_status device_queue_create(int device, struct device_queue **queue)
{
    struct context context;
    struct context_scope scope;
    tutti_status status = context_open(device, &context);

    if (status == TUTTI_OK)
        status = driver_status(context_enter(&context, &scope), "enter the context", device);
    if (status != TUTTI_OK)
        return status;
    pthread_mutex_lock(&gpus_lock);
    status = load_gpu(&gpus[device], device, &context);
    if (status == TUTTI_OK)
        status = take_queue(&gpus[device], device, queue);
    pthread_mutex_unlock(&gpus_lock);
    context_leave(&scope);
    return status;
}

void device_queue_destroy(struct device_queue *queue)
{
    if (!queue)
        return;
    queue->failure = CUDA_SUCCESS;
    if (!queue_begin(queue)) {
        free(queue);
        return;
    }
    if (queue->state != QUEUE_IDLE)
        driver.cuStreamSynchronize(queue->stream);
    layout_cache_clear(queue);
    if (queue->staging)
        driver.cuMemFreeAsync(queue->staging, queue->stream);
    queue->staging = 0;
    queue_end(queue);
    queue->state = QUEUE_IDLE;
    queue->veto = 0;

    pthread_mutex_lock(&gpus_lock);
    queue->next_spare = gpus[queue->device].spares;
    gpus[queue->device].spares = queue;
    pthread_mutex_unlock(&gpus_lock);
}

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

/* Once its flag has been seen, the last kernel has nothing left to say. A launch that need not wait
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
