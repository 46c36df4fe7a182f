/* Programs that hang, or that only seem to. A comment such as "site: name" marks a line that a test
 * expects in a message. */
#include "program.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int word;

static _Noreturn void stay_away(void)
{
    for (;;)
        sleep_for(100); /* site: away */
}

static _Noreturn void stay_busy_if(bool is_busy)
{
    if (!is_busy)
        stay_away();
    for (;; sleep_for(0.001))
        MPI_Barrier(MPI_COMM_SELF);
}

/* Tests set limits well below this. */
static double lateness(void)
{
    const char *seconds = getenv("LATE_SECONDS");

    return seconds ? strtod(seconds, NULL) : 0.6;
}

/* Whether the job's output is in the file that JOB_LOG names, and still lacks `text`. A rank that
 * is late until then does not depend on the host's speed. */
static bool log_lacks(const char *text)
{
    static char output[1 << 16];
    const char *path = getenv("JOB_LOG");
    FILE *file = path ? fopen(path, "r") : NULL;

    if (!file)
        return false;
    output[fread(output, 1, sizeof output - 1, file)] = '\0';
    fclose(file);
    return !strstr(output, text);
}

static void wait_for_message(const char *text)
{
    while (log_lacks(text))
        sleep_for(0.01);
}

static void last_rank_is_late(const char *awaited_message)
{
    MPI_Barrier(WORLD); /* site: before */
    if (rank == size - 1)
        wait_for_message(awaited_message);
}

/* Long enough for a loop to be sampled, and at least until Tutti has warned. */
static bool loop_goes_on(double start)
{
    return MPI_Wtime() < start + lateness() || log_lacks("tutti: ");
}

static void exchange_halos(void)
{
    MPI_Request requests[4];
    int halos[2];

    for (int side = 0; side < 2; side++) {
        int peer = (rank + (side ? 1 : size - 1)) % size;

        MPI_Irecv(&halos[side], 1, MPI_INT, peer, 5, WORLD, &requests[side]);
        MPI_Isend(&rank, 1, MPI_INT, peer, 5, WORLD, &requests[2 + side]);
    }
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE); /* site: waitall */
}

SCENARIO(late_for_messages)
{
    MPI_Request request;
    int last = size - 1, done = 0;

    last_rank_is_late("in MPI_Recv(source 1");
    if (rank < last)
        MPI_Recv(&word, 1, MPI_INT, rank + 1, 7, WORLD, IGNORE); /* site: chain */
    if (rank > 0)
        MPI_Send(&word, 1, MPI_INT, rank - 1, 7, WORLD);
    last_rank_is_late("in MPI_Waitall");
    exchange_halos();
    last_rank_is_late("in MPI_Probe");
    if (rank == 0) {
        MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, IGNORE); /* site: probe */
        MPI_Recv(&word, 1, MPI_INT, last, 0, WORLD, IGNORE);
    } else if (rank == last) {
        MPI_Send(&word, 1, MPI_INT, 0, 0, WORLD);
    }
    last_rank_is_late("in a loop");
    if (rank == 0) {
        MPI_Issend(&word, 1, MPI_INT, last, 3, WORLD, &request);
        while (!done) {
            MPI_Test(&request, &done, IGNORE); /* site: test */
            sleep_for(0.001);
        }
    } else if (rank == last) {
        MPI_Recv(&word, 1, MPI_INT, 0, 3, WORLD, IGNORE);
    }
}

