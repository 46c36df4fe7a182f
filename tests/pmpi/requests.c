/* Collectives' requests beside point-to-point ones, and progress while a rank is elsewhere. */
#include "program.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { RECEIVE, SUM, NOTHING, SEND, STARTED_MAX, INACTIVE, REQUEST_COUNT };
enum way { WAIT, TEST, STATUS, WAITALL, TESTALL, WAITANY, TESTANY, WAITSOME, TESTSOME, WAY_COUNT };

static void complete_one(enum way way, MPI_Request *request, MPI_Status *status)
{
    int done = way == WAIT;

    while (!done && way == STATUS)
        MPI_Request_get_status(*request, &done, status);
    if (done)
        MPI_Wait(request, status);
    while (!done)
        MPI_Test(request, &done, status);
}

/* Returns how many completed, or MPI_UNDEFINED once none is active. */
static int complete_a_few(enum way way, MPI_Request *requests, int *indices, MPI_Status *statuses)
{
    int count = 1;

    if (way == WAITANY)
        MPI_Waitany(REQUEST_COUNT, requests, indices, statuses);
    else if (way == TESTANY)
        MPI_Testany(REQUEST_COUNT, requests, indices, &count, statuses);
    else if (way == WAITSOME)
        MPI_Waitsome(REQUEST_COUNT, requests, &count, indices, statuses);
    else
        MPI_Testsome(REQUEST_COUNT, requests, &count, indices, statuses);
    CHECK(count != 0 || way == TESTANY || way == TESTSOME);
    return count == 1 && *indices == MPI_UNDEFINED ? MPI_UNDEFINED : count;
}

static void complete_all(enum way way, MPI_Request *requests, MPI_Status *statuses)
{
    int indices[REQUEST_COUNT], completions[REQUEST_COUNT] = {0}, count = 0;
    MPI_Status some[REQUEST_COUNT];

    if (way <= STATUS) {
        for (int i = 0; i < REQUEST_COUNT; i++)
            complete_one(way, &requests[i], &statuses[i]);
    } else if (way == WAITALL) {
        MPI_Waitall(REQUEST_COUNT, requests, statuses);
    } else if (way == TESTALL) {
        while (!count) {
            CHECK(requests[SUM] != MPI_REQUEST_NULL && requests[RECEIVE] != MPI_REQUEST_NULL);
            MPI_Testall(REQUEST_COUNT, requests, &count, statuses);
        }
    } else {
        while ((count = complete_a_few(way, requests, indices, some)) != MPI_UNDEFINED)
            for (int i = 0; i < count; i++)
                completions[indices[i]]++, statuses[indices[i]] = some[i];
        for (int i = 0; i < REQUEST_COUNT; i++)
            CHECK(completions[i] == (i != NOTHING && i != INACTIVE));
    }
}

SCENARIO(every_wait_call)
{
    int left = (rank + size - 1) % size, mine = 0, sum, most, received, cancelled;
    MPI_Request requests[REQUEST_COUNT] = {[NOTHING] = MPI_REQUEST_NULL};
    MPI_Status statuses[REQUEST_COUNT];

    PERSISTENT(Allreduce_init)
    (&mine, &most, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[STARTED_MAX]);
    PERSISTENT(Barrier_init)(MPI_COMM_WORLD, MPI_INFO_NULL, &requests[INACTIVE]);
#ifndef OPEN_MPI
    /* MPICH waits for ever for a persistent collective that was never started. */
    MPI_Start(&requests[INACTIVE]);
    MPI_Wait(&requests[INACTIVE], MPI_STATUS_IGNORE);
#endif
    MPI_Request persistent = requests[STARTED_MAX];

    for (int round = 0; round < 2 * WAY_COUNT; round++) {
        mine = rank + round;
        sum = most = received = -1;
        if (round % size == rank)
            sleep_for(0.003);
        MPI_Irecv(&received, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD,
                  &requests[RECEIVE]);
        MPI_Iallreduce(&mine, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &requests[SUM]);
        MPI_Isend(&mine, 1, MPI_INT, (rank + 1) % size, round, MPI_COMM_WORLD, &requests[SEND]);
        MPI_Start(&requests[STARTED_MAX]);
        complete_all(round % WAY_COUNT, requests, statuses);

        CHECK(sum == size * (size - 1) / 2 + size * round && most == size - 1 + round);
        CHECK(received == left + round);
        CHECK(statuses[RECEIVE].MPI_SOURCE == left && statuses[RECEIVE].MPI_TAG == round);
        CHECK(requests[SUM] == MPI_REQUEST_NULL && requests[STARTED_MAX] == persistent);
        MPI_Test_cancelled(&statuses[SUM], &cancelled);
        CHECK(!cancelled);
    }
    MPI_Request_free(&requests[STARTED_MAX]);
    MPI_Request_free(&requests[INACTIVE]);
}

