#include "type_contents.h"

#include "base/basics.h"

#include <stdlib.h>

/* The older calls refuse a datatype that a large-count constructor made. */
#if MPI_VERSION >= 4
typedef MPI_Count length;
#define get_envelope PMPI_Type_get_envelope_c
#define get_contents PMPI_Type_get_contents_c
#else
typedef int length;
#define get_envelope(type, integers, addresses, counts, types, combiner)                           \
    PMPI_Type_get_envelope(type, integers, addresses, types, combiner)
#define get_contents(type, i, a, c, t, integers, addresses, counts, types)                         \
    PMPI_Type_get_contents(type, i, a, t, integers, addresses, types)
#endif

struct type_envelope {
    length integers, addresses, counts, types;
    int combiner;
};

static struct type_envelope envelope_of(MPI_Datatype handle)
{
    struct type_envelope e = {0};

    get_envelope(handle, &e.integers, &e.addresses, &e.counts, &e.types, &e.combiner);
    return e;
}

bool is_permanent_combiner(int combiner)
{
    return combiner == MPI_COMBINER_NAMED || combiner == MPI_COMBINER_F90_INTEGER ||
           combiner == MPI_COMBINER_F90_REAL || combiner == MPI_COMBINER_F90_COMPLEX;
}

bool is_permanent_type(MPI_Datatype handle)
{
    return is_permanent_combiner(envelope_of(handle).combiner);
}

/* Addresses always follow the integers. Large counts stand where the integers they replace did. */
static void merge(const struct type_envelope *e, const int *integers, const MPI_Aint *addresses,
                  const MPI_Count *counts, ptrdiff_t *numbers)
{
    length leading = e->combiner == MPI_COMBINER_SUBARRAY ? 1
                     : e->combiner == MPI_COMBINER_DARRAY ? 3
                                                          : 0;

    for (length i = 0; i < e->integers; i++)
        numbers[i < leading ? i : i + e->counts] = integers[i];
    for (length i = 0; i < e->counts; i++)
        numbers[leading + i] = counts[i];
    for (length i = 0; i < e->addresses; i++)
        numbers[e->integers + e->counts + i] = addresses[i];
}

static bool read_contents(MPI_Datatype handle, struct type_contents *contents)
{
    struct type_envelope e = envelope_of(handle);
    size_t numbers = (size_t)e.integers + e.addresses + e.counts;
    MPI_Count *counts = calloc(numbers + 1, sizeof *counts); /* it holds all three arrays */

    *contents = (struct type_contents){
        .combiner = e.combiner,
        .numbers = malloc((numbers + 1) * sizeof(ptrdiff_t)),
        .types = malloc(((size_t)e.types + 1) * sizeof(MPI_Datatype)),
    };
    MPI_Aint *addresses = counts ? (MPI_Aint *)(counts + e.counts) : NULL;
    int *integers = counts ? (int *)(addresses + e.addresses) : NULL;
    bool read = counts && contents->numbers && contents->types &&
                get_contents(handle, e.integers, e.addresses, e.counts, e.types, integers,
                             addresses, counts, contents->types) == MPI_SUCCESS;
    if (read) {
        contents->type_count = e.types;
        merge(&e, integers, addresses, counts, contents->numbers);
    }
    free(counts);
    return read;
}

bool type_contents_read(MPI_Datatype handle, struct type_contents *contents)
{
    MPI_Count size;

    *contents = (struct type_contents){.combiner = envelope_of(handle).combiner};
    PMPI_Type_size_x(handle, &size);
    return size == 0 || is_permanent_combiner(contents->combiner) ||
           read_contents(handle, contents);
}

void type_contents_release(struct type_contents *contents)
{
    for (size_t i = 0; !contents->borrowed && i < contents->type_count; i++)
        if (!is_permanent_type(contents->types[i]))
            PMPI_Type_free(&contents->types[i]);
    free(contents->types);
    free(contents->numbers);
}

bool short_recipe_read(MPI_Datatype handle, struct short_recipe *recipe)
{
    struct type_envelope e = envelope_of(handle);

    *recipe = (struct short_recipe){.combiner = e.combiner};
    if (e.types != 1 || e.integers > (length)LENGTH_OF(recipe->integers) || e.addresses > 0 ||
        e.counts > 0 ||
        get_contents(handle, e.integers, 0, 0, 1, recipe->integers, &(MPI_Aint){0}, &(MPI_Count){0},
                     &recipe->member) != MPI_SUCCESS)
        return false;
    if (is_permanent_type(recipe->member))
        return true;
    PMPI_Type_free(&recipe->member);
    return false;
}
