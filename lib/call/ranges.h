/* Finds the blocks or allocations that views touch, without looking at each of their runs. */
#ifndef TUTTI_CALL_RANGES_H
#define TUTTI_CALL_RANGES_H

#include "call/view.h"

/* Is called for a byte that is touched. It returns a range around that byte, for which it need not
 * be called again. */
typedef struct address_range range_finder(const void *address, void *context);

/* Goes on until the ranges cover every byte of the views, which hold whole items. The finder may be
 * called for a range more than once. */
void ranges_visit(const struct view *views, int count, range_finder *find, void *context);

/* From the lowest byte of such a view to the end of its highest. It is not empty. */
static inline struct address_range view_bounds(const struct view *view)
{
    const struct type *type = view->type;
    uintptr_t base = (uintptr_t)view->base;

    if (!type)
        return (struct address_range){base, base + view->bytes};
    uintptr_t first = base + view->offset / type->size * (uintptr_t)type->extent;
    uintptr_t last = first + (view->bytes / type->size - 1) * (uintptr_t)type->extent;

    return (struct address_range){(type->extent < 0 ? last : first) + (uintptr_t)type->data_start,
                                  (type->extent < 0 ? first : last) + (uintptr_t)type->data_end};
}

static inline bool range_holds(struct address_range outer, struct address_range inner)
{
    return inner.start >= outer.start && inner.end <= outer.end;
}

#endif
