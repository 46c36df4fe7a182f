/* A view is a range of packed bytes in any layout and any memory. The functions here copy views of
 * host memory; call/command_queue.h copies those on a GPU. */
#ifndef TUTTI_CALL_VIEW_H
#define TUTTI_CALL_VIEW_H

#include "base/basics.h"
#include "data/copy.h"
#include "data/reduce.h"
#include "device/device.h"

#include <string.h>

enum { HOST = -1 };

struct view {
    char *base;              /* the first byte, or with a type, the address of the items */
    const struct type *type; /* NULL if the bytes are one run */
    size_t offset;           /* with a type: packed bytes that come before the view */
    size_t bytes;
    int device; /* or HOST */
};

static inline struct view host_view(void *base, size_t bytes)
{
    return (struct view){.base = base, .bytes = bytes, .device = HOST};
}

/* Whether host code can use `base` as an array. */
static inline bool view_is_plain(const struct view *view)
{
    return !view->type && view->device == HOST;
}

static inline struct view view_slice(const struct view *view, size_t offset, size_t bytes)
{
    struct view slice = *view;

    if (view->type)
        slice.offset += offset;
    else if (bytes > 0)
        slice.base += offset;
    slice.bytes = bytes;
    return slice;
}

void view_pack(const struct view *view, size_t offset, size_t bytes, void *to);
void view_unpack(const struct view *view, size_t offset, size_t bytes, const void *from);

/* `to` and `from` are one run. */
static inline void view_read(const struct view *view, size_t offset, size_t bytes, void *to)
{
    if (bytes == 0)
        return;
    if (unlikely(!view_is_plain(view)))
        view_pack(view, offset, bytes, to);
    else
        copy_data(to, view->base + offset, bytes);
}

static inline void view_write(const struct view *view, size_t offset, size_t bytes,
                              const void *from)
{
    if (bytes == 0)
        return;
    if (unlikely(!view_is_plain(view)))
        view_unpack(view, offset, bytes, from);
    else
        copy_data(view->base + offset, from, bytes);
}

/* The views are of one size, and are either the same or apart. */
tutti_status view_copy(const struct view *to, const struct view *from);

static inline bool views_are_same(const struct view *a, const struct view *b)
{
    return a->base == b->base && a->type == b->type && a->offset == b->offset;
}

#endif
