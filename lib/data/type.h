/* Datatypes, and packing them. All data travels in packed form: the bytes of the items, in order,
 * with no gaps. */
#ifndef TUTTI_DATA_TYPE_H
#define TUTTI_DATA_TYPE_H

#include "data/handle.h"
#include "data/table.h"
#include "tutti.h"

#include <stdint.h>

struct layout;

struct type {
    struct handle handle; /* of a derived type */
    const char *name;
    size_t size; /* packed bytes of one item */
    ptrdiff_t lower_bound, extent;
    ptrdiff_t data_start, data_end; /* the bytes that one item touches, from its address */
    bool dense;                     /* any number of items is one run of bytes, from `data_start` */
    bool solid;                     /* one item is one run of bytes, from `data_start` */
    bool predefined;
    bool resized;  /* its bounds were set, and hold in the types that are made of it */
    int alignment; /* the strictest of its predefined types */
    int basic;     /* the one predefined type that it is made of, or TYPE_MIXED */
    const struct layout *layout;
};

extern const struct type predefined_types[TYPE_PREDEFINED_COUNT];

/* Returns NULL if the handle is not a type. A derived type's handle points at its struct type. */
static inline const struct type *type_of(tutti_type handle)
{
    uintptr_t number = (uintptr_t)handle;

    if (number >= HANDLE_LIMIT)
        return handle_is(handle, HANDLE_TYPE) ? (const struct type *)handle : NULL;
    return number - 1 < TYPE_PREDEFINED_COUNT - 1 ? &predefined_types[number] : NULL;
}

/* Like type_of(), for an argument of the public function `caller`. Sets the last error on
 * failure. */
const struct type *type_checked(const char *caller, tutti_type handle);

/* Makes a derived type like `model`, which takes over the layout, even on failure. */
tutti_status type_create(const struct type *model, tutti_type *handle);

/* These are thread-safe, and do nothing to a predefined type or NULL. */
void type_retain(const struct type *type);
void type_release(const struct type *type);

/* Move packed bytes [offset, offset + bytes) of the items at `items`, in host memory. The range
 * may start and end anywhere. */
void type_pack(const struct type *type, const void *items, size_t offset, size_t bytes,
               void *packed);
void type_unpack(const struct type *type, void *items, size_t offset, size_t bytes,
                 const void *packed);

#endif
