#include "type_recipe.h"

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

bool is_permanent_type(MPI_Datatype handle)
{
    int combiner = envelope_of(handle).combiner;

    return combiner == MPI_COMBINER_NAMED || combiner == MPI_COMBINER_F90_INTEGER ||
           combiner == MPI_COMBINER_F90_REAL || combiner == MPI_COMBINER_F90_COMPLEX;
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

static bool read_contents(MPI_Datatype handle, struct recipe *recipe)
{
    struct type_envelope e = envelope_of(handle);
    int *integers = calloc(e.integers + 1, sizeof *integers);
    MPI_Aint *addresses = calloc(e.addresses + 1, sizeof *addresses);
    MPI_Count *counts = calloc(e.counts + 1, sizeof *counts);

    *recipe = (struct recipe){
        .combiner = e.combiner,
        .numbers = calloc((size_t)e.integers + e.addresses + e.counts + 1, sizeof(ptrdiff_t)),
        .types = calloc(e.types + 1, sizeof(MPI_Datatype)),
    };
    bool read = integers && addresses && counts && recipe->numbers && recipe->types &&
                get_contents(handle, e.integers, e.addresses, e.counts, e.types, integers,
                             addresses, counts, recipe->types) == MPI_SUCCESS;
    if (read) {
        recipe->type_count = e.types;
        merge(&e, integers, addresses, counts, recipe->numbers);
    }
    free(integers);
    free(addresses);
    free(counts);
    return read;
}

bool recipe_read(MPI_Datatype handle, struct recipe *recipe)
{
    MPI_Count size;

    *recipe = (struct recipe){.combiner = envelope_of(handle).combiner};
    PMPI_Type_size_x(handle, &size);
    return size == 0 || is_permanent_type(handle) || read_contents(handle, recipe);
}

void recipe_release(struct recipe *recipe)
{
    for (size_t i = 0; !recipe->borrowed && i < recipe->type_count; i++)
        if (!is_permanent_type(recipe->types[i]))
            PMPI_Type_free(&recipe->types[i]);
    free(recipe->types);
    free(recipe->numbers);
}
