/* Deadlines, and what a stall's message says. Rank 2 is the one that is late. */
#include "call.h"
#include "process.h"
#include "suites.h"

#include <glob.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tutti_mpi.h>
#include <unistd.h>

enum { LATE = 2 };
static const double short_time = 0.4;
static const struct trial small = {.collective = ALLREDUCE, .count = 4};

/* The lines from "missing:" on name rank 2, with its host and last call, and no other rank. */
static void expect_blame(const char *message, const char *last_call)
{
    const char *missing = strstr(message, "missing: rank 2 ");

    expect(missing && !strstr(missing + strlen("missing: rank"), "rank") &&
               strstr(missing, "host") && strstr(missing, last_call),
           "this should blame rank 2 alone, whose last call was a %s: %s", last_call, message);
}

static long number_after(const char *text, const char *words)
{
    const char *place = strstr(text, words);

    return place ? strtol(place + strlen(words), NULL, 10) : -1;
}

static void time_out_without_rank_two(struct trial trial)
{
    tutti_options options = {sizeof options, 0, "the solver"};
    tutti_comm *comm;
    tutti_work *work;
    char name[40];

    MUST(tutti_comm_from_mpi(MPI_COMM_WORLD, &options, &comm));
    expect_usable(comm);
    run_trial((struct trial){.collective = BROADCAST, .count = 1}, comm);
    struct call *call = call_prepare(trial, comm);
    meet();
    if (job.rank != LATE) {
        double start = now();

        MUST(call_start(call, &work));
        EXPECT_STATUS(tutti_work_wait(work, short_time), TUTTI_ERR_TIMEOUT, "the solver");
        expect_within(start, short_time + 1, "a timeout");
        expect_blame(tutti_last_error(), "broadcast");
        snprintf(name, sizeof name, "%s #", collective_name(trial.collective));
        long number = number_after(tutti_last_error(), name);
        expect(number >= 3 && number == number_after(tutti_last_error(), "broadcast #") + 1,
               "the calls are numbered wrongly in: %s", tutti_last_error());
        MUST(tutti_work_free(work));
        buffer_store(&call->recv.buffer);
    }
    meet();
    /* Its coming now must write to nobody's buffer. */
    if (job.rank == LATE)
        expect_to_fail(comm, TUTTI_ERR_TIMEOUT, 1);
    EXPECT_STATUS(call_start(call, NULL), TUTTI_ERR_TIMEOUT, NULL);
    meet();
    call_expect_untouched(call);
    call_release(call);
    MUST(tutti_comm_destroy(comm));
}

static void timeout_names_the_missing_rank(void)
{
    time_out_without_rank_two(small);
    time_out_without_rank_two((struct trial){.collective = ALLREDUCE, .count = 200000});
    time_out_without_rank_two((struct trial){.collective = ALLTOALLV, .count = 30000});
    time_out_without_rank_two((struct trial){.collective = BARRIER});
    expect_usable(world());
}

/* All ranks but the late one make a blocking call, which times out. */
static void expect_blocking_timeout(tutti_comm *comm)
{
    struct call *call = call_prepare(small, comm);
    double start = now();

    meet();
    if (job.rank != LATE) {
        EXPECT_STATUS(call_start(call, NULL), TUTTI_ERR_TIMEOUT, "missing: rank 2");
        expect(now() - start >= short_time, "the timeout came after %.3f s", now() - start);
        expect_within(start, short_time + 1, "a timeout");
    }
    meet();
    call_release(call);
    MUST(tutti_comm_destroy(comm));
}

static void dup_inherits_the_timeout(void)
{
    tutti_comm *parent = world_with_timeout(short_time), *copy;

    meet();
    MUST(tutti_comm_dup(parent, &copy));
    expect_blocking_timeout(copy);
    EXPECT_STATUS(tutti_comm_status(parent), TUTTI_OK, NULL);
    MUST(tutti_comm_destroy(parent));
}

static void come_late(double seconds)
{
    meet();
    if (job.rank == LATE)
        pause_for(seconds);
}

static void wait_lengthens_the_deadline(void)
{
    const double waits[] = {30, INFINITY};
    tutti_comm *comm = world_with_timeout(short_time);

    for (size_t i = 0; i < LENGTH_OF(waits); i++) {
        come_late(1.5 * short_time);
        struct pending pending = start_trial(small, comm);
        MUST(tutti_work_wait(pending.work, waits[i]));
        finish_trial(pending);
    }
    MUST(tutti_comm_destroy(comm));
}

/* Only rank 0 gives a timeout, and the others learn of it. */
static void wait_shortens_the_deadline(void)
{
    tutti_comm *comm = world_with_timeout(60);
    double start = now();

    if (job.rank != LATE) {
        struct pending pending = start_trial(small, comm);

        EXPECT_STATUS(tutti_work_wait(pending.work, job.rank == 0 ? 0.1 : TUTTI_KEEP_TIMEOUT),
                      TUTTI_ERR_TIMEOUT, "missing:");
        expect_within(start, 1.1, "a shortened wait");
        MUST(tutti_work_free(pending.work));
        call_release(pending.call);
    }
    meet();
    MUST(tutti_comm_destroy(comm));
}

