/* Each run of a layout's description is looked at once, with all the repeats around it. Those that
 * stay in one range are skipped together. */
#include "call/ranges.h"

#include "data/layout.h"

enum { KNOWN_RANGES = 32 };

struct range_walk {
    range_finder *find;
    void *context;
    struct address_range known[KNOWN_RANGES]; /* by page */
    int depth;
    struct repeat {
        size_t count, stride;
    } repeats[LAYOUT_MAX_DEPTH + 1]; /* the outermost first, each from its lowest address up */
};

static struct address_range range_at(struct range_walk *walk, uintptr_t address)
{
    struct address_range *known = &walk->known[address / DEVICE_PAGE_BYTES % KNOWN_RANGES];

    if (address < known->start || address >= known->end)
        *known = walk->find((const void *)address, walk->context);
    return *known;
}

/* Returns the place of the lowest repeat. */
static uintptr_t enter_repeats(struct range_walk *walk, uintptr_t place, size_t count,
                               ptrdiff_t stride)
{
    if (count > 1 && stride != 0)
        walk->repeats[walk->depth++] =
            (struct repeat){count, stride < 0 ? 0 - (size_t)stride : (size_t)stride};
    return stride < 0 ? place + (count - 1) * (uintptr_t)stride : place;
}

/* A run, in all repeats from `level` inwards. */
static void cover(struct range_walk *walk, uintptr_t place, size_t bytes, int level)
{
    if (level == walk->depth) {
        for (uintptr_t at = place; at - place < bytes;)
            at = range_at(walk, at).end;
        return;
    }
    struct repeat repeat = walk->repeats[level];
    size_t reach = bytes;

    for (int inner = level + 1; inner < walk->depth; inner++)
        reach += (walk->repeats[inner].count - 1) * walk->repeats[inner].stride;
    for (size_t index = 0; index < repeat.count; index++) {
        uintptr_t at = place + index * repeat.stride;
        size_t room = range_at(walk, at).end - at;

        if (reach > room)
            cover(walk, at, bytes, level + 1);
        else
            index += min_size((room - reach) / repeat.stride, repeat.count);
    }
}

static void cover_node(struct range_walk *walk, const struct layout_node *node, uintptr_t place)
{
    const struct layout_run *runs = layout_list(node);
    const struct layout_node *nodes = layout_list(node);
    int depth = walk->depth;

    place = enter_repeats(walk, place + (uintptr_t)node->first.offset, node->repeats, node->stride);
    if (node->kind == LAYOUT_RUN)
        cover(walk, place, node->unit, 0);
    for (uint32_t index = 0; node->kind == LAYOUT_RUNS && index < node->length; index++)
        cover(walk, place + (uintptr_t)runs[index].offset,
              runs[index + 1].start - runs[index].start, 0);
    for (uint32_t index = 0; node->kind == LAYOUT_NODES && index < node->length; index++)
        cover_node(walk, &nodes[index], place);
    walk->depth = depth;
}

static void cover_view(struct range_walk *walk, const struct view *view)
{
    const struct type *type = view->type;
    struct address_range bounds = view_bounds(view);
    uintptr_t place = (uintptr_t)view->base;

    walk->depth = 0;
    if (range_holds(range_at(walk, bounds.start), bounds))
        return;
    if (!type) {
        cover(walk, place, view->bytes, 0);
        return;
    }
    place += view->offset / type->size * (uintptr_t)type->extent;
    cover_node(walk, &type->layout->root,
               enter_repeats(walk, place, view->bytes / type->size, type->extent));
}

void ranges_visit(const struct view *views, int count, range_finder *find, void *context)
{
    struct range_walk walk = {.find = find, .context = context};

    for (int index = 0; index < count; index++)
        if (views[index].bytes > 0)
            cover_view(&walk, &views[index]);
}
