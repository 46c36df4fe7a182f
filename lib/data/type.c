/* Defines the predefined types, and creates and frees derived ones. */
#include "data/type.h"

#include "base/error.h"
#include "data/layout.h"
#include "data/scalar.h"

#include <stdlib.h>

/* A pair lies in memory as C lays out its members, which may leave a gap after either. */
#define DECLARE_UNPACKED_PAIR(name)                                                                \
    typedef struct {                                                                               \
        __typeof__(((name##_element *)0)->value) value;                                            \
        __typeof__(((name##_element *)0)->index) index;                                            \
    } name##_unpacked;                                                                             \
    enum {                                                                                         \
        name##_head = offsetof(name##_element, index),                                             \
        name##_gap = offsetof(name##_unpacked, index) - name##_head                                \
    };
#define DECLARE_UNPACKED_PLAIN(name)                                                               \
    typedef name##_element name##_unpacked;                                                        \
    enum { name##_head = 0, name##_gap = 0 };
#define DECLARE_UNPACKED_INTEGER DECLARE_UNPACKED_PLAIN
#define DECLARE_UNPACKED_REAL DECLARE_UNPACKED_PLAIN
#define DECLARE_UNPACKED_COMPLEX DECLARE_UNPACKED_PLAIN
#define DECLARE_UNPACKED_BITS DECLARE_UNPACKED_PLAIN
#define DECLARE_UNPACKED_TRUTH DECLARE_UNPACKED_PLAIN
#define AS_UNPACKED(id, name, family) DECLARE_UNPACKED_##family(name)
TYPES(AS_UNPACKED)

struct predefined_layout {
    struct layout layout;
    struct layout_run runs[3]; /* used if there is a gap */
};

#define AS_LAYOUT(id, name, family)                                                                \
    [TYPE_##id] = {                                                                                \
        .layout = {.serial = TYPE_##id,                                                            \
                   .bytes = sizeof(struct predefined_layout),                                      \
                   .size = sizeof(name##_element),                                                 \
                   .extent = sizeof(name##_unpacked),                                              \
                   .root = {.unit = sizeof(name##_element),                                        \
                            .repeats = 1,                                                          \
                            .list = name##_gap ? sizeof(struct layout_node) : 0,                   \
                            .length = name##_gap ? 2 : 0,                                          \
                            .kind = name##_gap ? LAYOUT_RUNS : LAYOUT_RUN,                         \
                            .depth = 1}},                                                          \
        .runs = {{0, 0}, {name##_head, name##_head + name##_gap}, {sizeof(name##_element), 0}}},

static const struct predefined_layout layouts[TYPE_PREDEFINED_COUNT] = {TYPES(AS_LAYOUT)};

#define AS_TYPE(id, word, family)                                                                  \
    [TYPE_##id] = {.name = #word,                                                                  \
                   .size = sizeof(word##_element),                                                 \
                   .extent = sizeof(word##_unpacked),                                              \
                   .data_end = sizeof(word##_element) + word##_gap,                                \
                   .dense = sizeof(word##_element) == sizeof(word##_unpacked),                     \
                   .solid = !word##_gap,                                                           \
                   .predefined = true,                                                             \
                   .alignment = _Alignof(word##_unpacked),                                         \
                   .basic = TYPE_##id,                                                             \
                   .layout = &layouts[TYPE_##id].layout},

const struct type predefined_types[TYPE_PREDEFINED_COUNT] = {TYPES(AS_TYPE)};

const struct type *type_checked(const char *caller, tutti_type handle)
{
    const struct type *type = type_of(handle);

    if (!handle)
        error_set("%s: the type is NULL", caller);
    else if (!type)
        error_set("%s: %p is not a type, or was freed", caller, (void *)handle);
    return type;
}

tutti_status type_create(const struct type *model, tutti_type *handle)
{
    struct type *type = handle_create(HANDLE_TYPE, sizeof *type);

    if (!type) {
        free((void *)model->layout);
        return fail(TUTTI_ERR_NO_MEMORY, "no memory for a type");
    }
    struct handle fresh = type->handle;

    *type = *model;
    type->handle = fresh;
    *handle = (tutti_type)type;
    return TUTTI_OK;
}

void type_retain(const struct type *type)
{
    if (type && !type->predefined)
        handle_retain((struct handle *)&type->handle);
}

void type_release(const struct type *type)
{
    if (type && !type->predefined && handle_release((struct handle *)&type->handle)) {
        free((void *)type->layout);
        handle_destroy((struct handle *)&type->handle);
    }
}

tutti_status tutti_type_free(tutti_type type)
{
    const struct type *found = type_checked(__func__, type);

    if (!found)
        return TUTTI_ERR_INVALID;
    if (found->predefined)
        return fail(TUTTI_ERR_INVALID, "%s: %s is predefined", __func__, found->name);
    if (!handle_disown((struct handle *)&found->handle))
        return fail(TUTTI_ERR_INVALID, "%s: the type was freed before", __func__);
    type_release(found);
    return TUTTI_OK;
}

tutti_status tutti_type_size(tutti_type type, size_t *bytes)
{
    const struct type *found = type_checked(__func__, type);

    if (!found)
        return TUTTI_ERR_INVALID;
    if (!bytes)
        return fail(TUTTI_ERR_INVALID, "%s: `bytes` is NULL", __func__);
    *bytes = found->size;
    return TUTTI_OK;
}

tutti_status tutti_type_extent(tutti_type type, ptrdiff_t *lower_bound, ptrdiff_t *extent)
{
    const struct type *found = type_checked(__func__, type);

    if (!found)
        return TUTTI_ERR_INVALID;
    if (!lower_bound || !extent)
        return fail(TUTTI_ERR_INVALID, "%s: `%s` is NULL", __func__,
                    extent ? "lower_bound" : "extent");
    *lower_bound = found->lower_bound;
    *extent = found->extent;
    return TUTTI_OK;
}
