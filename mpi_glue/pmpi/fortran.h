/* Macros that define Fortran entry points. Open MPI's Fortran bindings call PMPI_* directly, so
 * they need their own. Other MPIs' bindings reach the C wrappers.
 *
 * All three bindings pass the same things: every argument by address, a handle as an integer, a
 * buffer as its first element. Only mpi_f08 may leave `ierror` out. */
#ifndef TUTTI_PMPI_FORTRAN_H
#define TUTTI_PMPI_FORTRAN_H

#include <mpi.h>

#ifdef OPEN_MPI
#define HAVE_FORTRAN_ENTRIES 1

_Static_assert(_Generic((MPI_Fint)0, int : 1, default : 0),
               "Fortran's arrays of counts are read as C's");

/* Opens the definition of name_, which also goes by other compilers' spellings and mpi_f08's. The
 * bare lower-case name is left out, as it would displace any C function that is called mpi_init. */
#define FORTRAN_ENTRY(name, NAME, parameters)                                                      \
    void name##_ parameters;                                                                       \
    __typeof__(name##_) name##__ __attribute__((alias(#name "_")));                                \
    __typeof__(name##_) NAME __attribute__((alias(#name "_")));                                    \
    __typeof__(name##_) name##_f08_ __attribute__((alias(#name "_")));                             \
    void name##_ parameters

static inline void fortran_return(MPI_Fint *ierror, int result)
{
    if (ierror)
        *ierror = result;
}

#endif
#endif
