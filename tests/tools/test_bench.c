#include "../support/expect.h"
#include "base/basics.h"
#include "base/collective.h"

#include <string.h>

#define BENCH "$BUILD/tools/tutti-bench --budget 1ms "

/* The five neighbourhood collectives have no form in place. */
enum { ALL_COLLECTIVES = COLLECTIVE_COUNT + 5 };

/* Two sizes of everything but the barrier, and both sides agree with the oracle. MPICH 4.0 alone
 * does not, in the neighbourhood alltoalls: it swaps the blocks of a dimension of one rank. */
static void check_all_collectives(int ranks, const char *options, int collectives)
{
    struct outcome job = launch(ranks, BENCH "--csv -c all -s 8,40000 %s", options);

    expect_success(&job);
    expect_output(&job, "collective,bytes,ranks,");
    cr_expect_eq(occurrences(&job, " is wrong: "), occurrences(&job, "MPI's neighbor_alltoall"),
                 "%s", job.output);
    cr_expect_eq(occurrences(&job, ",ok,") + occurrences(&job, ",MPI_WRONG,"), 2 * collectives - 1,
                 "%s", job.output);
    outcome_release(&job);
}

Test(bench, checks_every_collective)
{
    check_all_collectives(3, "", ALL_COLLECTIVES);
}

Test(bench, checks_every_collective_in_place_and_back_to_back)
{
    check_all_collectives(3, "--in-place --back-to-back --type int64", COLLECTIVE_COUNT);
}

Test(bench, checks_every_collective_on_a_gpu)
{
    struct outcome probe = launch(1, BENCH "--memory device -c barrier");

    if (strstr(probe.output, "--memory device needs a GPU")) {
        expect_failure(&probe);
        cr_skip_test("no GPU");
    }
    outcome_release(&probe);
    check_all_collectives(2, "--memory device --step", ALL_COLLECTIVES);
}

Test(bench, the_table_has_the_default_collectives_and_a_mean)
{
    succeeds_with(launch(2, BENCH "--sizes 16:1K --uneven 20us"), "\nallreduce\n", "\nbcast\n",
                  "\nalltoall\n", "\nbarrier\n", " 256 B ", " 1 KiB ", "geometric mean",
                  "up to 20 us late");
}

Test(bench, checks_a_strided_broadcast)
{
    succeeds_with(launch(2, BENCH "-c bcast --strided 64:128 --sizes 64,64K"),
                  "rows of 64 bytes, 128 apart", " 64 KiB ");
}

Test(bench, sweeps_the_offsets_of_both_buffers)
{
    succeeds_with(launch(2, BENCH "-c alltoall,bcast -s 64K --offsets 0,4092 --write-read"),
                  "timed write-read", "send 0, receive 0\n", "send 0, receive 4092\n",
                  "send 4092, receive 0\n", "send 4092, receive 4092\n");
}

Test(bench, mpi_can_be_left_out)
{
    succeeds_with(launch(2, BENCH "-c bcast -s 16 --no-mpi --csv"), "\nbcast,16,2,", ",,,");
}

Test(bench, a_wrong_result_fails_the_run)
{
    static const char *const methods[] = {"--one-by-one", "--back-to-back", "--write-read"};

    for (size_t i = 0; i < LENGTH_OF(methods); i++)
        fails_with(launch(2,
                          "LD_PRELOAD=$BUILD/tests/tools/.libs/wrong_allreduce.so " BENCH
                          "-c allreduce -s 64K %s",
                          methods[i]),
                   "Tutti's allreduce of 65536 bytes is wrong: item 16383 on rank 1",
                   "TUTTI_WRONG");
}

Test(bench, never_compares_mpi_with_itself)
{
    fails_with(launch(2, "TUTTI_DISABLE=bcast " BENCH "-c allreduce,bcast -s 16"),
               "bcast went to MPI and not to Tutti");
}

Test(bench, bad_options_are_named_once)
{
    static const char *const cases[][2] = {
        {"--fast", "'--fast' is not an option"},
        {"--sizes", "--sizes needs a value"},
        {"-c allreduce,gossip", "'gossip' is not a blocking collective"},
        {"--sizes -4", "'-4' is not a size"},
        {"--sizes 1M:1K", "runs backwards"},
        {"--sizes 6", "6 bytes are not a whole number of float32"},
        {"--sizes 16G", "MPI's counts cannot describe allreduce"},
        {"--offsets 0,4K", "'4K' is not a number of bytes from 0 to 4095"},
        {"--offsets 2", "2 is not aligned for float32"},
        {"--step", "--step needs --memory device"},
        {"--uneven 1ms --back-to-back", "cannot go with --back-to-back"},
    };

    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        /* The status is echoed, since mpirun takes seconds to end a job that failed. */
        struct outcome job = launch(2, "sh -c \"" BENCH "%s; echo status \\$?\"", cases[i][0]);

        expect_output(&job, cases[i][1]);
        expect_output(&job, "status 2");
        cr_expect_eq(occurrences(&job, "tutti: "), 1, "%s", job.output);
        outcome_release(&job);
    }
}

Test(bench, help_needs_no_mpirun)
{
    succeeds_with(run_shell(BENCH "--help"), "usage: mpirun");
}
