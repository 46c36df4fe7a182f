#include "device/device_pool.h"

#include "base/basics.h"
#include "base/error.h"
#include "base/spinlock.h"
#include "device/gpu_wait.h"

#include <stdlib.h>

static struct {
    spinlock lock;
    struct pooled_queue *free_queues;
    struct slab *slabs;
} pool;

static tutti_status create_queue(int device, struct pooled_queue **created)
{
    struct pooled_queue *queue = calloc(1, sizeof *queue);

    if (!queue)
        return fail(TUTTI_ERR_NO_MEMORY, "no memory for a GPU queue");
    queue->device = device;
    tutti_status status = device_identify(device, &queue->uuid);
    if (status == TUTTI_OK)
        status = device_queue_create(device, &queue->queue);
    if (status == TUTTI_OK)
        *created = queue;
    else
        free(queue);
    return status;
}

tutti_status queue_take(int device, struct pooled_queue **queue)
{
    struct pooled_queue **link = &pool.free_queues;

    spin_lock(&pool.lock);
    while (*link && (*link)->device != device)
        link = &(*link)->next;
    *queue = *link;
    if (*queue)
        *link = (*queue)->next;
    spin_unlock(&pool.lock);
    return *queue ? TUTTI_OK : create_queue(device, queue);
}

void queue_give(struct pooled_queue *queue)
{
    spin_lock(&pool.lock);
    queue->next = pool.free_queues;
    pool.free_queues = queue;
    spin_unlock(&pool.lock);
}

tutti_status queue_finish(struct pooled_queue *queue)
{
    tutti_status status = TUTTI_OK;
    struct gpu_wait wait = {0};
    bool idle = false;

    while ((status = device_poll(queue->queue, &idle)) == TUTTI_OK && !idle)
        gpu_wait_pause(&wait);
    queue_give(queue);
    return status;
}

static struct slab *create_slab(int device, size_t bytes, const void *holder)
{
    struct slab *slab = calloc(1, sizeof *slab);
    void *data = NULL;

    if (!slab || device_allocate(device, bytes, &data) != TUTTI_OK) {
        free(slab);
        return NULL;
    }
    *slab = (struct slab){.data = data, .bytes = bytes, .holder = holder};
    device_classify(data, &slab->memory);
    spin_lock(&pool.lock);
    slab->next = pool.slabs;
    pool.slabs = slab;
    spin_unlock(&pool.lock);
    return slab;
}

struct slab *slab_take(int device, size_t bytes, const void *holder)
{
    struct slab *found = NULL;
    bool has_one = false;

    spin_lock(&pool.lock);
    for (struct slab *slab = pool.slabs; slab; slab = slab->next) {
        if (slab->memory.device != device)
            continue;
        has_one |= slab->holder == holder;
        if (!slab->holder && slab->bytes >= bytes)
            found = slab;
    }
    if (found && !has_one)
        found->holder = holder;
    spin_unlock(&pool.lock);
    if (has_one)
        return NULL;
    return found ? found : create_slab(device, bytes, holder);
}

void slab_give(struct slab *slab)
{
    spin_lock(&pool.lock);
    slab->holder = NULL;
    spin_unlock(&pool.lock);
}
