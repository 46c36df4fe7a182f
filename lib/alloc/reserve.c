/* Gets slabs from CUDA for the allocator, and reuses or frees cached ones when memory runs out. */
#include "alloc/reserve.h"

#include "base/error.h"
#include "base/waiter.h"
#include "device/device.h"
#include "device/quiescence.h"
#include "ipc/gpu_maps.h"

#define SLAB_UNIT (2 * MIB)
#define SHARED_SLAB (16 * MIB) /* the size for large blocks of which at least two fit */

/* From this size on, a query of the GPU's memory costs little beside the allocation. */
#define HUGE_SLAB (1024 * MIB)

/* How long peers have to close their mappings. */
#define UNMAP_TIMEOUT 1.0

static size_t usual_slab_bytes(size_t bytes)
{
    if (bytes > SMALL_BLOCK_LIMIT && bytes <= SHARED_SLAB / 2)
        return SHARED_SLAB;
    return round_up(bytes, SLAB_UNIT);
}

/* CUDA takes tens of milliseconds to refuse, so it is not asked for more than the GPU has. */
static tutti_status allocate(int device, size_t bytes, void **start)
{
    size_t free_bytes = 0, total = SIZE_MAX;

    if (bytes >= HUGE_SLAB && device_count_bytes(device, &free_bytes, &total) == TUTTI_OK &&
        block_cache_stats(device).allocated_bytes + bytes > total)
        return fail(TUTTI_ERR_NO_MEMORY, "GPU %d has %zu bytes in all", device, total);
    return device_allocate(device, bytes, start);
}

static tutti_status add_slab(struct cache_key key, size_t slab_bytes, size_t bytes,
                             struct block **block)
{
    tutti_status status = block_cache_reserve(key.device, slab_bytes);
    void *start = NULL;

    if (status != TUTTI_OK)
        return status;
    if ((status = allocate(key.device, slab_bytes, &start)) != TUTTI_OK) {
        block_cache_unreserve(key.device, slab_bytes);
        return status;
    }
    if (!block_cache_add_slab(key, start, slab_bytes, bytes, block)) {
        block_cache_unreserve(key.device, slab_bytes);
        device_free(key.device, start);
    }
    return *block ? TUTTI_OK : fail(TUTTI_ERR_NO_MEMORY, "no host memory to keep track of a block");
}

/* Where the usual slab is too large, one that just fits will do. */
tutti_status reserve_grow(struct cache_key key, size_t bytes, struct block **block)
{
    tutti_status status = add_slab(key, usual_slab_bytes(bytes), bytes, block);

    if (status == TUTTI_ERR_NO_MEMORY && bytes < usual_slab_bytes(bytes))
        status = add_slab(key, bytes, bytes, block);
    return status;
}

bool reserve_cannot_fit(int device, size_t bytes, size_t kept)
{
    size_t limit = block_cache_limit(device), free_bytes = 0, total = 0;

    if (limit > 0 && kept + bytes > limit)
        return true;
    /* What the program has freed comes back once peers have closed it. */
    return device_count_bytes(device, &free_bytes, &total) == TUTTI_OK &&
           kept + bytes > free_bytes + block_cache_stats(device).reserved_bytes &&
           (kept + bytes > total || !gpu_maps_withdraw_freed());
}

/* Asks peers to close their mappings of the slabs, and of what the program has freed itself.
 * Returns false if they can have no such mapping. */
static bool request_unmap(struct heap_slab *slabs)
{
    bool shared = gpu_maps_withdraw_freed();

    for (struct heap_slab *slab = slabs; slab; slab = slab->next) {
        slab->was_shared |= gpu_maps_withdraw(slab->start);
        shared |= slab->was_shared;
    }
    if (shared)
        gpu_maps_ask_peers();
    return shared;
}

