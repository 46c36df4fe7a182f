/* Allocates GPU memory for Tutti's own use, which is for copies of layouts. */
#ifndef TUTTI_ALLOC_ALLOCATOR_H
#define TUTTI_ALLOC_ALLOCATOR_H

#include "alloc/block_cache.h"

/* Returns a block that no stream is using, with one hold and no owner. It never waits. Returns NULL
 * on failure. */
struct block *allocator_take_staging(int device, size_t bytes);

#endif
