/* Every way of making a communicator, with each allocation and system call failed in turn. */
#include "../scenarios/call.h"
#include "../scenarios/suites.h"
#include "api/runtime.h"
#include "base/basics.h"
#include "comm/bootstrap.h"
#include "device/device.h"
#include "device/scratch.h"
#include "faults.h"

#include <stdio.h>
#include <stdlib.h>
#include <tutti_mpi.h>

/* A rank that is left waiting gets a timeout, which fails the scenario. */
#define TIMEOUT_SECONDS 30.0

struct way {
    tutti_status (*make)(tutti_comm *parent, tutti_comm **made);
    bool has_parent;
    bool alone; /* the other ranks take no part */
};

static void check_outcome(const struct way *way, tutti_status status, tutti_comm *made,
                          const char *fault)
{
    expect((made != NULL) == (status == TUTTI_OK), "%s: the communicator belies the status", fault);
    expect(status == TUTTI_OK || status == TUTTI_ERR_NO_MEMORY || status == TUTTI_ERR_SYSTEM ||
               status == TUTTI_ERR_UNSUPPORTED,
           "%s: it gave %s: %s", fault, tutti_status_name(status), tutti_last_error());
    if (way->alone)
        return;
    /* A rank may be through with the last exchange before another fails in it. */
    if (on_all_ranks(status == TUTTI_OK))
        expect_usable(made);
    else if (made)
        expect(tutti_barrier(made, TUTTI_NO_STREAM, NULL) == TUTTI_ERR_NO_MEMORY,
               "%s: this rank does not hear that another has failed", fault);
}

/* True if a call was failed. */
static bool attempt(const struct way *way, int victim, enum outage outage)
{
    tutti_comm *parent = way->has_parent ? world_with_timeout(TIMEOUT_SECONDS) : NULL, *made = NULL;
    char fault[256];

    scratch_trim();
    if (job.rank == victim)
        faults_arm(outage);
    tutti_status status = way->make(parent, &made);
    const char *struck = job.rank == victim ? faults_disarm() : NULL;

    snprintf(fault, sizeof fault, "%s", struck ? struck : "");
    MPI_Bcast(fault, sizeof fault, MPI_CHAR, victim, MPI_COMM_WORLD);
    expect(status == TUTTI_OK || fault[0], "it failed by itself: %s", tutti_last_error());
    check_outcome(way, status, made, fault);
    if (made)
        MUST(tutti_comm_destroy(made));
    if (parent)
        MUST(tutti_comm_destroy(parent));
    tutti_private_shutdown();
    /* Links last as long as the process, and a fault may have put the ranks in different nodes. A
     * leak shows all the same, as each call fails in more than one sweep. */
    if (!faults_nothing_leaks(job.size - 1))
        give_up("%s: something has leaked", fault);
    return fault[0];
}

/* Lasting outages come first, so that no step that a process takes only once is passed untried. */
static void sweep(struct way way)
{
    int calls = 0;

    device_load();
    for (enum outage outage = LASTING; outage < OUTAGES; outage++)
        for (int victim = 0; victim < (way.alone ? 1 : job.size); victim++)
            for (faults_start_sweep(); attempt(&way, victim, outage);)
                calls++;
    expect(calls > 0, "no call was failed");
    if (speaks())
        printf("%d calls failed in turn\n", calls);
}

static tutti_status from_mpi(tutti_comm *parent, tutti_comm **made)
{
    tutti_options options = TUTTI_OPTIONS_INIT;

    (void)parent;
    options.timeout = TIMEOUT_SECONDS;
    return tutti_comm_from_mpi(MPI_COMM_WORLD, &options, made);
}

static tutti_status init_all(tutti_comm *parent, tutti_comm **made)
{
    tutti_comm *comms[2];
    tutti_status status = tutti_comm_init_all(LENGTH_OF(comms), NULL, NULL, comms);

    (void)parent;
    *made = comms[0];
    if (comms[1])
        MUST(tutti_comm_destroy(comms[1]));
    return status;
}

static tutti_status split(tutti_comm *parent, tutti_comm **made)
{
    return tutti_comm_split(parent, 0, -job.rank, made);
}

static tutti_status shrink(tutti_comm *parent, tutti_comm **made)
{
    return tutti_comm_shrink(parent, NULL, 0, made);
}

static void set_up_survives_each_failure(void)
{
    setenv("TUTTI_GPU_MAP", "0", 0); /* a setting that takes memory to read */
    sweep((struct way){.make = from_mpi});
}

static void init_all_survives_each_failure(void)
{
    sweep((struct way){.make = init_all, .alone = true});
}

static void split_survives_each_failure(void)
{
    sweep((struct way){.make = split, .has_parent = true});
}

static void shrink_survives_each_failure(void)
{
    sweep((struct way){.make = shrink, .has_parent = true});
}

/* It comes unasked for, and is too large for the reserve of scratch space. */
static void message_without_room_fails_both_ranks(void)
{
    struct trial trial = {.collective = BROADCAST, .count = 5000};
    tutti_comm *comm = world_with_timeout(TIMEOUT_SECONDS);

    if (need(tutti_comm_node(comm, 1) != tutti_comm_node(comm, 0), "it needs two nodes")) {
        struct call *call = call_prepare(trial, comm);

        scratch_trim();
        faults_start_sweep();
        if (job.rank == 1)
            faults_arm(LASTING);
        meet();
        if (job.rank == 0)
            call_start(call, NULL);
        for (double end = now() + 3; tutti_comm_status(comm) == TUTTI_OK && now() < end;)
            pause_for(0.001);
        if (on_all_ranks(tutti_comm_status(comm) == TUTTI_OK)) {
            /* Tutti needs no room if UCX lends its own buffer, but then the data must be there. */
            faults_disarm();
            if (job.rank == 1)
                MUST(call_start(call, NULL));
            call_finish(call);
            need(false, "this UCX keeps the message for Tutti");
        } else {
            expect_to_fail(comm, TUTTI_ERR_NO_MEMORY, 1);
            expect_words("rank 1 has no memory for a message");
            faults_disarm();
            call_release(call);
        }
    }
    MUST(tutti_comm_destroy(comm));
}

const struct scenario failures_scenarios[] = {
    SCENARIO(set_up_survives_each_failure, 2),          SCENARIO(init_all_survives_each_failure, 1),
    SCENARIO(split_survives_each_failure, 2),           SCENARIO(shrink_survives_each_failure, 2),
    SCENARIO(message_without_room_fails_both_ranks, 2), END_OF_SCENARIOS};
