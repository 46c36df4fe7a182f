#include "completion.h"

#include "failure.h"
#include "fortran.h"
#include "interposer.h"
#include "linkage.h"
#include "request.h"

#include <sched.h>

enum { SPINS_BEFORE_YIELD = 64, REQUESTS_PER_TEST = 16 };

/* The slow paths stay out of line, so that a wrapper's fast one is a test and a jump. */
#define OUT_OF_LINE static __attribute__((noinline))

/* Tutti's active requests in one of the program's arrays. */
struct batch {
    MPI_Request *handles;
    struct interposed_request *first;
    bool mixed; /* MPI has requests there too */
    int spins;
};

static bool batch_open(struct batch *batch, int count, MPI_Request *handles)
{
    *batch = (struct batch){.handles = handles};
    for (int index = handles ? count - 1 : -1; index >= 0; index--) {
        struct interposed_request *request = request_find(handles[index]);

        batch->mixed |= !request && handles[index] != MPI_REQUEST_NULL;
        if (!request || request->run == MPI_REQUEST_NULL || request->index >= 0)
            continue;
        request->index = index;
        request->next = batch->first;
        batch->first = request;
        handles[index] = request->run;
    }
    return batch->first;
}

/* Returns whether all have finished. */
static bool batch_advance(const struct batch *batch, bool wait)
{
    bool all = true;
    int seen = 0;

    for (struct interposed_request *request = batch->first; request; request = request->next) {
        if (request->finished)
            continue;
        all &= request_advance(request, wait                              ? WAIT
                                        : seen++ % REQUESTS_PER_TEST == 0 ? TEST
                                                                          : QUERY);
    }
    return all;
}

static void batch_pause(struct batch *batch)
{
    if (batch->spins < SPINS_BEFORE_YIELD)
        batch->spins++;
    else
        sched_yield();
}

/* A call that completes several requests reports their failures here. */
struct statuses {
    MPI_Status *array;
    int count;
    const int *indices; /* the request that each status is for; NULL if they are in order */
};

static void mark_failure(const struct statuses *statuses, const struct interposed_request *request,
                         bool first)
{
    for (int i = 0; statuses->array != MPI_STATUSES_IGNORE && i < statuses->count; i++) {
        if (first)
            statuses->array[i].MPI_ERROR = MPI_SUCCESS;
        if ((statuses->indices ? statuses->indices[i] : i) == request->index)
            statuses->array[i].MPI_ERROR = request->result;
    }
}

/* Retires what MPI has completed, and adds Tutti's failures to MPI's `result`. `statuses` is NULL
 * for a call that completes one request at most. */
static int batch_close(const struct batch *batch, int result, const struct statuses *statuses)
{
    MPI_Comm failed = MPI_COMM_NULL;
    int error_class = MPI_SUCCESS;

    for (struct interposed_request *request = batch->first, *next; request; request = next) {
        MPI_Request *handle = &batch->handles[request->index];
        bool completed = *handle == MPI_REQUEST_NULL;

        next = request->next;
        if (completed && request->result != MPI_SUCCESS) {
            if (statuses)
                mark_failure(statuses, request, result == MPI_SUCCESS);
            failed = request->comm->handle;
            error_class = request->result;
            result = statuses ? MPI_ERR_IN_STATUS : error_class;
        }
        if (request->form == PERSISTENT)
            *handle = request->handle;
        request->index = -1;
        if (completed)
            request_retire(request);
    }
    if (error_class != MPI_SUCCESS)
        raise_error(failed, error_class);
    return result;
}

OUT_OF_LINE int wait_one(MPI_Request *request, MPI_Status *status)
{
    struct batch batch;

    batch_open(&batch, 1, request);
    batch_advance(&batch, true);
    return batch_close(&batch, NEXT(MPI_Wait)(request, status), NULL);
}

OUT_OF_LINE int test_one(MPI_Request *request, int *flag, MPI_Status *status)
{
    struct batch batch;

    batch_open(&batch, 1, request);
    batch_advance(&batch, false);
    return batch_close(&batch, NEXT(MPI_Test)(request, flag, status), NULL);
}

/* Unlike a wait or a test, this call may name one request on several threads at once. */
OUT_OF_LINE int get_status(MPI_Request handle, int *flag, MPI_Status *status)
{
    struct interposed_request *request = request_find(handle);

    if (!request || request->run == MPI_REQUEST_NULL)
        return NEXT(MPI_Request_get_status)(handle, flag, status);
    /* The lock covers MPI's call too, as Open MPI has all threads fill in one status. */
    spin_lock(&request->status_lock);
    request_advance(request, TEST);
    int result = NEXT(MPI_Request_get_status)(request->run, flag, status);
    spin_unlock(&request->status_lock);
    return result;
}

