/* Ranks that stop, die or are cut off. A scenario that ends a rank comes last in its launch. */
#include "call.h"
#include "process.h"
#include "suites.h"
#include "sums.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Random calls, and communicators made and destroyed between them, until one fails. */
static tutti_status work_until_failure(tutti_comm *comm, uint64_t chance, unsigned rounds)
{
    tutti_status status = TUTTI_OK;

    for (unsigned round = 0; status == TUTTI_OK && round < rounds; round++) {
        tutti_comm *copy = NULL;
        struct call *call;

        if (draw(&chance, 4) == 0 && (status = tutti_comm_dup(comm, &copy)) != TUTTI_OK)
            break;
        status = attempt_random_trial(&chance, copy ? copy : comm, &call);
        if (status != TUTTI_OK)
            call_release(call);
        if (copy)
            MUST(tutti_comm_destroy(copy));
    }
    return status;
}

/* The longer stops outlast the time after which ranks ask about one another. */
static void stopped_ranks_only_delay(void)
{
    for (unsigned round = 0; round < divide_up(job.rounds, 40); round++) {
        uint64_t chance = mix(job.seed, round);
        bool victim = (int)draw(&chance, (size_t)job.size) == job.rank;
        double after = (double)draw(&chance, 10000) * 1e-6;
        double length = 0.01 + (double)draw(&chance, 400) * 1e-3;

        if (victim)
            stop_self(after, length);
        tutti_comm *comm = world_with_timeout(0);
        EXPECT_STATUS(work_until_failure(comm, chance, 20), TUTTI_OK, NULL);
        MUST(tutti_comm_destroy(comm));
        if (victim)
            pause_for(after + 0.001);
    }
}

static void lose_a_rank(int victim, void (*die)(tutti_comm *comm))
{
    tutti_comm *comm = world_with_timeout(0), *survivors, *rest;
    char name[20];

    MUST(tutti_comm_split(comm, job.rank == victim, 0, &survivors));
    write_off(victim);
    MPI_Barrier(MPI_COMM_WORLD);
    double start = now();
    if (job.rank == victim)
        die(comm);

    snprintf(name, sizeof name, "rank %d", victim);
    EXPECT_STATUS(work_until_failure(comm, job.seed, UINT32_MAX), TUTTI_ERR_PEER_LOST, name);
    expect_within(start, 2.1, "noticing a lost rank");
    MUST(tutti_comm_shrink(comm, &victim, 1, &rest));
    MUST(tutti_comm_destroy(comm));
    EXPECT_STATUS(work_until_failure(rest, job.seed, 10), TUTTI_OK, NULL);
    MUST(tutti_comm_destroy(rest));
    expect_usable(survivors);
    MUST(tutti_comm_destroy(survivors));
}

static void exit_at_once(tutti_comm *comm)
{
    (void)comm;
    _exit(EXIT_SUCCESS);
}

static void rank_exits_between_calls(void)
{
    lose_a_rank(job.size - 1, exit_at_once);
}

/* Rank 0 waits for rank 1 alone, which has met the loss on another communicator and given up. */
static void loss_is_found_behind_a_rank_that_gave_up(void)
{
    tutti_comm *comm = world_with_timeout(0), *other = world_with_timeout(0);
    int victim = job.size - 1;
    int32_t value;
    char name[20];

    snprintf(name, sizeof name, "rank %d", victim);
    write_off(victim);
    MPI_Barrier(MPI_COMM_WORLD);
    if (job.rank == victim)
        _exit(EXIT_SUCCESS);

    double start = now();
    EXPECT_STATUS(job.rank == 0
                      ? tutti_broadcast(&value, 1, TUTTI_INT32, 1, comm, TUTTI_NO_STREAM, NULL)
                      : tutti_barrier(other, TUTTI_NO_STREAM, NULL),
                  TUTTI_ERR_PEER_LOST, name);
    expect_within(start, 2, "noticing a lost rank");
    meet();
    MUST(tutti_comm_destroy(comm));
    MUST(tutti_comm_destroy(other));
}

static void kill_self_soon(double latest)
{
    signal_self_after(latest * (double)(mix(job.seed, 7) % 1000) / 1000, SIGKILL);
}

static void die_while_working(tutti_comm *comm)
{
    kill_self_soon(0.05);
    must_succeed(work_until_failure(comm, job.seed, UINT32_MAX), "a call before the kill");
}

/* Debian's UCX 1.13 can fail an assertion of its own if a peer dies as it connects. The first
 * seeds, which every test run uses, connect beforehand; a campaign's others do not. */
static void rank_is_killed_at_a_random_moment(void)
{
    if (job.seed <= 2)
        connect_all_pairs(world());
    lose_a_rank((int)(mix(job.seed, 0) % (uint64_t)job.size), die_while_working);
}

/* It never ends by itself: mpirun ends it, and the launch then looks for what was left behind. */
static void job_is_killed_while_it_sets_up(void)
{
    if (job.rank == (int)(job.seed % (uint64_t)job.size)) {
        printf("rank %d is about to be killed\n", job.rank);
        fflush(stdout);
        kill_self_soon(job.seed % 2 ? 0.01 : 0.1);
    }
    work_until_failure(world(), job.seed, UINT32_MAX);
    pause();
}

/* Switches the link of the last node that tests/support/on-nodes has made. */
static void set_link(const char *where, bool up)
{
    char command[64];

    snprintf(command, sizeof command, "\"$NODES_SCRIPT\" --%s %s", where, up ? "up" : "down");
    /* NOLINTNEXTLINE(cert-env33-c): the script that made the link is the one to switch it */
    if (system(command) != 0)
        give_up("cannot switch the link");
}

