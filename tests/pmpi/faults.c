/* A program that survives faults by MPI's extension for that, ULFM. */
#include "program.h"

#include <signal.h>

#ifdef OMPI_HAVE_MPI_EXT_FTMPI
static void expect_class(int code, int one, int other)
{
    int error_class;

    MPI_Error_class(code, &error_class);
    CHECK_THAT(error_class == one || error_class == other, "the class is %d", error_class);
}

static MPI_Comm nonfatal_copy(void)
{
    MPI_Comm comm;

    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    return comm;
}

static void recover(MPI_Comm comm, int survivors)
{
    MPI_Comm smaller;
    int count = 1;

    CHECK(MPIX_Comm_shrink(comm, &smaller) == MPI_SUCCESS);
    CHECK(MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, smaller) == MPI_SUCCESS);
    CHECK(count == survivors);
}

/* The other ranks wait in a blocking call, in a test loop, and for a persistent request. */
static void revoke_while_others_wait(void)
{
    MPI_Comm comm = nonfatal_copy();
    MPI_Request request, persistent;
    int code = MPI_SUCCESS, done = 0;

    MPI_Barrier_init(comm, MPI_INFO_NULL, &persistent);
    if (rank == 0) {
        sleep_for(0.3);
        MPIX_Comm_revoke(comm);
        code = MPI_Bcast(&done, 1, MPI_INT, 0, comm);
    } else if (rank == 1) {
        code = MPI_Allreduce(MPI_IN_PLACE, &done, 1, MPI_INT, MPI_SUM, comm);
    } else if (rank == 2) {
        int sum = 0;

        code = MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm, &request);
        while (code == MPI_SUCCESS && !done)
            code = MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    } else if ((code = MPI_Start(&persistent)) == MPI_SUCCESS) {
        code = MPI_Wait(&persistent, MPI_STATUS_IGNORE);
    }
    expect_class(code, MPIX_ERR_REVOKED, MPIX_ERR_REVOKED);
    expect_class(MPI_Bcast(&done, 0, MPI_INT, 0, comm), MPIX_ERR_REVOKED, MPIX_ERR_REVOKED);
    recover(comm, size);
}

static void lose_the_last_rank(void)
{
    MPI_Comm comm = nonfatal_copy();
    MPI_Group failed;
    int count = 0;

    if (rank == size - 1) {
        sleep_for(0.3);
        raise(SIGKILL);
    }
    expect_class(MPI_Barrier(comm), MPIX_ERR_PROC_FAILED,
                 rank == 0 ? MPIX_ERR_PROC_FAILED : MPIX_ERR_REVOKED);
    if (rank == 0) {
        MPIX_Comm_get_failed(comm, &failed);
        MPI_Group_size(failed, &count);
        CHECK(count == 1);
        MPIX_Comm_revoke(comm);
    }
    recover(comm, size - 1);
}
#endif

SCENARIO(revoked_communicator)
{
#ifdef OMPI_HAVE_MPI_EXT_FTMPI
    revoke_while_others_wait();
#else
    skip("this MPI has no ULFM");
#endif
}

SCENARIO(dead_rank)
{
#ifdef OMPI_HAVE_MPI_EXT_FTMPI
    lose_the_last_rank();
#else
    skip("this MPI has no ULFM");
#endif
}
