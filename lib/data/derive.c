/* The constructors of derived types. Each finds the size and the bounds first, by MPI's rules and
 * with every step checked for overflow, and then compiles the layout. */
#include "base/error.h"
#include "data/compile.h"
#include "data/type.h"

#include <stdlib.h>

struct byte_range {
    bool used;
    ptrdiff_t low, high;
};

/* The size and bounds of a type that is being constructed. */
struct type_totals {
    bool overflow;
    ptrdiff_t size;
    struct byte_range data;
    struct byte_range bounds;  /* of the parts that hold data */
    struct byte_range markers; /* of the resized parts, which overrule all others */
    int basic, alignment;
};

static ptrdiff_t add(struct type_totals *totals, ptrdiff_t a, ptrdiff_t b)
{
    ptrdiff_t sum;

    totals->overflow |= __builtin_add_overflow(a, b, &sum);
    return sum;
}

static ptrdiff_t multiply(struct type_totals *totals, size_t count, ptrdiff_t bytes)
{
    ptrdiff_t product;

    totals->overflow |= __builtin_mul_overflow(count, bytes, &product);
    return product;
}

static ptrdiff_t width(struct type_totals *totals, struct byte_range range)
{
    ptrdiff_t difference;

    totals->overflow |= __builtin_sub_overflow(range.high, range.low, &difference);
    return difference;
}

/* Returns the range of `count` addresses, `stride` apart, that start from each of `places`. */
static struct byte_range spread(struct type_totals *totals, struct byte_range places, size_t count,
                                ptrdiff_t stride)
{
    if (count == 0 || !places.used)
        return (struct byte_range){0};

    ptrdiff_t reach = multiply(totals, count - 1, stride);
    ptrdiff_t *end = reach < 0 ? &places.low : &places.high;

    *end = add(totals, *end, reach);
    return places;
}

static struct byte_range place_at(ptrdiff_t offset)
{
    return (struct byte_range){true, offset, offset};
}

static void cover(struct type_totals *totals, struct byte_range *range, struct byte_range places,
                  ptrdiff_t low, ptrdiff_t high)
{
    low = add(totals, low, places.low);
    high = add(totals, high, places.high);
    if (!range->used || low < range->low)
        range->low = low;
    if (!range->used || high > range->high)
        range->high = high;
    range->used = true;
}

/* Adds `bytes` of data, in items that start at `places`. */
static void add_items(struct type_totals *totals, const struct type *item, struct byte_range places,
                      ptrdiff_t bytes)
{
    if (totals->size == 0)
        totals->basic = item->basic;
    else if (bytes > 0 && totals->basic != item->basic)
        totals->basic = TYPE_MIXED;
    if (!places.used)
        return;
    if (item->resized || item->size > 0)
        cover(totals, item->resized ? &totals->markers : &totals->bounds, places, item->lower_bound,
              item->lower_bound + item->extent);
    if (item->size == 0)
        return;
    cover(totals, &totals->data, places, item->data_start, item->data_end);
    totals->size = add(totals, totals->size, bytes);
    if (item->alignment > totals->alignment)
        totals->alignment = item->alignment;
}

static void set_bounds(struct type_totals *totals, ptrdiff_t lower_bound, ptrdiff_t extent)
{
    totals->markers = (struct byte_range){true, lower_bound, add(totals, lower_bound, extent)};
}

/* Computes all of a type but its layout. A failure is recorded in the compiler. */
static struct type measure(struct type_totals *totals, struct layout_compiler *compiler,
                           const char *name)
{
    struct byte_range bounds = totals->markers.used ? totals->markers : totals->bounds;
    struct type model = {.name = name,
                         .size = (size_t)totals->size,
                         .lower_bound = bounds.low,
                         .extent = width(totals, bounds),
                         .data_start = totals->data.low,
                         .data_end = totals->data.high,
                         .resized = totals->markers.used,
                         .alignment = totals->alignment ? totals->alignment : 1,
                         .basic = totals->basic};

    if (!model.resized && model.extent % model.alignment != 0)
        model.extent = add(totals, model.extent, model.alignment - model.extent % model.alignment);
    /* Other code computes these two without checking for overflow. */
    add(totals, model.lower_bound, model.extent);
    width(totals, totals->data);
    if (totals->overflow)
        compiler->status =
            fail(TUTTI_ERR_INVALID, "%s: the type's size or bounds overflow %zu bits",
                 compiler->caller, 8 * sizeof(ptrdiff_t));
    return model;
}

