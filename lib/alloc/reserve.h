/* Allocates the GPU allocator's slabs from CUDA, and frees them. */
#ifndef TUTTI_ALLOC_RESERVE_H
#define TUTTI_ALLOC_RESERVE_H

#include "alloc/block_cache.h"

/* Adds a slab to the cache, and takes a block of `bytes` from it. */
tutti_status reserve_grow(struct cache_key key, size_t bytes, struct block **block);

/* Whether `bytes` would not fit even if all reserved memory except `kept` bytes were freed. */
bool reserve_cannot_fit(int device, size_t bytes, size_t kept);

/* The functions below may wait for every stream. */

/* Retries after reserve_grow() has failed, and makes room from the slabs that are wholly cached. */
tutti_status reserve_reclaim(struct cache_key key, size_t bytes, struct block **block);

/* Frees the device's wholly cached slabs, except those that a peer does not unmap in time. */
void reserve_shrink(int device);

/* Waits until peers have closed the mappings that they were asked to. Returns false if they have
 * not by then. */
bool reserve_await_peers(double seconds);

#endif
