#include "communicator.h"

#include "caller.h"
#include "failure.h"
#include "interposer.h"
#include "pmpi_private.h"
#include "topology.h"
#include "tutti_private.h"
#include "ulfm.h"
#include "watch/monitor.h"

#include <stdlib.h>
#include <string.h>

struct handle_map communicators;

/* An attribute reports that a communicator is freed, whichever call or binding frees it. */
static int attribute_key = MPI_KEYVAL_INVALID;

/* Communicators that are left to MPI share this if there is no memory for their own state. */
static struct communicator stateless = {.handle = MPI_COMM_NULL, .references = 1};

void communicator_retain(struct communicator *communicator)
{
    communicator->references++;
}

void communicator_release(struct communicator *communicator)
{
    if (--communicator->references > 0)
        return;
    report_usage(&communicator->usage);
    if (communicator->tutti)
        tutti_comm_destroy(communicator->tutti);
    for (size_t i = 0; i < LENGTH_OF(communicator->mpi_op.callers); i++)
        if (communicator->mpi_op.callers[i])
            tutti_op_free(communicator->mpi_op.callers[i]);
    free(communicator->arrays);
    topology_free(communicator->topology);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): `stateless` never loses its first reference */
    free(communicator);
}

static void release_handle(void *value)
{
    struct communicator *communicator = value;

    if (communicator) {
        communicator->handle = MPI_COMM_NULL;
        communicator_release(communicator);
    }
}

static int on_free(MPI_Comm handle, int key, void *value, void *extra)
{
    (void)key, (void)value, (void)extra;
    communicator_forget(handle);
    return MPI_SUCCESS;
}

void communicator_rename(MPI_Comm handle)
{
    struct communicator *communicator = communicator_find(handle);
    int length;

    if (!communicator || communicator == &stateless)
        return;
    PMPI_Comm_get_name(handle, communicator->usage.name, &length);
    if (communicator->tutti)
        tutti_private_set_name(communicator->tutti, communicator->usage.name);
}

static struct communicator *create(MPI_Comm handle, tutti_comm *tutti)
{
    struct communicator *communicator = calloc(1, sizeof *communicator);

    if (!communicator && !tutti) {
        communicator_retain(&stateless);
        return &stateless;
    }
    if (!communicator)
        return NULL;
    if (tutti)
        tutti_private_set_caller(tutti, BLOCKING_CALLER);
    communicator->tutti = tutti;
    communicator->fast_rows = tutti && !interposer.reporting ? ~interposer.disabled[BLOCKING] : 0;
    communicator->handle = handle;
    communicator->references = 1;
    PMPI_Comm_rank(handle, &communicator->rank);
    PMPI_Comm_size(handle, &communicator->size);
    communicator->group = group_find((uintptr_t)handle);
    monitor_take_over(handle, tutti);
    return communicator;
}

void communicator_report_failed_setup(MPI_Comm handle)
{
    static atomic_bool printed;
    int rank;

    report_setup_failure(tutti_private_error_text());
    if (strstr(tutti_private_error_text(), TUTTI_PRIVATE_LEFT_TO_MPI))
        return;
    if (interposer.off || (interposer.fault_tolerant && ulfm_state(handle) != MPI_SUCCESS))
        return;
    PMPI_Comm_rank(handle, &rank);
    if (!atomic_exchange(&printed, true) && rank == 0)
        print_error("MPI will run the collectives of %s, since Tutti could not set it up: %s",
                    handle == MPI_COMM_WORLD ? "MPI_COMM_WORLD" : "a new communicator",
                    tutti_private_error_text());
}

int communicator_attach(MPI_Comm handle, tutti_status status, tutti_comm *tutti)
{
    if (status != TUTTI_OK)
        communicator_report_failed_setup(handle);
    if (tutti && (status != TUTTI_OK || interposer.off)) {
        tutti_comm_destroy(tutti);
        tutti = NULL;
    }

    struct communicator *communicator = create(handle, tutti);
    if (!communicator || !handle_map_insert(&communicators, KEY_OF(handle), communicator)) {
        int result = abort_on_failure(tutti, out_of_memory("a new communicator"));

        if (communicator)
            communicator_release(communicator);
        else
            tutti_comm_destroy(tutti);
        return result;
    }
    communicator_rename(handle);
    if (handle == MPI_COMM_WORLD || handle == MPI_COMM_SELF)
        return MPI_SUCCESS;
    return PMPI_Comm_set_attr(handle, attribute_key, NULL);
}

bool communicator_dup_failed(const struct communicator *original, tutti_status status)
{
    return status != TUTTI_OK && original && original->tutti &&
           tutti_comm_status(original->tutti) != TUTTI_OK;
}

int communicator_adopt(MPI_Comm handle, const struct communicator *original)
{
    tutti_comm *tutti = NULL;
    tutti_status status = TUTTI_OK;

    if (original && original->tutti)
        status = WITHIN_MPI_CALL(
            original->handle, original->tutti,
            AS_CALLER(original->tutti, DUP_CALLER, tutti_comm_dup(original->tutti, &tutti)));
    else if (!interposer.off)
        status = WITHIN_MPI_CALL(handle, NULL,
                                 interposer.fault_tolerant
                                     ? ulfm_comm_from_mpi(handle, &tutti)
                                     : tutti_private_comm_from_mpi(handle, NULL, &tutti));
    if (communicator_dup_failed(original, status))
        return print_failure(original->handle, status);
    return communicator_attach(handle, status, tutti);
}

void communicators_start(void)
{
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_free, &attribute_key, NULL);
}

void communicator_forget(MPI_Comm handle)
{
    release_handle(handle_map_remove(&communicators, KEY_OF(handle)));
}

void communicators_stop(void)
{
    handle_map_drain(&communicators, release_handle);
    PMPI_Comm_free_keyval(&attribute_key);
}
