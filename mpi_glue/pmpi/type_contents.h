/* Reads from MPI how a datatype was made: the arguments of its constructor, in their order. */
#ifndef TUTTI_PMPI_TYPE_CONTENTS_H
#define TUTTI_PMPI_TYPE_CONTENTS_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

struct type_contents {
    int combiner;
    ptrdiff_t *numbers; /* integers, addresses and large counts alike */
    size_t type_count;
    MPI_Datatype *types;
    bool borrowed; /* `types` holds the program's handles, and not ones that MPI has handed out */
};

/* The recipe of a vector or a contiguous type, or of another that has one member and so few
 * integers. Those that it lacks are 0. */
struct short_recipe {
    int combiner;
    int integers[3];
    MPI_Datatype member;
};

/* A permanent datatype is predefined or one of Fortran's kinds, and is never freed. */
bool is_permanent_combiner(int combiner);
bool is_permanent_type(MPI_Datatype handle);

/* Returns false without memory. Release the contents even then. Those of a permanent type, or of
 * one without data, have only the combiner. */
bool type_contents_read(MPI_Datatype handle, struct type_contents *contents);
void type_contents_release(struct type_contents *contents);

/* Returns false unless the recipe is short and its member is permanent. It allocates nothing. */
bool short_recipe_read(MPI_Datatype handle, struct short_recipe *recipe);

#endif