/* The ranks that started the work sit in MPI, and the late one watches the communicator. */
static void deadline_fires_when_nobody_waits(void)
{
    tutti_comm *comm = world_with_timeout(short_time);
    struct pending pending = {0};
    bool done = false;

    if (job.rank == LATE)
        expect_to_fail(comm, TUTTI_ERR_TIMEOUT, short_time + 1);
    else
        pending = start_trial(small, comm);
    meet();
    if (pending.call) {
        EXPECT_STATUS(tutti_work_wait(pending.work, INFINITY), TUTTI_ERR_TIMEOUT, NULL);
        EXPECT_STATUS(tutti_work_test(pending.work, &done), TUTTI_ERR_TIMEOUT, NULL);
        expect(done, "work that has failed is not done");
        MUST(tutti_work_free(pending.work));
        call_release(pending.call);
    }
    MUST(tutti_comm_destroy(comm));
}

/* The ranks that only send are done, and gone from the communicator, long before the deadline. */
static void ranks_that_finished_and_left_are_not_blamed(void)
{
    tutti_comm *comm = world_with_timeout(0);

    expect_usable(comm);
    struct call *call = call_prepare((struct trial){.collective = GATHER, .count = 1}, comm);
    if (job.rank != 0 && job.rank != LATE)
        MUST(call_start(call, NULL));
    if (job.rank != 0)
        MUST(tutti_comm_destroy(comm));
    meet();
    if (job.rank == 0) {
        tutti_work *work;

        MUST(call_start(call, &work));
        EXPECT_STATUS(tutti_work_wait(work, short_time), TUTTI_ERR_TIMEOUT, "destroyed");
        expect_blame(tutti_last_error(), "allreduce");
        MUST(tutti_work_free(work));
        MUST(tutti_comm_destroy(comm));
    }
    call_release(call);
}

/* With no timeout, rank 1 waits for a message and the others in a collective. */
static void rank_that_destroyed_the_communicator_is_lost(void)
{
    tutti_comm *comms[] = {world_with_timeout(0), world_with_timeout(0)};
    double start = now();
    int32_t value;

    if (job.rank == 1)
        EXPECT_STATUS(tutti_recv(&value, 1, TUTTI_INT32, LATE, comms[1], TUTTI_NO_STREAM, NULL),
                      TUTTI_ERR_PEER_LOST, "lost: rank 2 ");
    else if (job.rank != LATE)
        EXPECT_STATUS(tutti_barrier(comms[0], TUTTI_NO_STREAM, NULL), TUTTI_ERR_PEER_LOST,
                      "lost: rank 2 ");
    expect_within(start, 4, "noticing a rank that has left");
    if (job.rank != LATE)
        meet();
    for (size_t i = 0; i < LENGTH_OF(comms); i++)
        MUST(tutti_comm_destroy(comms[i]));
    if (job.rank == LATE)
        meet();
}

/* One operation finishes, and each has a handle of its own besides the group's. */
static void expiry_fails_every_communicator_of_a_group(void)
{
    tutti_comm *comms[] = {world_with_timeout(0), world_with_timeout(0)};

    if (job.rank == 0) {
        tutti_work *works[2], *whole;

        MUST(tutti_group_start());
        for (int i = 0; i < 2; i++)
            MUST(tutti_barrier(comms[i], TUTTI_NO_STREAM, &works[i]));
        MUST(tutti_group_end(&whole));
        MUST(tutti_work_wait(works[0], TUTTI_KEEP_TIMEOUT));
        meet();
        EXPECT_STATUS(tutti_work_wait(whole, 0.05), TUTTI_ERR_TIMEOUT, "missing:");
        for (int i = 0; i < 2; i++)
            MUST(tutti_work_free(works[i]));
        MUST(tutti_work_free(whole));
    } else {
        MUST(tutti_barrier(comms[0], TUTTI_NO_STREAM, NULL));
        meet();
    }
    for (int i = 0; i < 2; i++) {
        expect_to_fail(comms[i], TUTTI_ERR_TIMEOUT, 1);
        MUST(tutti_comm_destroy(comms[i]));
    }
}

static void receive_names_its_sender(void)
{
    tutti_comm *comm = world_with_timeout(short_time);
    int32_t value;

    if (job.rank == 0)
        EXPECT_STATUS(tutti_recv(&value, 1, TUTTI_INT32, LATE, comm, TUTTI_NO_STREAM, NULL),
                      TUTTI_ERR_TIMEOUT, "missing: rank 2");
    meet();
    MUST(tutti_comm_destroy(comm));
}

