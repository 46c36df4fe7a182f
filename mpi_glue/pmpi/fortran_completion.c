/* The Fortran calls that start, complete and free requests. One with none of Tutti's requests goes
 * to MPI's Fortran entry; any other is converted for the C wrapper. */
#include "fortran_completion.h"

#include "completion.h"
#include "failure.h"
#include "linkage.h"
#include "request.h"

#ifdef HAVE_FORTRAN_ENTRIES

enum { STATUS_WORDS = sizeof(MPI_Status) / sizeof(MPI_Fint), FORTRAN_TRUE = 1 };

/* A call's arrays in C's form. */
struct converted {
    int count;
    MPI_Fint *fortran_handles, *fortran_statuses; /* the statuses are NULL if ignored */
    MPI_Request *handles;
    MPI_Status *statuses;
};

static bool has_tutti_request(int count, const MPI_Fint *handles)
{
    for (int i = 0; interposer.running && i < count; i++)
        if (request_find(PMPI_Request_f2c(handles[i])))
            return true;
    return false;
}

static bool has_active(int count, const MPI_Fint *handles)
{
    return any_request_is_active() && has_tutti_request(count, handles);
}

static int convert(struct converted *c, int count, MPI_Fint *handles, MPI_Fint *statuses)
{
    *c = (struct converted){count, handles, IS_IGNORED_STATUS(statuses) ? NULL : statuses, NULL,
                            calloc(count, sizeof(MPI_Status) + sizeof(MPI_Request))};
    if (!c->statuses)
        return raise_error(MPI_COMM_NULL, out_of_memory("an array of requests"));
    c->handles = (MPI_Request *)(c->statuses + count);
    for (int i = 0; i < count; i++)
        c->handles[i] = PMPI_Request_f2c(handles[i]);
    return MPI_SUCCESS;
}

/* Hands back the requests, and the first `completed` statuses. */
static void convert_back(const struct converted *c, int completed)
{
    if (!c->statuses)
        return;
    for (int i = 0; i < c->count; i++)
        if (c->handles[i])
            c->fortran_handles[i] = PMPI_Request_c2f(c->handles[i]);
    for (int i = 0; c->fortran_statuses && i < completed; i++)
        PMPI_Status_c2f(&c->statuses[i], c->fortran_statuses + i * STATUS_WORDS);
    free(c->statuses);
}

/* Each of these three finishes a result for Fortran, and returns the number of statuses. */
static int as_logical(MPI_Fint *flag, int statuses)
{
    *flag = *flag ? FORTRAN_TRUE : 0;
    return *flag ? statuses : 0;
}

static int to_one_based(MPI_Fint *indices, int count)
{
    for (int i = 0; i < count; i++)
        if (indices[i] != MPI_UNDEFINED)
            indices[i]++;
    return count;
}

static int as_any(MPI_Fint *index, MPI_Fint *flag)
{
    return to_one_based(index, as_logical(flag, 1));
}

#define UNWRAP(...) __VA_ARGS__

/* `in_c` may use `c`, and `completed` gives the number of statuses that it filled in. */
#define WRAPPER(name, NAME, parameters, ...)                                                       \
    FORTRAN_ENTRY(name, NAME, (UNWRAP parameters, MPI_Fint * ierror)) BODY(name, __VA_ARGS__)

