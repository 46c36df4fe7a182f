/* Every way to make and free a communicator, and the ones that stay with MPI. */
#include "program.h"

#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>

static void check_and_free(MPI_Comm *comm)
{
    if (*comm != MPI_COMM_NULL) {
        check_members(*comm);
        MPI_Comm_free(comm);
    }
}

static MPI_Comm join_halves(MPI_Comm *half)
{
    MPI_Comm both;

    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, half);
    MPI_Intercomm_create(*half, 0, MPI_COMM_WORLD, !(rank % 2), 7, &both);
    return both;
}

static void make_topologies(void)
{
    int next = (rank + 1) % size, previous = (rank + size - 1) % size, one = 1;
    MPI_Comm comm, grid;

    MPI_Cart_create(MPI_COMM_WORLD, 2, (int[]){2, 2}, (int[]){1, 0}, true, &grid);
    MPI_Cart_sub(grid, (int[]){0, 1}, &comm);
    check_and_free(&comm);
    check_and_free(&grid);
    MPI_Graph_create(MPI_COMM_WORLD, 4, (int[]){1, 2, 3, 4}, (int[]){1, 0, 3, 2}, false, &comm);
    check_and_free(&comm);
    MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &rank, &one, &next, &one, MPI_INFO_NULL, false, &comm);
    check_and_free(&comm);
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, &previous, &one, 1, &next, &one,
                                   MPI_INFO_NULL, false, &comm);
    check_and_free(&comm);
}

/* On 4 ranks it makes 47 allreduces. The job's first one is on 2 of them. */
SCENARIO(every_constructor)
{
    MPI_Comm comm, half, both;
    MPI_Group world, pair;

    CHECK(size == 4);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 2, (int[]){3, 1}, &pair);
    if (rank % 2) {
        MPI_Comm_create_group(MPI_COMM_WORLD, pair, 5, &comm);
        check_and_free(&comm);
    }
    MPI_Comm_create(MPI_COMM_WORLD, pair, &comm);
    check_and_free(&comm);
    MPI_Comm_split(MPI_COMM_WORLD, rank ? 1 : MPI_UNDEFINED, -rank, &comm);
    check_and_free(&comm);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm);
    check_and_free(&comm);
    MPI_Comm_dup_with_info(MPI_COMM_WORLD, MPI_INFO_NULL, &comm);
    check_members(comm);
    MPI_Comm_disconnect(&comm);
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    check_and_free(&comm);
    check_members(MPI_COMM_SELF);
    make_topologies();

    both = join_halves(&half);
    MPI_Intercomm_merge(both, rank % 2, &comm);
    check_and_free(&comm);
    MPI_Comm_free(&both), MPI_Comm_free(&half);
    MPI_Group_free(&pair), MPI_Group_free(&world);
}

/* Rank 1 makes each call only once rank 0 has returned from it. */
static void take_turn(bool before)
{
    if (rank == 0 && !before)
        MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
    if (rank == 1 && before)
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

SCENARIO(local_calls_wait_for_nobody)
{
    MPI_Request requests[2];
    MPI_Comm copies[2];
    int sum = 1;

    take_turn(true);
    MPI_Comm_idup(MPI_COMM_WORLD, &copies[0], &requests[0]);
#ifdef HAVE_MPI_4_CALLS
    MPI_Comm_idup_with_info(MPI_COMM_WORLD, MPI_INFO_NULL, &copies[1], &requests[1]);
#else
    MPI_Comm_idup(MPI_COMM_WORLD, &copies[1], &requests[1]);
#endif
    take_turn(false);
    check_members(MPI_COMM_WORLD);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    check_and_free(&copies[0]);

    take_turn(true);
    MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, copies[1], &requests[0]);
    MPI_Comm_free(&copies[1]);
    take_turn(false);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    CHECK(sum == size);
}

SCENARIO(calls_that_stay_with_mpi)
{
    MPI_Comm half, both = join_halves(&half), unseen;
    int sum = 0;

    MPI_Allreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, both);
    CHECK(sum == (size + rank % 2) / 2);
    MPI_Comm_free(&both), MPI_Comm_free(&half);

    /* It may get the handle of one that was just freed. */
    PMPI_Comm_dup(MPI_COMM_WORLD, &unseen);
    check_and_free(&unseen);
}

