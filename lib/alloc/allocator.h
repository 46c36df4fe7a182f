/* The allocator, for Tutti's own staging. */
#ifndef TUTTI_ALLOC_ALLOCATOR_H
#define TUTTI_ALLOC_ALLOCATOR_H

#include "alloc/block_cache.h"

/* Memory that no stream is using, with one hold and no owner. It never waits. NULL on failure,
 * and once staging has its share of the GPU. */
struct block *allocator_borrow(int device, size_t bytes);

#endif
