/* The Fortran wrappers of every collective. A call that is MPI's goes on to MPI's Fortran entry. */
#include "dispatch.h"
#include "fast_path.h"
#include "fortran.h"
#include "linkage.h"

#ifdef HAVE_FORTRAN_ENTRIES

#ifdef OPEN_MPI
/* Fortran's MPI_BOTTOM and MPI_IN_PLACE are common blocks, spelt as MPI's compiler spells them. */
#define SENTINEL(name, NAME)                                                                       \
    __attribute__((weak)) extern int name, name##_, name##__, NAME;                                \
    static inline bool is_##name(const int *buffer)                                                \
    {                                                                                              \
        return buffer == &name##_ || buffer == &name || buffer == &name##__ || buffer == &NAME;    \
    }
SENTINEL(mpi_fortran_bottom, MPI_FORTRAN_BOTTOM)
SENTINEL(mpi_fortran_in_place, MPI_FORTRAN_IN_PLACE)

static inline void *c_buffer(void *buffer)
{
    if (is_mpi_fortran_bottom(buffer))
        return MPI_BOTTOM;
    return is_mpi_fortran_in_place(buffer) ? MPI_IN_PLACE : buffer;
}
#endif

#define FROM_INPUT(address) c_buffer(address)
#define FROM_OUTPUT(address) c_buffer(address)
#define FROM_COUNT(address) *(MPI_Fint *)address
#define FROM_RANK(address) *(MPI_Fint *)address
#define FROM_COUNTS(address) address
#define FROM_OFFSETS(address) address
#define FROM_ADDRESSES(address) address
#define FROM_TYPES(address) address
#define FROM_TYPE(address) PMPI_Type_f2c(*(MPI_Fint *)address)
#define FROM_OP(address) PMPI_Op_f2c(*(MPI_Fint *)address)

#define PARAMETER(KIND, name, field) void *name,
#define ARGUMENT(KIND, name, field) name,
#define FIELD(KIND, name, field) .field = FROM_##KIND(name),

/* What lies between the communicator and `ierror` in each form. */
#define BLOCKING_PARAMETERS
#define BLOCKING_ARGUMENTS
#define BLOCKING_REQUEST NULL
#define NONBLOCKING_PARAMETERS MPI_Fint *request,
#define NONBLOCKING_ARGUMENTS request,
#define NONBLOCKING_REQUEST request
#define PERSISTENT_PARAMETERS MPI_Fint *info, MPI_Fint *request,
#define PERSISTENT_ARGUMENTS info, request,
#define PERSISTENT_REQUEST request

static bool dispatch_fortran_call(struct interposed_call call, MPI_Fint *fortran_request,
                                  struct watch_scope *scope, int *result)
{
    MPI_Request request = MPI_REQUEST_NULL;

    call.request = &request;
    bool handled = dispatch_call(&call, scope, result);
    if (handled && fortran_request)
        *fortran_request = PMPI_Request_c2f(request);
    return handled;
}

static uintptr_t request_key(const MPI_Fint *request, int result)
{
    return request && result == MPI_SUCCESS ? (uintptr_t)*request : NO_REQUEST;
}

/* clang-format off */
#define WRAPPER(name, NAME, form_, row_, collective_, PARAMETERS) \
    FORTRAN_ENTRY(name, NAME, \
                  (PARAMETERS(PARAMETER) MPI_Fint *comm, form_##_PARAMETERS MPI_Fint *ierror)) \
    { \
        struct watch_scope scope; \
        int result; \
        \
        if (unlikely(!may_convert_handles())) { \
            NEXT_FORTRAN(name)(PARAMETERS(ARGUMENT) comm, form_##_ARGUMENTS &result); \
            return fortran_return(ierror, result); \
        } \
        \
        const struct interposed_call call = { \
            .row = row_, .collective = collective_, .form = form_, .binding = FORTRAN_BINDING, \
            PARAMETERS(FIELD) .comm = PMPI_Comm_f2c(*comm), .site = CALL_SITE}; \
        if (unlikely(!run_fast_path(&call, &result))) { \
            const struct interposed_call copy = call; \
            \
            if (!dispatch_fortran_call(copy, form_##_REQUEST, &scope, &result)) \
                NEXT_FORTRAN(name)(PARAMETERS(ARGUMENT) comm, form_##_ARGUMENTS &result); \
            end_call(&copy, &scope, request_key(form_##_REQUEST, result)); \
        } \
        fortran_return(ierror, result); \
    }

#define PERSISTENT_WRAPPER(PREFIX, prefix, name, NAME, ...) \
    WRAPPER(prefix##name, PREFIX##NAME, PERSISTENT, __VA_ARGS__)

#define WRAP(NAME, Name, name, ...) \
    WRAPPER(mpi_##name, MPI_##NAME, BLOCKING, ROW_##NAME, __VA_ARGS__) \
    WRAPPER(mpi_i##name, MPI_I##NAME, NONBLOCKING, ROW_##NAME, __VA_ARGS__) \
    IF_PERSISTENT(PERSISTENT_WRAPPER, name##_init, NAME##_INIT, ROW_##NAME, __VA_ARGS__)
/* clang-format on */

WRAP(BARRIER, Barrier, barrier, BARRIER, NO_PARAMETERS)
#ifdef OPEN_MPI
COUNTED_COLLECTIVES(WRAP)
#endif

#endif
