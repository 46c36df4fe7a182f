/* Sets the runtime up over MPI. Only PMPI_* is called, so no profiler sees these calls. */
#include "api/runtime.h"
#include "base/basics.h"
#include "interfaces.h"
#include "pmpi_private.h"

#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

/* A timeout is sized for operations, and ranks may start further apart than that. */
#define ARRIVAL_GRACE_SECONDS 5.0

/* It is written under `lock`, before the runtime is first given a bootstrap. */
static struct {
    pthread_mutex_t lock;
    MPI_Comm self; /* see tutti_private_attach() */
    int world_rank, thread_level;
    MPI_Request open_request; /* it completes only when the runtime shuts down */
} process = {
    .lock = PTHREAD_MUTEX_INITIALIZER, .self = MPI_COMM_NULL, .open_request = MPI_REQUEST_NULL};

static const struct interposer_hooks *_Atomic interposer;

/* This thread is in MPI_Finalize, so no other thread is in MPI. */
static _Thread_local bool finalizing;

void tutti_private_set_interposer(const struct interposer_hooks *hooks)
{
    interposer = hooks;
}

bool tutti_private_has_interposer(void)
{
    return interposer != NULL;
}

uint64_t tutti_private_handled(void)
{
    const struct interposer_hooks *hooks = interposer;

    return hooks ? hooks->handled() : 0;
}

tutti_comm *tutti_private_comm(MPI_Comm handle)
{
    const struct interposer_hooks *hooks = interposer;

    return hooks ? hooks->comm(handle) : NULL;
}

static tutti_status mpi_failure(const char *call, int code)
{
    char text[MPI_MAX_ERROR_STRING] = "";
    int length;

    PMPI_Error_string(code, text, &length);
    return tutti_private_fail(TUTTI_ERR_SYSTEM, "%s failed while making a communicator: %s", call,
                              text);
}

static bool may_call_mpi(void)
{
    const struct interposer_hooks *hooks = interposer;
    int is_main = 0;

    if (process.thread_level == MPI_THREAD_MULTIPLE || finalizing)
        return true;
    if (hooks && hooks->in_mpi_call())
        return true;
    if (process.thread_level == MPI_THREAD_SERIALIZED)
        return false; /* any other thread might be in MPI now */
    PMPI_Is_thread_main(&is_main);
    return is_main;
}

/* Asking about an open request runs MPI's progress engine, which a probe does not under Open MPI's
 * `pml cm`. Unlike a test, it leaves the request unchanged, so threads may ask at once. */
void tutti_private_advance_mpi(void)
{
    const struct interposer_hooks *hooks = interposer;
    int done;

    if (!may_call_mpi() || process.open_request == MPI_REQUEST_NULL)
        return;
    PMPI_Request_get_status(process.open_request, &done, MPI_STATUS_IGNORE);
    if (hooks)
        hooks->advanced_mpi();
}

/* A collective on the program's own communicator can match none of the program's messages. */
static tutti_status allgather(void *context, const void *mine, void *all, size_t bytes)
{
    if (bytes > INT_MAX)
        return tutti_private_fail(TUTTI_ERR_UNSUPPORTED,
                                  "set-up data of %zu bytes is too large for MPI", bytes);

    int code =
        PMPI_Allgather(mine, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE, *(MPI_Comm *)context);
    return code == MPI_SUCCESS ? TUTTI_OK : mpi_failure("MPI_Allgather", code);
}

static tutti_status broadcast(void *context, void *data, size_t bytes)
{
    int code = PMPI_Bcast(data, (int)bytes, MPI_BYTE, 0, *(MPI_Comm *)context);

    return code == MPI_SUCCESS ? TUTTI_OK : mpi_failure("MPI_Bcast", code);
}

static int on_query(void *state, MPI_Status *status)
{
    (void)state, (void)status;
    return MPI_SUCCESS;
}

static int on_free(void *state)
{
    (void)state;
    return MPI_SUCCESS;
}

static int on_cancel(void *state, int complete)
{
    (void)state, (void)complete;
    return MPI_SUCCESS;
}

static int detach(MPI_Comm self, int key, void *value, void *extra)
{
    (void)key, (void)value, (void)extra;
    if (self != process.self)
        return MPI_SUCCESS;
    if (self != MPI_COMM_SELF)
        process.self = MPI_COMM_NULL; /* a later session may get the same handle */
    finalizing = true;
    tutti_private_shutdown();
    finalizing = false;
    if (process.open_request != MPI_REQUEST_NULL) {
        PMPI_Grequest_complete(process.open_request);
        PMPI_Request_free(&process.open_request);
    }
    return MPI_SUCCESS;
}

/* MPI_Finalize deletes the attributes of MPI_COMM_SELF newest first, so whatever is set after the
 * first communicator, the interposer's teardown included, runs while the runtime is still up.
 * A failure here is not returned, since this rank alone would leave the exchange that follows. */
static void attach(MPI_Comm self, int world_rank)
{
    int key;

    /* Each session has a thread level of its own, and this one assumes nothing. */
    process.thread_level = MPI_THREAD_SERIALIZED;
    if (self == MPI_COMM_SELF)
        PMPI_Query_thread(&process.thread_level);
    if (process.open_request == MPI_REQUEST_NULL &&
        PMPI_Grequest_start(on_query, on_free, on_cancel, NULL, &process.open_request) !=
            MPI_SUCCESS) {
        process.open_request = MPI_REQUEST_NULL;
        tutti_private_warn(
            "MPI has no request left, so its messages will not advance while Tutti waits");
    }
    if (PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, detach, &key, NULL) == MPI_SUCCESS) {
        PMPI_Comm_set_attr(self, key, NULL);
        PMPI_Comm_free_keyval(&key);
    }
    process.self = self;
    process.world_rank = world_rank;
}

