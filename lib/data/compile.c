/* Builds the tree of a layout, and merges its adjacent runs and regular strides. */
#include "data/compile.h"

#include "base/basics.h"
#include "base/error.h"
#include "data/handle.h"

#include <search.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static const struct layout_node empty;

/* Adds room for a list, and gives its position; 0 on failure. */
static int32_t reserve(struct layout_compiler *compiler, size_t entries, size_t entry_bytes)
{
    size_t position = sizeof(struct layout) + compiler->list_bytes;
    size_t end = position + entries * entry_bytes;

    if (compiler->status != TUTTI_OK)
        return 0;
    if (end > LAYOUT_MAX_BYTES) {
        compiler->status =
            fail(TUTTI_ERR_UNSUPPORTED,
                 "%s: the layout's description would pass the limit of 2 GiB", compiler->caller);
        return 0;
    }
    if (end > compiler->capacity || !compiler->memory) {
        size_t capacity = max_size(end, 2 * compiler->capacity);
        char *memory = realloc(compiler->memory, capacity);

        if (!memory) {
            compiler->status = fail(TUTTI_ERR_NO_MEMORY, "%s: no memory for a layout of %zu bytes",
                                    compiler->caller, end);
            return 0;
        }
        compiler->memory = memory;
        compiler->capacity = capacity;
    }
    compiler->list_bytes = end - sizeof(struct layout);
    return (int32_t)position;
}

static void store(struct layout_compiler *compiler, size_t position, struct layout_node node)
{
    node.list = node.kind == LAYOUT_RUN ? 0 : node.list - (int32_t)position;
    memcpy(compiler->memory + position, &node, sizeof node);
}

static bool is_one_run(const struct layout_node *node)
{
    return node->kind == LAYOUT_RUN && node->repeats == 1;
}

struct import {
    uint64_t serial;
    int32_t position; /* of its lists */
};

static int compare_imports(const void *left, const void *right)
{
    const struct import *a = left, *b = right;

    return (a->serial > b->serial) - (a->serial < b->serial);
}

/* Gives the position of a layout's lists, which it copies in on first use; 0 on failure. */
static int32_t import_lists(struct layout_compiler *compiler, const struct layout *item)
{
    struct import key = {.serial = item->serial};
    struct import **known = tfind(&key, &compiler->imports, compare_imports);
    size_t bytes = item->bytes - sizeof *item;

    if (known)
        return (*known)->position;
    key.position = reserve(compiler, bytes, 1);
    if (!key.position)
        return 0;
    memcpy(compiler->memory + key.position, item + 1, bytes);

    /* If there is no memory to record the import, a later use only makes another copy. */
    struct import *note = malloc(sizeof *note);

    if (note && !tsearch(memcpy(note, &key, sizeof key), &compiler->imports, compare_imports))
        free(note);
    return key.position; /* NOLINT(clang-analyzer-unix.Malloc): the tree holds the note */
}

struct layout_node compile_import(struct layout_compiler *compiler, const struct layout *item)
{
    struct layout_node node = item->root;

    if (node.kind == LAYOUT_RUN)
        return node;

    int32_t position = import_lists(compiler, item);

    /* The root is the last thing before the lists. */
    node.list = position + (node.list - (int32_t)sizeof node);
    return position ? node : empty;
}