/* A rank that cannot even answer is a stall too, and is not lost. */
static void stopped_rank_is_named(void)
{
    tutti_comm *comm = world_with_timeout(0);

    expect_usable(comm);
    meet();
    if (job.rank == LATE) {
        stop_self(0, 2);
        pause_for(0.1);
    } else {
        struct pending pending = start_trial(small, comm);

        EXPECT_STATUS(tutti_work_wait(pending.work, short_time), TUTTI_ERR_TIMEOUT,
                      "missing: rank 2");
        MUST(tutti_work_free(pending.work));
        call_release(pending.call);
    }
    meet();
    MUST(tutti_comm_destroy(comm));
    expect_usable(world());
}

/* A batch system may suspend every rank for longer than the timeout. Rank 0's first call has been
 * waiting by then, and its second has only just been made. */
static void suspension_of_the_job_is_no_stall(void)
{
    tutti_comm *comms[] = {world_with_timeout(2), world_with_timeout(2)};
    struct pending pending[LENGTH_OF(comms)] = {0};

    meet();
    if (job.rank == 0)
        pending[0] = start_trial(small, comms[0]);
    pause_for(0.1);
    if (job.rank == 0)
        pending[1] = start_trial(small, comms[1]);
    signal_self_after(2.1, SIGCONT);
    raise(SIGSTOP);
    if (job.rank != 0)
        pause_for(0.1);
    for (size_t i = 0; i < LENGTH_OF(comms); i++)
        finish_trial(job.rank == 0 ? pending[i] : start_trial(small, comms[i]));
    for (size_t i = 0; i < LENGTH_OF(comms); i++)
        MUST(tutti_comm_destroy(comms[i]));
}

/* The late rank may never write its own record, so those of its node show its calls. */
static void expect_flight_records(const char *folder)
{
    char pattern[80], text[8192];
    glob_t found = {0};

    snprintf(pattern, sizeof pattern, "%s/*", folder);
    glob(pattern, 0, NULL, &found);
    expect(found.gl_pathc >= (size_t)job.size - 1, "%zu ranks wrote their calls", found.gl_pathc);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        FILE *file = fopen(found.gl_pathv[i], "r");

        text[file ? fread(text, 1, sizeof text - 1, file) : 0] = '\0';
        expect(strstr(text, "exscan") != NULL, "an earlier call is missing from: %s", text);
        if (strstr(found.gl_pathv[i], "-rank3.txt"))
            expect(strstr(text, "rank 2 of") != NULL, "rank 2's calls are missing from: %s", text);
        if (file)
            fclose(file);
        unlink(found.gl_pathv[i]);
    }
    globfree(&found);
    rmdir(folder);
}

/* Only rank 0 sets the variables, and they hold for all. */
static void settings_warn_time_out_and_record(void)
{
    char folder[] = "/tmp/tutti-flight-XXXXXX";

    if (!need_new_process())
        return;
    if (job.rank == 0 &&
        (!mkdtemp(folder) || setenv("TUTTI_FLIGHT_RECORDER", folder, 1) ||
         setenv("TUTTI_TIMEOUT", "400ms", 1) || setenv("TUTTI_WARN_AFTER", "300ms", 1)))
        give_up("cannot make a folder and set the variables");

    tutti_comm *untimed = world_with_timeout(INFINITY);
    run_trial((struct trial){.collective = SCAN, .count = 1}, untimed);
    come_late(1.2);
    capture_stderr();
    run_trial(small, untimed);
    char *warning = captured_stderr();
    char *repeat = *warning ? strstr(warning + 1, "tutti:") : NULL;
    if (repeat)
        *repeat = '\0';
    if (*warning)
        expect_blame(warning, "scan");
    expect(!on_all_ranks(!*warning), "no rank warned of the stall");
    MUST(tutti_comm_destroy(untimed));

    tutti_comm *comm = world_with_timeout(0);
    meet();
    run_trial((struct trial){.collective = EXSCAN, .count = 1}, comm);
    expect_blocking_timeout(comm);
    meet();
    if (job.rank == 0)
        expect_flight_records(folder);
}

const struct scenario timeouts_scenarios[] = {
    SCENARIO(timeout_names_the_missing_rank, 4),
    SCENARIO(dup_inherits_the_timeout, 3),
    SCENARIO(wait_lengthens_the_deadline, 3),
    SCENARIO(wait_shortens_the_deadline, 3),
    SCENARIO(deadline_fires_when_nobody_waits, 3),
    SCENARIO(ranks_that_finished_and_left_are_not_blamed, 4),
    SCENARIO(rank_that_destroyed_the_communicator_is_lost, 3),
    SCENARIO(expiry_fails_every_communicator_of_a_group, 2),
    SCENARIO(receive_names_its_sender, 3),
    SCENARIO(stopped_rank_is_named, 3),
    SCENARIO(suspension_of_the_job_is_no_stall, 2),
    END_OF_SCENARIOS};

const struct scenario stall_settings_scenarios[] = {SCENARIO(settings_warn_time_out_and_record, 3),
                                                    END_OF_SCENARIOS};
