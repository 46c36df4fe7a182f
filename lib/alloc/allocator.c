/* The public calls of the GPU allocator, and the steps that it tries when a stream's cache has no
 * block. */
#include "alloc/allocator.h"

#include "alloc/reserve.h"
#include "alloc/stream_uses.h"
#include "base/error.h"
#include "base/progress.h"
#include "base/waiter.h"
#include "device/device_stream.h"
#include "device/quiescence.h"

#include <string.h>

#define LARGEST_BLOCK ((size_t)1 << 48)

/* The blocks of an open group's operations, and those of graphs, may stay pending, so a wait must
 * then end. */
#define LONGEST_WAIT 1.0

/* Returns the key of the cache for a device's blocks that no stream is using. No stream has such an
 * ID. */
static struct cache_key idle_cache(int device)
{
    return (struct cache_key){.stream_id = UINT64_MAX - (uint64_t)device, .device = device};
}

static tutti_status check_device(int device)
{
    struct device_uuid uuid;

    return device_identify(device, &uuid);
}

static void collect_pending_blocks(void)
{
    stream_uses_collect();
    progress.advance(NULL, 0);
}

struct block *allocator_take_staging(int device, size_t bytes)
{
    struct cache_key key = {.stream_id = idle_cache(device).stream_id - DEVICE_MAX_GPUS,
                            .device = device};

    if (device >= DEVICE_MAX_GPUS)
        return NULL;
    bytes = round_up(bytes, BLOCK_UNIT);
    struct block *block = block_cache_take(key.stream_id, bytes);
    if (!block && check_device(device) == TUTTI_OK)
        reserve_grow(key, bytes, &block);
    if (block)
        block_cache_free_and_hold(block);
    return block;
}

static struct block *await_pending_blocks(struct cache_key key, size_t bytes)
{
    struct waiter waiter = {.oversubscribed = true};
    double end = now() + LONGEST_WAIT;

    for (;;) {
        size_t pending = block_cache_stats(key.device).pending_bytes;
        struct block *block = block_cache_take(key.stream_id, bytes);

        if (block || pending == 0 ||
            (waiter_pause(&waiter, pending) > end &&
             (progress.group_is_open() || graphs_exist() || graph_holds_exist())))
            return block;
        collect_pending_blocks();
        stream_uses_await_untracked(key.device);
    }
}

static tutti_status fail_no_memory(int device, size_t bytes)
{
    tutti_memory_stats stats = block_cache_stats(device);

    return fail(TUTTI_ERR_NO_MEMORY,
                "tutti_malloc: no memory for %zu bytes, with %zu allocated, %zu pending and %zu "
                "reserved: %s",
                bytes, stats.allocated_bytes, stats.pending_bytes, stats.reserved_bytes,
                error_text());
}

static tutti_status take_slowly(struct cache_key key, size_t bytes, struct block **block)
{
    tutti_status status = check_device(key.device);

    if (status != TUTTI_OK)
        return status;
    collect_pending_blocks();
    if ((*block = block_cache_take(key.stream_id, bytes)))
        return TUTTI_OK;
    if ((status = reserve_grow(key, bytes, block)) != TUTTI_ERR_NO_MEMORY)
        return status;
    if (!reserve_cannot_fit(key.device, bytes, block_cache_stats(key.device).allocated_bytes) &&
        (*block = await_pending_blocks(key, bytes)))
        return TUTTI_OK;
    status = reserve_reclaim(key, bytes, block);
    return status == TUTTI_ERR_NO_MEMORY ? fail_no_memory(key.device, bytes) : status;
}

static tutti_status find_device(tutti_stream stream, struct stream_facts *facts)
{
    tutti_status status = device_stream_examine(stream, facts);

    if (status == TUTTI_OK && facts->device >= DEVICE_MAX_GPUS)
        return fail(TUTTI_ERR_UNSUPPORTED,
                    "tutti_malloc: the allocator serves only a GPU's primary "
                    "context, and not after cudaDeviceReset()");
    return status;
}

/* A graph may run on any stream, so its blocks come from the cache of those that have none. */
static tutti_status take_uncached(tutti_stream stream, size_t bytes, struct block **block)
{
    struct stream_facts facts;
    tutti_status status = find_device(stream == TUTTI_NO_STREAM ? NULL : stream, &facts);

    if (status != TUTTI_OK || bytes == 0)
        return status;
    struct cache_key key = idle_cache(facts.device);
    if (stream != TUTTI_NO_STREAM && facts.capture == 0)
        key.stream_id = facts.id;
    if (!(*block = block_cache_take(key.stream_id, bytes)))
        status = take_slowly(key, bytes, block);
    if (!*block || stream == TUTTI_NO_STREAM || facts.capture == 0 ||
        (status = hold_for_graph((*block)->start, stream, facts.device)) == TUTTI_OK)
        return status;
    tutti_free((*block)->start);
    *block = NULL;
    return status;
}

tutti_status tutti_malloc(void **pointer, size_t bytes, tutti_stream stream)
{
    struct block *block = NULL;
    uint64_t stream_id = 0;

    if (!pointer)
        return fail(TUTTI_ERR_INVALID, "tutti_malloc: the place for the pointer is NULL");
    *pointer = NULL;
    if (unlikely(bytes > LARGEST_BLOCK))
        return fail(TUTTI_ERR_NO_MEMORY, "tutti_malloc: no GPU has %zu bytes", bytes);
    bytes = round_up(bytes, BLOCK_UNIT);
    /* A cached block is found without looking up the stream's device. */
    if (likely(stream != TUTTI_NO_STREAM && bytes > 0) &&
        device_stream_identify(stream, &stream_id) == TUTTI_OK)
        block = block_cache_take(stream_id, bytes);
    tutti_status status = likely(block != NULL) ? TUTTI_OK : take_uncached(stream, bytes, &block);
    if (likely(block != NULL))
        *pointer = block->start;
    return status;
}

tutti_status tutti_free(void *pointer)
{
    struct stream_use *uses = NULL;
    const char *problem = pointer ? block_cache_free(pointer, &uses) : NULL;

    if (unlikely(problem != NULL))
        return fail(TUTTI_ERR_INVALID, "tutti_free: %p %s", pointer, problem);
    if (unlikely(uses != NULL))
        stream_uses_process(uses);
    return TUTTI_OK;
}

tutti_status tutti_memory_get_stats(int device, tutti_memory_stats *stats)
{
    if (!stats || stats->size < offsetof(tutti_memory_stats, slab_allocations) + sizeof(size_t))
        return fail(TUTTI_ERR_INVALID,
                    "tutti_memory_get_stats: start the struct from TUTTI_MEMORY_STATS_INIT");
    tutti_status status = check_device(device);
    if (status != TUTTI_OK)
        return status;
    collect_pending_blocks();

    tutti_memory_stats found = block_cache_stats(device);
    found.size = stats->size;
    memset(stats, 0, found.size);
    memcpy(stats, &found, min_size(found.size, sizeof found));
    return TUTTI_OK;
}

tutti_status tutti_memory_trim(int device)
{
    tutti_status status = check_device(device);

    if (status != TUTTI_OK)
        return status;
    collect_pending_blocks();
    stream_uses_await_untracked(device);
    reserve_shrink(device);
    return TUTTI_OK;
}

tutti_status tutti_memory_set_limit(int device, size_t bytes)
{
    tutti_status status = check_device(device);

    if (status == TUTTI_OK)
        block_cache_set_limit(device, bytes);
    return status;
}
