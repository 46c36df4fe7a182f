/* Macros that define Fortran entry points, for the bindings that call PMPI_* and so pass the C
 * wrappers by. In Open MPI these are all three. In MPICH's family they are the calls of mpi_f08
 * that have no buffer. The standard ABI has no Fortran bindings of its own.
 *
 * All bindings pass the same things: every argument by address, a handle as an integer, and in Open
 * MPI a buffer as its first element. Only mpi_f08 may leave `ierror` out.
 *
 * FORTRAN_ENTRY opens a definition, and NEXT_FORTRAN gives the one that it displaces. */
#ifndef TUTTI_PMPI_FORTRAN_H
#define TUTTI_PMPI_FORTRAN_H

#include <mpi.h>

#if defined(OPEN_MPI)
#define HAVE_FORTRAN_ENTRIES 1

/* name_ also goes by other compilers' spellings and mpi_f08's. The bare lower-case name is left
 * out, as it would displace any C function that is called mpi_init. */
#define FORTRAN_ALIASES(name, NAME)                                                                \
    __typeof__(name##_) name##__ __attribute__((alias(#name "_")));                                \
    __typeof__(name##_) NAME __attribute__((alias(#name "_")));
#define FORTRAN_ENTRY(name, NAME, parameters)                                                      \
    void name##_ parameters;                                                                       \
    FORTRAN_ALIASES(name, NAME)                                                                    \
    __typeof__(name##_) name##_f08_ __attribute__((alias(#name "_")));                             \
    void name##_ parameters
#define FORTRAN_NAME(name) name##_
#define NEXT_FORTRAN(name) NEXT(name##_)
#define FORTRAN_SPELLINGS(name) name "_", name "_f08_",
#define F08_PROFILING_PREFIX "pmpi"
#define IS_IGNORED_STATUS(status)                                                                  \
    ((status) == MPI_F_STATUS_IGNORE || (status) == MPI_F_STATUSES_IGNORE)

#elif defined(MPICH_VERSION) && !defined(MPI_ABI_VERSION)
#define HAVE_FORTRAN_ENTRIES 1

#define FORTRAN_ENTRY(name, NAME, parameters)                                                      \
    void name##_f08_ parameters;                                                                   \
    void name##_f08_ parameters
#define FORTRAN_NAME(name) name##_f08_
#define NEXT_FORTRAN(name) NEXT(name##_f08_)
#define FORTRAN_SPELLINGS(name) name "_f08_",
#define F08_PROFILING_PREFIX "pmpir"
#define IS_IGNORED_STATUS(status)                                                                  \
    ((void *)(status) == MPI_F08_STATUS_IGNORE || (void *)(status) == MPI_F08_STATUSES_IGNORE)

_Static_assert(sizeof(MPI_F08_status) == sizeof(MPI_Status),
               "mpi_f08's statuses are written as those of the older bindings");

#else
#define FORTRAN_SPELLINGS(name)
#define F08_PROFILING_PREFIX "pmpi"
#endif

#ifdef HAVE_FORTRAN_ENTRIES
_Static_assert(_Generic((MPI_Fint)0, int : 1, default : 0),
               "Fortran's arrays of counts are read as C's");

/* The lengths of strings come last, in each SHAPE of watched_table.h. */
#define LENGTHS_STRINGS(type) , type length, type second_length
#define LENGTHS_BUFFER(type)
#define LENGTHS_ADDRESS(type)
#define LENGTHS_SIZED(type)
#define LENGTHS_PLAIN(type)

static inline void fortran_return(MPI_Fint *ierror, int result)
{
    if (ierror)
        *ierror = result;
}
#endif

#endif
