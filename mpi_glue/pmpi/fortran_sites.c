/* Most of MPICH's Fortran entries call the C wrappers, whose return address then lies in MPICH.
 * These entries come first, and only note where the program made the call. */
#include "constructor_table.h"
#include "fortran.h"
#include "watched_wrapper.h"

#if defined(HAVE_FORTRAN_ENTRIES) && defined(MPICH_VERSION)

/* clang-format off */
#define SITE_ENTRY(function, parameters, arguments) \
    void function parameters; \
    void function parameters \
    { \
        __typeof__(&function) next = NEXT(function); \
        \
        fortran_site = __builtin_return_address(0); \
        next arguments; \
        fortran_site = NULL; \
    }

#define AS_ADDRESS(type, name) , void *name
#define WATCHED_ENTRY(function, SHAPE, PARAMETERS) \
    SITE_ENTRY(function, (LISTED(PARAMETERS(AS_ADDRESS)), void *ierror LENGTHS_##SHAPE(size_t)), \
               (LISTED(PARAMETERS(AS_ARGUMENT)), ierror LENGTHS_##SHAPE()))

/* The entries of mpi_f08 that have a buffer end in _f08ts_. */
#define F08_BUFFER WATCHED_ENTRY
#define F08_ADDRESS WATCHED_ENTRY
#define F08_SIZED(...)
#define F08_PLAIN(...)
#define F08_STRINGS(...)
#define NOTE_WATCHED(NAME, Name, name, RECORD, SHAPE, PARAMETERS) \
    WATCHED_ENTRY(mpi_##name##_, SHAPE, PARAMETERS) \
    F08_##SHAPE(mpi_##name##_f08ts_, SHAPE, PARAMETERS)
COMPLETION_CALLS(NOTE_WATCHED)
START_CALLS(NOTE_WATCHED)
PASSED_CALLS(NOTE_WATCHED)

/* The other two tables leave out the communicator, and what comes after it. */
#define PARAMETER(type, name, ...) void *name,
#define ARGUMENT(type, name, ...) name,
#define AND_1(PARAMETERS, function) \
    SITE_ENTRY(function, (PARAMETERS(PARAMETER) void *a, void *ierror), \
               (PARAMETERS(ARGUMENT) a, ierror))
#define AND_2(PARAMETERS, function) \
    SITE_ENTRY(function, (PARAMETERS(PARAMETER) void *a, void *b, void *ierror), \
               (PARAMETERS(ARGUMENT) a, b, ierror))
#define AND_3(PARAMETERS, function) \
    SITE_ENTRY(function, (PARAMETERS(PARAMETER) void *a, void *b, void *c, void *ierror), \
               (PARAMETERS(ARGUMENT) a, b, c, ierror))

#define NOTE_FORMS(suffix, name, PARAMETERS) \
    AND_1(PARAMETERS, mpi_##name##suffix) \
    AND_2(PARAMETERS, mpi_i##name##suffix) \
    AND_3(PARAMETERS, mpi_##name##_init##suffix)
#define NOTE_COLLECTIVE(NAME, Name, name, collective, PARAMETERS) NOTE_FORMS(_, name, PARAMETERS)
#define NOTE_F08(NAME, Name, name, collective, PARAMETERS) NOTE_FORMS(_f08ts_, name, PARAMETERS)
#define NOTE_CONSTRUCTOR(NAME, Name, name, callers, after, PARAMETERS) \
    AND_2(PARAMETERS, mpi_##name##_)
#define NOTE_IDUP(NAME, Name, name, PARAMETERS) AND_3(PARAMETERS, mpi_##name##_)
MPI_COLLECTIVES(NOTE_COLLECTIVE)
COUNTED_COLLECTIVES(NOTE_F08)
CONSTRUCTORS(NOTE_CONSTRUCTOR)
NONBLOCKING_CONSTRUCTORS(NOTE_IDUP)
SITE_ENTRY(mpi_finalize_, (void *ierror), (ierror))
/* clang-format on */

#endif