static tutti_status finish(struct type model, struct layout_compiler *compiler,
                           struct layout_node root, tutti_type *type)
{
    model.layout = compile_finish(compiler, root, model.extent);
    if (!model.layout)
        return compiler->status;
    model.solid = model.size == 0 || (root.kind == LAYOUT_RUN && root.repeats == 1);
    model.dense = model.size == 0 || (model.solid && model.extent == (ptrdiff_t)model.size);
    return type_create(&model, type);
}

static bool is_missing(const char *caller, const char *name, const void *pointer)
{
    if (!pointer)
        error_set("%s: `%s` is NULL", caller, name);
    return !pointer;
}

/* Returns a node for `length` items from `offset`. */
static struct layout_node compile_block(struct layout_compiler *compiler, const struct type *item,
                                        size_t length, ptrdiff_t offset)
{
    if (length == 0 || item->size == 0 || compiler->status != TUTTI_OK)
        return (struct layout_node){0};

    struct layout_node node =
        compile_repeat(compiler, compile_import(compiler, item->layout), length, item->extent);

    node.first.offset += offset;
    return node;
}

static tutti_status make_vector(const char *caller, const char *name, size_t count, size_t length,
                                ptrdiff_t stride, tutti_type handle, tutti_type *type)
{
    const struct type *item = type_checked(caller, handle);
    struct type_totals totals = {0};
    struct layout_compiler compiler = {.caller = caller};

    if (!item || is_missing(caller, "type", type))
        return TUTTI_ERR_INVALID;
    if (count == 0 || length == 0)
        count = length = 0;
    add_items(&totals, item,
              spread(&totals, spread(&totals, place_at(0), count, stride), length, item->extent),
              multiply(&totals, count, multiply(&totals, length, (ptrdiff_t)item->size)));

    struct type model = measure(&totals, &compiler, name);
    struct layout_node block = compile_block(&compiler, item, length, 0);

    return finish(model, &compiler, compile_repeat(&compiler, block, count, stride), type);
}

tutti_status tutti_type_contiguous(size_t count, tutti_type item, tutti_type *type)
{
    return make_vector(__func__, "a contiguous type", 1, count, 0, item, type);
}

tutti_status tutti_type_vector(size_t count, size_t block_length, ptrdiff_t stride_bytes,
                               tutti_type item, tutti_type *type)
{
    return make_vector(__func__, "a vector type", count, block_length, stride_bytes, item, type);
}

struct block_list {
    size_t count;
    const size_t *lengths;
    const ptrdiff_t *offsets;
    const tutti_type *items;
    size_t item_step; /* 0 if all have the first type */
};

static struct layout_node compile_blocks(struct layout_compiler *compiler,
                                         const struct block_list *blocks)
{
    struct layout_node root = {0};

    if (blocks->count == 0 || compiler->status != TUTTI_OK)
        return root;

    struct layout_node *nodes = calloc(blocks->count, sizeof *nodes);

    if (!nodes) {
        compiler->status = fail(TUTTI_ERR_NO_MEMORY, "%s: no memory for %zu blocks",
                                compiler->caller, blocks->count);
        return root;
    }
    for (size_t i = 0; i < blocks->count; i++) {
        const tutti_type *item = &blocks->items[i * blocks->item_step];

        /* Blocks that are alike share their lists, which lets a regular spacing show. */
        if (i == 0 || blocks->lengths[i] != blocks->lengths[i - 1] ||
            *item != *(item - blocks->item_step))
            root = compile_block(compiler, type_of(*item), blocks->lengths[i], 0);
        nodes[i] = root;
        nodes[i].first.offset += blocks->offsets[i];
    }
    root = compile_join(compiler, nodes, blocks->count);
    free(nodes);
    return root;
}