/* Returns a node whose one unit lists the `nodes`, none of which is empty. */
static struct layout_node make_list(struct layout_compiler *compiler,
                                    const struct layout_node *nodes, size_t count)
{
    bool runs = true;

    for (size_t i = 0; i < count; i++)
        runs = runs && is_one_run(&nodes[i]);

    size_t entry_bytes = runs ? sizeof(struct layout_run) : sizeof(struct layout_node);
    struct layout_node list = {.first.offset = nodes[0].first.offset,
                               .repeats = 1,
                               .list = reserve(compiler, count + runs, entry_bytes),
                               .length = (uint32_t)count,
                               .kind = runs ? LAYOUT_RUNS : LAYOUT_NODES,
                               .depth = 1};
    size_t position = (size_t)list.list;

    if (!position)
        return empty;
    for (size_t i = 0; i < count; i++, position += entry_bytes) {
        struct layout_node entry = nodes[i];

        entry.first = (struct layout_run){list.unit, entry.first.offset - list.first.offset};
        list.unit += entry.unit * entry.repeats;
        if (runs) {
            memcpy(compiler->memory + position, &entry.first, entry_bytes);
        } else {
            store(compiler, position, entry);
            list.depth = (uint8_t)max_size(list.depth, entry.depth + 1U);
        }
    }
    if (runs)
        memcpy(compiler->memory + position, &(struct layout_run){list.unit, 0}, entry_bytes);
    if (list.depth > LAYOUT_MAX_DEPTH)
        compiler->status = fail(TUTTI_ERR_UNSUPPORTED,
                                "%s: the layout would nest deeper than the limit of %d levels",
                                compiler->caller, LAYOUT_MAX_DEPTH);
    return list;
}

struct layout_node compile_repeat(struct layout_compiler *compiler, struct layout_node node,
                                  size_t count, ptrdiff_t stride)
{
    ptrdiff_t span;

    if (count == 0 || node.unit == 0 || compiler->status != TUTTI_OK)
        return empty;
    if (count == 1)
        return node;
    if (is_one_run(&node) && stride == (ptrdiff_t)node.unit) {
        node.unit *= count;
        return node;
    }
    if (node.repeats > 1 &&
        (__builtin_mul_overflow(node.repeats, node.stride, &span) || span != stride))
        node = make_list(compiler, &node, 1);
    if (node.repeats == 1)
        node.stride = stride;
    node.repeats *= count;
    return node;
}

/* Drops empty nodes and joins runs that touch. Returns how many are left. */
static size_t merge_neighbours(struct layout_node *nodes, size_t count)
{
    size_t kept = 0;

    for (size_t i = 0; i < count; i++) {
        struct layout_node *last = &nodes[kept ? kept - 1 : 0];

        if (nodes[i].unit == 0)
            continue;
        if (kept && is_one_run(last) && is_one_run(&nodes[i]) &&
            last->first.offset + (ptrdiff_t)last->unit == nodes[i].first.offset)
            last->unit += nodes[i].unit;
        else
            nodes[kept++] = nodes[i];
    }
    return kept;
}

/* Whether the nodes are alike and `stride` apart, so that they need no list. */
static bool are_regular(const struct layout_node *nodes, size_t count, ptrdiff_t stride)
{
    for (size_t i = 1; i < count; i++) {
        const struct layout_node *a = &nodes[i - 1], *b = &nodes[i];

        if (b->first.offset - a->first.offset != stride || a->unit != b->unit ||
            a->repeats != b->repeats || a->stride != b->stride || a->list != b->list)
            return false;
    }
    return true;
}

struct layout_node compile_join(struct layout_compiler *compiler, struct layout_node *nodes,
                                size_t count)
{
    count = compiler->status == TUTTI_OK ? merge_neighbours(nodes, count) : 0;
    if (count == 0)
        return empty;

    ptrdiff_t stride = count > 1 ? nodes[1].first.offset - nodes[0].first.offset : 0;

    if (are_regular(nodes, count, stride))
        return compile_repeat(compiler, nodes[0], count, stride);
    return make_list(compiler, nodes, count);
}

struct layout *compile_finish(struct layout_compiler *compiler, struct layout_node root,
                              ptrdiff_t extent)
{
    static _Atomic uint64_t next_serial = HANDLE_LIMIT;

    tdestroy(compiler->imports, free);
    if (root.unit == 0)
        root = empty;
    if (root.kind == LAYOUT_RUN)
        compiler->list_bytes = 0;
    if (!reserve(compiler, 0, 0)) {
        free(compiler->memory);
        return NULL;
    }
    struct layout *layout = (struct layout *)compiler->memory;

    layout->serial = atomic_fetch_add_explicit(&next_serial, 1, memory_order_relaxed);
    layout->bytes = sizeof *layout + compiler->list_bytes;
    layout->size = root.unit * root.repeats;
    layout->extent = extent;
    store(compiler, offsetof(struct layout, root), root);
    return layout;
}
