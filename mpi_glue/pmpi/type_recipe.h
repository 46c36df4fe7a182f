/* How a derived datatype was made: the arguments of its constructor, in their order. */
#ifndef TUTTI_PMPI_TYPE_RECIPE_H
#define TUTTI_PMPI_TYPE_RECIPE_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

struct recipe {
    int combiner;
    ptrdiff_t *numbers; /* integers, addresses and large counts alike */
    size_t type_count;
    MPI_Datatype *types;
    bool borrowed; /* `types` holds the program's handles, and not ones that MPI has handed out */
};

/* Whether the datatype is predefined or one of Fortran's kinds, which are never freed. */
bool is_permanent_type(MPI_Datatype handle);

/* False without memory. Release the recipe even then. That of a permanent type, or of one without
 * data, has only its combiner. */
bool recipe_read(MPI_Datatype handle, struct recipe *recipe);
void recipe_release(struct recipe *recipe);

#endif
