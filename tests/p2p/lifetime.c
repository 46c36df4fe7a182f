/* Programs that end in unusual ways, on the interposer or on the C API. */
#include "../pmpi/program.h"
#include "tutti_mpi.h"
#include "tutti_private.h"

#include <dirent.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { COUNT = 1 << 20 };

static int count_threads(void)
{
    DIR *tasks = opendir("/proc/self/task");
    int count = 0;

    CHECK(tasks);
    for (const struct dirent *entry = NULL; (entry = readdir(tasks));)
        count += entry->d_name[0] != '.';
    closedir(tasks);
    return count;
}

/* Rank 0 does not drive its call until rank 1 has finished, so only the progress thread can. */
static void reduce_in_the_background(tutti_comm *comm)
{
    int *data = allocate(COUNT, sizeof *data);
    MPI_Request request;
    tutti_work *work = NULL;

    data[COUNT - 1] = 1;
    if (comm)
        CHECK(tutti_allreduce(TUTTI_IN_PLACE, data, COUNT, TUTTI_INT32, TUTTI_SUM, comm,
                              TUTTI_NO_STREAM, &work) == TUTTI_OK);
    else
        MPI_Iallreduce(MPI_IN_PLACE, data, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    if (rank == 0)
        PMPI_Recv(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (comm)
        CHECK(tutti_work_wait(work, TUTTI_KEEP_TIMEOUT) == TUTTI_OK &&
              tutti_work_free(work) == TUTTI_OK);
    else
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank == 1)
        PMPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
    CHECK(data[COUNT - 1] == size);
    free(data);
}

static tutti_comm *own_comm;

/* With USE_C_API set, the calls go to the C API instead of MPI. */
static void start(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (getenv("USE_C_API"))
        CHECK(tutti_comm_from_mpi(MPI_COMM_WORLD, NULL, &own_comm) == TUTTI_OK);
    reduce_in_the_background(own_comm);
}

static void finish(void)
{
    reduce_in_the_background(own_comm);
    if (own_comm)
        CHECK(tutti_comm_destroy(own_comm) == TUTTI_OK);
    MPI_Finalize();
    printf("rank %d has finished\n", rank);
}

SCENARIO_AT(main_thread_ends_first, WITHOUT_INIT)
{
    start();
    finish();
    /* A thread that has been joined may stay listed for a moment. */
    for (int tries = 0; !own_comm && count_threads() > 1; tries++) {
        CHECK_THAT(tries < 200, "%d threads are left after MPI_Finalize", count_threads());
        sleep_for(0.01);
    }
    pthread_exit(NULL);
}

/* The message is too large to be sent eagerly, and rank 1 never posts its receive. */
SCENARIO(main_thread_ends_after_an_abandoned_send)
{
    int *data = allocate(COUNT, sizeof *data);
    tutti_comm *comm = NULL;
    tutti_work *work = NULL;

    CHECK(tutti_comm_from_mpi(MPI_COMM_WORLD, NULL, &comm) == TUTTI_OK);
    if (rank == 0)
        CHECK(tutti_send(data, COUNT, TUTTI_INT32, 1, comm, TUTTI_NO_STREAM, &work) == TUTTI_OK);
    MPI_Finalize();
    printf("rank %d has finished\n", rank);
    pthread_exit(NULL);
}

SCENARIO_AT(finish_in_an_exit_handler, WITHOUT_INIT)
{
    CHECK(atexit(finish) == 0);
    start();
    exit(0);
}

static bool finishes_in_destructor;

__attribute__((destructor)) static void finish_if_asked(void)
{
    if (finishes_in_destructor)
        finish();
}

SCENARIO_AT(finish_in_a_destructor, WITHOUT_INIT)
{
    finishes_in_destructor = true;
    start();
    exit(0);
}

/* The progress thread ends between the rounds, and has to restart. The handles are tested in a way
 * that advances nothing. */
SCENARIO_AT(main_thread_ends_without_mpi, WITHOUT_INIT)
{
    int *data = allocate(2 * (size_t)COUNT, sizeof *data);
    tutti_comm *comms[2];
    tutti_work *works[2];

    CHECK(tutti_comm_init_all(2, NULL, NULL, comms) == TUTTI_OK);
    for (int round = 0; round < 2; round++) {
        while (count_threads() > 1)
            sleep_for(0.01);
        for (size_t own = 0; own < 2; own++)
            CHECK(tutti_allreduce(TUTTI_IN_PLACE, data + own * COUNT, COUNT, TUTTI_INT32, TUTTI_SUM,
                                  comms[own], TUTTI_NO_STREAM, &works[own]) == TUTTI_OK);
        for (int own = 0; own < 2; own++) {
            while (!tutti_private_work_is_done(works[own]))
                sleep_for(0.001);
            CHECK(tutti_work_free(works[own]) == TUTTI_OK);
        }
    }
    free(data);
    puts("rank 0 has finished");
    pthread_exit(NULL);
}

/* The child lives until rank 0, or mpirun, has ended. Rank 1 has both accepted and made connections
 * since the set-up. */
static void die_and_leave_a_child(bool runs_a_program)
{
    int *data = allocate(2 * (size_t)size, sizeof *data), watched = getpid();
    char command[128];
    pid_t child = 0;

    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Bcast(&watched, 1, MPI_INT, 0, MPI_COMM_WORLD);
    MPI_Alltoall(data, 1, MPI_INT, data + size, 1, MPI_INT, MPI_COMM_WORLD);
    snprintf(command, sizeof command,
             "exec >&- 2>&-; for i in $(seq 100); do kill -0 %d || exit; sleep 0.1; done", watched);
    if (rank == 1 && runs_a_program) {
        CHECK(posix_spawnp(&child, "sh", NULL, NULL, (char *[]){"sh", "-c", command, NULL},
                           environ) == 0);
    } else if (rank == 1 && fork() == 0) {
        close(STDOUT_FILENO);
        close(STDERR_FILENO);
        for (int tries = 0; tries < 100 && kill(watched, 0) == 0; tries++)
            sleep_for(0.1);
        _exit(0);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1)
        raise(SIGKILL);

    double started = MPI_Wtime();
    CHECK(MPI_Barrier(MPI_COMM_WORLD) != MPI_SUCCESS);
    CHECK_THAT(MPI_Wtime() < started + 5, "the death was seen after %.1f s", MPI_Wtime() - started);
    printf("rank %d has seen the death in time\n", rank);
    fflush(stdout);
    _exit(0);
}

SCENARIO(rank_dies_after_starting_a_program)
{
    die_and_leave_a_child(true);
}

SCENARIO(rank_dies_after_forking)
{
    die_and_leave_a_child(false);
}
