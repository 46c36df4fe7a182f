#include "translate_type.h"

#include "base/basics.h"
#include "pmpi_private.h"

#include <stdlib.h>

/* The blocks of an indexed or a struct type, as Tutti's constructors take them. */
struct blocks {
    size_t count;
    size_t *lengths;
    ptrdiff_t *offsets;
    tutti_type *types;
};

static bool blocks_allocate(struct blocks *blocks, size_t count)
{
    blocks->count = count;
    blocks->lengths = calloc(count + 1, sizeof *blocks->lengths);
    blocks->offsets = calloc(count + 1, sizeof *blocks->offsets);
    blocks->types = calloc(count + 1, sizeof *blocks->types);
    return blocks->lengths && blocks->offsets && blocks->types;
}

static void blocks_release(struct blocks *blocks)
{
    free(blocks->lengths);
    free(blocks->offsets);
    free(blocks->types);
}

static tutti_type member_type(const struct recipe *recipe, size_t index)
{
    const struct datatype *datatype = recipe->members[index];

    return datatype->flat ? datatype->flat : datatype->type;
}

/* Puts a type that a constructor has just made in place of the datatype's. */
static bool replace_type(struct datatype *datatype, tutti_status status, const tutti_type *made)
{
    if (status != TUTTI_OK)
        return false;
    datatype_release_translation(datatype);
    datatype->type = *made;
    datatype->derived = true;
    return true;
}

/* Serves the five constructors whose numbers are a count, one or all lengths, and the offsets. */
static bool build_blocks(const struct recipe *recipe, struct datatype *result)
{
    int combiner = recipe->combiner;
    bool one_length =
        combiner == MPI_COMBINER_INDEXED_BLOCK || combiner == MPI_COMBINER_HINDEXED_BLOCK;
    bool in_items = combiner == MPI_COMBINER_INDEXED || combiner == MPI_COMBINER_INDEXED_BLOCK;
    size_t count = recipe->numbers[0];
    const ptrdiff_t *lengths = recipe->numbers + 1, *offsets = lengths + (one_length ? 1 : count);
    ptrdiff_t unit = in_items ? recipe->members[0]->extent : 1;
    struct blocks b;
    tutti_type made;
    bool built = blocks_allocate(&b, count);

    for (size_t i = 0; built && i < count; i++) {
        b.lengths[i] = lengths[one_length ? 0 : i];
        b.offsets[i] = offsets[i] * unit;
        b.types[i] = member_type(recipe, combiner == MPI_COMBINER_STRUCT ? i : 0);
    }
    if (built && combiner == MPI_COMBINER_STRUCT)
        built = replace_type(result, tutti_type_struct(count, b.lengths, b.offsets, b.types, &made),
                             &made);
    else if (built)
        built = replace_type(
            result, tutti_type_indexed(count, b.lengths, b.offsets, member_type(recipe, 0), &made),
            &made);
    blocks_release(&b);
    return built;
}

/* The part of one dimension of an array that a type selects: blocks of `length` items that start at
 * `first` and then every `period` items, cut off at `size`. */
struct selection {
    ptrdiff_t size, first, length, period;
};

/* Turns `array`, the type of the faster dimensions, into the type of this one too. */
static bool add_dimension(struct datatype *array, struct selection s)
{
    ptrdiff_t room = s.size - s.first;
    ptrdiff_t whole = room >= s.length && s.length > 0 ? (room - s.length) / s.period + 1 : 0;
    ptrdiff_t remainder = s.length > 0 && room > whole * s.period ? room - whole * s.period : 0;
    ptrdiff_t offsets[] = {s.first * array->extent, (s.first + whole * s.period) * array->extent};
    size_t lengths[] = {1, remainder};
    tutti_type types[] = {NULL, array->type}, made;

    if (tutti_type_vector(whole, s.length, s.period * array->extent, array->type, types))
        return false;
    bool built = replace_type(array, tutti_type_struct(2, lengths, offsets, types, &made), &made);
    tutti_type_free(types[0]);
    array->extent *= s.size;
    return built &&
           replace_type(array, tutti_type_resized(array->type, 0, array->extent, &made), &made);
}

/* The numbers are: dimensions, sizes[], subsizes[], starts[], order. */
static struct selection subarray_selection(const ptrdiff_t *numbers, ptrdiff_t dimension)
{
    ptrdiff_t dimensions = numbers[0];
    const ptrdiff_t *own = numbers + 1 + dimension;

    return (struct selection){own[0], own[2 * dimensions], own[dimensions], own[0]};
}

/* The numbers are: processes, rank, dimensions, sizes[], distributions[], block lengths[], grid[],
 * order. The grid of processes is in C's order, whatever the array's. */
static struct selection darray_selection(const ptrdiff_t *numbers, ptrdiff_t dimension)
{
    ptrdiff_t rank = numbers[1], dimensions = numbers[2];
    const ptrdiff_t *own = numbers + 3 + dimension, *grid = numbers + 3 + 3 * dimensions;
    ptrdiff_t size = own[0], distribution = own[dimensions], length = own[2 * dimensions];

