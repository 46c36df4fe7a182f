/* Describes one collective call as the program made it, in any form and binding. */
#ifndef TUTTI_PMPI_CALL_H
#define TUTTI_PMPI_CALL_H

#include "table.h"

/* The data on one side of a call. A reduction and a broadcast describe theirs once, as output. */
struct call_side {
    MPI_Count count;
    MPI_Datatype type;
    const void *counts, *displacements, *types;
};

/* The binding sets the types of a side's counts, displacements and datatypes. */
enum binding {
    C_BINDING,       /* int, int and MPI_Datatype */
    LARGE_BINDING,   /* MPI_Count, MPI_Aint and MPI_Datatype */
    FORTRAN_BINDING, /* int, int and MPI_Fint */
};

struct interposed_call {
    enum table_row row;
    enum collective collective;
    enum form form;
    enum binding binding;
    const void *send;
    void *recv;
    struct call_side input, output;
    MPI_Op op;
    int root;
    MPI_Comm comm;
    MPI_Request *request;
    const void *site; /* where the program made it */
};

#endif
