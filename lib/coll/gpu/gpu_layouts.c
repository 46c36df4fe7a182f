/* Layouts travel in the offer, so that a launcher can copy from one rank's straight into another's.
 * A side whose layouts are too large for that, or that is reduced, is packed into the slab. */
#include "coll/gpu/gpu.h"
#include "data/layout.h"

/* Blocks that follow one another mostly have one type, whose layout then goes once. With no
 * `typings` it only counts. */
static size_t lay_out(const struct node_coll *coll, enum side side, struct gpu_typing *typings)
{
    size_t bytes = (size_t)gpu_block_count(coll, side) * sizeof *typings, last_at = 0;
    const struct type *last = NULL;

    for (int block = 0; block < gpu_block_count(coll, side); block++) {
        struct view view = gpu_own_block(coll, side, block);

        if (view.type && view.type != last) {
            last = view.type;
            last_at = bytes;
            bytes += round_up(last->layout->bytes, alignof(struct layout));
            if (typings) {
                struct layout *copy =
                    memcpy((char *)typings + last_at, last->layout, last->layout->bytes);

                /* A launcher caches the layouts of all processes. Their IDs are random. */
                copy->serial += coll->channel->node_rank->control->process;
            }
        }
        if (typings)
            typings[block] = (struct gpu_typing){view.offset, view.type ? last_at : 0};
    }
    return bytes;
}

size_t gpu_typing_bytes(const struct node_coll *coll, enum side side)
{
    if (likely(!call_side(coll->call, side)->whole.type) ||
        collective_is(coll->call->collective, REDUCES))
        return 0;

    size_t bytes = lay_out(coll, side, NULL);
    return gpu_plain_offer_bytes(coll) + SIDES * bytes <= coll->channel->chunk ? bytes : 0;
}

void gpu_write_typings(const struct node_coll *coll, enum side side, struct gpu_typing *typings)
{
    lay_out(coll, side, typings);
}

struct bounds {
    uintptr_t first, last;
};

static void widen(struct bounds *bounds, uintptr_t first, size_t bytes)
{
    bounds->first = min_size(bounds->first, first);
    bounds->last = max_size(bounds->last, first + bytes - 1);
}

/* By the item that holds one packed byte. */
static void widen_by_item(struct bounds *bounds, const struct view *view, size_t offset)
{
    const struct type *type = view->type;
    ptrdiff_t item = (ptrdiff_t)((view->offset + offset) / type->size);

    widen(bounds, (uintptr_t)view->base + (uintptr_t)(item * type->extent + type->data_start),
          (size_t)(type->data_end - type->data_start));
}

static bool is_in_allocation(const struct buffer *buffer, uintptr_t address)
{
    struct memory memory;

    device_classify((const void *)address, &memory);
    return memory.on_device && memory.id == buffer->allocation;
}

/* Displacements and layouts may lead from one allocation into another, which peers do not map. */
const void *gpu_side_start(const struct node_coll *coll, enum side side)
{
    const struct buffer *buffer = call_side(coll->call, side);
    struct bounds bounds = {UINTPTR_MAX, 0};

    if (likely(!buffer->whole.type && !buffer->blocks))
        return buffer->whole.base;
    for (int block = 0; block < gpu_block_count(coll, side); block++) {
        struct view view = gpu_own_block(coll, side, block);

        if (view.bytes > 0 && view.type) {
            widen_by_item(&bounds, &view, 0);
            widen_by_item(&bounds, &view, view.bytes - 1);
        } else if (view.bytes > 0) {
            widen(&bounds, (uintptr_t)view.base, view.bytes);
        }
    }
    bool inside = is_in_allocation(buffer, bounds.first) && is_in_allocation(buffer, bounds.last);
    return inside ? (const void *)bounds.first : NULL;
}
