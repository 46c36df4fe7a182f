#include "alloc/reserve.h"

#include "base/error.h"
#include "base/waiter.h"
#include "device/device.h"
#include "device/quiescence.h"
#include "ipc/gpu_maps.h"

#define SLAB_UNIT (2 * MIB)
#define SHARED_SLAB (16 * MIB) /* the size for large blocks of which at least two fit */
#define HUGE_SLAB                                                                                  \
    (1024 * MIB) /* beside whose allocation a look at the free memory costs little                 \
                  */

/* How long peers have to close their mappings. */
#define RECALL_TIME 1.0

static size_t usual_slab_bytes(size_t bytes)
{
    if (bytes > SMALL_BLOCK_LIMIT && bytes <= SHARED_SLAB / 2)
        return SHARED_SLAB;
    return round_up(bytes, SLAB_UNIT);
}

/* CUDA takes tens of milliseconds to refuse, so it is not asked for the impossible. */
static tutti_status allocate(int device, size_t bytes, void **start)
{
    size_t free_bytes = 0, total = SIZE_MAX;

    if (bytes >= HUGE_SLAB && device_count_bytes(device, &free_bytes, &total) == TUTTI_OK &&
        block_cache_stats(device).allocated_bytes + bytes > total)
        return fail(TUTTI_ERR_NO_MEMORY, "GPU %d has %zu bytes in all", device, total);
    return device_allocate(device, bytes, start);
}

static tutti_status add_slab(struct cache_name name, size_t slab_bytes, size_t bytes,
                             struct block **block)
{
    tutti_status status = block_cache_reserve(name, slab_bytes);
    void *start = NULL;

    if (status != TUTTI_OK)
        return status;
    if ((status = allocate(name.device, slab_bytes, &start)) != TUTTI_OK) {
        block_cache_unreserve(name.device, slab_bytes);
        return status;
    }
    if (!block_cache_add_slab(name, start, slab_bytes, bytes, block)) {
        block_cache_unreserve(name.device, slab_bytes);
        device_free(name.device, start);
    }
    return *block ? TUTTI_OK : fail(TUTTI_ERR_NO_MEMORY, "no host memory to keep track of a block");
}

/* Where the usual slab is too large, one that just fits will do. */
tutti_status reserve_grow(struct cache_name name, size_t bytes, struct block **block)
{
    tutti_status status = add_slab(name, usual_slab_bytes(bytes), bytes, block);

    if (status == TUTTI_ERR_NO_MEMORY && bytes < usual_slab_bytes(bytes))
        status = add_slab(name, bytes, bytes, block);
    return status;
}

bool reserve_is_hopeless(int device, size_t bytes, size_t kept)
{
    size_t limit = block_cache_limit(device), free_bytes = 0, total = 0;

    if (limit > 0 && kept + bytes > limit)
        return true;
    /* What the program has freed comes back once peers have closed it. */
    return device_count_bytes(device, &free_bytes, &total) == TUTTI_OK &&
           kept + bytes > free_bytes + block_cache_stats(device).reserved_bytes &&
           (kept + bytes > total || !gpu_maps_withdraw_freed());
}

/* Asks peers to close their mappings of the slabs, and of what the program has freed itself. False
 * if they can have none. */
static bool recall(struct heap_slab *slabs)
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

static bool await_peers(void)
{
    struct waiter waiter = {.oversubscribed = true};
    double end = now() + RECALL_TIME;

    while (!gpu_maps_peers_have_closed()) {
        if (waiter_pause(&waiter, 0) > end)
            return false;
        quiescence_run_deferred();
        gpu_maps_answer_peers();
    }
    return true;
}

/* Those that peers may map stay in the list, unless they have `closed`. */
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

/* Takes over the smallest slab of `bytes` to `most` bytes. Peers keep their mappings of it. Its old
 * stream may be gone, with work still under way, so this waits for all. */
static struct block *adopt(struct heap_slab **link, struct cache_name name, size_t bytes,
                           size_t most)
{
    struct heap_slab **best = NULL;

    for (; *link; link = &(*link)->next)
        if ((*link)->bytes >= bytes && (*link)->bytes <= (best ? (*best)->bytes : most))
            best = link;
    struct heap_slab *slab = best ? *best : NULL;
    if (!slab ||
        (slab->heap->stream_id != name.stream_id && device_synchronize(name.device) != TUTTI_OK))
        return NULL;
    *best = slab->next;
    return block_cache_move_slab(slab, name, bytes);
}

static tutti_status blame_peers(void)
{
    char cause[ERROR_BYTES];

    snprintf(cause, sizeof cause, "%s", error_text());
    return fail(TUTTI_ERR_NO_MEMORY,
                "%s; peers still map the unused slabs, of which none is large enough, and let go "
                "only while none of their calls on streams is in flight",
                cause);
}

static tutti_status replace_slabs(struct heap_slab **slabs, struct cache_name name, size_t bytes,
                                  struct block **block)
{
    bool hopeless = reserve_is_hopeless(
        name.device, bytes, block_cache_stats(name.device).reserved_bytes - size_of(*slabs));
    bool shared = recall(*slabs);

    free_slabs(name.device, slabs, false);
    tutti_status status = reserve_grow(name, bytes, block);
    if (status != TUTTI_ERR_NO_MEMORY || !shared)
        return status;
    if (!hopeless && await_peers()) {
        free_slabs(name.device, slabs, true);
        return reserve_grow(name, bytes, block);
    }
    if ((*block = adopt(slabs, name, bytes, SIZE_MAX)))
        return TUTTI_OK;
    status = reserve_grow(name, bytes, block);
    return status == TUTTI_ERR_NO_MEMORY && !hopeless ? blame_peers() : status;
}

/* A small block would keep a much larger slab from ever being freed, so that is the last resort. */
tutti_status reserve_reclaim(struct cache_name name, size_t bytes, struct block **block)
{
    struct heap_slab *slabs = block_cache_remove_unused_slabs(name.device);
    tutti_status status = TUTTI_OK;

    if (!(*block = adopt(&slabs, name, bytes, max_size(2 * bytes, usual_slab_bytes(bytes)))))
        status = replace_slabs(&slabs, name, bytes, block);
    restore_slabs(slabs);
    return status;
}

void reserve_shrink(int device)
{
    struct heap_slab *slabs = block_cache_remove_unused_slabs(device);

    free_slabs(device, &slabs, !recall(slabs) || await_peers());
    restore_slabs(slabs);
}
