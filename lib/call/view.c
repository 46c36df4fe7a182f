#include "call/view.h"

#include "device/scratch.h"

#define BOUNCE_BYTES (256 * KIB)

void view_pack(const struct view *view, size_t offset, size_t bytes, void *to)
{
    type_pack(view->type, view->base, view->offset + offset, bytes, to);
}

void view_unpack(const struct view *view, size_t offset, size_t bytes, const void *from)
{
    type_unpack(view->type, view->base, view->offset + offset, bytes, from);
}

static tutti_status copy_through_bounce(const struct view *to, const struct view *from)
{
    struct scratch *bounce = scratch_take(min_size(from->bytes, BOUNCE_BYTES));

    if (!bounce)
        return TUTTI_ERR_NO_MEMORY;
    for (size_t offset = 0; offset < from->bytes; offset += BOUNCE_BYTES) {
        size_t bytes = piece_length(from->bytes, offset, BOUNCE_BYTES);

        view_read(from, offset, bytes, bounce->data);
        view_write(to, offset, bytes, bounce->data);
    }
    scratch_give(bounce);
    return TUTTI_OK;
}

tutti_status view_copy(const struct view *to, const struct view *from)
{
    if (from->bytes == 0 || views_are_same(to, from))
        return TUTTI_OK;
    if (!to->type)
        view_read(from, 0, from->bytes, to->base);
    else if (!from->type)
        view_write(to, 0, from->bytes, from->base);
    else
        return copy_through_bounce(to, from);
    return TUTTI_OK;
}