void tutti_private_attach(MPI_Comm self, int world_rank)
{
    pthread_mutex_lock(&process.lock);
    if (process.self != self)
        attach(self, world_rank);
    pthread_mutex_unlock(&process.lock);
}

static tutti_status check_communicator(MPI_Comm mpi_comm)
{
    int initialized, finalized, inter;

    PMPI_Initialized(&initialized);
    PMPI_Finalized(&finalized);
    if (finalized)
        return tutti_private_fail(TUTTI_ERR_INVALID,
                                  "tutti_comm_from_mpi was called after MPI_Finalize");
    if (!initialized)
        return tutti_private_fail(TUTTI_ERR_INVALID, "MPI is not initialized; call MPI_Init first");
    if (mpi_comm == MPI_COMM_NULL)
        return tutti_private_fail(TUTTI_ERR_INVALID, "tutti_comm_from_mpi was given MPI_COMM_NULL");

    int code = PMPI_Comm_test_inter(mpi_comm, &inter);
    if (code != MPI_SUCCESS)
        return mpi_failure("MPI_Comm_test_inter", code);
    if (inter)
        return tutti_private_fail(TUTTI_ERR_UNSUPPORTED,
                                  "tutti_comm_from_mpi was given an intercommunicator; "
                                  "merge it with MPI_Intercomm_merge first");
    return TUTTI_OK;
}

/* Once all ranks are here, the blocking exchanges cannot hang. MPI cannot say who is missing. */
static tutti_status wait_for_all_ranks(MPI_Comm mpi_comm, const tutti_options *options)
{
    bool has_timeout =
        options && options->size > offsetof(tutti_options, timeout) && options->timeout > 0;
    double limit = has_timeout ? options->timeout : tutti_private_own_seconds("TUTTI_TIMEOUT");
    double started = now(), warn_after = tutti_private_own_seconds("TUTTI_WARN_AFTER");
    MPI_Request request;
    int done = 0, rank, code = PMPI_Ibarrier(mpi_comm, &request);

    PMPI_Comm_rank(mpi_comm, &rank);
    while (code == MPI_SUCCESS &&
           (code = PMPI_Test(&request, &done, MPI_STATUS_IGNORE)) == MPI_SUCCESS && !done) {
        double waited = now() - started;

        if (waited > limit + ARRIVAL_GRACE_SECONDS)
            return tutti_private_fail(TUTTI_ERR_TIMEOUT,
                                      "tutti_comm_from_mpi timed out after %.3g s on rank %d\n"
                                      "  missing: the ranks that do not report this too",
                                      waited, rank);
        if (waited > warn_after) {
            tutti_private_warn(
                "tutti_comm_from_mpi has waited %.3g s on rank %d, and keeps waiting\n"
                "  missing: the ranks that do not report this too",
                waited, rank);
            warn_after = 2 * waited;
        }
        if (waited > 0.1)
            usleep(1000);
        else
            sched_yield();
    }
    return code == MPI_SUCCESS ? TUTTI_OK : mpi_failure("MPI_Ibarrier", code);
}

static void ask_mpi(struct bootstrap *bootstrap)
{
    bootstrap->included_interfaces = mpi_included_interfaces();
    bootstrap->excluded_interfaces = mpi_excluded_interfaces();
    bootstrap->takes_gpu_buffers = mpi_takes_gpu_buffers();
}

static tutti_status create(MPI_Comm mpi_comm, const tutti_options *options, bool interposed,
                           tutti_comm **comm)
{
    struct bootstrap bootstrap = {.ask_launcher = ask_mpi,
                                  .interposed = interposed,
                                  .context = &mpi_comm,
                                  .allgather = allgather,
                                  .broadcast = broadcast,
                                  .progress = tutti_private_advance_mpi};

    PMPI_Comm_rank(mpi_comm, &bootstrap.rank);
    PMPI_Comm_size(mpi_comm, &bootstrap.size);
    bootstrap.job_rank = process.world_rank;
    return tutti_private_comm_from_bootstrap(&bootstrap, options, comm);
}

tutti_status tutti_private_comm_from_mpi(MPI_Comm mpi_comm, const tutti_options *options,
                                         tutti_comm **comm)
{
    return create(mpi_comm, options, true, comm);
}

tutti_status tutti_private_checked_comm_from_mpi(MPI_Comm mpi_comm, const tutti_options *options,
                                                 tutti_comm **comm)
{
    if (!comm)
        return tutti_private_fail(TUTTI_ERR_INVALID,
                                  "tutti_comm_from_mpi was given NULL for its result");
    *comm = NULL;

    tutti_status status = check_communicator(mpi_comm);
    if (status == TUTTI_OK)
        status = wait_for_all_ranks(mpi_comm, options);
    if (status != TUTTI_OK)
        return status;

    int world_rank;
    PMPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    tutti_private_attach(MPI_COMM_SELF, world_rank);
    return create(mpi_comm, options, false, comm);
}