/* Most of the ranks have never talked, so they find the way closed as they connect. One
 * communicator times out meanwhile, and the other's call ends once the link is back. */
static void connect_during_an_outage(const char *where, double seconds)
{
    if (!need(setting_is("NODES_SCRIPT", NULL), "it needs a link of its own to cut") ||
        !need_new_process())
        return;

    const struct trial trial = {.collective = ALLTOALLV, .count = 100};
    tutti_comm *long_timeout = world(), *short_timeout = world_with_timeout(0.5);
    bool switches = job.rank == job.size - 1;

    meet();
    pause_for(switches ? 0.2 : 0.8);
    if (switches)
        set_link(where, false);

    double start = now();
    struct pending lasting = start_trial(trial, long_timeout),
                   failing = start_trial(trial, short_timeout);
    EXPECT_STATUS(tutti_work_wait(failing.work, TUTTI_KEEP_TIMEOUT), TUTTI_ERR_TIMEOUT,
                  "does not answer");
    expect_within(start, 1, "a timeout during an outage");
    if (switches) {
        pause_for(seconds);
        set_link(where, true);
    }
    finish_trial(lasting);
    MUST(tutti_work_free(failing.work));
    call_release(failing.call);
    MUST(tutti_comm_destroy(short_timeout));
}

static void interface_that_is_down_is_a_stall(void)
{
    connect_during_an_outage("interface", 1.5);
}

/* After three seconds without an answer, the kernel reports that there is no route. */
static void unreachable_host_is_a_stall(void)
{
    connect_during_an_outage("cable", 4);
}

/* Calls go on while the link is cut and mended, and none fails. --rounds lengthens the outage. */
static void link_cut_at_a_random_moment_only_delays(void)
{
    if (!need(setting_is("NODES_SCRIPT", NULL), "it needs a link of its own to cut"))
        return;

    uint64_t chance = mix(job.seed, 11);
    double after = (double)draw(&chance, 100) * 1e-3;
    double length = (double)(200 + draw(&chance, 200)) * 1e-3 * job.rounds / 200;
    const char *where = job.seed % 2 ? "cable" : "interface";
    tutti_comm *comm = world_with_timeout(0);
    int last = job.size - 1;
    struct pollfd end = {.fd = -1, .events = POLLIN};
    FILE *switcher = NULL;
    char command[200];

    meet();
    snprintf(command, sizeof command,
             "sleep %.3f && \"$NODES_SCRIPT\" --%s down && sleep %.3f && \"$NODES_SCRIPT\" --%s up",
             after + 0.1, where, length, where);
    /* NOLINTNEXTLINE(cert-env33-c): the script that made the link is the one to switch it */
    if (job.rank == last && !(switcher = popen(command, "re")))
        give_up("cannot switch the link");
    if (switcher)
        end.fd = fileno(switcher);
    for (int32_t is_over = 0; !is_over;) {
        EXPECT_STATUS(work_until_failure(comm, draw(&chance, SIZE_MAX), 3), TUTTI_OK, NULL);
        is_over = switcher && poll(&end, 1, 0) > 0;
        MUST(tutti_broadcast(&is_over, 1, TUTTI_INT32, last, comm, TUTTI_NO_STREAM, NULL));
    }
    if (switcher)
        expect(pclose(switcher) == 0, "the link was not switched");
    MUST(tutti_comm_destroy(comm));
}

/* With --rounds 36000 it outlasts UCX's own probes of idle connections. */
static void outage_between_calls_goes_unnoticed(void)
{
    if (!need(setting_is("NODES_SCRIPT", NULL), "it needs a link of its own to cut"))
        return;

    const struct trial trial = {.collective = ALLTOALLV, .count = 100};
    bool switches = job.rank == job.size - 1;

    run_trial(trial, world());
    meet();
    pause_for(switches ? 0.2 : 0.5);
    if (switches)
        set_link("cable", false);
    pause_for((double)job.rounds / 1000);
    if (switches)
        set_link("cable", true);
    run_trial(trial, world());
}

static void cut_link_is_a_stall(void)
{
    if (!need(setting_is("NODES_SCRIPT", NULL), "it needs a link of its own to cut"))
        return;

    tutti_comm *comm = world_with_timeout(0);
    int last = job.size - 1;
    expect_usable(comm);
    meet();
    pause_for(job.rank == last ? 0.1 : 0.3);
    if (job.rank == last) {
        set_link("cable", false);
        pause_for(2);
        set_link("cable", true);
    } else {
        struct pending pending = start_trial((struct trial){.collective = BARRIER}, comm);

        EXPECT_STATUS(tutti_work_wait(pending.work, 0.5), TUTTI_ERR_TIMEOUT, "missing:");
        MUST(tutti_work_free(pending.work));
        call_release(pending.call);
    }
    meet();
    MUST(tutti_comm_destroy(comm));
    expect_usable(world());
}

const struct scenario losses_scenarios[] = {SCENARIO(stopped_ranks_only_delay, 2),
                                            SCENARIO(cut_link_is_a_stall, 2),
                                            SCENARIO(outage_between_calls_goes_unnoticed, 2),
                                            SCENARIO(link_cut_at_a_random_moment_only_delays, 2),
                                            SCENARIO(interface_that_is_down_is_a_stall, 2),
                                            SCENARIO(unreachable_host_is_a_stall, 2),
                                            SCENARIO(rank_exits_between_calls, 3),
                                            SCENARIO(loss_is_found_behind_a_rank_that_gave_up, 3),
                                            SCENARIO(rank_is_killed_at_a_random_moment, 3),
                                            SCENARIO(job_is_killed_while_it_sets_up, 2),
                                            END_OF_SCENARIOS};