bool reserve_await_peers(double seconds)
{
    struct waiter waiter = {.oversubscribed = true};
    double end = now() + seconds;

    while (!gpu_maps_peers_have_closed()) {
        if (waiter_pause(&waiter, 0) > end)
            return false;
        quiescence_run_deferred();
        gpu_maps_answer_peers();
    }
    return true;
}

/* Slabs that peers may have mapped stay in the list, unless the peers have `closed` them. */
static void free_slabs(int device, struct heap_slab **link, bool closed)
{
    for (struct heap_slab *slab = NULL; (slab = *link);) {
        if (slab->was_shared && !closed) {
            link = &slab->next;
            continue;
        }
        *link = slab->next;
        device_free(device, slab->start);
        block_cache_forget_slab(slab);
    }
}

static size_t size_of(const struct heap_slab *slab)
{
    size_t bytes = 0;

    for (; slab; slab = slab->next)
        bytes += slab->bytes;
    return bytes;
}

static void restore_slabs(struct heap_slab *slab)
{
    for (struct heap_slab *next = NULL; slab; slab = next) {
        next = slab->next;
        block_cache_restore_slab(slab);
    }
}

/* Moves the smallest slab of `bytes` to `most` bytes into the cache of `key`. Peers keep their
 * mappings of it. Its old stream may have been destroyed with work still running, so this waits for
 * every stream. */
static struct block *reuse_slab(struct heap_slab **link, struct cache_key key, size_t bytes,
                                size_t most)
{
    struct heap_slab **best = NULL;

    for (; *link; link = &(*link)->next)
        if ((*link)->bytes >= bytes && (*link)->bytes <= (best ? (*best)->bytes : most))
            best = link;
    struct heap_slab *slab = best ? *best : NULL;
    if (!slab ||
        (slab->heap->stream_id != key.stream_id && device_synchronize(key.device) != TUTTI_OK))
        return NULL;
    *best = slab->next;
    return block_cache_move_slab(slab, key, bytes);
}

static tutti_status replace_slabs(struct heap_slab **slabs, struct cache_key key, size_t bytes,
                                  struct block **block)
{
    bool cannot_fit = reserve_cannot_fit(
        key.device, bytes, block_cache_stats(key.device).reserved_bytes - size_of(*slabs));
    bool shared = request_unmap(*slabs);

    free_slabs(key.device, slabs, false);
    tutti_status status = reserve_grow(key, bytes, block);
    if (status != TUTTI_ERR_NO_MEMORY || !shared)
        return status;
    if (!cannot_fit && reserve_await_peers(UNMAP_TIMEOUT)) {
        free_slabs(key.device, slabs, true);
        return reserve_grow(key, bytes, block);
    }
    if ((*block = reuse_slab(slabs, key, bytes, SIZE_MAX)))
        return TUTTI_OK;
    status = reserve_grow(key, bytes, block);
    if (status != TUTTI_ERR_NO_MEMORY || cannot_fit)
        return status;
    return fail(TUTTI_ERR_NO_MEMORY,
                "%s; peers still map the unused slabs, of which none is large enough, and let go "
                "only while none of their calls on streams is in flight",
                error_text());
}

/* A small block would keep a much larger slab from ever being freed, so reusing such a slab is the
 * last resort. */
tutti_status reserve_reclaim(struct cache_key key, size_t bytes, struct block **block)
{
    struct heap_slab *slabs = block_cache_remove_unused_slabs(key.device);
    tutti_status status = TUTTI_OK;

    if (!(*block = reuse_slab(&slabs, key, bytes, max_size(2 * bytes, usual_slab_bytes(bytes)))))
        status = replace_slabs(&slabs, key, bytes, block);
    restore_slabs(slabs);
    return status;
}

void reserve_shrink(int device)
{
    struct heap_slab *slabs = block_cache_remove_unused_slabs(device);

    free_slabs(device, &slabs, !request_unmap(slabs) || reserve_await_peers(UNMAP_TIMEOUT));
    restore_slabs(slabs);
}
