/* The way that a call takes, so that a silent fallback to a slower one fails. */
#include "call.h"
#include "suites.h"
#include "sums.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <tutti_private.h>
#include <unistd.h>

enum { CHOICES = 4 }; /* the launches that force algorithms */

static void expect_trial_on_path(struct trial trial, tutti_comm *comm, const char *path)
{
    run_trial(trial, comm);

    const char *taken = tutti_comm_last_path(comm);
    expect(strcmp(taken, path) == 0, "%s of %zu on %d ranks took the path %s, not %s",
           collective_name(trial.collective), trial.count, tutti_comm_size(comm), taken, path);
}

static void small_and_empty_calls_take_their_paths(void)
{
    struct trial trial = {.collective = ALLREDUCE, .count = 4, .memory = MEMORY_HOST};
    tutti_comm *comm = world();

    expect_trial_on_path(trial, comm, "shm");
    trial.collective = BROADCAST;
    expect_trial_on_path(trial, comm, "shm");
    trial.collective = ALLTOALL;
    expect_trial_on_path(trial, comm, "shm");

    struct tutti_private_traffic before = tutti_private_traffic();
    trial.count = 0;
    run_trial(trial, comm);
    expect(tutti_private_traffic().shm == before.shm, "an empty call moved data");
    expect(before.shm > 0 && before.ucx == 0, "one node's traffic is not counted as shm alone");
}

/* Containers and ptrace rules may forbid single copy. */
static bool may_read_a_peer(void)
{
    struct place {
        pid_t pid;
        struct iovec bytes;
    } mine = {getpid(), {&job.size, sizeof job.size}}, all[MAX_RANKS];
    int size = 0;
    struct iovec local = {&size, sizeof size};

    MPI_Allgather(&mine, sizeof mine, MPI_BYTE, all, sizeof mine, MPI_BYTE, MPI_COMM_WORLD);
    const struct place *next = &all[next_rank()];
    return process_vm_readv(next->pid, &local, 1, &next->bytes, 1, 0) > 0 && size == job.size;
}

static bool shm_is_large(void)
{
    struct statvfs space;

    return statvfs("/dev/shm", &space) == 0 && space.f_bavail * space.f_frsize > KIB * MIB;
}

static bool need_expected_path(void)
{
    world();
    return need(job.expected, "it needs --expect") &&
           need(strcmp(job.expected, "single-copy") != 0 || may_read_a_peer(),
                "this system forbids process_vm_readv") &&
           need(strcmp(job.expected, "zero-copy") != 0 || shm_is_large(),
                "it needs 1 GiB of /dev/shm");
}

static void large_calls_take_the_expected_path(void)
{
    static const enum collective chosen[] = {BROADCAST, ALLREDUCE, REDUCE_SCATTER, ALLGATHER,
                                             ALLTOALL};

    /* The call that connects the windows also uses them, though the host might be quicker. */
    run_trial((struct trial){.collective = ALLREDUCE, .count = 1}, world());
    for (size_t i = 0; i < 2 * LENGTH_OF(chosen) && need_expected_path(); i++)
        expect_trial_on_path(
            (struct trial){.collective = chosen[i / 2],
                           .count = job.limit / sizeof(float),
                           .aligned = true,
                           .nonblocking = i % 2},
            world(), strcmp(job.expected, "gpu-window") == 0 ? blocking_path() : job.expected);
}

static void very_large_broadcast_takes_the_expected_path(void)
{
    if (need_expected_path())
        expect_trial_on_path((struct trial){.collective = BROADCAST, .count = 16 * MIB}, world(),
                             job.expected);
}

/* With the values in tuning.txt, only an output of up to 4 KiB is read by single copy. */
static void allgather_among_a_few_uses_get(void)
{
    struct trial trial = {.collective = ALLGATHER, .count = 64, .memory = MEMORY_HOST};

    if (!need_expected_path())
        return;
    expect_trial_on_path(trial, world(), job.expected);
    trial.count = 4096;
    expect_trial_on_path(trial, world(), "shm");
}