static tutti_status make_list(const char *caller, const char *name, const struct block_list *blocks,
                              int basic, tutti_type *type)
{
    struct type_totals totals = {.basic = basic};
    struct layout_compiler compiler = {.caller = caller};

    if (is_missing(caller, "type", type))
        return TUTTI_ERR_INVALID;
    if (blocks->count > 0 && (is_missing(caller, "block_lengths", blocks->lengths) ||
                              is_missing(caller, "byte_offsets", blocks->offsets) ||
                              is_missing(caller, "items", blocks->items)))
        return TUTTI_ERR_INVALID;
    for (size_t i = 0; i < blocks->count; i++) {
        const struct type *item = type_checked(caller, blocks->items[i * blocks->item_step]);
        size_t length = blocks->lengths[i];

        if (!item)
            return fail(TUTTI_ERR_INVALID, "%s, in block %zu", error_text(), i);
        add_items(&totals, item,
                  spread(&totals, place_at(blocks->offsets[i]), length, item->extent),
                  multiply(&totals, length, (ptrdiff_t)item->size));
    }
    struct type model = measure(&totals, &compiler, name);

    return finish(model, &compiler, compile_blocks(&compiler, blocks), type);
}

tutti_status tutti_type_indexed(size_t count, const size_t *block_lengths,
                                const ptrdiff_t *byte_offsets, tutti_type item, tutti_type *type)
{
    const struct type *found = type_checked(__func__, item);
    struct block_list blocks = {count, block_lengths, byte_offsets, &item, 0};

    if (!found)
        return TUTTI_ERR_INVALID;
    return make_list(__func__, "an indexed type", &blocks, found->basic, type);
}

tutti_status tutti_type_struct(size_t count, const size_t *block_lengths,
                               const ptrdiff_t *byte_offsets, const tutti_type *items,
                               tutti_type *type)
{
    struct block_list blocks = {count, block_lengths, byte_offsets, items, 1};

    return make_list(__func__, "a struct type", &blocks, TYPE_MIXED, type);
}

static bool is_box(const char *caller, int dimensions, const size_t *sizes, const size_t *subsizes,
                   const size_t *starts)
{
    if (dimensions < 1)
        return fail(false, "%s: %d dimensions; it takes at least 1", caller, dimensions);
    if (is_missing(caller, "sizes", sizes) || is_missing(caller, "subsizes", subsizes) ||
        is_missing(caller, "starts", starts))
        return false;
    for (int d = 0; d < dimensions; d++)
        if (subsizes[d] > sizes[d] || starts[d] > sizes[d] - subsizes[d])
            return fail(false, "%s: in dimension %d, %zu items from %zu do not fit in %zu", caller,
                        d, subsizes[d], starts[d], sizes[d]);
    return true;
}

tutti_status tutti_type_subarray(int dimensions, const size_t *sizes, const size_t *subsizes,
                                 const size_t *starts, tutti_type item, tutti_type *type)
{
    const struct type *found = type_checked(__func__, item);
    struct type_totals totals = {0};
    struct layout_compiler compiler = {.caller = __func__};

    if (!found || is_missing(__func__, "type", type) ||
        !is_box(__func__, dimensions, sizes, subsizes, starts))
        return TUTTI_ERR_INVALID;

    ptrdiff_t corner = 0, stride = found->extent, bytes = (ptrdiff_t)found->size;
    struct byte_range places = place_at(0);

    for (int d = dimensions - 1; d >= 0; d--) {
        corner = add(&totals, corner, multiply(&totals, starts[d], stride));
        places = spread(&totals, places, subsizes[d], stride);
        bytes = multiply(&totals, subsizes[d], bytes);
        stride = multiply(&totals, sizes[d], stride);
    }
    places.low = add(&totals, places.low, corner);
    places.high = add(&totals, places.high, corner);
    add_items(&totals, found, places, bytes);
    set_bounds(&totals, 0, stride);

    struct type model = measure(&totals, &compiler, "a subarray type");
    struct layout_node root = compile_block(&compiler, found, bytes != 0, corner);

    stride = found->extent;
    for (int d = dimensions - 1; d >= 0; d--) {
        root = compile_repeat(&compiler, root, subsizes[d], stride);
        stride = multiply(&totals, sizes[d], stride);
    }
    return finish(model, &compiler, root, type);
}

tutti_status tutti_type_resized(tutti_type item, ptrdiff_t lower_bound, ptrdiff_t extent,
                                tutti_type *type)
{
    const struct type *found = type_checked(__func__, item);
    struct type_totals totals = {0};
    struct layout_compiler compiler = {.caller = __func__};

    if (!found || is_missing(__func__, "type", type))
        return TUTTI_ERR_INVALID;
    add_items(&totals, found, place_at(0), (ptrdiff_t)found->size);
    set_bounds(&totals, lower_bound, extent);

    struct type model = measure(&totals, &compiler, "a resized type");

    return finish(model, &compiler, compile_block(&compiler, found, 1, 0), type);
}
