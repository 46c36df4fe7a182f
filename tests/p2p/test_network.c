/* Tests set-up on networks that UCX cannot use as it finds them. */
#include "../pmpi/report_check.h"

#define COLLECTIVES TUTTI_RUN PROGRAM "one_allreduce"
#define LEFT_TO_MPI(words)                                                                         \
    "all_handled == 0 and all_passed > 0 and (.setup_failure | test(\"" words "\"))"

/* Each host has such an interface beside its link. Neither leads anywhere. */
#define SAME_ADDRESS "-i docker0=172.17.0.1/16"
#define UNCONNECTED "-i a0=10.214.0.N/24"

#define UNCONFIGURED "-u UCX_NET_DEVICES -u UCX_TLS -u OMPI_MCA_btl_tcp_if_include "

TestSuite(network, .init = require_ucx);

/* `environment` is arguments for env. */
static void check_on_hosts(const char *interface, const char *environment, const char *claim)
{
    struct outcome job = run_shell(
        IN_SCRATCH
        "echo 'btl_tcp_if_exclude = lo,10.214.0.0/16' >mca.conf; "
        "TUTTI_REPORT=$PWD/report.json $SOURCE/tests/support/on-nodes %s 3 1 %s " COLLECTIVES
        " && jq .setup_failure report.json && jq -e '" CLAIM_FUNCTIONS "%s' report.json",
        interface, environment, claim);

    expect_success(&job);
    expect_no_output(&job, "UCX  ERROR");
    outcome_release(&job);
}

Test(network, without_a_transport_between_nodes_is_left_to_mpi)
{
    struct outcome job = launch_and_check(3, "TUTTI_NODE_MAP=0,1 UCX_TLS=self,sm " COLLECTIVES,
                                          LEFT_TO_MPI("cannot reach rank.*transport"));

    expect_no_output(&job, "UCX  ERROR");
    outcome_release(&job);
}

Test(network, takes_the_interfaces_that_mpi_includes)
{
    check_on_hosts(UNCONNECTED, "-u UCX_NET_DEVICES -u UCX_TLS", RUNS_OVER_UCX);
    check_on_hosts(SAME_ADDRESS, UNCONFIGURED "OMPI_MCA_btl_tcp_if_include=10.213.0.0/24",
                   RUNS_OVER_UCX);
}

Test(network, avoids_the_interfaces_that_a_file_of_mpis_excludes)
{
    check_on_hosts(UNCONNECTED, UNCONFIGURED "OMPI_MCA_mca_base_param_files=$PWD/mca.conf",
                   RUNS_OVER_UCX);
}

Test(network, avoids_an_address_that_every_host_has)
{
    check_on_hosts(SAME_ADDRESS, UNCONFIGURED, RUNS_OVER_UCX);
    check_on_hosts(SAME_ADDRESS, "UCX_NET_DEVICES=all", RUNS_OVER_UCX);
}

Test(network, that_is_told_to_use_such_an_address_is_left_to_mpi)
{
    check_on_hosts(SAME_ADDRESS, "UCX_NET_DEVICES=docker0,tutti0", LEFT_TO_MPI("names docker0"));
}

Test(network, that_has_no_route_is_left_to_mpi)
{
    check_on_hosts("-i a0=10.22N.0.1/16", "UCX_NET_DEVICES=a0", LEFT_TO_MPI("cannot reach rank"));
}

Test(network, that_is_silent_is_left_to_mpi)
{
    check_on_hosts(UNCONNECTED, "UCX_NET_DEVICES=a0", LEFT_TO_MPI("cannot reach rank"));
}
