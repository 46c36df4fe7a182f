/* A layout is the compiled form of a type, and says where each of its packed bytes lies. It is one
 * block of memory with no pointers, so a copy of its `bytes` works anywhere at 8-byte alignment, on
 * a GPU too. Every type has one. This header compiles as C11 and as CUDA C++. */
#ifndef TUTTI_DATA_LAYOUT_H
#define TUTTI_DATA_LAYOUT_H

#include "data/table.h"

#include <stddef.h>
#include <stdint.h>

enum { LAYOUT_MAX_DEPTH = 32, LAYOUT_MAX_BYTES = INT32_MAX };

/* A layout is a tree, and each node of it repeats a unit of one of these kinds. */
enum layout_kind {
    LAYOUT_RUN,  /* one run of bytes */
    LAYOUT_RUNS, /* `length` struct layout_run, and one more whose `start` ends the last */
    LAYOUT_NODES /* `length` struct layout_node */
};

struct layout_run {
    size_t start;     /* its first packed byte, within the unit that lists it */
    ptrdiff_t offset; /* the place of that byte, from the place of the unit's first */
};

/* `repeats` units, `stride` apart. Only the root of an empty type is empty. */
struct layout_node {
    struct layout_run first;
    size_t unit; /* packed bytes of one */
    size_t repeats;
    ptrdiff_t stride; /* 0 if there is one */
    int32_t list;     /* bytes from this node to the unit's list */
    uint32_t length;
    uint8_t kind;
    uint8_t depth; /* nodes on the longest way down, this one included */
};

struct layout {
    uint64_t serial;         /* never 0, and never used twice in a process */
    size_t bytes;            /* of this struct and the lists that follow it */
    size_t size;             /* packed bytes of one item */
    ptrdiff_t extent;        /* from one item to the next */
    struct layout_node root; /* one item; its offset counts from the item's address */
};

struct layout_place {
    ptrdiff_t offset; /* from the address of the first item */
    size_t length;    /* bytes that follow in one run, at least 1; the next run may touch it */
};

SHARED_INLINE const void *layout_list(const struct layout_node *node)
{
    return (const char *)node + node->list;
}

/* The entry of a node's list that holds packed byte `at` of the unit. */
SHARED_INLINE const struct layout_run *layout_search(const struct layout_node *node, size_t at)
{
    size_t step =
        node->kind == LAYOUT_RUNS ? sizeof(struct layout_run) : sizeof(struct layout_node);
    const char *entry = (const char *)layout_list(node);

    for (uint32_t left = node->length; left > 1; left -= left / 2) {
        const char *middle = entry + left / 2 * step;

        entry = ((const struct layout_run *)middle)->start <= at ? middle : entry;
    }
    return (const struct layout_run *)entry;
}

/* Returns how many whole units lie before `*at`, and leaves the rest there. A 64-bit division is
 * slow on a GPU and on many processors. */
SHARED_INLINE size_t layout_divide(size_t *at, size_t unit)
{
    if (*at < unit || unit == 0)
        return 0;
    size_t whole = (uint64_t)*at >> 32 ? *at / unit : (uint32_t)*at / (uint32_t)unit;

    *at -= whole * unit;
    return whole;
}

/* Finds packed byte `at` of an array of items, whose size is not 0. */
SHARED_INLINE struct layout_place layout_locate(const struct layout *layout, size_t at)
{
    const struct layout_node *node = &layout->root;
    struct layout_place place = {(ptrdiff_t)layout_divide(&at, layout->size) * layout->extent, 0};

    for (;;) {
        at -= node->first.start;
        place.offset += node->first.offset;
        place.offset += (ptrdiff_t)layout_divide(&at, node->unit) * node->stride;
        if (node->kind != LAYOUT_NODES)
            break;
        node = (const struct layout_node *)layout_search(node, at);
    }
    if (node->kind == LAYOUT_RUN) {
        place.offset += (ptrdiff_t)at;
        place.length = node->unit - at;
    } else {
        const struct layout_run *run = layout_search(node, at);

        place.offset += run->offset + (ptrdiff_t)(at - run->start);
        place.length = run[1].start - at;
    }
    return place;
}

#endif
