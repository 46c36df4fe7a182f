/* MPI calls, with each of Tutti's allocations and system calls failed in turn. A rank stops at its
 * first error, so the job ends only if no other is left waiting for it. */
#include "../pmpi/program.h"
#include "device/scratch.h"
#include "faults.h"

#include <stdio.h>
#include <stdlib.h>

/* What a use leaves for its caller to free. */
struct made {
    MPI_Comm comm;
    MPI_Request request;
};

typedef bool use(MPI_Comm parent, struct made *made);

static bool adds_up(MPI_Comm comm)
{
    int sum = 1;

    if (MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm) != MPI_SUCCESS)
        return false;
    CHECK(sum == size);
    return true;
}

static bool finishes(MPI_Request *request)
{
    return MPI_Wait(request, MPI_STATUS_IGNORE) == MPI_SUCCESS;
}

static bool duplicate(MPI_Comm parent, struct made *made)
{
    return MPI_Comm_dup(parent, &made->comm) == MPI_SUCCESS && adds_up(made->comm);
}

static bool split(MPI_Comm parent, struct made *made)
{
    return MPI_Comm_split(parent, 0, -rank, &made->comm) == MPI_SUCCESS && adds_up(made->comm);
}

static bool duplicate_later(MPI_Comm parent, struct made *made)
{
    bool started = MPI_Comm_idup(parent, &made->comm, &made->request) == MPI_SUCCESS;

    return finishes(&made->request) && started && adds_up(made->comm);
}

static bool nonblocking(MPI_Comm parent, struct made *made)
{
    return MPI_Ibarrier(parent, &made->request) == MPI_SUCCESS && finishes(&made->request);
}

static bool persistent(MPI_Comm parent, struct made *made)
{
    return PERSISTENT(Barrier_init)(parent, MPI_INFO_NULL, &made->request) == MPI_SUCCESS &&
           MPI_Start(&made->request) == MPI_SUCCESS && finishes(&made->request);
}

static bool derived_type(MPI_Comm parent, struct made *made)
{
    int *counts = allocate(size, sizeof(int)), *places = allocate(size, sizeof(int));
    int(*all)[3] = allocate(size, sizeof *all);
    MPI_Datatype ends;

    (void)made;
    for (int other = 0; other < size; other++) {
        counts[other] = 1;
        places[other] = other;
    }
    all[rank][0] = all[rank][2] = rank + 1;
    MPI_Type_create_indexed_block(2, 1, (int[]){0, 2}, MPI_INT, &ends);
    MPI_Type_commit(&ends);
    bool done = MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, all, counts, places, ends,
                               parent) == MPI_SUCCESS;
    for (int other = 0; done && other < size; other++)
        CHECK(all[other][0] == other + 1 && all[other][1] == 0 && all[other][2] == other + 1);
    MPI_Type_free(&ends);
    free(all);
    free(places);
    free(counts);
    return done;
}

/* True if a call was failed. */
static bool attempt(use *run, int failing_rank, enum outage outage)
{
    struct made made = {MPI_COMM_NULL, MPI_REQUEST_NULL};
    MPI_Comm parent;

    CHECK(MPI_Comm_dup(MPI_COMM_WORLD, &parent) == MPI_SUCCESS);
    scratch_trim();
    if (rank == failing_rank)
        faults_arm(outage);
    bool done = run(parent, &made);
    int injected = rank == failing_rank && faults_disarm();

    PMPI_Allreduce(MPI_IN_PLACE, &injected, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
    CHECK(done || injected);
    if (made.request != MPI_REQUEST_NULL)
        MPI_Request_free(&made.request);
    if (made.comm != MPI_COMM_NULL)
        MPI_Comm_free(&made.comm);
    MPI_Comm_free(&parent);
    return injected;
}

SCENARIO_AT(each_failure, WITHOUT_INIT)
{
    use *const uses[] = {duplicate, split, duplicate_later, nonblocking, persistent, derived_type};
    int calls = 0;

    faults_start_sweep();
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (enum outage outage = LASTING; outage < OUTAGES; outage++)
        for (int failing_rank = 0; failing_rank < size; failing_rank++)
            for (int i = 0; i < LENGTH_OF(uses); i++)
                for (faults_start_sweep(); attempt(uses[i], failing_rank, outage);)
                    calls++;
    MPI_Finalize();
    CHECK(calls > 0);
    CHECK(faults_nothing_leaks(1)); /* the handle of a freed type is kept for the next */
    if (rank == 0)
        printf("%d calls failed in turn\n", calls);
}
