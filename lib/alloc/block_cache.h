/* The GPU allocator's state, under one lock: a cache of blocks for each stream, the holds on each
 * block, and statistics for each GPU. Nothing here calls CUDA, so the progress thread can drop a
 * hold whatever the program is doing.
 *
 * A freed block goes back to the cache of the stream that it was allocated on, where stream order
 * makes it safe to reuse at once. Every other user takes a hold, which is a counted reference that
 * keeps the block from being reused. */
#ifndef TUTTI_ALLOC_BLOCK_CACHE_H
#define TUTTI_ALLOC_BLOCK_CACHE_H

#include "alloc/heap.h"
#include "device/device.h"

#include <stdatomic.h>

/* It is false until the first slab is added. */
extern atomic_bool block_cache_in_use;

/* Identifies a stream's cache, and the GPU of its slabs. */
struct cache_key {
    uint64_t stream_id;
    int device;
};

/* ---- Blocks ---- */

static inline struct address_range block_range(const struct block *block)
{
    return (struct address_range){(uintptr_t)block->start, (uintptr_t)block->start + block->bytes};
}

/* Returns a live block from the stream's cache, or NULL. `bytes` is a multiple of BLOCK_UNIT. */
struct block *block_cache_take(uint64_t stream_id, size_t bytes);

/* Frees a live block, but leaves one hold on it. */
void block_cache_free_and_hold(struct block *block);

/* Takes a hold on the block that contains `address`, or returns NULL if no block in use does. The
 * result is the same for every address in `range`. */
struct block *block_cache_hold(const void *address, struct address_range *range);
void block_cache_drop(struct block *block);

/* Whether the address is in one of the slabs. */
bool block_cache_has(const void *address);

/* Between these two calls, every block that is freed gets a hold. Pauses may overlap, and the holds
 * are dropped when the last one ends. */
void block_cache_pause_reuse(void);
void block_cache_resume_reuse(void);

/* The next two return NULL on success. Otherwise they change nothing, and return a text that says
 * what is wrong with the pointer. */

/* Frees the live block that starts there, and hands over its uses for stream_uses_process(). */
const char *block_cache_free(const void *pointer, struct stream_use **uses);

/* Takes over `*use` and holds the live block for it, unless the block was allocated on that stream
 * or has it recorded already. */
const char *block_cache_add_use(const void *pointer, struct stream_use **use);

/* Hands over the stream's uses of all live blocks. */
struct stream_use *block_cache_take_uses(uint64_t stream_id);

/* ---- Slabs ---- */

/* Counts bytes as reserved, or fails if they would exceed the limit. */
tutti_status block_cache_reserve(int device, size_t bytes);
void block_cache_unreserve(int device, size_t bytes);

/* Caches reserved memory, and takes a block of `bytes` for `*block`. Returns false if the memory
 * was not cached. Either step can fail only for lack of host memory. */
bool block_cache_add_slab(struct cache_key key, void *start, size_t slab_bytes, size_t bytes,
                          struct block **block);

/* Removes and returns the slabs that are wholly cached. The caller passes each to one of the next
 * three functions. */
struct heap_slab *block_cache_remove_unused_slabs(int device);
void block_cache_restore_slab(struct heap_slab *slab);
void block_cache_forget_slab(struct heap_slab *slab);

/* Moves the slab to another cache, and returns a block of `bytes` from there, or NULL for lack of
 * host memory. No stream may be using the slab. */
struct block *block_cache_move_slab(struct heap_slab *slab, struct cache_key key, size_t bytes);

/* ---- Statistics and limits ---- */

tutti_memory_stats block_cache_stats(int device);
size_t block_cache_limit(int device);
void block_cache_set_limit(int device, size_t bytes);

#endif
