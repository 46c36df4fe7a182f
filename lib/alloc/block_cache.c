/* Hands out and takes back the blocks of each stream's cache, and counts each GPU's bytes. */
#include "alloc/block_cache.h"

#include "alloc/stream_uses.h"
#include "base/error.h"
#include "base/spinlock.h"

#include <stdlib.h>

enum { CACHE_BUCKETS = 64 };

/* A cache exists only while it has a slab, so nothing of a destroyed stream is left after a
 * trim. */
struct stream_cache {
    uint64_t stream_id;
    struct heap small, large;
    struct stream_cache *next;
};

atomic_bool block_cache_in_use;

static spinlock lock;
static struct stream_cache *caches[CACHE_BUCKETS];
static int pauses;
static struct block *held_while_paused;
static struct device_usage {
    tutti_memory_stats stats;
    size_t limit; /* 0 for none */
} usages[DEVICE_MAX_GPUS];

/* ---- Under the lock ---- */

static struct stream_cache **link_to_cache(uint64_t stream_id)
{
    struct stream_cache **link = &caches[stream_id % CACHE_BUCKETS];

    while (*link && (*link)->stream_id != stream_id)
        link = &(*link)->next;
    return link;
}

static struct stream_cache *open_cache(struct cache_key key)
{
    struct stream_cache **link = link_to_cache(key.stream_id);

    if (!*link && (*link = calloc(1, sizeof **link))) {
        (*link)->stream_id = key.stream_id;
        (*link)->small = (*link)->large =
            (struct heap){.stream_id = key.stream_id, .device = key.device};
    }
    return *link;
}

static void close_cache_if_empty(uint64_t stream_id)
{
    struct stream_cache **link = link_to_cache(stream_id), *cache = *link;

    if (cache && cache->small.slabs + cache->large.slabs == 0) {
        *link = cache->next;
        free(cache);
    }
}

static struct heap *heap_for(struct stream_cache *cache, size_t bytes)
{
    return bytes <= SMALL_BLOCK_LIMIT ? &cache->small : &cache->large;
}

static tutti_memory_stats *stats_of(const struct block *block)
{
    return &usages[block->slab->heap->device].stats;
}

static struct block *take(struct stream_cache *cache, size_t bytes)
{
    struct block *block = cache ? heap_take(heap_for(cache, bytes), bytes) : NULL;

    if (block) {
        tutti_memory_stats *stats = stats_of(block);

        stats->allocations++;
        stats->allocated_bytes += bytes;
        stats->peak_allocated_bytes = max_size(stats->peak_allocated_bytes, stats->allocated_bytes);
    }
    return block;
}

static void free_and_hold(struct block *block)
{
    stats_of(block)->allocated_bytes -= block->bytes;
    stats_of(block)->pending_bytes += block->bytes;
    block->state = BLOCK_PENDING;
    block->holds++;
}

static void drop(struct block *block)
{
    if (--block->holds > 0 || block->state != BLOCK_PENDING)
        return;
    stats_of(block)->pending_bytes -= block->bytes;
    heap_give(block);
}

static const char *check_live(const struct block *block)
{
    if (!block)
        return "did not come from tutti_malloc";
    return block->state == BLOCK_LIVE ? NULL : "is free already";
}

static bool is_used_by(const struct block *block, uint64_t stream_id)
{
    const struct stream_use *use = block->uses;

    while (use && use->stream_id != stream_id)
        use = use->next;
    return use || block->slab->heap->stream_id == stream_id;
}

/* ---- Blocks ---- */

struct block *block_cache_take(uint64_t stream_id, size_t bytes)
{
    spin_lock(&lock);
    struct block *block = take(*link_to_cache(stream_id), bytes);
    spin_unlock(&lock);
    return block;
}

void block_cache_free_and_hold(struct block *block)
{
    spin_lock(&lock);
    free_and_hold(block);
    spin_unlock(&lock);
}

struct block *block_cache_hold(const void *address, struct address_range *range)
{
    spin_lock(&lock);
    struct block *block = heap_find(address);
    if (block)
        *range = block_range(block);
    else
        heap_find_gap(address, &range->start, &range->end);
    if (block && block->state == BLOCK_CACHED)
        block = NULL;
    if (block)
        block->holds++;
    spin_unlock(&lock);
    return block;
}

void block_cache_drop(struct block *block)
{
    spin_lock(&lock);
    drop(block);
    spin_unlock(&lock);
}

bool block_cache_has(const void *address)
{
    spin_lock(&lock);
    bool found = heap_find(address) != NULL;
    spin_unlock(&lock);
    return found;
}

void block_cache_pause_reuse(void)
{
    spin_lock(&lock);
    pauses++;
    spin_unlock(&lock);
}

void block_cache_resume_reuse(void)
{
    spin_lock(&lock);
    for (pauses--; pauses == 0 && held_while_paused;) {
        struct block *block = held_while_paused;

        held_while_paused = block->next;
        drop(block);
    }
    spin_unlock(&lock);
}

