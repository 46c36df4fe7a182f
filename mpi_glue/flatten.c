/* Turns a type into one list of runs, as MPI's datatypes may nest deeper than a layout. */
#include "base/basics.h"
#include "base/error.h"
#include "data/layout.h"
#include "data/type.h"
#include "pmpi_private.h"

#include <stdlib.h>

/* Returns the number of runs in one item, and lists them unless `lengths` is NULL. */
static size_t list_runs(const struct type *type, size_t *lengths, ptrdiff_t *offsets)
{
    size_t count = 0;

    for (size_t at = 0; at < type->size; count++) {
        struct layout_place place = layout_locate(type->layout, at);
        size_t length = min_size(place.length, type->size - at);

        if (lengths) {
            lengths[count] = length;
            offsets[count] = place.offset;
        }
        at += length;
    }
    return count;
}

tutti_status tutti_private_type_flatten(tutti_type handle, tutti_type *flat)
{
    const struct type *type = type_of(handle);
    size_t count = list_runs(type, NULL, NULL);
    size_t *lengths = calloc(count + 1, sizeof *lengths);
    ptrdiff_t *offsets = calloc(count + 1, sizeof *offsets);
    tutti_type runs = NULL;
    tutti_status status =
        lengths && offsets ? tutti_type_indexed(list_runs(type, lengths, offsets), lengths, offsets,
                                                TUTTI_BYTE, &runs)
                           : fail(TUTTI_ERR_NO_MEMORY, "no memory for a list of %zu runs", count);

    if (status == TUTTI_OK) {
        status = tutti_type_resized(runs, type->lower_bound, type->extent, flat);
        tutti_type_free(runs);
    }
    free(lengths);
    free(offsets);
    return status;
}
