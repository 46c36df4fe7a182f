/* The C wrappers of every collective, in all its forms. */
#include "dispatch.h"
#include "fast_path.h"
#include "linkage.h"

#define C_INPUT const void *
#define C_OUTPUT void *
#define C_COUNT int
#define C_COUNTS const int *
#define C_OFFSETS const int *
#define C_ADDRESSES const MPI_Aint *
#define C_TYPE MPI_Datatype
#define C_TYPES const MPI_Datatype *
#define C_OP MPI_Op
#define C_RANK int

#define PARAMETER(KIND, name, field) C_##KIND name,
#define ARGUMENT(KIND, name, field) name,
#define FIELD(KIND, name, field) .field = name,

/* What follows the communicator in each form. */
#define BLOCKING_PARAMETERS
#define BLOCKING_ARGUMENTS
#define BLOCKING_REQUEST NULL
#define NONBLOCKING_PARAMETERS , MPI_Request *request
#define NONBLOCKING_ARGUMENTS , request
#define NONBLOCKING_REQUEST request
#define PERSISTENT_PARAMETERS , MPI_Info info, MPI_Request *request
#define PERSISTENT_ARGUMENTS , info, request
#define PERSISTENT_REQUEST request

/* clang-format off */
#define DESCRIBE(row_, collective_, form_, PARAMETERS) \
    (struct interposed_call){.row = row_, .collective = collective_, .form = form_, \
                              .binding = BINDING, PARAMETERS(FIELD) .comm = comm, \
                              .request = form_##_REQUEST, .site = CALL_SITE}

/* The call is described twice, so that the first copy can live in registers. */
#define WRAPPER(function, form, row, collective, PARAMETERS) \
    int function(PARAMETERS(PARAMETER) MPI_Comm comm form##_PARAMETERS) \
    { \
        int result; \
        \
        if (likely(run_fast_path(&DESCRIBE(row, collective, form, PARAMETERS), &result))) \
            return result; \
        \
        struct interposed_call call = DESCRIBE(row, collective, form, PARAMETERS); \
        struct watch_scope scope; \
        if (!dispatch_call(&call, &scope, &result)) \
            result = NEXT(function)(PARAMETERS(ARGUMENT) comm form##_ARGUMENTS); \
        end_call(&call, &scope, result == MPI_SUCCESS && call.request ? (uintptr_t)*call.request \
                                                                      : NO_REQUEST); \
        return result; \
    }

#define PERSISTENT_WRAPPER(PREFIX, prefix, Name, ...) WRAPPER(PREFIX##Name, PERSISTENT, __VA_ARGS__)

#define WRAPPERS(suffix, Name, name, ...) \
    WRAPPER(MPI_##Name##suffix, BLOCKING, __VA_ARGS__) \
    WRAPPER(MPI_I##name##suffix, NONBLOCKING, __VA_ARGS__) \
    IF_PERSISTENT(PERSISTENT_WRAPPER, Name##_init##suffix, __VA_ARGS__)

/* Each MPI's header names the parameters in its own way. */
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
#define BINDING C_BINDING
#define WRAP(NAME, Name, name, ...) WRAPPERS(, Name, name, ROW_##NAME, __VA_ARGS__)
MPI_COLLECTIVES(WRAP)

#if MPI_VERSION >= 4
#undef BINDING
#undef C_COUNT
#undef C_COUNTS
#undef C_OFFSETS
#define BINDING LARGE_BINDING
#define C_COUNT MPI_Count
#define C_COUNTS const MPI_Count *
#define C_OFFSETS const MPI_Aint *
#define WRAP_LARGE(NAME, Name, name, ...) WRAPPERS(_c, Name, name, ROW_##NAME, __VA_ARGS__)
COUNTED_COLLECTIVES(WRAP_LARGE)
#endif
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
/* clang-format on */