const char *block_cache_free(const void *pointer, struct stream_use **uses)
{
    spin_lock(&lock);
    struct block *block = heap_find(pointer);
    const char *problem = check_live(block);
    if (!problem && block->start != pointer)
        problem = "is inside a block, not at its start";
    if (likely(!problem)) {
        *uses = block->uses;
        block->uses = NULL;
        if (unlikely(*uses != NULL))
            atomic_fetch_add(&stream_uses_in_progress, 1);
        free_and_hold(block);
        if (likely(pauses == 0)) {
            drop(block);
        } else {
            block->next = held_while_paused;
            held_while_paused = block;
        }
    }
    spin_unlock(&lock);
    return problem;
}

const char *block_cache_add_use(const void *pointer, struct stream_use **use)
{
    spin_lock(&lock);
    struct block *block = heap_find(pointer);
    const char *problem = check_live(block);
    if (!problem && !is_used_by(block, (*use)->stream_id)) {
        (*use)->block = block;
        (*use)->next = block->uses;
        block->uses = *use;
        block->holds++;
        *use = NULL;
    }
    spin_unlock(&lock);
    return problem;
}

struct use_search {
    uint64_t stream_id;
    struct stream_use *uses;
};

static void take_use(struct block *block, void *context)
{
    struct use_search *search = context;
    struct stream_use **link = &block->uses, *use = NULL;

    while ((use = *link) && use->stream_id != search->stream_id)
        link = &use->next;
    if (!use)
        return;
    *link = use->next;
    use->next = search->uses;
    search->uses = use;
}

struct stream_use *block_cache_take_uses(uint64_t stream_id)
{
    struct use_search search = {.stream_id = stream_id};

    spin_lock(&lock);
    heap_visit(take_use, &search);
    spin_unlock(&lock);
    return search.uses;
}

/* ---- Slabs ---- */

tutti_status block_cache_reserve(int device, size_t bytes)
{
    struct device_usage *usage = &usages[device];

    spin_lock(&lock);
    size_t limit = usage->limit;
    bool allowed = limit == 0 || usage->stats.reserved_bytes + bytes <= limit;
    usage->stats.reserved_bytes += allowed ? bytes : 0;
    spin_unlock(&lock);
    if (allowed)
        return TUTTI_OK;
    return fail(TUTTI_ERR_NO_MEMORY, "%zu more bytes would pass the limit of %zu on GPU %d", bytes,
                limit, device);
}

void block_cache_unreserve(int device, size_t bytes)
{
    spin_lock(&lock);
    usages[device].stats.reserved_bytes -= bytes;
    spin_unlock(&lock);
}

bool block_cache_add_slab(struct cache_key key, void *start, size_t slab_bytes, size_t bytes,
                          struct block **block)
{
    tutti_memory_stats *stats = &usages[key.device].stats;

    atomic_store(&block_cache_in_use, true);
    spin_lock(&lock);
    struct stream_cache *cache = open_cache(key);
    bool added = cache && heap_add_slab(heap_for(cache, bytes), start, slab_bytes, false);
    if (added) {
        heap_for(cache, bytes)->slabs++;
        stats->slab_allocations++;
        stats->peak_reserved_bytes = max_size(stats->peak_reserved_bytes, stats->reserved_bytes);
        *block = take(cache, bytes);
    }
    close_cache_if_empty(key.stream_id);
    spin_unlock(&lock);
    return added;
}

struct heap_slab *block_cache_remove_unused_slabs(int device)
{
    spin_lock(&lock);
    struct heap_slab *slabs = heap_remove_unused_slabs(device);
    spin_unlock(&lock);
    return slabs;
}

void block_cache_restore_slab(struct heap_slab *slab)
{
    spin_lock(&lock);
    heap_add_slab(slab->heap, slab->start, slab->bytes, slab->was_shared);
    spin_unlock(&lock);
    free(slab);
}

void block_cache_forget_slab(struct heap_slab *slab)
{
    spin_lock(&lock);
    usages[slab->heap->device].stats.reserved_bytes -= slab->bytes;
    slab->heap->slabs--;
    close_cache_if_empty(slab->heap->stream_id);
    spin_unlock(&lock);
    free(slab);
}

struct block *block_cache_move_slab(struct heap_slab *slab, struct cache_key key, size_t bytes)
{
    struct block *block = NULL;

    spin_lock(&lock);
    struct stream_cache *cache = open_cache(key);
    struct heap *from = slab->heap, *to = cache ? heap_for(cache, bytes) : from;
    if (heap_add_slab(to, slab->start, slab->bytes, slab->was_shared)) {
        to->slabs++;
        from->slabs--;
        block = take(cache, bytes);
    }
    close_cache_if_empty(from->stream_id);
    close_cache_if_empty(key.stream_id);
    spin_unlock(&lock);
    free(slab);
    return block;
}

/* ---- Statistics and limits ---- */

tutti_memory_stats block_cache_stats(int device)
{
    spin_lock(&lock);
    tutti_memory_stats stats = usages[device].stats;
    spin_unlock(&lock);
    return stats;
}

size_t block_cache_limit(int device)
{
    spin_lock(&lock);
    size_t limit = usages[device].limit;
    spin_unlock(&lock);
    return limit;
}

void block_cache_set_limit(int device, size_t bytes)
{
    spin_lock(&lock);
    usages[device].limit = bytes;
    spin_unlock(&lock);
}
