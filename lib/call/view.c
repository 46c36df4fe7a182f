#include "call/view.h"

#include "device/device_pool.h"
#include "device/quiescence.h"
#include "device/scratch.h"

#define BOUNCE_BYTES (256 * KIB)

const struct type proxy_type;

void view_queue_read(struct device_queue *queue, const struct view *view, void *packed)
{
    if (view->bytes == 0)
        return;
    if (view->type)
        device_pack(queue, view->type, view->base, view->offset, view->bytes, packed);
    else
        device_copy(queue, packed, view->base, view->bytes);
}

void view_queue_write(struct device_queue *queue, const struct view *view, const void *packed)
{
    if (view->bytes == 0)
        return;
    if (view->type)
        device_unpack(queue, view->type, view->base, view->offset, view->bytes, packed);
    else
        device_copy(queue, view->base, packed, view->bytes);
}

static tutti_status copy_by_queue(const struct view *view, char *packed, bool packs)
{
    struct pooled_queue *queue = NULL;
    tutti_status status = queue_take(view->device, &queue);

    if (status != TUTTI_OK)
        return status;
    if (packs)
        view_queue_read(queue->queue, view, packed);
    else
        view_queue_write(queue->queue, view, packed);
    return queue_finish(queue);
}

/* CUDA copies pageable memory within the call, which a blocked stream can then hold up for good. */
static tutti_status copy_through_pinned(const struct view *view, char *packed, bool packs)
{
    struct scratch *bounce = scratch_take(BOUNCE_BYTES);
    tutti_status status = bounce ? TUTTI_OK : TUTTI_ERR_NO_MEMORY;

    if (bounce)
        scratch_pin(bounce, view->device);
    for (size_t done = 0; done < view->bytes && status == TUTTI_OK; done += BOUNCE_BYTES) {
        struct view piece = view_slice(view, done, piece_length(view->bytes, done, BOUNCE_BYTES));

        if (!packs)
            memcpy(bounce->data, packed + done, piece.bytes);
        status = copy_by_queue(&piece, bounce->data, packs);
        if (packs)
            memcpy(packed + done, bounce->data, piece.bytes);
    }
    scratch_give(bounce);
    return status;
}

static bool is_on_host(const void *pointer)
{
    struct memory memory;

    device_classify(pointer, &memory);
    return !memory.on_device;
}

static tutti_status copy_slowly(struct view view, char *packed, bool packs)
{
    if (view.type == &proxy_type) {
        struct proxy *proxy = (struct proxy *)view.base;

        return proxy->copy(proxy, view.offset, view.bytes, packed, packs);
    }
    if (view.device != HOST)
        return streams_may_be_blocked() && is_on_host(packed)
                   ? copy_through_pinned(&view, packed, packs)
                   : copy_by_queue(&view, packed, packs);
    if (packs)
        type_pack(view.type, view.base, view.offset, view.bytes, packed);
    else
        type_unpack(view.type, view.base, view.offset, view.bytes, packed);
    return TUTTI_OK;
}

tutti_status view_read_slowly(const struct view *view, size_t offset, size_t bytes, void *to)
{
    return copy_slowly(view_slice(view, offset, bytes), to, true);
}

tutti_status view_write_slowly(const struct view *view, size_t offset, size_t bytes,
                               const void *from)
{
    return copy_slowly(view_slice(view, offset, bytes), (char *)from, false);
}

static tutti_status copy_through_host(const struct view *to, const struct view *from)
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
    /* A device reads and writes runs in its own memory as it does the host's. */
    if (!to->type && (to->device == HOST || to->device == from->device))
        return view_read(from, 0, from->bytes, to->base);
    if (!from->type && (from->device == HOST || from->device == to->device))
        return view_write(to, 0, from->bytes, from->base);
    return copy_through_host(to, from);
}
