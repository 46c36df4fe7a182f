/* The allocator's slabs: taking them from the device, and giving them back. */
#ifndef TUTTI_ALLOC_RESERVE_H
#define TUTTI_ALLOC_RESERVE_H

#include "alloc/block_cache.h"

/* Adds a slab to the cache, and takes a block of `bytes` from it. */
tutti_status reserve_grow(struct cache_name name, size_t bytes, struct block **block);

/* Whether `bytes` would not fit even if all that is reserved were given back but for `kept`. */
bool reserve_is_hopeless(int device, size_t bytes, size_t kept);

/* The rest may wait for every stream. */

/* As reserve_grow(), after that has failed: it makes room from the slabs that are wholly cached. */
tutti_status reserve_reclaim(struct cache_name name, size_t bytes, struct block **block);

/* Frees the device's wholly cached slabs, but for any that a peer will not let go. */
void reserve_shrink(int device);

#endif
