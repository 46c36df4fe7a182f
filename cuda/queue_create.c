/* Creates and destroys queues. Freeing pinned or device memory waits for the whole GPU, so a
 * destroyed queue is kept as a spare for the next one, and nothing here is ever freed. */
#include "base/basics.h"
#include "base/error.h"
#include "layout_cache.h"
#include "queue.h"

#include <pthread.h>
#include <stdlib.h>

enum { FLAGS_PER_BLOCK = 256, FLAG_BLOCK_BYTES = FLAGS_PER_BLOCK * LINE_PAIR };

/* What the queues of one context share. */
struct gpu {
    bool loaded;
    struct context context;
    struct kernels kernels;
    CUmemoryPool pool;
    struct device_queue *spares;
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
static CUresult set_up_queue(struct gpu *gpu, struct device_queue *queue)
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
    *queue = (struct device_queue){
        .device = device, .context = gpu->context, .kernels = &gpu->kernels, .pool = gpu->pool};

    CUresult result = set_up_queue(gpu, queue);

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
