/* Allocates GPU memory for Tutti's own staging. */
#ifndef TUTTI_ALLOC_ALLOCATOR_H
#define TUTTI_ALLOC_ALLOCATOR_H

#include "alloc/block_cache.h"

/* Returns a block that no stream is using, with one hold and no owner. It never waits. Returns NULL
 * on failure, and once staging has reached its share of the GPU's memory. */
struct block *allocator_take_staging(int device, size_t bytes);

#endif