SCENARIO(late_for_objects)
{
    char path[] = "/tmp/tutti-file-XXXXXX";
    MPI_Comm reversed, copy;
    MPI_File file;
    MPI_Win window;
    int *memory;

    last_rank_is_late("are in MPI_Comm_split");
    MPI_Comm_split(WORLD, 0, -rank, &reversed); /* site: split */
    last_rank_is_late("are in MPI_Comm_dup");
    MPI_Comm_dup(reversed, &copy); /* site: dup */
    CHECK(rank != 0 || close(mkstemp(path)) == 0);
    MPI_Bcast(path, sizeof path, MPI_CHAR, 0, WORLD);
    MPI_Comm_set_name(copy, "a\033[2J\n%s");
    last_rank_is_late("are in MPI_File_open");
    int mode = MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    CHECK(!MPI_File_open(copy, path, mode, MPI_INFO_NULL, &file)); /* site: open */
    MPI_File_close(&file);
    MPI_Win_allocate(4, 4, MPI_INFO_NULL, WORLD, &memory, &window); /* site: window */
    last_rank_is_late("are in MPI_Win_fence");
    MPI_Win_fence(0, window); /* site: fence */
    MPI_Win_free(&window);
}

SCENARIO(late_for_finalize)
{
    last_rank_is_late("are in MPI_Finalize");
    CHECK(MPI_Finalize() == MPI_SUCCESS); /* site: finalize */
}

SCENARIO(barrier_and_receive)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (rank == 2)
        MPI_Recv(&word, 1, MPI_INT, 0, 7, WORLD, IGNORE); /* site: stray_recv */
    else
        MPI_Barrier(WORLD); /* site: barrier */
    stay_away();
}

SCENARIO(cycle_of_sends)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Ssend(&word, 1, MPI_INT, (rank + 1) % size, 1, WORLD); /* site: ssend */
}

SCENARIO(skipped_split)
{
    MPI_Comm half;

    if (rank != 1)
        MPI_Comm_split(WORLD, rank % 2, 0, &half); /* site: skipped_split */
    MPI_Barrier(WORLD);                            /* site: after_split */
}

SCENARIO(skipped_barrier)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (rank != 1)
        MPI_Barrier(WORLD); /* site: skipped_barrier */
}

SCENARIO(cycle_of_probes)
{
    for (int found = 0; !found;) {
        MPI_Iprobe((rank + 1) % size, 2, WORLD, &found, IGNORE); /* site: iprobe */
        if (rank == 0)
            sched_yield();
        if (rank == 1)
            sleep_for(0.0001);
    }
}

/* The sends finish, so their tests succeed in every round. */
SCENARIO(tests_of_finished_sends)
{
    MPI_Request plain, persistent[2], queried, receive;

    MPI_Isend(&rank, 1, MPI_INT, !rank, 1, WORLD, &plain);
    MPI_Isend(&rank, 1, MPI_INT, !rank, 1, WORLD, &queried);
    for (int i = 0; i < 2; i++)
        MPI_Send_init(&rank, 1, MPI_INT, !rank, 1, WORLD, &persistent[i]);
    MPI_Startall(2, persistent);
    MPI_Irecv(&word, 1, MPI_INT, !rank, 2, WORLD, &receive);
    for (int sent, received = 0; !received; sleep_for(0.0001)) {
        MPI_Testall(1, &plain, &sent, MPI_STATUSES_IGNORE);
        MPI_Testall(1, &persistent[0], &sent, MPI_STATUSES_IGNORE);
        MPI_Test(&persistent[1], &sent, IGNORE);
        MPI_Request_get_status(queried, &sent, IGNORE);
        MPI_Testall(1, &receive, &received, MPI_STATUSES_IGNORE);
    }
}

/* Rank 0 waits for a second message from rank 1, and for requests of rank 2's that it has completed
 * in every way. Rank 2 keeps working. */
