#include "ulfm.h"

#include "base/basics.h"
#include "pmpi_private.h"
#include "table.h"

#include <dlfcn.h>
#include <sched.h>

/* Open MPI 4 and 5 have one binary interface, so a build for either finds the extension when it
 * runs. These are version 5's values. */
#ifndef OMPI_HAVE_MPI_EXT_FTMPI
#define MPIX_FT 12
#endif
#ifndef MPIX_ERR_REVOKED
#define MPIX_ERR_PROC_FAILED 75
#define MPIX_ERR_REVOKED 77
#endif

/* Seconds in which MPI's failure detector and its notice of a revocation reach every rank. */
#define NOTICE_TIME 15.0

static int (*is_revoked)(MPI_Comm, int *);
static int (*get_failed)(MPI_Comm, MPI_Group *);
static int (*revoke_comm)(MPI_Comm);
static int (*shrink)(MPI_Comm, MPI_Comm *);

bool ulfm_start(void)
{
    int *enabled = NULL, found = 0;

    is_revoked = dlsym(RTLD_NEXT, "PMPIX_Comm_is_revoked");
    get_failed = dlsym(RTLD_NEXT, "PMPIX_Comm_get_failed");
    revoke_comm = dlsym(RTLD_NEXT, "PMPIX_Comm_revoke");
    shrink = dlsym(RTLD_NEXT, "PMPIX_Comm_shrink");
    dlerror();
#ifdef OPEN_MPI
    if (is_revoked && get_failed && revoke_comm && shrink)
        PMPI_Comm_get_attr(MPI_COMM_WORLD, MPIX_FT, &enabled, &found);
#endif
    return found && *enabled;
}

int ulfm_state(MPI_Comm handle)
{
    int revoked = 0, dead = 0;
    MPI_Group failed;

    if (handle == MPI_COMM_NULL)
        return MPI_SUCCESS;
    is_revoked(handle, &revoked);
    if (revoked)
        return MPIX_ERR_REVOKED;
    if (get_failed(handle, &failed) == MPI_SUCCESS) {
        PMPI_Group_size(failed, &dead);
        PMPI_Group_free(&failed);
    }
    return dead > 0 ? MPIX_ERR_PROC_FAILED : MPI_SUCCESS;
}

int ulfm_cause(MPI_Comm handle, tutti_status status)
{
    bool is_fault = status == TUTTI_ERR_ABORTED || status == TUTTI_ERR_PEER_LOST;
    int state = MPI_SUCCESS, found;

    if (!is_fault || handle == MPI_COMM_NULL)
        return MPI_SUCCESS;
    for (double end = now() + NOTICE_TIME;
         (state = ulfm_state(handle)) == MPI_SUCCESS && now() < end;) {
        PMPI_Iprobe(0, 0, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
        sched_yield();
    }
    return state;
}

tutti_status ulfm_comm_from_mpi(MPI_Comm handle, tutti_comm **comm)
{
    MPI_Errhandler handler;

    PMPI_Comm_get_errhandler(handle, &handler);
    PMPI_Comm_set_errhandler(handle, MPI_ERRORS_RETURN);
    tutti_status status = tutti_private_comm_from_mpi(handle, NULL, comm);
    if (status != TUTTI_OK && ulfm_state(handle) != MPI_SUCCESS)
        revoke_comm(handle);
    PMPI_Comm_set_errhandler(handle, handler);
    PMPI_Errhandler_free(&handler);
    return status;
}

void ulfm_survivors(MPI_Comm *survivors)
{
    shrink(MPI_COMM_WORLD, survivors);
}
