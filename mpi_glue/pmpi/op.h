/* MPI's predefined ops as Tutti's. */
#ifndef TUTTI_PMPI_OP_H
#define TUTTI_PMPI_OP_H

#include "base/basics.h"
#include "tutti.h"

#include <mpi.h>

/* MPI says which datatypes an op accepts by these groups. */
enum op_group {
    ARITHMETIC = 1 << 0,
    ORDERING = 1 << 1,
    LOGICAL = 1 << 2,
    BITWISE = 1 << 3,
    LOCATING = 1 << 4,
};

struct predefined_op {
    MPI_Op handle;
    tutti_op op;
    unsigned group; /* 0 if no collective may use it */
};

/* Returns NULL for a user's op. */
static inline const struct predefined_op *predefined_op_of(MPI_Op handle)
{
    static const struct predefined_op ops[] = {
        {MPI_SUM, TUTTI_SUM, ARITHMETIC},
        {MPI_MAX, TUTTI_MAX, ORDERING},
        {MPI_MIN, TUTTI_MIN, ORDERING},
        {MPI_LOR, TUTTI_LOR, LOGICAL},
        {MPI_LAND, TUTTI_LAND, LOGICAL},
        {MPI_MAXLOC, TUTTI_MAXLOC, LOCATING},
        {MPI_MINLOC, TUTTI_MINLOC, LOCATING},
        {MPI_BOR, TUTTI_BOR, BITWISE},
        {MPI_BAND, TUTTI_BAND, BITWISE},
        {MPI_BXOR, TUTTI_BXOR, BITWISE},
        {MPI_LXOR, TUTTI_LXOR, LOGICAL},
        {MPI_PROD, TUTTI_PROD, ARITHMETIC},
        {MPI_REPLACE, NULL, 0},
        {MPI_NO_OP, NULL, 0},
        {MPI_OP_NULL, NULL, 0},
        {(MPI_Op)0, NULL, 0}, /* what an unknown Fortran handle becomes */
    };

    for (size_t i = 0; i < LENGTH_OF(ops); i++)
        if (ops[i].handle == handle)
            return &ops[i];
    return NULL;
}

#endif