SCENARIO(wait_beside_a_busy_peer)
{
    enum { RECEIVES = 6 };
    MPI_Request requests[RECEIVES + 1], nowhere;
    int words[RECEIVES], index, is_shared = 1;

    for (int i = 0; i < RECEIVES; i++)
        if (rank == 0)
            MPI_Recv_init(&words[i], 1, MPI_INT, i == 0 ? 1 : 2, 6, WORLD, &requests[i]);
        else if (rank == (i == 0 ? 1 : 2))
            MPI_Send(&rank, 1, MPI_INT, 0, 6, WORLD);
    if (rank == 0) {
        MPI_Startall(RECEIVES, requests);
        for (word = 0; !word;)
            MPI_Testall(2, requests, &word, MPI_STATUSES_IGNORE);
        for (word = 0; !word;)
            MPI_Testany(3, requests, &index, &word, IGNORE);
        for (word = 0; !word;)
            MPI_Testsome(4, requests, &word, &index, MPI_STATUSES_IGNORE);
        MPI_Waitany(5, requests, &index, IGNORE);
        MPI_Waitsome(6, requests, &word, &index, MPI_STATUSES_IGNORE);
        MPI_Isend(&rank, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &nowhere);
        MPI_Isend(&rank, 1, MPI_INT, 2, 6, WORLD, &requests[RECEIVES]);
        is_shared = requests[RECEIVES] == nowhere;
    }
    MPI_Bcast(&is_shared, 1, MPI_INT, 0, WORLD);
    if (!is_shared)
        skip("this MPI gives each finished send a handle of its own");
    if (rank == 0) {
        MPI_Start(&requests[0]);
        MPI_Waitall(RECEIVES + 1, requests, MPI_STATUSES_IGNORE); /* site: beside_busy */
    }
    stay_busy_if(rank == 2);
}

/* Rank 2 skips the call, and rank 3, which keeps working, is not in the group. */
SCENARIO(skipped_create_group)
{
    MPI_Group everyone, three;
    MPI_Comm made;

    MPI_Comm_group(WORLD, &everyone);
    MPI_Group_excl(everyone, 1, (int[]){3}, &three);
    if (rank < 2)
        MPI_Comm_create_group(WORLD, three, 0, &made); /* site: create_group */
    if (rank == 2)
        MPI_Recv(&word, 1, MPI_INT, 0, 7, WORLD, IGNORE);
    stay_busy_if(rank == 3);
}

SCENARIO(late_on_a_copy)
{
    MPI_Comm copy;

    MPI_Comm_dup(WORLD, &copy);
    if (rank == size - 1)
        wait_for_message("keeps waiting");
    MPI_Barrier(copy);
}

/* Rank 0 makes one kind of call that does not block, while rank 1 waits for it. */
SCENARIO(only_starts_transfers)
{
    MPI_Request stop, send;
    MPI_Win window;
    int *memory;

    MPI_Win_allocate(4, 4, MPI_INFO_NULL, WORLD, &memory, &window);
    MPI_Win_fence(0, window);
    for (double end = MPI_Wtime() + lateness(); rank == 0 && MPI_Wtime() < end; sleep_for(0.01))
        MPI_Accumulate(&rank, 1, MPI_INT, 1, 0, 1, MPI_INT, MPI_SUM, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    if (rank == 0) {
        /* Its tests wait for rank 1, which makes no call. */
        MPI_Irecv(&word, 1, MPI_INT, 1, 0, WORLD, &stop);
        for (int done = 0; !done; sleep_for(0.002)) {
            MPI_Isend(NULL, 0, MPI_INT, MPI_PROC_NULL, 1, WORLD, &send);
            MPI_Request_free(&send);
            MPI_Test(&stop, &done, IGNORE);
        }
    } else {
        sleep_for(lateness());
        MPI_Send(&rank, 1, MPI_INT, 0, 0, WORLD);
    }
}

/* Every process of the job is suspended for longer than the tests' timeout, as a batch system may
 * do it. Rank 0 was waiting then. */
SCENARIO(whole_job_is_suspended)
{
    int pids[2] = {getpid(), getpid()};

    MPI_Bcast(pids, 1, MPI_INT, 0, WORLD);
    if (rank == 1) {
        char command[128];

        sleep_for(0.1);
        snprintf(command, sizeof command, "kill -STOP %d %d; sleep %g; kill -CONT %d %d", pids[0],
                 pids[1], lateness(), pids[0], pids[1]);
        CHECK(system(command) == 0); /* NOLINT(cert-env33-c) */
        sleep_for(lateness() / 10);
    }
    MPI_Barrier(WORLD);
}

SCENARIO(stopped_rank)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Barrier(WORLD);
    if (rank == 0)
        raise(SIGSTOP);
    MPI_Recv(&word, 1, MPI_INT, rank - 1, 0, WORLD, IGNORE); /* site: behind_stopped */
}

