/* The Fortran wrappers of the calls in watched_table.h. Each goes on to MPI's entry of its name. */
#include "fortran_completion.h"
#include "request.h"
#include "watched_wrapper.h"

#ifdef HAVE_FORTRAN_ENTRIES

#define RESULT_TYPE void
#define RETURN_RESULT return fortran_return(ierror, result)
#define INT_OF(address) (*(MPI_Fint *)(address))
#define COUNT_OF(address) ((unsigned)INT_OF(address))
#define KEY_OF_HANDLE(address) ((uintptr_t)INT_OF(address))
#define KEY_OF_REQUEST KEY_OF_HANDLE
#define ADDRESS_OF(address) (address)
#define COMM_OF(address) PMPI_Comm_f2c(INT_OF(address))
#define FILE_OF(address) ((uintptr_t)PMPI_File_f2c(INT_OF(address)))
#define WIN_OF(address) ((uintptr_t)PMPI_Win_f2c(INT_OF(address)))
#define MADE(address) (address)
#define PATH_LENGTH without_padding(path, length)
#define FAST_WINDOWS false /* since only the slow path knows whether MPI is there to convert */

/* Older compilers pass a length as an int. */
static size_t without_padding(const char *text, size_t passed)
{
    size_t length = (unsigned)passed;

    while (length > 0 && text[length - 1] == ' ')
        length--;
    return length;
}

#define AS_ADDRESS(type, name) , void *name

/* clang-format off */
#define WRAPPER(function, NAME, RECORD, SHAPE, PARAMETERS, callee) \
    WATCHED(function, CALL_##NAME | STATE_FORTRAN, RECORD, \
            (LISTED(PARAMETERS(AS_ADDRESS)), MPI_Fint *ierror LENGTHS_##SHAPE(size_t)), \
            (LISTED(PARAMETERS(AS_ARGUMENT)), ierror LENGTHS_##SHAPE()), \
            (callee)(LISTED(PARAMETERS(AS_ARGUMENT)), &result LENGTHS_##SHAPE()))

#define PASSING(function, NAME, name, ...) WRAPPER(function, NAME, __VA_ARGS__, GET(next_##function))
#define COMPLETING(function, NAME, name, ...) \
    WRAPPER(function, NAME, __VA_ARGS__, \
            any_request_is_active() ? fortran_complete_##name : GET(next_##function))
#define STARTING(function, NAME, name, ...) WRAPPER(function, NAME, __VA_ARGS__, fortran_complete_##name)

#ifdef OPEN_MPI
#define ENTRIES(HOW, NAME, name, ...) \
    HOW(mpi_##name##_, NAME, name, __VA_ARGS__) \
    HOW(mpi_##name##_f08_, NAME, name, __VA_ARGS__) \
    FORTRAN_ALIASES(mpi_##name, MPI_##NAME)
#else
#define ENTRY_BUFFER(...)
#define ENTRY_ADDRESS(...)
#define ENTRY_SIZED(HOW, ...) HOW(__VA_ARGS__)
#define ENTRY_PLAIN ENTRY_SIZED
#define ENTRY_STRINGS ENTRY_SIZED
#define ENTRIES(HOW, NAME, name, RECORD, SHAPE, PARAMETERS) \
    ENTRY_##SHAPE(HOW, mpi_##name##_f08_, NAME, name, RECORD, SHAPE, PARAMETERS)
#endif

#define WRAP(NAME, Name, name, ...) ENTRIES(PASSING, NAME, name, __VA_ARGS__)
#define WRAP_COMPLETION(NAME, Name, name, ...) ENTRIES(COMPLETING, NAME, name, __VA_ARGS__)
#define WRAP_START(NAME, Name, name, ...) ENTRIES(STARTING, NAME, name, __VA_ARGS__)

COMPLETION_CALLS(WRAP_COMPLETION)
START_CALLS(WRAP_START)
PASSED_CALLS(WRAP)

#ifdef OPEN_MPI
/* `use mpi` calls these where the base is a TYPE(C_PTR). */
PASSING(mpi_win_allocate_cptr_, WIN_ALLOCATE, , MAKE_WINDOW, SIZED, P_WIN_ALLOCATE)
PASSING(mpi_win_allocate_shared_cptr_, WIN_ALLOCATE_SHARED, , MAKE_WINDOW, SIZED, P_WIN_ALLOCATE)
#endif
/* clang-format on */

#endif
