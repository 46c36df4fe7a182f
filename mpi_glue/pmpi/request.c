#include "request.h"

#include "caller.h"
#include "failure.h"
#include "interposer.h"
#include "tutti_private.h"
#include "unseen_waits.h"
#include "watch/monitor.h"

struct handle_map requests;
atomic_int active_requests;

/* A failure is not returned here, as MPI would raise it on MPI_COMM_WORLD. */
static int on_query(void *context, MPI_Status *status)
{
    (void)context;
    status->MPI_SOURCE = MPI_ANY_SOURCE;
    status->MPI_TAG = MPI_ANY_TAG;
    status->MPI_ERROR = MPI_SUCCESS;
    PMPI_Status_set_elements(status, MPI_BYTE, 0);
    return PMPI_Status_set_cancelled(status, 0);
}

/* The handle must leave the map before MPI can give it to another thread. */
static int on_free(void *context)
{
    const struct interposed_request *request = context;

    if (request->form != PERSISTENT)
        handle_map_remove(&requests, KEY_OF(request->handle));
    return MPI_SUCCESS;
}

static int on_cancel(void *context, int complete)
{
    (void)context, (void)complete;
    print_error("a collective cannot be cancelled");
    return MPI_ERR_REQUEST;
}

static void for_each_datatype(struct interposed_request *request, void (*apply)(struct datatype *))
{
    const struct argument_side *sides[] = {&request->arguments.input, &request->arguments.output};

    for (size_t i = 0; i < LENGTH_OF(sides); i++) {
        apply(sides[i]->datatype);
        for (int block = 0; block < sides[i]->datatype_count; block++)
            apply(sides[i]->datatypes[block]);
    }
}

static struct interposed_request *create(struct communicator *comm, enum form form)
{
    struct interposed_request *request = malloc(sizeof *request);

    if (!request)
        return NULL;
    *request = (struct interposed_request){.handle = MPI_REQUEST_NULL,
                                           .run = MPI_REQUEST_NULL,
                                           .comm = comm,
                                           .form = form,
                                           .idup = {MPI_COMM_NULL, MPI_REQUEST_NULL, TUTTI_OK},
                                           .index = -1};
    communicator_retain(comm);
    return request;
}

static void destroy(struct interposed_request *request)
{
    for_each_datatype(request, datatype_release);
    if (request->own)
        tutti_comm_destroy(request->own);
    communicator_release(request->comm);
    free(request->arrays);
    free(request);
}

/* Makes the run, and for a request that is not persistent, makes it the program's handle. */
static int open_run(struct interposed_request *request)
{
    int result = watched_grequest_start(on_query, on_free, on_cancel, request, &request->run);

    if (result != MPI_SUCCESS)
        return result;
    active_requests++;
    request->finished = false;
    request->result = MPI_SUCCESS;
    if (request->form == PERSISTENT) {
        /* The monitor finds the run in the program's array while that is in a wait. */
        record_request((uintptr_t)request->run,
                       COLLECTIVE_CALL(request->row, PERSISTENT) | STATE_BY_TUTTI,
                       (uintptr_t)request->comm->handle, 0, 0, request->sequence);
        return MPI_SUCCESS;
    }
    request->handle = request->run;
    return handle_map_insert(&requests, KEY_OF(request->handle), request)
               ? MPI_SUCCESS
               : out_of_memory("a request");
}

static void discard_run(struct interposed_request *request)
{
    if (request->run == MPI_REQUEST_NULL)
        return;
    if (!request->finished)
        PMPI_Grequest_complete(request->run);
    PMPI_Wait(&request->run, MPI_STATUS_IGNORE);
    active_requests--;
}

static tutti_comm *runs_on(const struct interposed_request *request)
{
    return request->form == PERSISTENT && request->own ? request->own : request->comm->tutti;
}

static tutti_status launch_run(struct interposed_request *request)
{
    if (request->own)
        return launch(request->collective, &request->arguments, request->own, &request->work);
    return AS_CALLER(
        request->comm->tutti, NONBLOCKING_CALLER,
        launch(request->collective, &request->arguments, request->comm->tutti, &request->work));
}

#define FOR_REQUEST(request, expression)                                                           \
    WITHIN_MPI_CALL((request)->comm->handle, runs_on(request), expression)

int request_start(struct interposed_request *request)
{
    double started = report_clock();
    int result = open_run(request);

    if (result == MPI_SUCCESS) {
        tutti_status status = FOR_REQUEST(request, launch_run(request));

        result = status == TUTTI_OK ? MPI_SUCCESS : print_failure(request->comm->handle, status);
    }
    if (result != MPI_SUCCESS)
        discard_run(request);
    request->seconds = report_clock() - started;
    return abort_on_failure(runs_on(request), result);
}

static int make_persistent(struct interposed_request *request)
{
    tutti_comm *parent = request->comm->tutti;
    tutti_status status = FOR_REQUEST(request, AS_CALLER(parent, INIT_CALLER + request->row,
                                                         tutti_comm_dup(parent, &request->own)));

    if (communicator_dup_failed(request->comm, status))
        return print_failure(request->comm->handle, status);
    if (status != TUTTI_OK) {
        communicator_report_failed_setup(request->comm->handle);
        return LEFT_TO_MPI;
    }
    if (collective_is(request->collective, NEIGHBORS) &&
        (status = tutti_private_set_neighbors(request->own, &request->comm->topology->neighbors)) !=
            TUTTI_OK)
        return abort_on_failure(request->own, print_failure(request->comm->handle, status));
    tutti_private_set_caller(request->own, START_CALLER);
    monitor_take_over(request->comm->handle, request->own);
    tutti_private_set_name(request->own, request->comm->usage.name);

    int result = PMPI_Recv_init(NULL, 0, MPI_BYTE, 0, 0, request->comm->handle, &request->handle);
    if (result == MPI_SUCCESS && !handle_map_insert(&requests, KEY_OF(request->handle), request))
        return abort_on_failure(request->own, out_of_memory("a request"));
    return result;
}

