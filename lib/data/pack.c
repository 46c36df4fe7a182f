/* Packs and unpacks derived types on the host. A range is cut into whole units and the parts of
 * units at its ends. Whole units are copied with the longest loop innermost, so that an array of
 * small structs becomes a few strided copies of a fixed size, a tile at a time. */
#include "base/basics.h"
#include "data/copy.h"
#include "data/layout.h"
#include "data/type.h"

enum { TILE_BYTES = 4096 };

enum direction { PACK, UNPACK };

/* A byte's address in the items, and in the packed form. */
struct cursor {
    char *place, *packed;
};

/* How far a cursor moves from one unit to the next. */
struct cursor_step {
    ptrdiff_t place;
    size_t packed;
};

static struct cursor advance(struct cursor cursor, struct cursor_step step, size_t count)
{
    return (struct cursor){address_at(cursor.place, step.place * (ptrdiff_t)count),
                           cursor.packed + step.packed * count};
}

static struct cursor enter(struct cursor unit, const struct layout_run *entry)
{
    return advance(unit, (struct cursor_step){entry->offset, entry->start}, 1);
}

ALWAYS_INLINE void move_run(enum direction direction, struct cursor cursor, size_t bytes)
{
    copy_short(direction == PACK ? cursor.packed : cursor.place,
               direction == PACK ? cursor.place : cursor.packed, bytes);
}

struct strided_copy {
    char *to;
    const char *from;
    ptrdiff_t to_step, from_step;
    size_t bytes, count;
};

/* Each run has from `piece` to twice as many bytes. */
ALWAYS_INLINE void copy_pieces(struct strided_copy copy, size_t piece)
{
    ptrdiff_t to = 0, from = 0;

    if (copy.bytes == piece) {
#pragma GCC unroll 4
        for (size_t i = 0; i < copy.count; i++, to += copy.to_step, from += copy.from_step)
            memcpy(copy.to + to, copy.from + from, piece);
    } else {
        for (size_t i = 0; i < copy.count; i++, to += copy.to_step, from += copy.from_step)
            copy_both_ends(copy.to + to, copy.from + from, copy.bytes, piece);
    }
}

static void move_strided(enum direction direction, struct cursor cursor, struct cursor_step step,
                         size_t bytes, size_t count)
{
    ptrdiff_t packed = (ptrdiff_t)step.packed;
    struct strided_copy copy =
        direction == PACK
            ? (struct strided_copy){cursor.packed, cursor.place, packed, step.place, bytes, count}
            : (struct strided_copy){cursor.place, cursor.packed, step.place, packed, bytes, count};

    if (bytes > 128)
        for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++)
            copy_data(copy.to + i * copy.to_step, copy.from + i * copy.from_step, bytes);
    else if (bytes >= 64)
        copy_pieces(copy, 64);
    else if (bytes >= 32)
        copy_pieces(copy, 32);
    else if (bytes >= 16)
        copy_pieces(copy, 16);
    else if (bytes >= 8)
        copy_pieces(copy, 8);
    else if (bytes >= 4)
        copy_pieces(copy, 4);
    else if (bytes >= 2)
        copy_pieces(copy, 2);
    else
        copy_pieces(copy, 1);
}

ALWAYS_INLINE void move_runs_one_way(enum direction direction, const struct layout_run *run,
                                     struct cursor cursor, size_t at, size_t end)
{
    char *place = cursor.place + run->offset + (at - run->start);

    for (run++; run->start < end; run++) {
        size_t bytes = run->start - at;

        at = run->start;
        if (bytes == 8)
            move_run(direction, (struct cursor){place, cursor.packed}, 8);
        else
            move_run(direction, (struct cursor){place, cursor.packed}, bytes);
        cursor.packed += bytes;
        place = cursor.place + run->offset;
    }
    move_run(direction, (struct cursor){place, cursor.packed}, end - at);
}

/* Moves bytes [at, end) of a unit that lists runs, of which `run` is the first that they touch. The
 * cursor has the unit's address, and the packed address of byte `at`. */
static void move_runs(enum direction direction, const struct layout_run *run, struct cursor cursor,
                      size_t at, size_t end)
{
    if (direction == PACK)
        move_runs_one_way(PACK, run, cursor, at, end);
    else
        move_runs_one_way(UNPACK, run, cursor, at, end);
}

static void move_units(enum direction direction, const struct layout_node *node, const void *list,
                       struct cursor cursor, struct cursor_step step, size_t count);

/* Moves all repeats of a node, in each of `count` units of its parent. */
static void move_child(enum direction direction, const struct layout_node *child,
                       struct cursor cursor, struct cursor_step step, size_t count)
{
    struct cursor_step own = {child->stride, child->unit};
    const void *list = layout_list(child);