OUT_OF_LINE int wait_all(int count, MPI_Request *handles, MPI_Status *statuses)
{
    struct batch batch;
    int ignored;

    /* MPI's messages move only while MPI is called, so both are polled. */
    if (batch_open(&batch, count, handles))
        while (!batch_advance(&batch, !batch.mixed)) {
            const struct interposed_request *pending = batch.first;

            while (pending->finished)
                pending = pending->next;
            PMPI_Request_get_status(pending->run, &ignored, MPI_STATUS_IGNORE);
            batch_pause(&batch);
        }
    return batch_close(&batch, NEXT(MPI_Waitall)(count, handles, statuses),
                       &(struct statuses){statuses, count, NULL});
}

OUT_OF_LINE int test_all(int count, MPI_Request *handles, int *flag, MPI_Status *statuses)
{
    struct batch batch;

    batch_open(&batch, count, handles);
    batch_advance(&batch, false);
    return batch_close(&batch, NEXT(MPI_Testall)(count, handles, flag, statuses),
                       &(struct statuses){statuses, count, NULL});
}

OUT_OF_LINE int wait_any(int count, MPI_Request *handles, int *index, MPI_Status *status)
{
    struct batch batch;
    int result, done = 0;

    batch_open(&batch, count, handles);
    while (!batch_advance(&batch, false)) {
        result = NEXT(MPI_Testany)(count, handles, index, &done, status);
        if (done || result != MPI_SUCCESS)
            return batch_close(&batch, result, NULL);
        batch_pause(&batch);
    }
    return batch_close(&batch, NEXT(MPI_Waitany)(count, handles, index, status), NULL);
}

OUT_OF_LINE int test_any(int count, MPI_Request *handles, int *index, int *flag, MPI_Status *status)
{
    struct batch batch;

    batch_open(&batch, count, handles);
    batch_advance(&batch, false);
    return batch_close(&batch, NEXT(MPI_Testany)(count, handles, index, flag, status), NULL);
}

OUT_OF_LINE int complete_some(bool wait, int count, MPI_Request *handles, int *outcount,
                              int *indices, MPI_Status *statuses)
{
    struct batch batch;
    int result;

    batch_open(&batch, count, handles);
    for (;; batch_pause(&batch)) {
        bool may_block = batch_advance(&batch, false) && wait;

        result = (may_block ? NEXT(MPI_Waitsome) : NEXT(MPI_Testsome))(count, handles, outcount,
                                                                       indices, statuses);
        if (!wait || may_block || result != MPI_SUCCESS || *outcount != 0)
            break;
    }
    return batch_close(&batch, result,
                       &(struct statuses){statuses, outcount ? *outcount : 0, indices});
}

static inline bool has_tutti_request(int count, const MPI_Request *handles)
{
    for (int i = 0; handles && i < count; i++)
        if (unlikely(request_find(handles[i])))
            return true;
    return false;
}

static inline bool has_active(int count, const MPI_Request *handles)
{
    return any_request_is_active() && has_tutti_request(count, handles);
}

/* Each MPI's header names the parameters in its own way. */
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

int complete_wait(MPI_Request *request, MPI_Status *status)
{
    return (has_active(1, request) ? wait_one : NEXT(MPI_Wait))(request, status);
}

int complete_test(MPI_Request *request, int *flag, MPI_Status *status)
{
    return (has_active(1, request) ? test_one : NEXT(MPI_Test))(request, flag, status);
}

int complete_request_get_status(MPI_Request request, int *flag, MPI_Status *status)
{
    return (has_active(1, &request) ? get_status : NEXT(MPI_Request_get_status))(request, flag,
                                                                                 status);
}

int complete_waitall(int count, MPI_Request *handles, MPI_Status *statuses)
{
    return (has_active(count, handles) ? wait_all : NEXT(MPI_Waitall))(count, handles, statuses);
}

int complete_testall(int count, MPI_Request *handles, int *flag, MPI_Status *statuses)
{
    return (has_active(count, handles) ? test_all : NEXT(MPI_Testall))(count, handles, flag,
                                                                       statuses);
}

int complete_waitany(int count, MPI_Request *handles, int *index, MPI_Status *status)
{
    return (has_active(count, handles) ? wait_any : NEXT(MPI_Waitany))(count, handles, index,
                                                                       status);
}

int complete_testany(int count, MPI_Request *handles, int *index, int *flag, MPI_Status *status)
{
    return (has_active(count, handles) ? test_any : NEXT(MPI_Testany))(count, handles, index, flag,
                                                                       status);
}

int complete_waitsome(int count, MPI_Request *handles, int *outcount, int *indices,
                      MPI_Status *statuses)
{
    if (has_active(count, handles))
        return complete_some(true, count, handles, outcount, indices, statuses);
    return NEXT(MPI_Waitsome)(count, handles, outcount, indices, statuses);
}

int complete_testsome(int count, MPI_Request *handles, int *outcount, int *indices,
                      MPI_Status *statuses)
{
    if (has_active(count, handles))
        return complete_some(false, count, handles, outcount, indices, statuses);
    return NEXT(MPI_Testsome)(count, handles, outcount, indices, statuses);
}

