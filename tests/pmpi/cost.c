/* What the interposer costs. Run it under tutti-run: each line times the MPI_* calls, which are
 * Tutti's, in turns with the PMPI_* calls, which are plain MPI's. */
#include "program.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

enum { TRIALS = 41, SHORT_TRIALS = 4001, WINDOW = 16 };

#define EITHER(name) (plain ? PMPI_##name : MPI_##name)

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static int trials = TRIALS;

static double median(double *values)
{
    qsort(values, trials, sizeof *values, by_value);
    return values[trials / 2];
}

static void compare(const char *name, void (*step)(bool plain), int steps)
{
    static double times[2][SHORT_TRIALS], ratios[SHORT_TRIALS];

    for (int trial = 0; trial < trials; trial++) {
        for (int turn = 0; turn < 2; turn++) {
            bool plain = (trial + turn) % 2;

            PMPI_Barrier(MPI_COMM_WORLD);
            double start = MPI_Wtime();
            for (int i = 0; i < steps; i++)
                step(plain);
            times[plain][trial] = (MPI_Wtime() - start) / steps * 1e6;
        }
        ratios[trial] = times[0][trial] / times[1][trial];
    }
    if (rank == 0)
        printf("%-44s Tutti %9.3f us  MPI %9.3f us  ratio %.3f\n", name, median(times[0]),
               median(times[1]), median(ratios));
}

