/* The C wrappers of the calls in watched_table.h. */

/* Libraries disagree on whether its buffer is const, so MPI's declaration is put aside. */
#define MPI_Psend_init declared_MPI_Psend_init
#include <mpi.h>
#undef MPI_Psend_init

#include "completion.h"
#include "request.h"
#include "watched_wrapper.h"

#define RESULT_TYPE int
#define RETURN_RESULT return result
#define INT_OF(value) (value)
#define COUNT_OF(value) ((unsigned)(value))
#define KEY_OF_HANDLE(handle) ((uintptr_t)(handle))
#define KEY_OF_REQUEST(address) ((uintptr_t) * (address))
#define ADDRESS_OF(handle) (&(handle))
#define COMM_OF(handle) (handle)
#define FILE_OF(handle) ((uintptr_t)(handle))
#define WIN_OF(handle) ((uintptr_t)(handle))
#define MADE(address) (*(address))
#define PATH_LENGTH strlen(path)
#define FAST_WINDOWS true

#define AS_PARAMETER(type, name) , type name

/* clang-format off */
#define WRAPPER(function, NAME, RECORD, PARAMETERS, callee) \
    WATCHED(function, CALL_##NAME, RECORD, (LISTED(PARAMETERS(AS_PARAMETER))), \
            (LISTED(PARAMETERS(AS_ARGUMENT))), result = (callee)(LISTED(PARAMETERS(AS_ARGUMENT))))

#define WRAP(NAME, Name, name, RECORD, SHAPE, PARAMETERS) \
    WRAPPER(MPI_##Name, NAME, RECORD, PARAMETERS, GET(next_MPI_##Name))
#define WRAP_COMPLETION(NAME, Name, name, RECORD, SHAPE, PARAMETERS) \
    WRAPPER(MPI_##Name, NAME, RECORD, PARAMETERS, \
            any_request_is_active() ? complete_##name : GET(next_MPI_##Name))
#define WRAP_START(NAME, Name, name, RECORD, SHAPE, PARAMETERS) \
    WRAPPER(MPI_##Name, NAME, RECORD, PARAMETERS, complete_##name)

/* Each MPI's header names the parameters in its own way. */
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,readability-redundant-declaration) */
#define COUNT int
#define UNIT int
COMPLETION_CALLS(WRAP_COMPLETION)
START_CALLS(WRAP_START)
PASSED_CALLS(WRAP)

#if MPI_VERSION >= 4
#undef COUNT
#undef UNIT
#define COUNT MPI_Count
#define UNIT MPI_Aint
#define LARGE_BUFFER WRAP
#define LARGE_SIZED WRAP
#define LARGE_ADDRESS(...)
#define LARGE_PLAIN(...)
#define LARGE_STRINGS(...)
#define WRAP_LARGE(NAME, Name, name, RECORD, SHAPE, PARAMETERS) \
    LARGE_##SHAPE(NAME, Name##_c, name, RECORD, SHAPE, PARAMETERS)
PASSED_CALLS(WRAP_LARGE)
#endif
/* NOLINTEND(readability-inconsistent-declaration-parameter-name,readability-redundant-declaration) */
/* clang-format on */
