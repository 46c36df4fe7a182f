/* What MPI 4.0 and 4.1 added: sessions, large counts, and asking about several requests. */
#include "program.h"

#include <limits.h>
#include <stdlib.h>

#ifdef HAVE_MPI_4_CALLS
static MPI_Session open_session(void)
{
    MPI_Session session;

    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    return session;
}

static MPI_Comm comm_of(MPI_Session session, const char *process_set)
{
    MPI_Group group;
    MPI_Comm comm;

    MPI_Group_from_session_pset(session, process_set, &group);
    MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    return comm;
}

/* It sums floats in each form, which TUTTI_REPRODUCIBLE=1 would not leave to MPI. */
static void use(MPI_Comm comm)
{
    MPI_Request request;
    MPI_Comm copy;
    double sum = 1;

    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    MPI_Comm_dup(comm, &copy);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, comm);
    MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, copy, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Allreduce_init(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, copy, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
    MPI_Comm_free(&copy);
    CHECK(sum == size * size * size);
}

static void give_a_bad_root(MPI_Comm comm)
{
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    CHECK(MPI_Bcast(&(int){0}, 1, MPI_INT, size, comm) != MPI_SUCCESS);
}

/* Each rank first has a communicator to itself. */
static void run_a_session(bool with_error)
{
    MPI_Session session = open_session();
    MPI_Comm self = comm_of(session, "mpi://SELF"), all = comm_of(session, "mpi://WORLD");

    use(all);
    if (with_error)
        give_a_bad_root(all);
    MPI_Comm_free(&all), MPI_Comm_free(&self);
    MPI_Session_finalize(&session);
}
#else
#define run_a_session(with_error) skip("this MPI has no sessions")
#endif

SCENARIO_AT(session_alone, WITHOUT_INIT)
{
    run_a_session(true);
    exit(EXIT_SUCCESS); /* Intel MPI now calls itself initialized, but refuses MPI_Finalize */
}

SCENARIO_AT(sessions_in_turn, WITHOUT_INIT)
{
    run_a_session(false);
    run_a_session(true);
}

SCENARIO(sessions_beside_the_world)
{
    run_a_session(false);
    run_a_session(false);
    check_members(MPI_COMM_WORLD);
}

/* Ranks 0 and 1 start as a pair, and so do 2 and 3. */
SCENARIO_AT(session_of_pairs, WITHOUT_INIT)
{
#ifndef HAVE_MPI_4_CALLS
    skip("this MPI has no sessions");
#else
    MPI_Session session = open_session();
    MPI_Group world, group;
    MPI_Comm pair, all;

    MPI_Group_from_session_pset(session, "mpi://WORLD", &world);
    MPI_Group_rank(world, &rank);
    MPI_Group_incl(world, 2, (int[]){rank & ~1, rank | 1}, &group);
    MPI_Comm_create_from_group(group, rank < 2 ? "low" : "high", MPI_INFO_NULL,
                               MPI_ERRORS_ARE_FATAL, &pair);
    MPI_Group_free(&group), MPI_Group_free(&world);
    use(pair);
    all = comm_of(session, "mpi://WORLD");
    use(pair);
    use(all);
    give_a_bad_root(all);
    MPI_Comm_free(&all), MPI_Comm_free(&pair);
    MPI_Session_finalize(&session);
#endif
}

SCENARIO_AT(session_around_the_world, WITHOUT_INIT)
{
#ifdef HAVE_MPI_4_CALLS
    MPI_Session session = open_session();
    MPI_Comm comm = comm_of(session, "mpi://WORLD");

    use(comm);
    MPI_Init(NULL, NULL);
    use(MPI_COMM_WORLD);
    use(comm);
    MPI_Finalize();
    use(comm);
    give_a_bad_root(comm);
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
#else
    skip("this MPI has no sessions");
#endif
}

#if MPI_VERSION >= 4
/* Rank 0 sends the items 6, 7, 10 and 11 of a grid of 4 by 4. */
static void broadcast_a_corner(MPI_Datatype corner)
{
    int grid[16];

    for (int i = 0; i < LENGTH_OF(grid); i++)
        grid[i] = rank == 0 ? i : -1;
    MPI_Type_commit(&corner);
    MPI_Bcast_c(grid, 1, corner, 0, MPI_COMM_WORLD);
    MPI_Type_free(&corner);
    for (int i = 0; rank != 0 && i < LENGTH_OF(grid); i++)
        CHECK(grid[i] == (i == 6 || i == 7 || i == 10 || i == 11 ? i : -1));
}

SCENARIO(large_counts)
{
    const MPI_Count count = (MPI_Count)INT_MAX + 10, twos[] = {2, 2};
    char *bytes = allocate(count, 1);
    MPI_Datatype corner;

    if (rank == 0)
        bytes[0] = 1, bytes[INT_MAX] = 2, bytes[count - 1] = 3;
    MPI_Bcast_c(bytes, count, MPI_BYTE, 0, MPI_COMM_WORLD);
    CHECK(bytes[0] == 1 && bytes[INT_MAX] == 2 && bytes[count - 1] == 3);
    free(bytes);

    MPI_Type_create_subarray_c(2, (MPI_Count[]){4, 4}, twos, (MPI_Count[]){1, 2}, MPI_ORDER_C,
                               MPI_INT, &corner);
    broadcast_a_corner(corner);
    MPI_Type_indexed_c(2, twos, (MPI_Count[]){6, 10}, MPI_INT, &corner);
    broadcast_a_corner(corner);
    MPI_Type_create_struct_c(2, twos, (MPI_Count[]){6 * sizeof(int), 10 * sizeof(int)},
                             (MPI_Datatype[]){MPI_INT, MPI_INT}, &corner);
    broadcast_a_corner(corner);
}
#else
SCENARIO(large_counts)
{
    skip("this MPI has no large counts");
}
#endif

SCENARIO(statuses_of_several_requests)
{
#if MPI_VERSION * 10 + MPI_SUBVERSION >= 41
    MPI_Request requests[2];
    int sums[2], indices[2];

    MPI_Allreduce_init(MPI_IN_PLACE, &sums[1], 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL,
                       &requests[1]);
    for (int way = 0; way < 3; way++) {
        int done = 0;

        sums[0] = sums[1] = 1;
        if (rank == 1)
            sleep_for(0.05);
        MPI_Iallreduce(MPI_IN_PLACE, &sums[0], 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &requests[0]);
        MPI_Start(&requests[1]);
        while (way == 0 && !done)
            MPI_Request_get_status_all(2, requests, &done, MPI_STATUSES_IGNORE);
        while (way == 1 && done != 2)
            MPI_Request_get_status_some(2, requests, &done, indices, MPI_STATUSES_IGNORE);
        for (int i = 0; way == 2 && i < 2; i += done) {
            MPI_Request_get_status_any(1, &requests[i], indices, &done, MPI_STATUS_IGNORE);
            CHECK(!done || indices[0] == 0);
        }
        CHECK(sums[0] == size && sums[1] == size);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Request_free(&requests[1]);
#else
    skip("this MPI is older than 4.1");
#endif
}
