/* What else a program may do around its collectives: files, processes and signals. */
#include "program.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

/* An MPI's own I/O layer calls some functions by their MPI_ names, and others by PMPI_ names. */
SCENARIO(collective_file_access)
{
    enum { COUNT = 1000 };
    char path[] = "/tmp/tutti-file-XXXXXX";
    int written[COUNT], read_back[COUNT];
    MPI_Datatype every_nth;
    MPI_File file;

    CHECK(rank != 0 || close(mkstemp(path)) == 0);
    MPI_Bcast(path, sizeof path, MPI_CHAR, 0, MPI_COMM_WORLD);
    for (int i = 0; i < COUNT; i++)
        written[i] = i * size + rank;
    MPI_Type_create_resized(MPI_INT, 0, size * (MPI_Aint)sizeof(int), &every_nth);
    MPI_Type_commit(&every_nth);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                  &file);
    MPI_File_set_view(file, rank * (MPI_Offset)sizeof(int), MPI_INT, every_nth, "native",
                      MPI_INFO_NULL);
    MPI_File_write_all(file, written, COUNT, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    MPI_File_read_all(file, read_back, COUNT, MPI_INT, MPI_STATUS_IGNORE);
    for (int i = 0; i < COUNT; i++)
        CHECK(read_back[i] == i);
    MPI_File_close(&file);
    MPI_Type_free(&every_nth);
}

/* The child runs Tutti's exit handlers, while a collective of its parent is under way. */
SCENARIO(child_process)
{
    MPI_Request request;
    int sum = 1, status;

    if (rank != 0)
        sleep_for(0.3);
    MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);

    pid_t child = fork();
    if (child == 0)
        exit(5);
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 5);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(sum == size);
    check_members(MPI_COMM_WORLD);
}

static volatile sig_atomic_t ticks;

static void tick(int number)
{
    (void)number;
    ticks++;
}

/* As under a sampling profiler, whose handler does not restart system calls. */
SCENARIO(timer_signals)
{
    enum { COUNT = 1 << 20 };
    int *data = allocate(COUNT, sizeof *data);
    MPI_Comm comm;

    CHECK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick}, NULL) == 0);
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL) == 0);
    for (int round = 0, fewest = 0; fewest < 100; round++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        data[COUNT - 1] = rank + round;
        MPI_Bcast(data, COUNT, MPI_INT, round % size, comm);
        CHECK(data[COUNT - 1] == round % size + round);
        MPI_Comm_free(&comm);
        fewest = ticks;
        MPI_Allreduce(MPI_IN_PLACE, &fewest, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    }
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL) == 0);
    free(data);
}

/* The spawned process runs this scenario too, without Tutti. */
SCENARIO(spawned_process)
{
    char *arguments[] = {"-u", "LD_PRELOAD", realpath("/proc/self/exe", NULL), "spawned_process",
                         NULL};
    MPI_Comm others, all, copy;
    int sum = 1, count;

    MPI_Comm_get_parent(&others);
    bool is_child = others != MPI_COMM_NULL;
    if (!is_child)
        MPI_Comm_spawn("env", arguments, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &others,
                       MPI_ERRCODES_IGNORE);
    MPI_Intercomm_merge(others, is_child, &all);
    MPI_Comm_dup(all, &copy);
    MPI_Comm_size(copy, &count);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, copy);
    CHECK(sum == count && count > size);
    check_members(MPI_COMM_WORLD);
    MPI_Comm_free(&copy), MPI_Comm_free(&all);
    MPI_Comm_disconnect(&others);
    free(arguments[2]);
}