#ifdef HAVE_MPI_4_1_CALLS
/* Advances Tutti's requests, and returns a copy of the array with their runs, or NULL. */
static MPI_Request *advance_to_runs(int count, const MPI_Request *handles)
{
    MPI_Request *runs = malloc(count * sizeof(MPI_Request));

    for (int i = 0; runs && i < count; i++) {
        struct interposed_request *request = request_find(handles[i]);

        runs[i] = handles[i];
        if (!request || request->run == MPI_REQUEST_NULL)
            continue;
        spin_lock(&request->status_lock);
        request_advance(request, TEST);
        spin_unlock(&request->status_lock);
        runs[i] = request->run;
    }
    return runs;
}

/* The array is const in the standard, but not in the headers of MPICH 4 and MVAPICH 4. */
typedef __typeof__(_Generic(&MPI_Request_get_status_all,
                            int (*)(int, MPI_Request *, int *, MPI_Status *)
                            : (MPI_Request *)NULL, default
                            : (const MPI_Request *)NULL)) queried_requests;

#define GET_STATUSES(function, ...)                                                                \
    if (!has_active(count, handles))                                                               \
        return NEXT(function)(count, handles, __VA_ARGS__);                                        \
                                                                                                   \
    MPI_Request *runs = advance_to_runs(count, handles);                                           \
    int result = runs ? NEXT(function)(count, runs, __VA_ARGS__)                                   \
                      : raise_error(MPI_COMM_NULL, out_of_memory("an array of requests"));         \
    free(runs);                                                                                    \
    return result

int MPI_Request_get_status_all(int count, queried_requests handles, int *flag, MPI_Status *statuses)
{
    GET_STATUSES(MPI_Request_get_status_all, flag, statuses);
}

int MPI_Request_get_status_any(int count, queried_requests handles, int *index, int *flag,
                               MPI_Status *status)
{
    GET_STATUSES(MPI_Request_get_status_any, index, flag, status);
}

int MPI_Request_get_status_some(int count, queried_requests handles, int *outcount, int *indices,
                                MPI_Status *statuses)
{
    GET_STATUSES(MPI_Request_get_status_some, outcount, indices, statuses);
}
#endif

static int raise_request_error(const struct interposed_request *request, const char *what)
{
    print_error("a collective's request was %s", what);
    return raise_error(request->comm->handle, MPI_ERR_REQUEST);
}

int complete_start(MPI_Request *handle)
{
    struct interposed_request *request = handle ? request_find(*handle) : NULL;

    if (likely(!request))
        return NEXT(MPI_Start)(handle);
    if (request->run != MPI_REQUEST_NULL)
        return raise_request_error(request, "started while it was active");

    int result = request_start(request);
    return result == MPI_SUCCESS ? result : raise_error(request->comm->handle, result);
}

int complete_startall(int count, MPI_Request *handles)
{
    int result = MPI_SUCCESS;

    if (likely(!has_tutti_request(count, handles)))
        return NEXT(MPI_Startall)(count, handles);
    for (int i = 0; i < count && result == MPI_SUCCESS; i++)
        result = complete_start(&handles[i]);
    return result;
}

int MPI_Request_free(MPI_Request *handle)
{
    struct interposed_request *request = handle ? request_find(*handle) : NULL;

    if (likely(!request))
        return NEXT(MPI_Request_free)(handle);
    if (request->run != MPI_REQUEST_NULL && !request_advance(request, TEST))
        return raise_request_error(request, "freed before it had completed");
    request_free(request);
    *handle = MPI_REQUEST_NULL;
    return MPI_SUCCESS;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

bool completion_is_preempted(void)
{
    /* clang-format off */
#define SPELLINGS(Name, name) "MPI_" #Name, FORTRAN_SPELLINGS("mpi_" #name)
    static const char *const names[] = {
        SPELLINGS(Wait, wait) SPELLINGS(Waitall, waitall) SPELLINGS(Waitany, waitany)
        SPELLINGS(Waitsome, waitsome) SPELLINGS(Test, test) SPELLINGS(Testall, testall)
        SPELLINGS(Testany, testany) SPELLINGS(Testsome, testsome) SPELLINGS(Start, start)
        SPELLINGS(Startall, startall) SPELLINGS(Request_free, request_free)
        SPELLINGS(Request_get_status, request_get_status)
#ifdef HAVE_MPI_4_1_CALLS
        SPELLINGS(Request_get_status_all, request_get_status_all)
        SPELLINGS(Request_get_status_any, request_get_status_any)
        SPELLINGS(Request_get_status_some, request_get_status_some)
#endif
    };
    /* clang-format on */

    for (size_t i = 0; i < LENGTH_OF(names); i++)
        if (linkage_is_preempted(names[i]))
            return true;
    return false;
}
