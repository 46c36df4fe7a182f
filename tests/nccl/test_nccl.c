/* Runs the scenarios of tests/nccl/ranks.c and with_mpi.c on the test-only device. */
#include "../support/expect.h"

#define LOOPBACK "NCCL_SOCKET_IFNAME=lo UCX_NET_DEVICES=lo UCX_TLS=tcp,self "
#define RANKS LOOPBACK "$BUILD/tests/nccl/ranks-fake "
#define WITH_MPI "$BUILD/tools/tutti-run --nccl $BUILD/tests/nccl/with-mpi-fake"
#define CALLS "every_call broadcast_in_a_group scaled_sums graph memory"
#define CREATIONS                                                                                  \
    "maker_has_no_rank many_ids_in_a_group a_thread_for_each_rank one_thread_for_two_gpus "        \
    "nonblocking split two_shrinks_at_once shrink"

Test(calls, with_a_gpu_for_each_rank)
{
    succeeds_with(run_shell("FAKE_DEVICE_COUNT=3 " RANKS "3 " CALLS), "passed: memory");
}

Test(calls, on_one_gpu_without_mps)
{
    succeeds_with(run_shell("FAKE_DEVICE_COUNT=1 FAKE_DEVICE_MPS=0 " RANKS "3 " CALLS),
                  "passed: memory");
}

Test(calls, across_nodes)
{
    require_ucx();
    succeeds_with(run_shell("TUTTI_NODE_MAP=0,0,1 " RANKS "3 " CALLS), "passed: memory");
}

Test(calls, types_and_ops_have_nccls_numbers)
{
    succeeds_with(run_shell(RANKS "2 every_type_and_op"), "passed");
}

Test(calls, a_default_stream_is_that_of_the_communicators_gpu)
{
    succeeds_with(run_shell(RANKS "1 default_stream_of_another_gpu"), "passed");
}

Test(calls, bad_input_is_refused_and_printed_only_with_nccl_debug)
{
    expect_silence(run_shell("unset NCCL_DEBUG; " RANKS "2 bad_input"));
    succeeds_with(run_shell("NCCL_DEBUG=WARN " RANKS "2 bad_input"),
                  "tutti: ncclAllReduce: 12 is not a data type");
}

Test(creation, in_a_node)
{
    succeeds_with(run_shell(RANKS "3 scalable " CREATIONS), "passed: shrink");
}

Test(creation, in_one_process)
{
    succeeds_with(run_shell(RANKS "1 a_thread_for_each_rank one_thread_for_two_gpus"),
                  "passed: one_thread");
}

Test(creation, each_rank_of_a_group_has_its_own_gpu)
{
    succeeds_with(run_shell("FAKE_DEVICE_COUNT=3 TUTTI_TIMEOUT=20 " RANKS
                            "1 each_rank_of_a_group_has_its_own_gpu"),
                  "passed");
}

Test(creation, across_nodes)
{
    require_ucx();
    succeeds_with(run_shell("TUTTI_NODE_MAP=0,0,1 " RANKS "3 " CREATIONS), "passed: shrink");
}

Test(creation, what_a_rank_has_sent_arrives_though_it_exits_at_once)
{
    require_ucx();
    succeeds_with(run_shell("TUTTI_NODE_MAP=0,0,1,2 " RANKS "4 sender_exits_at_once"), "passed");
}

Test(creation, a_rank_that_never_comes_is_named_by_one_warning_and_by_the_timeout)
{
    succeeds_with(run_shell("log=$(TUTTI_WARN_AFTER=800ms " RANKS "3 rank_never_comes 2>&1) && "
                            "echo \"$log\" && echo \"$log\" | grep -c 'keeps waiting' | grep -x 1"),
                  "keeps waiting\n  missing: rank 1, which has not come");
}

Test(creation, abort_ends_the_wait)
{
    succeeds_with(run_shell(RANKS "3 abort_ends_the_wait abort_a_blocking_creation"),
                  "passed: abort_a");
}

