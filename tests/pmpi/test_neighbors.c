/* The neighbourhood collectives, on the host and with their buffers on the test-only device. */
#include "report_check.h"

/* On each of 5 topologies, each collective has 2 calls of each form, and a request starts twice. */
#define EACH_HANDLED                                                                               \
    ".ranks as $ranks | all_passed == 0 and ([.collectives[].handled | select(. > 0) / $ranks] | " \
    "sort == [range(10) | 10] + [range(5) | 20])"

#define TWO_NODES "TUTTI_NODE_MAP=0,0,1,1"

/* The scenario must succeed, and Tutti must print `text`. */
static void expect_message(int ranks, const char *variables, const char *scenario, const char *text)
{
    succeeds_with(launch(ranks, "%s " TUTTI_RUN PROGRAM "%s", variables, scenario), text);
}

Test(neighbors, run_in_every_form_on_every_topology)
{
    check_scenario(4, "", "every_topology", EACH_HANDLED " and .bytes.shm > 0");
    check_scenario(1, "", "every_topology", EACH_HANDLED);
}

/* Without a report, a blocking call takes the interposer's faster path. */
Test(neighbors, run_without_single_copy_and_without_a_report)
{
    succeeds(launch(4, "TUTTI_SINGLE_COPY=off " TUTTI_RUN PROGRAM "every_topology"));
}

Test(neighbors, run_across_nodes)
{
    require_ucx();
    check_scenario(4, TWO_NODES, "every_topology",
                   EACH_HANDLED " and .bytes.ucx > 0 and .bytes.shm > 0");
}

Test(neighbors, do_not_wait_for_a_rank_that_is_no_neighbor)
{
    check_everywhere(4, "rank_that_is_no_neighbor_is_late");
}

Test(neighbors, read_overlapping_input_first)
{
    check_scenario(3, "", "neighbor_buffers_overlap", "all_passed == 0");
}

Test(neighbors, that_are_all_missing_need_no_buffer)
{
    check_scenario(1, "", "missing_neighbors_need_no_buffer", "all_passed == 0");
}

Test(neighbors, of_different_sizes_are_a_mismatch)
{
    expect_message(3, "", "neighbor_sizes_differ",
                   "in MPI_Neighbor_alltoall, rank 1 sends 4 B where rank 2 expects 8 B");
}

Test(neighbors, name_the_rank_at_the_end_of_a_chain_of_waits)
{
    expect_message(4, "TUTTI_TIMEOUT=2s", "missing_neighbor", "missing: rank 3 (host");
}

#ifndef ON_DEVICE
Test(neighbors, take_large_counts)
{
    check_report(4, TUTTI_RUN "$BUILD/tests/pmpi/large_counts every_topology", EACH_HANDLED);
}

Test(neighbors, may_outnumber_the_rings)
{
    check_scenario(4, "", "many_edges", "all_passed == 0");
}

Test(neighbors, hold_back_a_sender_that_runs_ahead)
{
    check_everywhere(4, "sender_runs_ahead");
}

Test(neighbors, stay_with_mpi_if_disabled)
{
    check_scenario(3, "TUTTI_DISABLE=neighbor_alltoall,ineighbor_allgatherv", "neighbors_on_a_ring",
                   "all_handled == 21 and all_passed == 9 and passed(\"ineighbor_alltoall\"; "
                   "\"disabled\") == 3");
}

/* Rank 2 waits for rank 3, and rank 1 for rank 0. A report that blamed ranks that are no neighbours
 * would charge rank 0 with half of rank 2's wait. */
Test(neighbors, that_are_late_are_in_the_report)
{
    check_times(4, TUTTI_RUN PROGRAM "neighbor_is_slow",
                "(.late_ranks | max_by(.seconds).rank) == 3");
}

Test(neighbors, refuse_bad_arguments_and_change_nothing)
{
    expect_message(3, "", "bad_neighbor_arguments",
                   "tutti: MPI_Neighbor_allgather on rank 0: the communicator has no topology");
}

Test(neighbors, in_different_calls_are_a_mismatch)
{
    expect_message(4, "", "neighbor_calls_differ", "rank 1 called MPI_Neighbor_allgather(");
}

Test(neighbors, fail_across_nodes_as_they_do_in_one)
{
    require_ucx();
    expect_message(3, TWO_NODES, "neighbor_sizes_differ",
                   "rank 1 sends 4 B where rank 2 expects 8 B");
    expect_message(4, TWO_NODES, "neighbor_calls_differ", "rank 1 called MPI_Barrier");
    expect_message(4, "TUTTI_TIMEOUT=2s TUTTI_NODE_MAP=0,1", "missing_neighbor",
                   "missing: rank 3 (host");
}
#endif
