/* The allocator's state, under one lock: a cache of blocks for each stream, what holds each block,
 * and an account for each GPU. Nothing here calls the device, so the progress thread can drop a
 * hold whatever the program is doing.
 *
 * A freed block goes back to the cache of the stream that it was allocated on, where the order of
 * that stream makes it safe to reuse at once. Every other user is a hold on the block. */
#ifndef TUTTI_ALLOC_BLOCK_CACHE_H
#define TUTTI_ALLOC_BLOCK_CACHE_H

#include "alloc/heap.h"
#include "device/device.h"
#include "tutti.h"

#include <stdatomic.h>

enum { BLOCK_CACHE_DEVICES = 64 };

/* False until the first slab. */
extern atomic_bool block_cache_in_use;

/* A stream's cache, and the GPU of its slabs. */
struct cache_name {
    uint64_t stream_id;
    int device;
    bool ignores_limit;
};

/* ---- Blocks ---- */

static inline struct address_range block_range(const struct block *block)
{
    return (struct address_range){(uintptr_t)block->start, (uintptr_t)block->start + block->bytes};
}

/* A live block from the stream's cache, or NULL. `bytes` is a multiple of BLOCK_UNIT. */
struct block *block_cache_take(uint64_t stream_id, size_t bytes);

/* Frees a live block, but leaves one hold on it. */
void block_cache_disown(struct block *block);

/* Keeps the block that holds `address` from being reused. NULL if that is no block in use. The
 * answer is the same for all of `range`. */
struct block *block_cache_hold(const void *address, struct address_range *range);
void block_cache_drop(struct block *block);

/* Whether the address is in one of the slabs. */
bool block_cache_has(const void *address);

/* Between these two, every block that is freed gets a hold. They may overlap, and the last thaw
 * drops the holds. */
void block_cache_freeze(void);
void block_cache_thaw(void);

/* These two return NULL, or else change nothing and say what is wrong with the pointer. */

/* Frees the live block that starts there, and hands over its uses for stream_uses_settle(). */
const char *block_cache_free(const void *pointer, struct stream_use **uses);

/* Takes `*use`, and holds the live block for it, unless the block knows that stream already. */
const char *block_cache_add_use(const void *pointer, struct stream_use **use);

/* Hands over the stream's uses of all live blocks. */
struct stream_use *block_cache_take_uses(uint64_t stream_id);

/* ---- Slabs ---- */

/* Counts bytes as reserved, or fails if they would pass the limit. */
tutti_status block_cache_reserve(struct cache_name name, size_t bytes);
void block_cache_unreserve(int device, size_t bytes);

/* Caches reserved memory, and takes a block of `bytes` for `*block`. False if it was not cached.
 * Either can fail only for want of host memory. */
bool block_cache_add_slab(struct cache_name name, void *start, size_t slab_bytes, size_t bytes,
                          struct block **block);

/* A list of the slabs that are wholly cached, each of which goes to one of the next three. */
struct heap_slab *block_cache_remove_unused_slabs(int device);
void block_cache_restore_slab(struct heap_slab *slab);
void block_cache_forget_slab(struct heap_slab *slab);

/* Gives it to another cache, and returns a block of `bytes` from there. NULL for want of host
 * memory. No stream may be using it. */
struct block *block_cache_move_slab(struct heap_slab *slab, struct cache_name name, size_t bytes);

/* ---- Accounts ---- */

tutti_memory_stats block_cache_stats(int device);
size_t block_cache_cache_bytes(uint64_t stream_id); /* of all its slabs */
size_t block_cache_limit(int device);
void block_cache_set_limit(int device, size_t bytes);

#endif