int request_make(const struct interposed_call *call, struct communicator *comm,
                 const struct arguments *arguments, void *arrays)
{
    struct interposed_request *request = create(comm, call->form);

    *call->request = MPI_REQUEST_NULL;
    if (!request) {
        free(arrays);
        return out_of_memory("a request");
    }
    request->sequence = comm->group ? GET(comm->group->sequence) : 0;
    request->row = call->row;
    request->collective = call->collective;
    request->arguments = *arguments;
    request->arrays = arrays;
    for_each_datatype(request, datatype_retain); /* the program may free them at once */

    int result = call->form == PERSISTENT ? make_persistent(request) : request_start(request);
    if (result == MPI_SUCCESS)
        *call->request = request->handle;
    else
        request_free(request);
    return result;
}

int request_wrap_idup(MPI_Comm original, MPI_Comm copy, MPI_Request *handle)
{
    struct communicator *comm = communicator_find(original);

    if (!comm || interposer.off || interposer.waits_preempted)
        return MPI_SUCCESS;

    struct interposed_request *request = create(comm, NONBLOCKING);
    int result = request ? open_run(request) : out_of_memory("a request");
    if (result != MPI_SUCCESS) {
        if (request)
            request_free(request);
        return raise_error(original, abort_on_failure(comm->tutti, result));
    }
    request->idup.handle = copy;
    request->idup.request = *handle;
    if (comm->tutti)
        request->idup.status = FOR_REQUEST(
            request, AS_CALLER(comm->tutti, IDUP_CALLER,
                               tutti_private_idup(comm->tutti, &request->own, &request->work)));
    *handle = request->handle;
    return MPI_SUCCESS;
}

/* Returns true once the work is over; `status` is then its result. */
static bool advance_work(struct interposed_request *request, enum advance_mode mode,
                         tutti_status *status)
{
    bool wait = mode == WAIT, done = wait;

    if (!request->work)
        return true;
    abort_if_mpi_failed(request->comm->handle, runs_on(request));
    if (mode == QUERY && !tutti_private_work_is_done(request->work))
        return false;
    *status = FOR_REQUEST(request, wait ? tutti_work_wait(request->work, TUTTI_KEEP_TIMEOUT)
                                        : tutti_work_test(request->work, &done));
    if (!done && *status == TUTTI_OK)
        return false;
    tutti_work_free(request->work);
    request->work = NULL;
    return true;
}

static bool advance_collective(struct interposed_request *request, enum advance_mode mode)
{
    double started = report_clock();
    tutti_status status = TUTTI_OK;
    bool done = advance_work(request, mode, &status);

    request->seconds += report_clock() - started;
    if (status != TUTTI_OK)
        request->result = print_failure_in(request->comm->handle, request->sequence, status);
    if (done && interposer.reporting)
        report_handled(request->row, request->form, &request->comm->usage,
                       bytes_of(&request->arguments), request->seconds);
    return done;
}

/* MPI's part comes first, so that the runtime's last error is still the work's when it is read. */
static bool advance_idup(struct interposed_request *request, enum advance_mode mode)
{
    int wait = mode == WAIT, done = wait;

    if (request->idup.request != MPI_REQUEST_NULL) {
        request->result = wait ? PMPI_Wait(&request->idup.request, MPI_STATUS_IGNORE)
                               : PMPI_Test(&request->idup.request, &done, MPI_STATUS_IGNORE);
        if (!done && request->result == MPI_SUCCESS)
            return false;
        request->idup.request = MPI_REQUEST_NULL;
    }
    if (!advance_work(request, mode, &request->idup.status))
        return false;
    if (request->result == MPI_SUCCESS &&
        communicator_dup_failed(request->comm, request->idup.status))
        request->result = print_failure(request->comm->handle, request->idup.status);
    if (request->result == MPI_SUCCESS) {
        request->result =
            communicator_attach(request->idup.handle, request->idup.status, request->own);
        request->own = NULL;
    }
    return true;
}

bool request_advance(struct interposed_request *request, enum advance_mode mode)
{
    if (request->finished)
        return true;
    request->finished = request->idup.handle == MPI_COMM_NULL ? advance_collective(request, mode)
                                                              : advance_idup(request, mode);
    if (request->finished)
        PMPI_Grequest_complete(request->run);
    return request->finished;
}

void request_retire(struct interposed_request *request)
{
    active_requests--;
    request->run = MPI_REQUEST_NULL;
    if (request->form != PERSISTENT)
        destroy(request);
}

void request_free(struct interposed_request *request)
{
    discard_run(request);
    if (request->form == PERSISTENT && request->handle != MPI_REQUEST_NULL) {
        handle_map_remove(&requests, KEY_OF(request->handle));
        PMPI_Request_free(&request->handle);
    }
    destroy(request);
}

/* An inactive request that the program never freed leaves only its placeholder, which the program
 * may still free. Work under way is left alone: it owns its arrays, and the program is in error. */
static void destroy_if_inactive(void *value)
{
    struct interposed_request *request = value;

    if (request->run == MPI_REQUEST_NULL)
        destroy(request);
}

void requests_stop(void)
{
    handle_map_drain(&requests, destroy_if_inactive);
}
