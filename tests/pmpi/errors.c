/* Errors reach the handler of the communicator that they happened on, with a fitting class. */
#include "program.h"

static MPI_Comm comm;
static int raised;

static void record_error(MPI_Comm *where, int *code, ...)
{
    CHECK(*where == comm && raised == MPI_SUCCESS);
    MPI_Error_class(*code, &raised);
}

static void make_nonfatal_communicator(void)
{
    MPI_Errhandler handler;

    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_create_errhandler(record_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
}

#define REFUSED(error_class, call)                                                                 \
    do {                                                                                           \
        int returned = (call);                                                                     \
                                                                                                   \
        CHECK_THAT(returned == error_class && raised == error_class, "%s gave %d and raised %d",   \
                   #call, returned, raised);                                                       \
        raised = MPI_SUCCESS;                                                                      \
    } while (0)

SCENARIO(bad_arguments)
{
    int in[8] = {1}, out[8] = {7}, negative[] = {-1, -1}, zeros[] = {0, 0};
    MPI_Request request;
    MPI_Datatype pair;

    CHECK(size == 2);
    make_nonfatal_communicator();
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    REFUSED(MPI_ERR_ROOT, MPI_Bcast(out, 1, MPI_INT, size, comm));
    REFUSED(MPI_ERR_ROOT, MPI_Ireduce(in, out, 1, MPI_INT, MPI_SUM, -5, comm, &request));
    REFUSED(MPI_ERR_COUNT, MPI_Allreduce(in, out, -1, MPI_INT, MPI_SUM, comm));
    REFUSED(MPI_ERR_COUNT, MPI_Allgatherv(in, 0, MPI_INT, out, negative, zeros, MPI_INT, comm));
    REFUSED(MPI_ERR_ARG, MPI_Allgatherv(in, 0, MPI_INT, out, zeros, NULL, MPI_INT, comm));
    REFUSED(MPI_ERR_TYPE, MPI_Bcast(out, 1, MPI_DATATYPE_NULL, 0, comm));
    REFUSED(MPI_ERR_OP, MPI_Allreduce(in, out, 1, MPI_INT, MPI_OP_NULL, comm));
    REFUSED(MPI_ERR_OP, MPI_Allreduce(in, out, 1, MPI_INT, MPI_REPLACE, comm));
    REFUSED(MPI_ERR_OP, MPI_Allreduce(in, out, 1, MPI_FLOAT, MPI_BAND, comm));
    REFUSED(MPI_ERR_OP, MPI_Iallreduce(in, out, 1, pair, MPI_SUM, comm, &request));
    REFUSED(MPI_ERR_BUFFER, MPI_Allreduce(NULL, out, 1, MPI_INT, MPI_SUM, comm));
    REFUSED(MPI_ERR_BUFFER, MPI_Iallreduce(in, NULL, 1, MPI_INT, MPI_SUM, comm, &request));
    REFUSED(MPI_ERR_BUFFER, MPI_Allreduce(in, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, comm));
    REFUSED(MPI_ERR_BUFFER, MPI_Allreduce(out, out, 2, MPI_INT, MPI_SUM, comm));
    REFUSED(MPI_ERR_REQUEST, MPI_Ibarrier(comm, NULL));
    CHECK(out[0] == 7 && out[1] == 0);

    PERSISTENT(Barrier_init)(comm, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    REFUSED(MPI_ERR_REQUEST, MPI_Start(&request));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
    check_members(comm);
    MPI_Type_free(&pair);
}

SCENARIO(fatal_error)
{
    MPI_Bcast(&rank, 1, MPI_INT, size, MPI_COMM_WORLD);
}

SCENARIO(mismatch)
{
    int data[2] = {0}, received;
    MPI_Request requests[2];
    MPI_Status statuses[2];

    make_nonfatal_communicator();
    REFUSED(MPI_ERR_NOT_SAME, MPI_Allreduce(MPI_IN_PLACE, data, 1 + rank, MPI_INT, MPI_SUM, comm));
    REFUSED(MPI_ERR_NOT_SAME, MPI_Allreduce(MPI_IN_PLACE, data, 0, MPI_INT, MPI_SUM, comm));
    REFUSED(MPI_ERR_NOT_SAME, MPI_Bcast(data, 0, MPI_INT, 0, comm));

    make_nonfatal_communicator();
    MPI_Irecv(&received, 1, MPI_INT, !rank, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Send(&rank, 1, MPI_INT, !rank, 0, MPI_COMM_WORLD);
    MPI_Iallreduce(MPI_IN_PLACE, data, 1 + rank, MPI_INT, MPI_SUM, comm, &requests[1]);
    CHECK(MPI_Waitall(2, requests, statuses) == MPI_ERR_IN_STATUS && raised == MPI_ERR_NOT_SAME);
    CHECK(statuses[0].MPI_ERROR == MPI_SUCCESS && statuses[1].MPI_ERROR == MPI_ERR_NOT_SAME);
    CHECK(received == !rank && requests[1] == MPI_REQUEST_NULL);
    check_members(MPI_COMM_WORLD);
}

/* It needs TUTTI_TIMEOUT. Rank 1 never makes the call. */
SCENARIO(missing_rank)
{
    MPI_Request request;

    make_nonfatal_communicator();
    if (rank == 0) {
        MPI_Ibarrier(comm, &request);
        REFUSED(MPI_ERR_OTHER, MPI_Wait(&request, MPI_STATUS_IGNORE));
    }
    MPI_Sendrecv(NULL, 0, MPI_INT, !rank, 0, NULL, 0, MPI_INT, !rank, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
}

/* No later call gets the truncated one's data. A rank that only sends may learn of it later. */
static void expect_truncation(int returned, bool receives)
{
    int first = 111, gathered[2] = {0};

    CHECK_THAT(returned == MPI_ERR_TRUNCATE || (returned == MPI_SUCCESS && !receives),
               "the call gave %d", returned);
    raised = MPI_SUCCESS;
    returned = MPI_Gather(&first, 1, MPI_INT, gathered, 1, MPI_INT, 0, comm);
    CHECK(rank != 0 || !receives || (returned != MPI_SUCCESS && gathered[1] == 0));
    raised = MPI_SUCCESS;
    REFUSED(MPI_ERR_TRUNCATE, MPI_Barrier(comm));
    make_nonfatal_communicator();
}

SCENARIO(truncation)
{
    int in[4] = {1, 2, 3, 4}, out[4], counts[] = {2, 1}, starts[] = {0, 2};
    bool is_root = rank == 0;

    CHECK(size == 2);
    make_nonfatal_communicator();
    expect_truncation(MPI_Gather(in, 2, MPI_INT, out, 1, MPI_INT, 0, comm), is_root);
    expect_truncation(MPI_Gather(is_root ? MPI_IN_PLACE : in, 2, MPI_INT, out, 1, MPI_INT, 0, comm),
                      is_root);
    expect_truncation(MPI_Gatherv(in, 2, MPI_INT, out, counts, starts, MPI_INT, 0, comm), is_root);
    expect_truncation(MPI_Scatter(in, 2, MPI_INT, out, 1, MPI_INT, 0, comm), true);
    expect_truncation(MPI_Bcast(in, 1 + rank, MPI_INT, 1, comm), is_root);
    expect_truncation(MPI_Allgather(in, 2, MPI_INT, out, 1, MPI_INT, comm), true);
}
