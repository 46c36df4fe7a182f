/* A communicator's handle, the questions about it, and its end. */
#include "handle.h"

#include "base/basics.h"
#include "report.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* PyTorch's watchdog asks for errors ten times a second while a call is open. At PyTorch's own
 * timeout it stops asking, and later ends the process with no further call. So a silence this long
 * is the time to name the ranks that are missing. */
#define POLLING_SILENCE 1.0

/* An abort gives calls this long to finish, or else to name the ranks that they wait for. */
#define ABORT_GRACE 0.1

static nccl_comm *_Atomic handles; /* so that a leak check finds them reachable */

nccl_comm *handle_create(int gpu, bool blocking)
{
    nccl_comm *comm = malloc(sizeof *comm);

    if (!comm)
        return NULL;
    *comm = (nccl_comm){.references = 1,
                        .gpu = gpu,
                        .blocking = blocking,
                        .created = NCCL_IN_PROGRESS,
                        .lock = PTHREAD_MUTEX_INITIALIZER};
    comm->next = atomic_exchange(&handles, comm);
    return comm;
}

nccl_result handle_publish(nccl_comm *comm, tutti_status status)
{
    if (status == TUTTI_OK) {
        tutti_private_set_gpu(comm->comm, comm->gpu);
        comm->rank = tutti_comm_rank(comm->comm);
        comm->size = tutti_comm_size(comm->comm);
        status = report_open(comm);
    }
    if (status != TUTTI_OK)
        comm->creation_error = strdup(tutti_private_error_text());
    nccl_result result = handle_result(comm, status);
    atomic_store(&comm->created, result);
    return result;
}

static nccl_result retain(nccl_comm *comm, const char *caller)
{
    int references = comm && !atomic_load(&comm->is_closed) ? atomic_load(&comm->references) : 0;

    while (references > 0)
        if (atomic_compare_exchange_weak(&comm->references, &references, references + 1))
            return NCCL_OK;
    refuse("%s: the communicator %s", caller, comm ? "has been destroyed or aborted" : "is NULL");
    return NCCL_INVALID_ARGUMENT;
}

/* It sets the last error again if that is a failure. */
static nccl_result creation_result(nccl_comm *comm)
{
    nccl_result created = atomic_load(&comm->created);

    if (created != NCCL_OK && created != NCCL_IN_PROGRESS && comm->creation_error)
        refuse("%s", comm->creation_error);
    return created;
}

nccl_result handle_enter(nccl_comm *comm, const char *caller)
{
    nccl_result result = retain(comm, caller);

    if (result != NCCL_OK || likely((result = creation_result(comm)) == NCCL_OK))
        return result;
    handle_leave(comm);
    return result != NCCL_IN_PROGRESS
               ? result
               : refuse("%s: the communicator is not made yet; end its group, and wait while "
                        "ncclCommGetAsyncError gives ncclInProgress",
                        caller);
}

void handle_leave(nccl_comm *comm)
{
    if (likely(atomic_fetch_sub(&comm->references, 1) != 1))
        return;
    if (atomic_load(&comm->created) == NCCL_OK)
        report_close(comm);
    handle_free_ops(comm);
    handle_free_registrations(comm);
    if (comm->comm)
        tutti_comm_destroy(comm->comm);
    comm->comm = NULL;
    free(comm->creation_error);
    comm->creation_error = NULL;
}

nccl_result handle_result(nccl_comm *comm, tutti_status status)
{
    if (unlikely(status > TUTTI_ERR_UNSUPPORTED) &&
        !atomic_exchange(&comm->failure_is_printed, true))
        print_last_error();
    return result_of(status);
}

static nccl_result answer(nccl_comm *comm, const char *caller, size_t member, int *value)
{
    nccl_result result =
        value ? handle_enter(comm, caller) : refuse("%s: the result is NULL", caller);

    if (result == NCCL_OK && value) {
        memcpy(value, (char *)comm + member, sizeof *value);
        handle_leave(comm);
    }
    return result;
}

nccl_result ncclCommCount(nccl_comm *comm, int *size)
{
    return answer(comm, __func__, offsetof(nccl_comm, size), size);
}

nccl_result ncclCommUserRank(nccl_comm *comm, int *rank)
{
    return answer(comm, __func__, offsetof(nccl_comm, rank), rank);
}

nccl_result ncclCommCuDevice(nccl_comm *comm, int *gpu)
{
    return answer(comm, __func__, offsetof(nccl_comm, gpu), gpu);
}

/* A shrink has dealt with the failure that its parent had by then. PyTorch insists that the parent
 * then has none, so that one is not reported until the parent is used again. */
