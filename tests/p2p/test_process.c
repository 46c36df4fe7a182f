/* Tests how long Tutti's threads live, and what UCX leaves changed in the process. */
#include "../pmpi/report_check.h"

#define PROCESS "$BUILD/tests/p2p/process "

/* Open MPI then has no use for UCX, so Tutti is the first to start it. */
#define MPI_WITHOUT_UCX "OMPI_MCA_osc=^ucx OMPI_MCA_coll=^ucc,hcoll "

static void check_both_interfaces(const char *nodes, const char *scenario)
{
    succeeds_with(
        run_shell(LAUNCH "-t 30 2 TUTTI_NODE_MAP=%s " TUTTI_RUN PROCESS "%s", nodes, scenario),
        "rank 0 has finished", "rank 1 has finished");
    succeeds_with(
        run_shell(LAUNCH "-t 30 2 TUTTI_NODE_MAP=%s USE_C_API=1 " PROCESS "%s", nodes, scenario),
        "rank 0 has finished", "rank 1 has finished");
}

static void check_ending(const char *scenario)
{
    check_both_interfaces("0", scenario);
#ifdef HAVE_UCX
    check_both_interfaces("0,1", scenario);
#endif
}

Test(threads, end_with_mpi)
{
    check_ending("main_thread_ends_first");
}

Test(threads, end_though_a_send_is_still_open, .init = require_ucx)
{
    succeeds_with(run_shell(LAUNCH "-t 30 2 TUTTI_NODE_MAP=0,1 " PROCESS
                                   "main_thread_ends_after_an_abandoned_send"),
                  "rank 0 has finished");
}

static void require_launcher_that_waits(void)
{
    require_launcher("openmpi|intel|hydra-ucx",
                     "MPICH 5 kills the other ranks once one has finalized MPI as it exits");
}

Test(threads, serve_an_exit_handler)
{
    require_launcher_that_waits();
    check_ending("finish_in_an_exit_handler");
}

Test(threads, serve_a_destructor)
{
    require_launcher_that_waits();
    check_ending("finish_in_a_destructor");
}

Test(threads, end_and_come_back_without_mpi)
{
    succeeds_with(run_shell("timeout -k 5 30 " PROCESS "main_thread_ends_without_mpi"),
                  "rank 0 has finished");
}

/* The job has lost a rank, so mpirun's status says little. */
static void check_death(const char *scenario)
{
    require_ucx();
    struct outcome job =
        run_shell(LAUNCH "-t 30 -k 2 TUTTI_NODE_MAP=0,1 " TUTTI_RUN PROCESS "%s", scenario);

    expect_output(&job, "rank 0 has seen the death in time");
    outcome_release(&job);
}

Test(death, is_not_hidden_by_a_program_that_the_rank_started)
{
    check_death("rank_dies_after_starting_a_program");
}

Test(death, is_not_hidden_by_a_forked_child)
{
    check_death("rank_dies_after_forking");
}

Test(ucx, leaves_the_process_as_it_was, .init = require_ucx)
{
    succeeds(launch(4, "-u UCX_TLS TUTTI_NODE_MAP=0,1,2,3 " MPI_WITHOUT_UCX PROCESS
                       "process_is_as_it_was"));
}

Test(ucx, connects_for_a_thread_with_a_small_stack, .init = require_ucx)
{
    check_report(4, "TUTTI_NODE_MAP=0,1,2,3 " TUTTI_RUN PROCESS "connect_on_a_small_stack",
                 "handled(\"alltoall\") == 12");
}

static void check_cuda_inits(const char *variables, const char *expected)
{
    succeeds_with(
        run_shell(IN_SCRATCH
                  "folder='" UCX_LIBRARY_DIR "'; "
                  "module=${folder:-$(pkg-config --variable=libdir ucx)}/ucx/"
                  "libuct_cuda.so.0; nm -D -u $module 2>&1 | grep -q cuInit || "
                  "{ echo 'this UCX never calls cuInit'; exit 77; }; "
                  "$SOURCE/tests/p2p/stub-cuda $module . && " LAUNCH
                  "-t 30 2 LD_LIBRARY_PATH=$PWD OMPI_MCA_accelerator=null TUTTI_NODE_MAP=0,1 "
                  "%s " MPI_WITHOUT_UCX PROCESS "count_cuda_inits_of_tutti",
                  variables),
        expected);
}

Test(ucx, initializes_cuda_only_on_request, .init = require_ucx)
{
    check_cuda_inits("", "cuInit was called 0 times");
    check_cuda_inits("TUTTI_GPU_DIRECT=on", "cuInit was called 1 times");
}

Test(ucx, has_no_cache_that_misses_an_unmapping, .init = require_ucx)
{
    /* With the first, Open MPI opens its UCX component for messages and then closes it. */
    static const char *const settings[] = {"OMPI_MCA_pml=^cm OMPI_MCA_osc=^ucx",
                                           "OMPI_MCA_pml=ob1 OMPI_MCA_osc=^ucx", ""};

    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        succeeds_with(launch(2, "%s TUTTI_NODE_MAP=0,1 " PROCESS "cache_would_hear_of_unmapping",
                             settings[i]),
                      "a cache ");
}