/* Their communicator and datatype are freed before they first start. */
SCENARIO(persistent_in_any_order)
{
    enum { COUNT = 3 };
    int data[COUNT][3], ring[2] = {rank, -1};
    MPI_Request requests[COUNT + 2];
    MPI_Datatype ends;
    MPI_Comm comm;

    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Type_vector(2, 1, 2, MPI_INT, &ends);
    MPI_Type_commit(&ends);
    for (int i = 0; i < COUNT; i++)
        PERSISTENT(Bcast_init)(data[i], 1, ends, i % size, comm, MPI_INFO_NULL, &requests[i]);
    MPI_Send_init(&ring[0], 1, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD, &requests[COUNT]);
    MPI_Recv_init(&ring[1], 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &requests[COUNT + 1]);
    MPI_Type_free(&ends);
    MPI_Comm_free(&comm);

    for (int round = 0; round < 4; round++) {
        for (int i = 0; i < COUNT; i++)
            data[i][0] = data[i][1] = data[i][2] = 100 * round + 10 * i + rank;
        for (int i = 0; round > 0 && i < COUNT + 2; i++)
            MPI_Start(&requests[(i + rank * round) % (COUNT + 2)]);
        if (round == 0)
            MPI_Startall(COUNT + 2, requests);
        MPI_Waitall(COUNT + 2, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < COUNT; i++)
            CHECK(data[i][0] == 100 * round + 10 * i + i % size && data[i][2] == data[i][0] &&
                  data[i][1] == 100 * round + 10 * i + rank);
        CHECK(ring[1] == (rank + size - 1) % size);
    }
    for (int i = 0; i < COUNT + 2; i++)
        MPI_Request_free(&requests[i]);
}

SCENARIO(many_requests_at_once)
{
    enum { COUNT = 5000 };
    MPI_Request *requests = allocate(COUNT, sizeof(MPI_Request));
    int *sums = allocate(COUNT, sizeof *sums), done = 0;

    if (rank == 1)
        sleep_for(0.3);
    for (int i = 0; i < COUNT; i++) {
        sums[i] = i;
        MPI_Iallreduce(MPI_IN_PLACE, &sums[i], 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &requests[i]);
    }
    while (!done)
        MPI_Testall(COUNT, requests, &done, MPI_STATUSES_IGNORE);
    for (int i = 0; i < COUNT; i++)
        CHECK(sums[i] == i * size);
    free(requests), free(sums);
}

struct watched {
    MPI_Request request;
    int sum;
};

static void *watch_request(void *context)
{
    const struct watched *watched = context;

    for (int done = 0; !done;)
        MPI_Request_get_status(watched->request, &done, MPI_STATUS_IGNORE);
    CHECK(watched->sum == size);
    return NULL;
}

