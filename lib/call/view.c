#include "call/view.h"

#include "device/scratch.h"

#define BOUNCE_BYTES (256 * KIB)

tutti_status view_read_slowly(const struct view *view, size_t offset, size_t bytes, void *to)
{
    type_pack(view->type, view->base, view->offset + offset, bytes, to);
    return TUTTI_OK;
}

tutti_status view_write_slowly(const struct view *view, size_t offset, size_t bytes,
                               const void *from)
{
    type_unpack(view->type, view->base, view->offset + offset, bytes, from);
    return TUTTI_OK;
}

static tutti_status copy_through_bounce(const struct view *to, const struct view *from)
{
    struct scratch *bounce = scratch_take(min_size(from->bytes, BOUNCE_BYTES));
    tutti_status status = bounce ? TUTTI_OK : TUTTI_ERR_NO_MEMORY;

    for (size_t offset = 0; offset < from->bytes && status == TUTTI_OK; offset += BOUNCE_BYTES) {
        size_t bytes = piece_length(from->bytes, offset, BOUNCE_BYTES);

        status = view_read(from, offset, bytes, bounce->data);
        if (status == TUTTI_OK)
            status = view_write(to, offset, bytes, bounce->data);
    }
    scratch_give(bounce);
    return status;
}

tutti_status view_copy(const struct view *to, const struct view *from)
{
    if (from->bytes == 0 || views_are_same(to, from))
        return TUTTI_OK;
    if (!to->type)
        return view_read(from, 0, from->bytes, to->base);
    if (!from->type)
        return view_write(to, 0, from->bytes, from->base);
    return copy_through_bounce(to, from);
}