Test(creation, abort_ends_a_shrink)
{
    succeeds_with(run_shell(RANKS "3 abort_ends_a_shrink"), "passed");
}

Test(creation, a_wrong_or_lost_rank_fails_all)
{
    succeeds_with(run_shell(RANKS "3 ranks_disagree wrong_rank_in_a_group rank_exits_in_the_wait"),
                  "passed: rank_exits");
    succeeds(run_shell(RANKS "3 maker_exits_in_the_wait"));
}

Test(failure, abort_frees_streams_but_spares_peers_if_nothing_is_open)
{
    succeeds_with(
        run_shell(RANKS
                  "3 abort_from_a_thread abort_ends_a_queued_replay idle_abort_spares_the_peers"),
        "passed: idle");
}

Test(failure, a_group_on_another_communicator_does_not_make_an_idle_abort_fail_the_peers)
{
    succeeds_with(run_shell(RANKS "3 idle_abort_beside_a_group"), "passed");
}

Test(failure, a_shrink_does_not_hide_a_later_failure_of_its_parent)
{
    succeeds_with(run_shell(RANKS "3 parent_fails_after_a_shrink"), "passed");
}

Test(failure, a_timeout_and_a_mismatch_are_asynchronous_errors_and_are_printed)
{
    succeeds_with(run_shell("TUTTI_TIMEOUT=1.5 " RANKS "3 times_out calls_differ"),
                  "(layers) timed out after 1.5 s", "tutti: mismatch in call #2");
}

Test(failure, the_missing_rank_is_named_when_a_watchdog_stops_polling)
{
    succeeds_with(run_shell(RANKS "3 polling_stops"), "the watchdog gives up\ntutti: allreduce #2",
                  "whose last call was allreduce #1\nthe process ends");
}

Test(failure, the_missing_rank_is_named_when_a_stalled_call_is_aborted)
{
    succeeds_with(run_shell(RANKS "3 abort_names_the_missing"), "missing: rank 1 (host ");
}

Test(report, is_written_at_exit_and_names_the_late_rank)
{
    succeeds_with(
        run_shell(IN_SCRATCH
                  "TUTTI_REPORT=r.json " RANKS "3 late_rank_and_exit && jq -e '"
                  ".collectives == {allreduce: {handled: 2, passed: 0, bytes: 800}} and "
                  "(.late_ranks | max_by(.seconds) | .rank == 1 and .seconds > 0.1)' r.json"),
        "true");
    succeeds_with(run_shell("TUTTI_REPORT=1 " RANKS "2 scaled_sums"), "rank 0 of 2\n",
                  "allreduce                   2             4000\n");
    fails_with(run_shell("TUTTI_REPORT=r.txt " RANKS "2 split"), "TUTTI_REPORT is \"r.txt\"");
}

Test(beside_mpi, both_run_on_tutti_and_each_has_its_report)
{
    succeeds_with(run_shell(IN_SCRATCH LAUNCH
                            "2 NCCL_SOCKET_IFNAME=lo "
                            "TUTTI_REPORT=r.json " WITH_MPI
                            " && jq -sc 'map(.collectives.allreduce.handled)' r.json r.nccl.json"),
                  "passed", "[6,4]");
}

/* With no variable, the ID must not get the address that every host has. */
Test(beside_mpi, between_hosts_the_id_has_an_address_that_the_others_reach)
{
    require_ucx();
    succeeds_with(run_shell("unset NCCL_SOCKET_IFNAME; $SOURCE/tests/support/on-nodes "
                            "-i docker0=172.17.0.1/16 2 2 TUTTI_TIMEOUT=30 " WITH_MPI),
                  "passed");
}

Test(tutti_run, preloads_libnccl_and_no_mpi)
{
    struct outcome job = run_shell("$BUILD/tools/tutti-run --nccl cat /proc/self/maps");

    expect_success(&job);
    expect_output(&job, "nccl/.libs/libnccl.so.2");
    expect_no_output(&job, "libmpi");
    outcome_release(&job);
}
