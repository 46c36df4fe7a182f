/* The allocator, for Tutti's own staging. */
#ifndef TUTTI_MEM_ALLOCATOR_H
#define TUTTI_MEM_ALLOCATOR_H

#include "mem/ledger.h"

/* Memory that no stream is using, with one hold and no owner. It never waits. NULL on failure,
 * and once staging has its share of the GPU. */
struct block *allocator_borrow(int device, size_t bytes);

#endif
