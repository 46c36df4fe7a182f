/* Counts the references to handles, and keeps freed ones in a pool. */
#include "data/handle.h"

#include <pthread.h>
#include <stdlib.h>

/* The pool is first in, first out, so that a freed handle stays recognizable for as long as
 * possible. */
static struct pool {
    struct handle *first, *last;
} pools[HANDLE_KINDS];

static pthread_mutex_t pools_lock = PTHREAD_MUTEX_INITIALIZER;

void *handle_create(enum handle_kind kind, size_t bytes)
{
    pthread_mutex_lock(&pools_lock);
    struct handle *handle = pools[kind].first;

    if (handle)
        pools[kind].first = handle->next;
    pthread_mutex_unlock(&pools_lock);

    if (!handle)
        handle = malloc(bytes);
    if (handle)
        *handle = (struct handle){.tag = (uint32_t)HANDLE_TAG + kind, .references = 1};
    return handle;
}

void handle_retain(struct handle *handle)
{
    __atomic_fetch_add(&handle->references, 1, __ATOMIC_RELAXED);
}

bool handle_release(struct handle *handle)
{
    return __atomic_sub_fetch(&handle->references, 1, __ATOMIC_ACQ_REL) == 0;
}

void handle_destroy(struct handle *handle)
{
    struct pool *pool = &pools[handle->tag - HANDLE_TAG];

    handle->tag = 0;
    pthread_mutex_lock(&pools_lock);
    if (pool->first)
        pool->last->next = handle;
    else
        pool->first = handle;
    pool->last = handle;
    pthread_mutex_unlock(&pools_lock);
}

bool handle_disown(struct handle *handle)
{
    return !__atomic_exchange_n(&handle->freed, true, __ATOMIC_RELAXED);
}