static void *receive_from_peer(void *unused)
{
    MPI_Recv(&word, 1, MPI_INT, !rank, 9, WORLD, IGNORE); /* site: thread */
    return unused;
}

SCENARIO_AT(threads_in_a_cycle, MPI_THREAD_MULTIPLE)
{
    pthread_t thread;

    CHECK(pthread_create(&thread, NULL, receive_from_peer, NULL) == 0);
    pthread_join(thread, NULL);
}

SCENARIO(group_outside_the_parent)
{
    MPI_Comm made;
    MPI_Group everyone;

    MPI_Comm_group(WORLD, &everyone);
    if (rank == 0)
        MPI_Comm_create(MPI_COMM_SELF, everyone, &made); /* site: create */
}

SCENARIO(wait_behind_the_wrappers)
{
    MPI_Request request;

    MPI_Ibarrier(WORLD, &request);
    PMPI_Wait(&request, IGNORE);
}

SCENARIO(mismatch_in_a_part)
{
    MPI_Comm part;
    int words[2] = {0};

    MPI_Comm_split(WORLD, rank > 0, 0, &part);
    MPI_Comm_set_errhandler(part, MPI_ERRORS_RETURN);
    /* Checking for the error also keeps a compiler from merging the two calls. */
    if (rank == 2)
        CHECK(MPI_Allreduce(MPI_IN_PLACE, words, 2, MPI_INT, MPI_SUM, part)); /* site: two_words */
    else
        MPI_Allreduce(MPI_IN_PLACE, words, 1, MPI_INT, MPI_SUM, part); /* site: one_word */
    MPI_Barrier(WORLD);
}

/* It prints rank 0's process ID, and goes on once a file named `go` exists. */
SCENARIO(held_by_last_rank)
{
    if (rank == 0)
        printf("pid %d\n", getpid());
    fflush(stdout);
    while (rank == size - 1 && access("go", F_OK) != 0)
        CHECK(usleep(20000) == 0); /* site: held */
    MPI_Barrier(WORLD);            /* site: held_barrier */
}

/* Rank 0 serves, rank 1 waits for rank 0, and any rank past 3 finalizes, while 2 and 3 talk. */
SCENARIO(server_waits_while_others_work)
{
    double end = MPI_Wtime() + 4 * lateness();

    for (int more = rank == 2 || rank == 3; more;) {
        more = MPI_Wtime() < end;
        sleep_for(0.01);
        if (rank == 2)
            MPI_Ssend(&more, 1, MPI_INT, 3, 0, WORLD);
        else
            MPI_Recv(&more, 1, MPI_INT, 2, 0, WORLD, IGNORE);
    }
    if (rank == 3)
        MPI_Send(&word, 1, MPI_INT, 0, 0, WORLD);
    if (rank <= 1)
        MPI_Recv(&word, 1, MPI_INT, rank == 0 ? 3 : 0, 0, WORLD, IGNORE);
    if (rank == 0)
        MPI_Send(&word, 1, MPI_INT, 1, 0, WORLD);
}