static void duplicate_and_free(int cycles)
{
    MPI_Request request;
    MPI_Comm comm;

    for (int cycle = 0; cycle < cycles; cycle++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        MPI_Ibarrier(comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        check_and_free(&comm);
    }
}

/* They may fill a small /dev/shm, in which MPI's messages then touch their first pages. */
SCENARIO(live_communicators)
{
    static MPI_Comm comms[1000];
    static char sent[64][2000], received[64][2000];
    MPI_Request requests[LENGTH_OF(sent)];

    for (int i = 0; i < LENGTH_OF(comms); i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
        check_members(comms[i]);
    }
    for (int i = 0; i < LENGTH_OF(sent); i++)
        MPI_Isend(sent[i], sizeof *sent, MPI_CHAR, (rank + 1) % size, i, *comms, &requests[i]);
    for (int i = 0; i < LENGTH_OF(sent); i++)
        MPI_Recv(received[i], sizeof *sent, MPI_CHAR, MPI_ANY_SOURCE, i, *comms, MPI_STATUS_IGNORE);
    MPI_Waitall(LENGTH_OF(requests), requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < LENGTH_OF(comms); i++)
        MPI_Comm_free(&comms[i]);
}

SCENARIO(many_communicators)
{
    enum { LIVE = 1000, CYCLES = 2000 };
    MPI_Comm *comms = allocate(LIVE, sizeof(MPI_Comm));

    for (int i = 0; i < LIVE; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
        check_members(comms[i]);
    }
    duplicate_and_free(CYCLES / 4);

    size_t before = mallinfo2().uordblks;
    duplicate_and_free(CYCLES);
    size_t after = mallinfo2().uordblks;
    CHECK_THAT(after < before + 32 * CYCLES, "the heap grew by %zu bytes", after - before);
    for (int i = 0; i < LIVE; i++)
        MPI_Comm_free(&comms[i]);
    free(comms);
}

static void *use_own_communicator(void *parent)
{
    for (int round = 0; round < 20; round++) {
        int data[] = {rank + round, -1, rank};
        MPI_Request request;
        MPI_Datatype ends;
        MPI_Comm comm;

        if (round % 2)
            MPI_Comm_dup(*(MPI_Comm *)parent, &comm);
        else
            MPI_Comm_split(*(MPI_Comm *)parent, 0, 0, &comm);
        MPI_Type_vector(2, 1, 2, MPI_INT, &ends);
        MPI_Type_commit(&ends);
        MPI_Ibcast(data, 1, ends, 1, comm, &request);
        MPI_Type_free(&ends);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(data[0] == 1 + round && data[1] == -1 && data[2] == 1);
        check_and_free(&comm);
    }
    return NULL;
}

SCENARIO_AT(threads, MPI_THREAD_MULTIPLE)
{
    pthread_t workers[3];
    MPI_Comm parents[LENGTH_OF(workers)];

    for (int i = 0; i < LENGTH_OF(workers); i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &parents[i]);
    for (int i = 0; i < LENGTH_OF(workers); i++)
        CHECK(pthread_create(&workers[i], NULL, use_own_communicator, &parents[i]) == 0);
    for (int i = 0; i < LENGTH_OF(workers); i++) {
        pthread_join(workers[i], NULL);
        MPI_Comm_free(&parents[i]);
    }
}

static int copies, deletions;

static int count_copy(MPI_Comm comm, int key, void *extra, void *in, void *out, int *keep)
{
    (void)comm, (void)key, (void)extra, (void)in, (void)out;
    copies++;
    *keep = false;
    return MPI_SUCCESS;
}

static int reduce_at_deletion(MPI_Comm comm, int key, void *value, void *extra)
{
    (void)comm, (void)key, (void)value, (void)extra;
    deletions++;
    check_members(MPI_COMM_WORLD);
    return MPI_SUCCESS;
}

/* The program's callbacks run as often as without Tutti, and an open receive catches nothing. */
SCENARIO(life_cycle)
{
    MPI_Request wildcard, forgotten;
    MPI_Comm comm;
    int key, arrived, data;

    MPI_Comm_create_keyval(count_copy, reduce_at_deletion, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    MPI_Comm_create_keyval(count_copy, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_WORLD, key, NULL);
    MPI_Irecv(&data, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &wildcard);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &comm);
    PERSISTENT(Barrier_init)(MPI_COMM_WORLD, MPI_INFO_NULL, &forgotten);
    MPI_Barrier(comm);
    MPI_Test(&wildcard, &arrived, MPI_STATUS_IGNORE);
    CHECK(!arrived);
    MPI_Cancel(&wildcard);
    MPI_Wait(&wildcard, MPI_STATUS_IGNORE);
    MPI_Finalize();
    CHECK(copies == 1 && deletions == 1);
}

static void reduce_and_finalize(void)
{
    MPI_Request request;

    check_members(MPI_COMM_WORLD);
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    MPI_Finalize();
}

/* As the destructor of a global object does, this handler runs after all that MPI_Init adds. */
SCENARIO_AT(finalize_at_exit, WITHOUT_INIT)
{
    CHECK(atexit(reduce_and_finalize) == 0);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    exit(EXIT_SUCCESS);
}

SCENARIO(one_allreduce)
{
    check_members(MPI_COMM_WORLD);
}

/* World rank 2 is late, as rank 0 of a communicator with an awkward name. */
SCENARIO(late_rank)
{
    double data[100] = {0};
    MPI_Comm comm;

    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &comm);
    MPI_Comm_set_name(comm, "a \"b\"\\\n%s\033[0m \xc3\xa9 \xff\xed\xa0");
    if (rank == 2)
        sleep_for(0.4);
    MPI_Allreduce(MPI_IN_PLACE, data, 100, MPI_DOUBLE, MPI_SUM, comm);
    MPI_Allreduce(MPI_IN_PLACE, data, 2, MPI_DOUBLE, MPI_SUM, comm);
    MPI_Comm_free(&comm);
    MPI_Bcast(data, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
}
