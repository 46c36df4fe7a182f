#include "exec/plan_cache.h"

#include "base/error.h"

#include <stdlib.h>
#include <string.h>

/* A plan that depends on more sizes than this is not cached, as they would take too much memory. */
enum { MAX_LISTED_SIZES = 4096 };

/* A plan of thousands of steps is not cached either. It takes far longer to run than to build. */
#define LARGEST_PLAN (512 * KIB)

static bool same_list(const size_t *a, const size_t *b, size_t count)
{
    return a && b ? memcmp(a, b, count * sizeof *a) == 0 : a == b;
}

static bool same_sizes(const struct sizes *a, const struct sizes *b, size_t ranks)
{
    return a->each == b->each && same_list(a->list, b->list, ranks);
}

static bool same_shape(const struct shape *a, const struct shape *b, size_t ranks)
{
    return a->collective == b->collective && a->root == b->root && a->in_place == b->in_place &&
           a->rank_order == b->rank_order && a->unit == b->unit &&
           same_sizes(&a->input, &b->input, ranks) && same_sizes(&a->output, &b->output, ranks) &&
           same_list(a->node_counts, b->node_counts, b->node_counts_length);
}

static const size_t *keep_list(const size_t *list, size_t count, size_t **place)
{
    if (!list)
        return NULL;
    *place += count;
    return memcpy(*place - count, list, count * sizeof *list);
}

/* Copies the shape into the entry. Returns false if its lists cannot be stored. */
static bool keep_shape(struct cached_plan *entry, const struct shape *shape, size_t ranks)
{
    size_t count = (shape->input.list ? ranks : 0) + (shape->output.list ? ranks : 0) +
                   shape->node_counts_length;

    if (count > entry->list_capacity) {
        free(entry->lists);
        entry->lists = count <= MAX_LISTED_SIZES ? malloc(count * sizeof *entry->lists) : NULL;
        entry->list_capacity = entry->lists ? count : 0;
        if (!entry->lists)
            return false;
    }
    size_t *place = entry->lists;
    entry->shape = *shape;
    entry->shape.input.list = keep_list(shape->input.list, ranks, &place);
    entry->shape.output.list = keep_list(shape->output.list, ranks, &place);
    entry->shape.node_counts = keep_list(shape->node_counts, shape->node_counts_length, &place);
    return true;
}

tutti_status plan_cache_take(struct plan_cache *cache, const struct algorithm *algorithm,
                             const struct team *team, const struct shape *shape,
                             struct cached_plan **found)
{
    struct cached_plan *oldest = NULL;
    tutti_status status = TUTTI_OK;
    size_t ranks = (size_t)team->size;

    *found = NULL;
    for (struct cached_plan *entry = cache->entries;
         entry < cache->entries + CACHED_PLANS && !*found; entry++) {
        if (entry->algorithm == algorithm && same_shape(&entry->shape, shape, ranks))
            *found = entry;
        if (entry->users == 0 && (!oldest || entry->last_use < oldest->last_use))
            oldest = entry;
    }
    if (!*found && oldest) {
        *found = oldest;
        status = plan_build(&oldest->plan, algorithm, team, shape);
        oldest->algorithm =
            status == TUTTI_OK && keep_shape(oldest, shape, ranks) ? algorithm : NULL;
    }
    if (!*found)
        return fail(TUTTI_ERR_SYSTEM, "no plan is free");
    (*found)->users++;
    (*found)->last_use = ++cache->uses;
    return status;
}

void plan_cache_give(struct cached_plan *entry)
{
    const struct plan *plan = &entry->plan;
    size_t bytes = (size_t)plan->step_capacity * sizeof *plan->steps +
                   (size_t)plan->region_capacity * sizeof *plan->regions + plan->workspace_bytes;

    if (--entry->users > 0)
        return;
    if (bytes > LARGEST_PLAN) {
        plan_release(&entry->plan);
        entry->algorithm = NULL;
    }
    if (!entry->algorithm)
        entry->last_use = 0;
}

void plan_cache_forget(struct plan_cache *cache)
{
    for (int index = 0; index < CACHED_PLANS; index++)
        cache->entries[index].algorithm = NULL;
}

void plan_cache_release(struct plan_cache *cache)
{
    for (int index = 0; index < CACHED_PLANS; index++) {
        plan_release(&cache->entries[index].plan);
        free(cache->entries[index].lists);
    }
}
