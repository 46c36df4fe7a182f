/* tutti-info --check, on sites that these tests really make. test_findings.c has the others. */
#include "../support/expect.h"

#define CHECK "$BUILD/tools/tutti-info --check"
#define NEEDS_TWO_CORES "[ $(env -i nproc) -ge 2 ] || { echo one core; exit 77; }; "

Test(check, shows_nodes_paths_and_unbound_ranks)
{
    struct outcome job = run_shell(NEEDS_TWO_CORES LAUNCH "2 " CHECK);

    expect_no_output(&job, "node 1");
    expect_no_output(&job, "is small");
    succeeds_with(job, "node 0 on ", ": ranks 0-1; ", "allreduce    16 B  shm",
                  "alltoall    4 MiB  ", "ranks are not bound", "srun --cpu-bind=cores",
                  "Tutti works here");
}

Test(check, ranks_on_cores_of_their_own_are_no_finding)
{
    struct outcome job = run_shell(
        NEEDS_TWO_CORES "cpus() { for range in $(taskset -pc $$ | sed 's/.*: //; s/,/ /g'); do "
                        "seq ${range%%-*} ${range#*-}; done; }; set -- $(cpus); " LAUNCH
                        "1 taskset -c $1 " CHECK " : -n 1 taskset -c $2 " CHECK);

    expect_success(&job);
    expect_no_output(&job, "not bound");
    expect_no_output(&job, "take turns on");
    succeeds_with(job, "; 2 processors");
}

Test(check, names_a_forbidden_single_copy_and_too_many_ranks)
{
    succeeds_with(run_shell("cpu=$(taskset -pc $$ | sed 's/.*[ ,-]//'); " LAUNCH "3 " PLANT
                            "single_copy:1 taskset -c $cpu " CHECK),
                  "no single copy", "3 ranks take turns on 1 processor\n", "Tutti works here");
}

Test(check, names_a_small_shared_memory)
{
    succeeds_with(run_shell("bash -c 'here=$SOURCE/tests limit=120; "
                            ". $here/scenarios/launch-commands; with_small_store 2m 2 " CHECK "'"),
                  " is small: ", "remedy: enlarge it", "Tutti works here");
}

Test(check, names_a_host_that_is_split)
{
    require_ucx();
    succeeds_with(launch(3, "TUTTI_NODE_MAP=0,1 " CHECK), ": ranks 0, 2; ", "node 1 on ",
                  "ranks form 2 nodes", "Tutti works here");
}

Test(check, shows_every_host)
{
    require_ucx();
    struct outcome job =
        run_shell("$SOURCE/tests/support/on-nodes 2 2 TUTTI_SINGLE_COPY=off " CHECK);

    expect_success(&job);
    expect_no_output(&job, "ranks form");
    succeeds_with(job, "node 0 on node1: ranks 0-1", "node 1 on node2: ranks 2-3",
                  "on node1 and 1 other host: no single copy", "remedy: unset TUTTI_SINGLE_COPY");
}

Test(check, fails_where_tutti_cannot_start)
{
    struct outcome job = launch(2, "TUTTI_SHM_DIR=/nowhere " CHECK);

    expect_no_output(&job, "works here");
    expect_no_output(&job, "tutti: tutti:");
    fails_with(job, "TUTTI_SHM_DIR is /nowhere");
}

Test(check, fails_on_a_wrong_result)
{
    fails_with(launch(2, "LD_PRELOAD=$BUILD/tests/tools/.libs/wrong_allreduce.so " CHECK),
               "tutti: allreduce of 4 items is wrong at item 3 on rank 1");
}

Test(check, tells_one_rank_how_to_start_it)
{
    succeeds_with(launch(1, CHECK), ": rank 0; ", "mpirun -n 4 tutti-info --check");
}
