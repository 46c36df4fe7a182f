/* What the Fortran starts, waits and tests do where a request may be Tutti's. */
#ifndef TUTTI_PMPI_FORTRAN_COMPLETION_H
#define TUTTI_PMPI_FORTRAN_COMPLETION_H

#include "fortran.h"
#include "watched_table.h"

#ifdef HAVE_FORTRAN_ENTRIES
#define AS_PARAMETER(type, name) void *,
#define DECLARE(NAME, Name, name, RECORD, SHAPE, PARAMETERS)                                       \
    void fortran_complete_##name(PARAMETERS(AS_PARAMETER) MPI_Fint *);
COMPLETION_CALLS(DECLARE)
START_CALLS(DECLARE)
#undef DECLARE
#undef AS_PARAMETER
#endif

#endif