static nccl_result failure_of(nccl_comm *comm)
{
    return atomic_load(&comm->hides_failure) ? NCCL_OK
                                             : handle_result(comm, tutti_comm_status(comm->comm));
}

static nccl_result state_of(nccl_comm *comm)
{
    nccl_result state = creation_result(comm);

    if (state != NCCL_OK)
        return state;
    if (atomic_load(&comm->creations) > 0 ||
        (atomic_load(&comm->is_finalizing) && !tutti_private_drain(comm->comm, 0)))
        return NCCL_IN_PROGRESS;
    return failure_of(comm);
}

nccl_result ncclCommGetAsyncError(nccl_comm *comm, nccl_result *state)
{
    if (!state)
        return refuse("ncclCommGetAsyncError: the result is NULL");
    nccl_result result = retain(comm, __func__);
    if (result != NCCL_OK)
        return result;
    if ((*state = state_of(comm)) == NCCL_OK)
        tutti_private_give_up_in(comm->comm, POLLING_SILENCE);
    handle_leave(comm);
    return NCCL_OK;
}

const char *ncclGetLastError(nccl_comm *comm)
{
    if (comm && !atomic_load(&comm->is_closed) && retain(comm, __func__) == NCCL_OK) {
        state_of(comm);
        handle_leave(comm);
    }
    return last_error_of_process();
}

nccl_result ncclCommFinalize(nccl_comm *comm)
{
    nccl_result result = handle_enter(comm, __func__);

    if (result != NCCL_OK)
        return result;
    if (comm->blocking)
        tutti_private_drain(comm->comm, INFINITY);
    else
        atomic_store(&comm->is_finalizing, true);
    result = state_of(comm);
    handle_leave(comm);
    return result;
}

static void abort_creation(nccl_comm *comm)
{
    if (!atomic_load(&comm->has_started))
        return; /* its creation finds it closed */
    tutti_comm *pending = atomic_load(&comm->comm);
    if (pending) /* a shrink has none, and finds the handle closed */
        tutti_comm_abort(pending);
    while (atomic_load(&comm->created) == NCCL_IN_PROGRESS)
        usleep(1000);
}

/* NCCL's abort is local, and PyTorch aborts at a normal exit. So with no call under way it is only
 * a destroy, which lets slower peers finish their last calls. A graph may have been launched
 * without Tutti's knowledge, and so counts as under way. */
static void abort_calls(nccl_comm *comm)
{
    /* The program and this call have a reference each. Any other is that of a call or a group. */
    bool may_start_one = atomic_load(&comm->references) > 2;

    atomic_store(&comm->is_aborted, true);
    tutti_private_give_up_in(comm->comm, 0);
    if (tutti_private_drain(comm->comm, ABORT_GRACE) && !may_start_one &&
        !tutti_private_has_graphs(comm->comm))
        return;
    failure_of(comm);
    atomic_store(&comm->failure_is_printed, true);
    tutti_comm_abort(comm->comm);
    tutti_private_drain(comm->comm, INFINITY);
}

/* An abort from another thread can end the wait of a destroy, so that closes the handle last. */
static nccl_result end(nccl_comm *comm, const char *caller, bool aborts)
{
    nccl_result result = comm ? retain(comm, caller) : NCCL_OK;

    if (!comm || result != NCCL_OK)
        return result;
    bool closes = aborts || atomic_load(&comm->created) == NCCL_IN_PROGRESS;
    bool is_first = closes && !atomic_exchange(&comm->is_closed, true);

    if (atomic_load(&comm->created) == NCCL_IN_PROGRESS)
        abort_creation(comm);
    if (atomic_load(&comm->created) == NCCL_OK) {
        if (aborts)
            abort_calls(comm);
        else
            tutti_private_drain(comm->comm, INFINITY);
        failure_of(comm);
    }
    if (is_first || !atomic_exchange(&comm->is_closed, true))
        handle_leave(comm);
    handle_leave(comm);
    return NCCL_OK;
}

nccl_result ncclCommDestroy(nccl_comm *comm)
{
    return end(comm, __func__, false);
}

nccl_result ncclCommAbort(nccl_comm *comm)
{
    return end(comm, __func__, true);
}

nccl_result ncclDevCommCreate(nccl_comm *comm, const void *requirements, void *device_comm)
{
    (void)comm, (void)requirements, (void)device_comm;
    return refuse_usage("ncclDevCommCreate: Tutti does not have NCCL's device API");
}

nccl_result ncclDevCommDestroy(nccl_comm *comm, const void *device_comm)
{
    (void)comm, (void)device_comm;
    return refuse_usage("ncclDevCommDestroy: Tutti does not have NCCL's device API");
}