static void use_and_free(MPI_Comm comm, bool plain)
{
    int sum = 1;

    EITHER(Allreduce)(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK(sum == size);
    MPI_Comm_free(&comm);
}

static void duplicate(bool plain)
{
    MPI_Comm comm;

    EITHER(Comm_dup)(MPI_COMM_WORLD, &comm);
    use_and_free(comm, plain);
}

static void split(bool plain)
{
    MPI_Comm comm;

    EITHER(Comm_split)(MPI_COMM_WORLD, 0, -rank, &comm);
    use_and_free(comm, plain);
}

SCENARIO(creation)
{
    compare("dup, allreduce, free", duplicate, 100);
    compare("split, allreduce, free", split, 100);
}

static void broadcast_new_type(bool plain)
{
    static double matrix[16];
    static int root;
    MPI_Datatype row;

    EITHER(Type_vector)(4, 1, 4, MPI_DOUBLE, &row);
    MPI_Type_commit(&row);
    EITHER(Bcast)(matrix, 1, row, root++ % size, MPI_COMM_WORLD);
    MPI_Type_free(&row);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI sets the signature */
static void add_ints(void *left, void *right, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < *count; i++)
        ((int *)right)[i] += ((const int *)left)[i];
}

static void reduce_with_new_op(bool plain)
{
    static int root;
    int one = 1, sum = size;
    MPI_Op op;

    MPI_Op_create(add_ints, 1, &op);
    EITHER(Reduce)(&one, &sum, 1, MPI_INT, op, root++ % size, MPI_COMM_WORLD);
    CHECK(sum == size);
    MPI_Op_free(&op);
}

/* ScaLAPACK makes its small calls in this way. */
SCENARIO(new_handles)
{
    compare("vector type, broadcast, free", broadcast_new_type, 1000);
    compare("op, reduce, free", reduce_with_new_op, 1000);
}

static MPI_Comm many[10000];

static void start_on_all(bool plain)
{
    static MPI_Request requests[LENGTH_OF(many)];
    static int sums[LENGTH_OF(many)];

    for (int step = 0; step < LENGTH_OF(many); step++) {
        int i = rank % 2 ? LENGTH_OF(many) - 1 - step : step;

        sums[i] = 1;
        EITHER(Iallreduce)(MPI_IN_PLACE, &sums[i], 1, MPI_INT, MPI_SUM, many[i], &requests[i]);
    }
    EITHER(Waitall)(LENGTH_OF(many), requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < LENGTH_OF(many); i++)
        CHECK(sums[i] == size);
}

SCENARIO(opposite_orders)
{
    for (int i = 0; i < LENGTH_OF(many); i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &many[i]);
    compare("a call on each of 10,000 communicators", start_on_all, 1);
}

static void exchange(bool plain, int messages)
{
    int peer = (rank ^ 1) < size ? rank ^ 1 : rank, data[WINDOW];
    MPI_Request requests[2 * WINDOW];

    for (int i = 0; i < messages; i++) {
        EITHER(Irecv)(&data[i], 1, MPI_INT, peer, i, MPI_COMM_WORLD, &requests[2 * i]);
        EITHER(Isend)(&rank, 1, MPI_INT, peer, i, MPI_COMM_WORLD, &requests[2 * i + 1]);
    }
    if (messages > 1) {
        EITHER(Waitall)(2 * messages, requests, MPI_STATUSES_IGNORE);
    } else {
        EITHER(Wait)(&requests[1], MPI_STATUS_IGNORE);
        EITHER(Wait)(&requests[0], MPI_STATUS_IGNORE);
    }
}

static void exchange_one(bool plain)
{
    exchange(plain, 1);
}

static void exchange_many(bool plain)
{
    exchange(plain, WINDOW);
}

static void ping_pong(bool plain)
{
    int peer = rank ^ 1, data = 0;

    for (int turn = 0; turn < 2 && peer < size; turn++) {
        if (turn == rank % 2)
            EITHER(Send)(&data, 1, MPI_INT, peer, 0, MPI_COMM_WORLD);
        else
            EITHER(Recv)(&data, 1, MPI_INT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

SCENARIO(messages)
{
    MPI_Request request;
    int done = 0;

    trials = SHORT_TRIALS; /* so that most of them escape other processes */
    compare("ping-pong", ping_pong, 100);
    compare("1 message each way, wait", exchange_one, 100);
    compare("16 messages each way, waitall", exchange_many, 10);
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    while (!done)
        MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
    compare("1 message, with a collective's request open", exchange_one, 100);
    compare("16 messages, with one open", exchange_many, 10);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* For callgrind, with and without tutti-run. The pauses let each message arrive, so nothing spins.
 */
SCENARIO(arrived_messages)
{
    MPI_Request requests[2];
    int peer = rank ^ 1, data = 0;

    for (int step = 0; step < 1000; step++) {
        MPI_Send(&rank, 1, MPI_INT, peer, 0, MPI_COMM_WORLD);
        sleep_for(rank == 0 ? 0.005 : 0);
        MPI_Recv(&data, 1, MPI_INT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Irecv(&data, 1, MPI_INT, peer, 1, MPI_COMM_WORLD, &requests[0]);
        MPI_Isend(&rank, 1, MPI_INT, peer, 1, MPI_COMM_WORLD, &requests[1]);
        sleep_for(rank == 0 ? 0.005 : 0);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
}

/* The use of /dev/shm is the whole host's, so nothing else should be running. */
static void show_memory(const char *when)
{
    struct statvfs shm;
    struct rusage usage;

    PMPI_Barrier(MPI_COMM_WORLD);
    CHECK(statvfs("/dev/shm", &shm) == 0 && getrusage(RUSAGE_SELF, &usage) == 0);
    if (rank == 0)
        printf("%-44s /dev/shm %7.1f MiB  peak memory of rank 0 %7.1f MiB\n", when,
               (double)((shm.f_blocks - shm.f_bfree) * shm.f_frsize) / (1 << 20),
               (double)usage.ru_maxrss / 1024);
}

SCENARIO(memory)
{
    static MPI_Comm comms[1000];

    show_memory("at the start");
    for (int i = 0; i < LENGTH_OF(comms); i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
        check_members(comms[i]);
    }
    show_memory("with 1,000 live communicators");
    for (int cycle = 1; cycle <= 100000; cycle++) {
        duplicate(false);
        if (cycle == 1000 || cycle == 100000)
            show_memory(cycle == 1000 ? "and after 1,000 cycles" : "and after 100,000 cycles");
    }
}

/* MPI's own start varies by more than Tutti adds, so it is kept out of the figure: after PMPI_Init,
 * Tutti starts in the first barrier. */
SCENARIO_AT(start_up, WITHOUT_INIT)
{
    PMPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    PMPI_Barrier(MPI_COMM_WORLD);

    double start = MPI_Wtime();
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        printf("Tutti's start and first barrier: %.1f ms\n", (MPI_Wtime() - start) * 1e3);
}