/* fortran_watched.c has the entry of such a call. */
#define WATCHED(name, parameters, ...)                                                             \
    void FORTRAN_NAME(mpi_##name)(UNWRAP parameters, MPI_Fint * ierror);                           \
    void fortran_complete_##name(UNWRAP parameters, MPI_Fint *ierror) BODY(mpi_##name, __VA_ARGS__)

#define BODY(name, arguments, needs_wrapper, count, statuses, in_c, completed)                     \
    {                                                                                              \
        MPI_Fint result;                                                                           \
        struct converted c;                                                                        \
                                                                                                   \
        if (likely(!needs_wrapper(count, handles))) {                                              \
            NEXT_FORTRAN(name)(UNWRAP arguments, &result);                                         \
        } else if ((result = convert(&c, count, handles, statuses)) == MPI_SUCCESS) {              \
            result = in_c;                                                                         \
            convert_back(&c, completed);                                                           \
        }                                                                                          \
        fortran_return(ierror, result);                                                            \
    }

/* clang-format off */
typedef void *ref;
#define AT(address) (*(MPI_Fint *)(address))

WATCHED(wait, (ref handles, ref status), (handles, status),
        has_active, 1, status, complete_wait(c.handles, c.statuses), 1)
WATCHED(test, (ref handles, ref flag, ref status), (handles, flag, status),
        has_active, 1, status, complete_test(c.handles, flag, c.statuses), as_logical(flag, 1))
WATCHED(request_get_status, (ref handles, ref flag, ref status),
        (handles, flag, status), has_active, 1, status,
        (c.count = 0, complete_request_get_status(*c.handles, flag, c.statuses)), /* a read-only handle */
        as_logical(flag, 1))
#ifdef HAVE_MPI_4_1_CALLS
WRAPPER(mpi_request_get_status_all, MPI_REQUEST_GET_STATUS_ALL,
        (ref n, ref handles, ref flag, ref statuses), (n, handles, flag, statuses), has_active, AT(n),
        statuses, (c.count = 0, MPI_Request_get_status_all(AT(n), c.handles, flag, c.statuses)),
        as_logical(flag, AT(n)))
WRAPPER(mpi_request_get_status_any, MPI_REQUEST_GET_STATUS_ANY,
        (ref n, ref handles, ref index, ref flag, ref status), (n, handles, index, flag, status),
        has_active, AT(n), status,
        (c.count = 0, MPI_Request_get_status_any(AT(n), c.handles, index, flag, c.statuses)),
        as_any(index, flag))
WRAPPER(mpi_request_get_status_some, MPI_REQUEST_GET_STATUS_SOME,
        (ref n, ref handles, ref done, ref indices, ref statuses),
        (n, handles, done, indices, statuses), has_active, AT(n), statuses,
        (c.count = 0, MPI_Request_get_status_some(AT(n), c.handles, done, indices, c.statuses)),
        to_one_based(indices, AT(done)))
#endif
WATCHED(waitall, (ref n, ref handles, ref statuses), (n, handles, statuses),
        has_active, AT(n), statuses, complete_waitall(AT(n), c.handles, c.statuses), AT(n))
WATCHED(testall, (ref n, ref handles, ref flag, ref statuses),
        (n, handles, flag, statuses), has_active, AT(n), statuses,
        complete_testall(AT(n), c.handles, flag, c.statuses), as_logical(flag, AT(n)))
WATCHED(waitany, (ref n, ref handles, ref index, ref status),
        (n, handles, index, status), has_active, AT(n), status,
        complete_waitany(AT(n), c.handles, index, c.statuses), to_one_based(index, 1))
WATCHED(testany, (ref n, ref handles, ref index, ref flag, ref status),
        (n, handles, index, flag, status), has_active, AT(n), status,
        complete_testany(AT(n), c.handles, index, flag, c.statuses), as_any(index, flag))
WATCHED(waitsome, (ref n, ref handles, ref done, ref indices, ref statuses),
        (n, handles, done, indices, statuses), has_active, AT(n), statuses,
        complete_waitsome(AT(n), c.handles, done, indices, c.statuses), to_one_based(indices, AT(done)))
WATCHED(testsome, (ref n, ref handles, ref done, ref indices, ref statuses),
        (n, handles, done, indices, statuses), has_active, AT(n), statuses,
        complete_testsome(AT(n), c.handles, done, indices, c.statuses), to_one_based(indices, AT(done)))
WATCHED(start, (ref handles), (handles),
        has_tutti_request, 1, NULL, complete_start(c.handles), 0)
WATCHED(startall, (ref n, ref handles), (n, handles),
        has_tutti_request, AT(n), NULL, complete_startall(AT(n), c.handles), 0)
WRAPPER(mpi_request_free, MPI_REQUEST_FREE, (ref handles), (handles),
        has_tutti_request, 1, NULL, MPI_Request_free(c.handles), 0)
/* clang-format on */

#endif