    if (distribution == MPI_DISTRIBUTE_NONE)
        return (struct selection){size, 0, size, size};
    for (ptrdiff_t later = dimension + 1; later < dimensions; later++)
        rank /= grid[later];
    if (length == MPI_DISTRIBUTE_DFLT_DARG)
        length = distribution == MPI_DISTRIBUTE_CYCLIC ? 1 : divide_up(size, grid[dimension]);
    return (struct selection){size, rank % grid[dimension] * length, length,
                              grid[dimension] * length};
}

static bool build_array(const struct recipe *recipe, struct datatype *result)
{
    const ptrdiff_t *numbers = recipe->numbers;
    bool distributed = recipe->combiner == MPI_COMBINER_DARRAY;
    ptrdiff_t dimensions = numbers[distributed ? 2 : 0];
    ptrdiff_t order = numbers[distributed ? 3 + 4 * dimensions : 1 + 3 * dimensions];

    result->type = member_type(recipe, 0);
    result->extent = recipe->members[0]->extent;
    for (ptrdiff_t step = 0; step < dimensions; step++) {
        ptrdiff_t dimension = order == MPI_ORDER_C ? dimensions - 1 - step : step;

        if (!add_dimension(result, distributed ? darray_selection(numbers, dimension)
                                               : subarray_selection(numbers, dimension)))
            return false;
    }
    return result->derived;
}

static bool build(const struct recipe *recipe, struct datatype *result)
{
    const struct datatype *first = recipe->members[0];
    const ptrdiff_t *n = recipe->numbers;
    tutti_type item = member_type(recipe, 0), made;

    switch (recipe->combiner) {
    case MPI_COMBINER_DUP:
        result->ops = first->ops;
        /* fall through */
    case MPI_COMBINER_RESIZED: /* the bounds are set afterwards */
        result->type = item;
        result->signless = first->signless;
        return !first->derived ||
               replace_type(result, tutti_type_contiguous(1, item, &made), &made);
    case MPI_COMBINER_CONTIGUOUS:
        return replace_type(result, tutti_type_contiguous(n[0], item, &made), &made);
    case MPI_COMBINER_VECTOR:
        return replace_type(
            result, tutti_type_vector(n[0], n[1], n[2] * first->extent, item, &made), &made);
    case MPI_COMBINER_HVECTOR:
        return replace_type(result, tutti_type_vector(n[0], n[1], n[2], item, &made), &made);
    case MPI_COMBINER_INDEXED:
    case MPI_COMBINER_HINDEXED:
    case MPI_COMBINER_INDEXED_BLOCK:
    case MPI_COMBINER_HINDEXED_BLOCK:
    case MPI_COMBINER_STRUCT:
        return build_blocks(recipe, result);
    case MPI_COMBINER_SUBARRAY:
    case MPI_COMBINER_DARRAY:
        return build_array(recipe, result);
    default:
        return false;
    }
}

/* This is the second try, for a type that would nest deeper than a layout may. */
static bool build_on_flat_members(const struct recipe *recipe, struct datatype *result)
{
    datatype_release_translation(result);
    for (size_t i = 0; i < recipe->member_count; i++) {
        struct datatype *item = recipe->members[i];

        if (item->derived && !item->flat &&
            tutti_private_type_flatten(item->type, &item->flat) != TUTTI_OK)
            return false;
    }
    return build(recipe, result);
}

static bool translate_derived(const struct recipe *recipe, struct datatype *result)
{
    for (size_t i = 0; i < recipe->member_count; i++)
        result->has_floats |= recipe->members[i]->has_floats;
    return build(recipe, result) || build_on_flat_members(recipe, result);
}

/* MPI's bounds are final, whatever its rules on padding and markers. */
static bool copy_bounds(const struct recipe *recipe, struct datatype *datatype)
{
    ptrdiff_t lower_bound, extent;
    tutti_type made;

    tutti_type_extent(datatype->type, &lower_bound, &extent);
    datatype->extent = recipe->extent;
    return (lower_bound == recipe->lower_bound && extent == recipe->extent) ||
           replace_type(
               datatype,
               tutti_type_resized(datatype->type, recipe->lower_bound, recipe->extent, &made),
               &made);
}

/* The members have been translated. */
static bool translate_one(struct datatype *datatype)
{
    const struct recipe *recipe = &datatype->recipe;
    tutti_type made;

    if (!datatype->permanent && datatype->size > 0 && !translate_derived(recipe, datatype))
        return false;
    if (!datatype->type &&
        !replace_type(datatype, tutti_type_contiguous(datatype->size, TUTTI_BYTE, &made), &made))
        return false;
    if (!copy_bounds(recipe, datatype))
        return false;
    if (datatype->derived || !datatype->signless)
        datatype->signless = datatype->type;
    datatype->translated = true;
    datatype_release_recipe(datatype);
    return true;
}

/* Returns the new top of the stack of datatypes that wait for their members. */
static struct datatype *push(struct datatype *top, struct datatype *datatype)
{
    if (datatype->translated)
        return top;
    datatype->next = top;
    datatype->visited_members = 0;
    return datatype;
}

bool translate_type(struct datatype *datatype)
{
    for (struct datatype *top = push(NULL, datatype); top;) {
        if (top->visited_members < top->recipe.member_count) {
            top = push(top, top->recipe.members[top->visited_members++]);
        } else if (translate_one(top)) {
            top = top->next;
        } else {
            datatype_release_translation(top);
            return false;
        }
    }
    return true;
}