static void traffic_between_nodes_goes_by_ucx(void)
{
    tutti_comm *comm = world();
    struct tutti_private_traffic before = tutti_private_traffic();
    uint64_t foreign_bytes = 0;

    for (int rank = 0; rank < job.size; rank++)
        foreign_bytes += tutti_comm_node(comm, rank) != tutti_comm_node(comm, job.rank) ? 40000 : 0;
    if (!need(foreign_bytes > 0, "it needs several nodes"))
        return;
    run_trial((struct trial){.collective = ALLTOALL, .count = 10000}, comm);
    expect(strncmp(tutti_comm_last_path(comm), "alltoall:", strlen("alltoall:")) == 0,
           "an alltoall between nodes took the path %s", tutti_comm_last_path(comm));
    expect(tutti_private_traffic().ucx - before.ucx >= foreign_bytes,
           "fewer bytes came by UCX than other nodes sent");
}

/* The launch sets TUTTI_REPRODUCIBLE=1 where mpirun runs, and mpirun does not pass it on. */
static void settings_reach_hosts_that_lack_them(void)
{
    const char *agreed = tutti_private_setting(world(), "TUTTI_REPRODUCIBLE");

    expect(agreed && strcmp(agreed, "1") == 0, "the setting did not arrive");
    if (job.rank == job.size - 1)
        for (char **variable = environ; *variable; variable++)
            expect(strncmp(*variable, "TUTTI_", strlen("TUTTI_")) != 0, "this host has %s",
                   *variable);
    expect(tutti_comm_node(world(), job.size - 1) > 0, "the job has one node");
}

static const char *forced[COLLECTIVE_COUNT];

/* Picks each collective's algorithm number --choice, where it has that many. */
static void force_algorithms(void)
{
    char list[1024] = "";
    size_t used = 0;

    FOR_EACH_COLLECTIVE (collective) {
        size_t length = strlen(collective_name(collective));
        unsigned count = 0;
        const char *name;

        for (int i = 0; (name = tutti_private_algorithm(i)) != NULL; i++)
            if (strncmp(name, collective_name(collective), length) == 0 && name[length] == ':' &&
                count++ == job.choice)
                forced[collective] = name;
        expect(count >= 1 && count <= CHOICES, "the launches cannot force %u algorithms of %s",
               count, collective_name(collective));
        if (forced[collective])
            used += (size_t)snprintf(list + used, sizeof list - used, used ? ",%s" : "%s",
                                     forced[collective]);
    }
    setenv("TUTTI_ALGORITHM", list, 1);
}

static void try_forced_algorithm(enum collective collective, tutti_comm *comm)
{
    static const size_t counts[] = {1, 2, 13, 600, 5001, 40000};
    static const char *const kinds[][2] = {
        {"float32", "sum"}, {"float16", "avg"}, {"matrix", "matrix product"}};
    struct trial plain = {.collective = collective, .count = 4, .counts = four_each};

    if (tutti_comm_size(comm) > 1)
        expect_trial_on_path(plain, comm, forced[collective]);
    for (size_t i = 0; i < LENGTH_OF(counts); i++)
        for (size_t kind = 0; kind < (counts[i] < 1000 ? LENGTH_OF(kinds) : 2); kind++)
            sample_trial(vary((struct trial){.collective = collective,
                                             .count = counts[i],
                                             .type = kinds[kind][0],
                                             .op = kinds[kind][1]},
                              comm),
                         comm);
}

static void try_forced_algorithms(tutti_comm *comm)
{
    FOR_EACH_COLLECTIVE (collective)
        if (forced[collective])
            try_forced_algorithm(collective, comm);
}

static void forced_algorithms_are_taken_and_right(void)
{
    if (!need_new_process())
        return;
    force_algorithms();
    on_every_size(try_forced_algorithms);
}

const struct scenario paths_scenarios[] = {
    SCENARIO(forced_algorithms_are_taken_and_right, 2),
    SCENARIO(small_and_empty_calls_take_their_paths, 2),
    SCENARIO(large_calls_take_the_expected_path, 2),
    SCENARIO(very_large_broadcast_takes_the_expected_path, 2),
    SCENARIO(allgather_among_a_few_uses_get, 3),
    SCENARIO(traffic_between_nodes_goes_by_ucx, 2),
    SCENARIO(settings_reach_hosts_that_lack_them, 2),
    END_OF_SCENARIOS};
