/* Setting a process up. Each scenario comes first in its launch, as that happens only once. */
#include "call.h"
#include "process.h"
#include "suites.h"

#include <stdlib.h>
#include <string.h>
#include <tutti_mpi.h>

/* Makes a communicator of all ranks, which must work on all or fail on all. */
static tutti_status try_to_set_up(void)
{
    tutti_comm *comm = NULL;
    tutti_status status = tutti_comm_from_mpi(MPI_COMM_WORLD, NULL, &comm);

    if (!same_on_all_ranks(&status, sizeof status))
        give_up("the ranks disagree on a set-up that gave %s here", tutti_status_name(status));
    expect((comm != NULL) == (status == TUTTI_OK), "the communicator belies the status");
    if (comm) {
        expect_usable(comm);
        run_trial((struct trial){.collective = ALLTOALL, .count = 100000}, comm);
        MUST(tutti_comm_destroy(comm));
    }
    return status;
}

static void set_on_rank(int rank, const char *name, const char *value)
{
    if (job.rank == rank)
        setenv(name, value, 1);
}

static void bad_setting_on_one_rank_fails_all(void)
{
    static const char *const settings[][2] = {
        {"TUTTI_TIMEOUT", "soon"},    {"TUTTI_TIMEOUT", "-1"},
        {"TUTTI_CHUNK", "3"},         {"TUTTI_REPRODUCIBLE", "yes please"},
        {"TUTTI_NODE_MAP", "0,,1"},   {"TUTTI_FAN_IN", "1"},
        {"TUTTI_ALGORITHM", "guess"}, {"TUTTI_SIMD", "abacus"}};

    if (!need_new_process())
        return;
    for (size_t i = 0; i < LENGTH_OF(settings); i++) {
        set_on_rank((int)i % job.size, settings[i][0], settings[i][1]);
        expect_status(try_to_set_up(), TUTTI_ERR_INVALID, settings[i][0], settings[i][1]);
        unsetenv(settings[i][0]);
    }

    set_on_rank(0, "TUTTI_TIMEOUT", "100");
    set_on_rank(1, "TUTTI_TIMEOUT", "200");
    EXPECT_STATUS(try_to_set_up(), TUTTI_ERR_INVALID, "rank 1");
    unsetenv("TUTTI_TIMEOUT");

    set_on_rank(0, "TUTTI_TIMOUT", "1");
    capture_stderr();
    tutti_status status = try_to_set_up();
    bool warned = strstr(captured_stderr(), "did you mean TUTTI_TIMEOUT") != NULL;
    EXPECT_STATUS(status, TUTTI_OK, NULL);
    expect(warned == (job.rank == 0), "rank 0, and no other, should warn of a misspelt name");
}

/* The launch spoils the set-up, and --expect gives words of the error. */
static void set_up_fails_on_all_ranks(void)
{
    if (!need_new_process() || !need(job.expected, "it needs --expect"))
        return;
    for (int attempt = 0; attempt < 2; attempt++) {
        expect(try_to_set_up() != TUTTI_OK, "the set-up worked");
        expect_words(job.expected);
    }
}

static void failed_creation_can_be_tried_again(void)
{
    if (!need_new_process())
        return;
    set_on_rank(1, "PLANTED_FAULT", "create_once:1");
    expect(try_to_set_up() != TUTTI_OK, "the first attempt worked");
    expect_words("rank 1");
    EXPECT_STATUS(try_to_set_up(), TUTTI_OK, NULL);
}

/* The launch gives shared memory too little room. Making do is as good as a clear error. */
static void small_backing_store_is_no_crash(void)
{
    if (need_new_process() && try_to_set_up() != TUTTI_OK) {
        expect_words("bytes");
        expect_words("TUTTI_SHM_DIR");
    }
}

static void ranks_that_cannot_share_memory_go_another_way(void)
{
    if (!need_new_process() || !need(have_ucx, "this build has no UCX"))
        return;
    set_on_rank(1, "PLANTED_FAULT", "attach:1");
    EXPECT_STATUS(try_to_set_up(), TUTTI_OK, NULL);
    expect(tutti_comm_node(world(), 1) != tutti_comm_node(world(), 0),
           "rank 1 still counts as sharing memory with rank 0");
}

static void spanning_nodes_takes_ucx(void)
{
    if (!need_new_process())
        return;
    set_on_rank(0, "TUTTI_NODE_MAP", "0,1");
    if (have_ucx) {
        EXPECT_STATUS(try_to_set_up(), TUTTI_OK, NULL);
        expect(tutti_comm_node(world(), 1) == 1, "rank 0's node map did not reach this rank");
    } else {
        EXPECT_STATUS(try_to_set_up(), TUTTI_ERR_UNSUPPORTED, "UCX");
    }
}

/* The others wait in MPI meanwhile. */
static void set_up_among(bool member)
{
    MPI_Comm members;
    tutti_comm *comm;

    MPI_Comm_split(MPI_COMM_WORLD, member ? 0 : MPI_UNDEFINED, -job.rank, &members);
    if (member) {
        MUST(tutti_comm_from_mpi(members, NULL, &comm));
        MPI_Comm_free(&members);
        expect_usable(comm);
        MUST(tutti_comm_destroy(comm));
    }
    meet();
}

static void some_ranks_come_before_the_rest(void)
{
    if (!need_new_process())
        return;
    set_up_among(job.rank == 1 || job.rank == 3);
    set_up_among(job.rank < 2);
    set_up_among(job.rank == 2);
    set_up_among(true);
}

const struct scenario setup_scenarios[] = {
    SCENARIO(bad_setting_on_one_rank_fails_all, 2),
    SCENARIO(set_up_fails_on_all_ranks, 2),
    SCENARIO(failed_creation_can_be_tried_again, 2),
    SCENARIO(small_backing_store_is_no_crash, 2),
    SCENARIO(ranks_that_cannot_share_memory_go_another_way, 2),
    SCENARIO(spanning_nodes_takes_ucx, 2),
    SCENARIO(some_ranks_come_before_the_rest, 4),
    END_OF_SCENARIOS};
