/* Shrinking a communicator to its survivors. losses.c does it after a rank has really died. */
#include "call.h"
#include "suites.h"

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

/* Chance picks who is left out, sparing one rank. Returns this rank's new number, or -1. */
static int pick_excluded(uint64_t chance, const tutti_comm *comm, int *excluded, int *count)
{
    int size = tutti_comm_size(comm), own = tutti_comm_rank(comm), rank = own;
    int spared = (int)draw(&chance, (size_t)size);

    *count = 0;
    for (int other = size - 1; other >= 0; other--)
        if (draw(&chance, 3) == 0 && other != spared) {
            excluded[(*count)++] = other;
            rank = other == own ? -MAX_RANKS : rank - (other < own);
        }
    return rank < 0 ? -1 : rank;
}

/* The communicator is aborted with a call half done, and the excluded ranks just leave. */
static tutti_comm *fail_and_shrink(tutti_comm *comm, uint64_t chance)
{
    int excluded[MAX_RANKS], count, rank = pick_excluded(chance, comm, excluded, &count);
    struct call *call = call_prepare((struct trial){.collective = ALLTOALL, .count = 9000}, comm);
    tutti_comm *rest = NULL;

    if (tutti_comm_rank(comm) == 0) {
        pause_for(0.005);
        MUST(tutti_comm_abort(comm));
    }
    EXPECT_STATUS(call_start(call, NULL), TUTTI_ERR_ABORTED, NULL);
    call_release(call);
    if (rank >= 0) {
        MUST(tutti_comm_shrink(comm, excluded, count, &rest));

        tutti_id before = tutti_comm_id(comm), ids[] = {tutti_comm_id(rest), tutti_comm_id(rest)};
        MUST(tutti_broadcast(&ids[1], sizeof *ids, TUTTI_BYTE, 0, rest, TUTTI_NO_STREAM, NULL));
        expect(memcmp(&ids[0], &ids[1], sizeof *ids) == 0 && memcmp(ids, &before, sizeof *ids) != 0,
               "the survivors do not share a new ID");
        expect(tutti_comm_rank(rest) == rank &&
                   tutti_comm_size(rest) == tutti_comm_size(comm) - count,
               "a shrink gave rank %d of %d", tutti_comm_rank(rest), tutti_comm_size(rest));
        expect_usable(rest);
        MUST(tutti_barrier(rest, TUTTI_NO_STREAM, NULL));
    }
    MUST(tutti_comm_destroy(comm));
    return rest;
}

static void survivors_go_on_after_each_abort(void)
{
    for (unsigned round = 0; round < divide_up(job.rounds, 20); round++) {
        tutti_comm *comm = world_with_timeout(0);

        for (uint64_t step = 0; comm && step < 3; step++)
            comm = fail_and_shrink(comm, mix(mix(job.seed, round), step));
        if (comm)
            MUST(tutti_comm_destroy(comm));
    }
}

static void bad_lists_are_refused(void)
{
    const int outside[] = {-1, job.size, job.rank};
    tutti_comm *comm = world(), *rest;

    for (size_t i = 0; i < LENGTH_OF(outside); i++)
        EXPECT_STATUS(tutti_comm_shrink(comm, &outside[i], 1, &rest), TUTTI_ERR_INVALID, "exclude");
    EXPECT_STATUS(tutti_comm_shrink(comm, NULL, 1, &rest), TUTTI_ERR_INVALID, "NULL");
    EXPECT_STATUS(tutti_comm_shrink(comm, outside, -1, &rest), TUTTI_ERR_INVALID, "negative");
    EXPECT_STATUS(tutti_comm_shrink(NULL, NULL, 0, &rest), TUTTI_ERR_INVALID, "NULL");
    MUST(tutti_group_start());
    EXPECT_STATUS(tutti_comm_shrink(comm, NULL, 0, &rest), TUTTI_ERR_INVALID, "group");
    MUST(tutti_group_end(NULL));

    MUST(tutti_comm_shrink(comm, NULL, 0, &rest));
    expect_usable(rest);
    expect_usable(comm);
    MUST(tutti_comm_destroy(rest));
}

/* The last rank takes no part. First rank 1 does not exclude it, and then nobody does. */
static void lists_that_differ_or_omit_a_rank_do_not_hang(void)
{
    const int last = job.size - 1;
    char missing[30];

    snprintf(missing, sizeof missing, "missing: rank %d", last);
    for (int nobody = 0; nobody < 2; nobody++) {
        tutti_comm *comm = world_with_timeout(nobody ? 0.4 : 0), *rest = NULL;

        meet();
        if (job.rank == 0) /* those who wait for its verdict must not blame it */
            pause_for(0.1);
        if (job.rank != last)
            EXPECT_STATUS(tutti_comm_shrink(comm, &last, !nobody && job.rank != 1, &rest),
                          nobody ? TUTTI_ERR_TIMEOUT : TUTTI_ERR_MISMATCH,
                          nobody ? missing : "mismatch");
        expect(rest == NULL, "a failed shrink gave a communicator");
        meet();
        MUST(tutti_comm_destroy(comm));
    }
}

static void *abort_soon(void *comm)
{
    pause_for(0.2);
    tutti_comm_abort(comm);
    return NULL;
}

/* The other ranks never come, and there is no timeout. */
static void abort_ends_a_shrink(void)
{
    tutti_comm *comm = world_with_timeout(INFINITY), *rest = NULL;
    pthread_t thread;

    if (job.rank == 0) {
        if (pthread_create(&thread, NULL, abort_soon, comm) != 0)
            give_up("cannot start a thread");
        EXPECT_STATUS(tutti_comm_shrink(comm, NULL, 0, &rest), TUTTI_ERR_ABORTED, "shrinking");
        pthread_join(thread, NULL);
    }
    meet();
    MUST(tutti_comm_destroy(comm));
}

const struct scenario recovery_scenarios[] = {
    SCENARIO(survivors_go_on_after_each_abort, 2), SCENARIO(bad_lists_are_refused, 1),
    SCENARIO(abort_ends_a_shrink, 2), SCENARIO(lists_that_differ_or_omit_a_rank_do_not_hang, 3),
    END_OF_SCENARIOS};
