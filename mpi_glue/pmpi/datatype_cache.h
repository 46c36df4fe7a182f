/* Keeps the translations of short recipes after their handles are freed. ScaLAPACK makes a new
 * vector type for every broadcast, and translating it would take longer than the broadcast.
 *
 * Any threads may use the cache at once. Nothing is evicted, since a blocking call holds no
 * reference to its datatype, so a recipe whose place is taken is not kept. */
#ifndef TUTTI_PMPI_DATATYPE_CACHE_H
#define TUTTI_PMPI_DATATYPE_CACHE_H

#include "datatype.h"
#include "type_contents.h"

/* Returns NULL if it is not there. Otherwise it counts the hit, and gives the new count. */
struct datatype *datatype_cache_find(const struct short_recipe *recipe, unsigned *hits);

/* The datatype has been translated. The cache takes a reference of its own. */
void datatype_cache_add(const struct short_recipe *recipe, struct datatype *datatype);

/* No other thread may use the cache. */
void datatype_cache_clear(void);

#endif
