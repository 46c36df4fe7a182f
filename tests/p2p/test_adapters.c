/* Tests whole jobs on made-up adapters, and the settings that matter on a cluster's network. */
#include "../pmpi/report_check.h"

#include <stdio.h>

#define WITH_ADAPTERS "$SOURCE/tests/p2p/with-adapters"
#define SLINGSHOT "/dev/cxi0"
#define RDMA "/dev/infiniband/uverbs0"
#define RDMA_WITHOUT_CABLE "/dev/infiniband/uverbs1"

#define LEFT_TO_MPI(words)                                                                         \
    "all_passed > 0 and .bytes.ucx == 0 and (.setup_failure | test(\"stay with MPI.*" words "\"))"

static void needs_adapters(void)
{
    require_ucx();
    require(WITH_ADAPTERS " true", "the right to mount a private tmpfs");
}

/* On a machine with a GPU driver, Tutti keeps the job for the sake of GPU buffers. */
static void needs_no_gpu(void)
{
    require("$BUILD/tools/tutti-info | grep -qE 'CUDA: not built|no NVIDIA driver was found'",
            "a host with no GPU driver");
}

TestSuite(adapters, .init = needs_adapters);

/* The last of four ranks on two nodes has `device` open, as if its MPI had opened it. */
static void check_with(const char *device, const char *command, const char *claim)
{
    char line[1024];

    snprintf(line, sizeof line, "TUTTI_NODE_MAP=0,1 %s : -n 1 sh -c 'exec env \"$@\" 9<%s' - %s",
             command, device, command);
    struct outcome job = check_under(WITH_ADAPTERS, 3, line, claim);
    expect_no_output(&job, "tutti:");
    expect_no_output(&job, "UCX ");
    outcome_release(&job);
}

Test(adapters, that_ucx_does_not_drive_leave_the_job_to_mpi_in_silence)
{
    needs_no_gpu();
    check_with(SLINGSHOT, TUTTI_RUN PROGRAM "one_allreduce", LEFT_TO_MPI("Slingshot"));
    check_with(RDMA, TUTTI_RUN PROGRAM "one_allreduce", LEFT_TO_MPI("RDMA"));
}

Test(adapters, do_not_count_unless_they_are_open_and_active)
{
    check_with("/dev/null", TUTTI_RUN PROGRAM "one_allreduce", RUNS_OVER_UCX);
    check_with(RDMA_WITHOUT_CABLE, TUTTI_RUN PROGRAM "one_allreduce", RUNS_OVER_UCX);
}

Test(adapters, yield_to_the_users_choice)
{
    check_with(SLINGSHOT, "TUTTI_ACROSS_NODES=on " TUTTI_RUN PROGRAM "one_allreduce",
               RUNS_OVER_UCX);
    check_with("/dev/null", "TUTTI_ACROSS_NODES=off " TUTTI_RUN PROGRAM "one_allreduce",
               LEFT_TO_MPI("is off"));
}

Test(adapters, yield_to_what_mpi_cannot_do)
{
    check_with(SLINGSHOT, "TUTTI_REPRODUCIBLE=1 " TUTTI_RUN PROGRAM "one_allreduce", RUNS_OVER_UCX);
    check_with(SLINGSHOT,
               "OMPI_MCA_opal_cuda_support=0 " TUTTI_RUN
               "$BUILD/tests/pmpi/gpu-fake after_early_copies",
               RUNS_OVER_UCX);
}

Test(adapters, leave_the_c_api_and_communicators_in_a_node_on_tutti)
{
    needs_no_gpu();
    check_with(SLINGSHOT, TUTTI_RUN "$BUILD/tests/p2p/process c_api_between_mpi_calls",
               "passed(\"allreduce\") == 8 and handled(\"allreduce\") == 8 and .bytes.ucx > 0");
}

static struct outcome launch_with_ucx_log(const char *prefix, const char *variables)
{
    return run_shell("%s " LAUNCH
                     "4 UCX_LOG_LEVEL=debug TUTTI_NODE_MAP=0,0,0,1 %s " TUTTI_RUN PROGRAM
                     "one_allreduce",
                     prefix, variables);
}

Test(adapters, that_ucx_does_not_offer_leave_the_settings_for_tcp)
{
    succeeds_with(launch_with_ucx_log(WITH_ADAPTERS, "UCX_TLS=^sm"), "RX_SEG_SIZE=254K");
}

Test(cluster, size_reaches_ucx, .init = require_ucx)
{
    succeeds_with(launch_with_ucx_log("", ""), "estimated number of endpoints is 4",
                  "estimated number of endpoints per node is 3");
}

/* UCX prefers transports that scale to that many endpoints, and TCP's limit is 256. */
Test(cluster, of_thousands_of_ranks_still_has_tcp, .init = require_ucx)
{
    check_scenario(2, "TUTTI_NODE_MAP=0,1 UCX_NUM_EPS=5000", "one_allreduce", RUNS_OVER_UCX);
}

/* Any transport but TCP gets the settings and algorithms for RDMA. */
Test(cluster, settings_for_rdma_work_over_shared_memory, .init = require_ucx)
{
    check_scenario(4, "TUTTI_NODE_MAP=0,1,0,2 UCX_TLS=posix,self UCX_POSIX_ERROR_HANDLING=y",
                   "every_collective", RUNS_OVER_UCX);
}

Test(cluster, mpi_advances_though_its_probe_makes_no_progress)
{
    succeeds(run_shell(LAUNCH "-t 30 2 "
                              "LD_PRELOAD=$BUILD/tests/p2p/.libs/idle_probe.so " TUTTI_RUN PROGRAM
                              "mpi_advances_in_a_barrier"));
}