/* Unlike a wait or a test, this call may name one request on several threads at once. */
SCENARIO_AT(threads_ask_about_one_request, MPI_THREAD_MULTIPLE)
{
    struct watched watched;
    pthread_t other;

    PERSISTENT(Allreduce_init)
    (MPI_IN_PLACE, &watched.sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL,
     &watched.request);
    for (int round = 0; round < 10; round++) {
        if (round % size == rank)
            sleep_for(0.02);
        watched.sum = 1;
        MPI_Start(&watched.request);
        CHECK(pthread_create(&other, NULL, watch_request, &watched) == 0);
        watch_request(&watched);
        pthread_join(other, NULL);
        MPI_Wait(&watched.request, MPI_STATUS_IGNORE);
    }
    MPI_Request_free(&watched.request);
}

enum { LARGE = 4 << 20 };

/* Rank 0 gets its message only after rank 1's collective has finished. */
SCENARIO(advances_during_a_receive)
{
    int *data = allocate(LARGE, sizeof *data), token = 0;
    MPI_Request request;

    data[LARGE - 1] = 1;
    MPI_Iallreduce(MPI_IN_PLACE, data, LARGE, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    if (rank == 0)
        MPI_Recv(&token, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank == 1)
        MPI_Send(&token, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    CHECK(data[LARGE - 1] == size);
    free(data);
}

static void barrier_in_form(bool blocking)
{
    MPI_Request request = MPI_REQUEST_NULL;

    if (blocking)
        MPI_Barrier(MPI_COMM_WORLD);
    else
        MPI_Ibarrier(MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* The sender reaches the barrier only if the receiver's MPI advances while it waits there. */
static void send_before_a_barrier(void)
{
    int *data = allocate(LARGE, sizeof *data);

    for (int round = 0; round < 4; round++) {
        int receiver = round % 2;
        MPI_Request request = MPI_REQUEST_NULL;

        data[LARGE - 1] = rank + round;
        if (rank == receiver)
            MPI_Irecv(data, LARGE, MPI_INT, !receiver, 0, MPI_COMM_WORLD, &request);
        else if (rank == !receiver) {
            sleep_for(0.01);
            MPI_Ssend(data, LARGE, MPI_INT, receiver, 0, MPI_COMM_WORLD);
        }
        barrier_in_form(round < 2);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(rank != receiver || data[LARGE - 1] == !receiver + round);
    }
    free(data);
}

SCENARIO(mpi_advances_in_a_barrier)
{
    send_before_a_barrier();
}

SCENARIO_AT(mpi_advances_when_serialized, MPI_THREAD_SERIALIZED)
{
    send_before_a_barrier();
}

/* A strided message moves only while its sender's MPI does, and these barriers never wait. */
SCENARIO(mpi_advances_in_calls_that_do_not_wait)
{
    enum { ITEMS = 64 * 1024 };
    int *data = allocate(2 * (size_t)ITEMS, sizeof *data), unit;
    atomic_int *arrived;
    MPI_Aint bytes;
    MPI_Datatype strided;
    MPI_Request request;
    MPI_Win window;

    MPI_Win_allocate_shared(sizeof *arrived, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &arrived, &window);
    *arrived = 0;
    MPI_Win_shared_query(window, 0, &bytes, &unit, &arrived);
    MPI_Type_vector(ITEMS, 1, 2, MPI_INT, &strided);
    MPI_Type_commit(&strided);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        MPI_Isend(data, 1, strided, 1, 0, MPI_COMM_WORLD, &request);
        for (double limit = MPI_Wtime() + 20; !*arrived && MPI_Wtime() < limit;)
            MPI_Barrier(MPI_COMM_SELF);
        CHECK(*arrived);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else if (rank == 1) {
        MPI_Recv(data, 1, strided, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        *arrived = 1;
    }
    MPI_Type_free(&strided);
    MPI_Win_free(&window);
    free(data);
}

SCENARIO(lock_is_granted_in_a_barrier)
{
    int *exposed, gift = 42;
    MPI_Win window;

    MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &exposed, &window);
    *exposed = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1) {
        sleep_for(0.01);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
        MPI_Put(&gift, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
        MPI_Win_unlock(0, window);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, window);
    CHECK(*exposed == (rank == 0 ? gift : 0));
    MPI_Win_unlock(rank, window);
    MPI_Win_free(&window);
}