    if (child->repeats >= count)
        for (size_t i = 0; i < count; i++)
            move_units(direction, child, list, advance(cursor, step, i), own, child->repeats);
    else
        for (size_t i = 0; i < child->repeats; i++)
            move_units(direction, child, list, advance(cursor, own, i), step, count);
}

static void move_tile(enum direction direction, const struct layout_node *node, const void *list,
                      struct cursor cursor, struct cursor_step step, size_t count)
{
    const struct layout_node *children = list;
    const struct layout_run *runs = list;

    if (node->kind == LAYOUT_NODES)
        for (size_t i = 0; i < node->length; i++)
            move_child(direction, &children[i], enter(cursor, &children[i].first), step, count);
    else if (count >= 4)
        for (size_t i = 0; i < node->length; i++)
            move_strided(direction, enter(cursor, &runs[i]), step,
                         runs[i + 1].start - runs[i].start, count);
    else
        for (size_t i = 0; i < count; i++)
            move_runs(direction, runs, advance(cursor, step, i), 0, node->unit);
}

/* Moves `count` whole units of a node. */
static void move_units(enum direction direction, const struct layout_node *node, const void *list,
                       struct cursor cursor, struct cursor_step step, size_t count)
{
    if (node->kind == LAYOUT_RUN) {
        move_strided(direction, cursor, step, node->unit, count);
        return;
    }
    size_t span = max_size(step.packed, (size_t)(step.place < 0 ? -step.place : step.place));
    size_t tile = count > 1 && span < TILE_BYTES ? TILE_BYTES / max_size(span, 1) : 1;

    for (size_t done = 0; done < count; done += tile)
        move_tile(direction, node, list, advance(cursor, step, done), step,
                  min_size(tile, count - done));
}

static void move_range(enum direction direction, const struct layout_node *node, const void *list,
                       struct cursor cursor, size_t at, size_t bytes);

/* Moves bytes [at, end) of one unit. The cursor is as for move_runs(). */
static void move_part(enum direction direction, const struct layout_node *node, const void *list,
                      struct cursor cursor, size_t at, size_t end)
{
    if (node->kind == LAYOUT_RUN) {
        move_run(direction, (struct cursor){cursor.place + at, cursor.packed}, end - at);
        return;
    }
    const void *entry = node->length > 1 && at > 0 ? layout_search(node, at) : list;

    if (node->kind == LAYOUT_RUNS) {
        move_runs(direction, entry, cursor, at, end);
        return;
    }
    for (const struct layout_node *child = entry; at < end; child++) {
        size_t bytes = min_size(child->first.start + child->unit * child->repeats, end) - at;
        struct cursor inner = {address_at(cursor.place, child->first.offset), cursor.packed};

        move_range(direction, child, layout_list(child), inner, at - child->first.start, bytes);
        cursor.packed += bytes;
        at += bytes;
    }
}

/* Moves any `bytes` from byte `at` of a node's repeats. The cursor has the first unit's address,
 * and the packed address of byte `at`. */
static void move_range(enum direction direction, const struct layout_node *node, const void *list,
                       struct cursor cursor, size_t at, size_t bytes)
{
    struct cursor_step step = {node->stride, node->unit};

    cursor = advance(cursor, (struct cursor_step){node->stride, 0}, layout_divide(&at, node->unit));
    if (at > 0) {
        size_t head = min_size(node->unit - at, bytes);

        move_part(direction, node, list, cursor, at, at + head);
        cursor = advance(cursor, (struct cursor_step){node->stride, head}, 1);
        bytes -= head;
    }
    size_t whole = layout_divide(&bytes, node->unit);

    if (whole > 0)
        move_units(direction, node, list, cursor, step, whole);
    if (bytes > 0)
        move_part(direction, node, list, advance(cursor, step, whole), 0, bytes);
}

static void move_items(enum direction direction, const struct type *type, struct cursor cursor,
                       size_t at, size_t bytes)
{
    if (bytes == 0)
        return;
    if (type->dense) {
        cursor.place = address_at(cursor.place, type->data_start + (ptrdiff_t)at);
        move_run(direction, cursor, bytes);
        return;
    }
    /* The items are the repeats of a node that lists the root alone. */
    struct layout_node items = {
        .unit = type->size, .stride = type->extent, .length = 1, .kind = LAYOUT_NODES};

    move_range(direction, &items, &type->layout->root, cursor, at, bytes);
}

void type_pack(const struct type *type, const void *items, size_t offset, size_t bytes,
               void *packed)
{
    move_items(PACK, type, (struct cursor){(char *)items, packed}, offset, bytes);
}

void type_unpack(const struct type *type, void *items, size_t offset, size_t bytes,
                 const void *packed)
{
    move_items(UNPACK, type, (struct cursor){items, (char *)packed}, offset, bytes);
}
