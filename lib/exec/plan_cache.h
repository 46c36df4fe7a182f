/* Caches the plans that a communicator has used most recently, so that a repeated call builds no
 * plan. */
#ifndef TUTTI_EXEC_PLAN_CACHE_H
#define TUTTI_EXEC_PLAN_CACHE_H

#include "plan/plan.h"

enum { CACHED_PLANS = 2 * SEGMENTS_AT_ONCE };

struct cached_plan {
    struct plan plan;
    struct shape shape;                /* its lists are in `lists` */
    const struct algorithm *algorithm; /* NULL if the plan cannot be used again */
    size_t *lists, list_capacity;
    int users;
    uint64_t last_use;
};

/* This must be zeroed before its first use. */
struct plan_cache {
    struct cached_plan entries[CACHED_PLANS];
    uint64_t uses;
};

/* Finds or builds the plan for a shape. It may set `*found` even when it fails, and an entry that
 * it sets must be returned with plan_cache_give(). */
tutti_status plan_cache_take(struct plan_cache *cache, const struct algorithm *algorithm,
                             const struct team *team, const struct shape *shape,
                             struct cached_plan **found);
void plan_cache_give(struct cached_plan *entry);

/* Invalidates all entries, so that every plan is built again. */
void plan_cache_forget(struct plan_cache *cache);
void plan_cache_release(struct plan_cache *cache);

#endif