SCENARIO(tests_between_computing)
{
    MPI_Request request;
    int done = 0;

    MPI_Irecv(&word, 1, MPI_INT, !rank, 0, WORLD, &request);
    for (double end = MPI_Wtime() + 4 * lateness(); MPI_Wtime() < end;) {
        for (double pause = MPI_Wtime() + 0.002; MPI_Wtime() < pause;)
            ;
        MPI_Test(&request, &done, IGNORE);
    }
    MPI_Send(&rank, 1, MPI_INT, !rank, 0, WORLD);
    MPI_Wait(&request, IGNORE);
}

/* Rank 0 probes for a message that never comes while it reads, and rank 1 waits for the result. */
SCENARIO(probes_between_reads)
{
    static char block[1 << 16];
    int file = open("/dev/zero", O_RDONLY), found;

    for (double start = MPI_Wtime(); rank == 0 && loop_goes_on(start);) {
        CHECK(read(file, block, sizeof block) > 0);
        MPI_Iprobe(MPI_ANY_SOURCE, 5, WORLD, &found, IGNORE);
    }
    close(file);
    if (rank == 0)
        MPI_Send(&word, 1, MPI_INT, 1, 0, WORLD);
    else
        MPI_Recv(&word, 1, MPI_INT, 0, 0, WORLD, IGNORE);
}

/* An empty C++ vector gives such an array. */
SCENARIO(tests_of_no_requests)
{
    int done;

    MPI_Barrier(WORLD);
    for (double start = MPI_Wtime(); rank == 0 && loop_goes_on(start); sleep_for(0.0001))
        MPI_Testsome(0, NULL, &done, NULL, MPI_STATUSES_IGNORE);
    MPI_Barrier(WORLD);
}

/* The others wait for a flag in shared memory, and probe only so that MPI makes progress. */
SCENARIO(probes_for_progress)
{
    MPI_Win window;
    MPI_Aint bytes;
    volatile int *flag;
    int unit, found;

    MPI_Win_allocate_shared(sizeof *flag, 1, MPI_INFO_NULL, WORLD, &flag, &window);
    *flag = 0;
    MPI_Win_shared_query(window, size - 1, &bytes, &unit, &flag);
    last_rank_is_late("tutti: ");
    if (rank == size - 1) {
        sleep_for(lateness() / 2);
        *flag = 1;
    }
    while (!*flag) {
        MPI_Iprobe(rank == 0 ? MPI_ANY_SOURCE : rank, 0, rank == 0 ? MPI_COMM_SELF : WORLD, &found,
                   IGNORE);
        sleep_for(0.0001);
    }
    MPI_Win_free(&window);
}

/* Every thread that has called MPI waits, but the main threads will send. The program's name is
 * like those of Tutti's threads. */
SCENARIO_AT(listeners_beside_computing, MPI_THREAD_MULTIPLE)
{
    pthread_t thread;

    CHECK(pthread_setname_np(pthread_self(), "tutti-example") == 0);
    CHECK(pthread_create(&thread, NULL, receive_from_peer, NULL) == 0);
    sleep_for(lateness());
    wait_for_message("tutti: ");
    MPI_Send(&rank, 1, MPI_INT, !rank, 9, WORLD);
    pthread_join(thread, NULL);
}

/* Only the last rank is ever late, by 0.1 s for each of four calls. */
SCENARIO(one_rank_is_slow)
{
    MPI_Request request;
    MPI_Comm copy;

    MPI_Comm_dup(WORLD, &copy); /* site: unnamed */
    for (int step = 0; step < 2; step++) {
        sleep_for(rank == size - 1 ? 0.1 : 0);
        MPI_Allreduce(MPI_IN_PLACE, &word, 1, MPI_INT, MPI_SUM, copy); /* site: slow_allreduce */
        sleep_for(rank == size - 1 ? 0.1 : 0);
        MPI_Iallreduce(MPI_IN_PLACE, &word, 1, MPI_INT, MPI_SUM, WORLD, &request);
        MPI_Wait(&request, IGNORE);
    }
    sleep_for(rank == size - 1 ? 0.1 : 0);
    exchange_halos();
}
