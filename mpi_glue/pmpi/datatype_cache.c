#include "datatype_cache.h"

#include "base/basics.h"
#include "base/random.h"

#include <stdlib.h>
#include <string.h>

/* A larger datatype takes far longer to move than to translate. */
#define LARGEST_KEPT (64 * KIB)

enum { PLACES = 4096 };

struct cached_datatype {
    struct short_recipe recipe;
    struct datatype *datatype;
    atomic_uint hits; /* threads may lose some */
};

static struct cached_datatype *_Atomic cache[PLACES];

static struct cached_datatype *_Atomic *place_of(const struct short_recipe *recipe)
{
    uint64_t hash = (uintptr_t)recipe->member;

    for (size_t i = 0; i < LENGTH_OF(recipe->integers); i++)
        hash = hash_step(hash, (unsigned)recipe->integers[i]);
    return &cache[hash % PLACES];
}

struct datatype *datatype_cache_find(const struct short_recipe *recipe, unsigned *hits)
{
    struct cached_datatype *entry = atomic_load(place_of(recipe));

    if (!entry || entry->recipe.combiner != recipe->combiner ||
        entry->recipe.member != recipe->member ||
        memcmp(entry->recipe.integers, recipe->integers, sizeof recipe->integers) != 0)
        return NULL;
    *hits = atomic_load_explicit(&entry->hits, memory_order_relaxed) + 1;
    atomic_store_explicit(&entry->hits, *hits, memory_order_relaxed);
    return entry->datatype;
}

void datatype_cache_add(const struct short_recipe *recipe, struct datatype *datatype)
{
    struct cached_datatype *_Atomic *place = place_of(recipe);
    struct cached_datatype *none = NULL;

    if (datatype->size > LARGEST_KEPT || atomic_load(place))
        return;

    struct cached_datatype *entry = malloc(sizeof *entry);
    if (!entry)
        return;
    *entry = (struct cached_datatype){.recipe = *recipe, .datatype = datatype};
    if (atomic_compare_exchange_strong(place, &none, entry))
        datatype_retain(datatype);
    else
        free(entry);
}

void datatype_cache_clear(void)
{
    for (size_t i = 0; i < PLACES; i++) {
        struct cached_datatype *entry = atomic_exchange(&cache[i], NULL);

        if (entry)
            datatype_release(entry->datatype);
        free(entry);
    }
}
