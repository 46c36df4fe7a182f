/* Whatever a C program may do with collectives still works, and Tutti runs it. */
#include "report_check.h"

/* 17 collectives in 3 forms, each called 6 times on each rank. */
#define EACH_HANDLED                                                                               \
    ".ranks as $ranks | all_passed == 0 and ([.collectives[].handled | select(. > 0)] | "          \
    "length == 51 and all(. == 6 * $ranks))"

/* A report sends calls down the slower of the interposer's two paths. */
static void run_without_report(int ranks, const char *scenario)
{
    expect_silence(launch(ranks, TUTTI_RUN PROGRAM "%s", scenario));
}

Test(collectives, run_in_every_form)
{
    check_scenario(3, "", "every_collective", EACH_HANDLED " and .bytes.shm > 0");
    run_without_report(4, "every_collective");
}

Test(collectives, count_as_handled_on_one_rank)
{
    check_scenario(1, "", "every_collective", EACH_HANDLED);
}

Test(collectives, run_across_nodes)
{
    require_ucx();
    check_scenario(3, "TUTTI_NODE_MAP=0,1", "every_collective", EACH_HANDLED " and .bytes.ucx > 0");
}

/* Where UCX is built in, it is left with no transport. */
Test(collectives, across_nodes_go_to_mpi_without_a_network)
{
    /* MPICH 4.0 crashes in a reduce in place whose root is not rank 0. */
    require_mpi_passes(3, "every_collective");
    check_report(3, "TUTTI_NODE_MAP=0,1 UCX_TLS=none " TUTTI_RUN PROGRAM "every_collective",
                 "all_handled == 0 and all_passed > 0");
}

#ifndef ON_DEVICE
Test(collectives, take_large_counts)
{
    check_report(2, TUTTI_RUN "$BUILD/tests/pmpi/large_counts every_collective", EACH_HANDLED);
}

Test(collectives, take_a_count_beyond_int_and_types_of_large_constructors)
{
    check_scenario(2, "", "large_counts", NONE_PASSED);
}
#endif

Test(collectives, accept_the_aliasing_that_open_mpi_accepts)
{
    check_scenario(3, "", "aliased_buffers", NONE_PASSED);
}

Test(collectives, on_overlapping_buffers_read_the_input_first)
{
    check_everywhere(4, "overlapping_buffers");
}

Test(datatypes, of_every_constructor_move_the_bytes_that_mpi_packs)
{
    check_scenario(2, "", "random_datatypes", NONE_PASSED);
}

Test(datatypes, nest_without_limit)
{
    check_scenario(2, "", "deep_datatype", NONE_PASSED);
}

Test(datatypes, live_by_the_thousand)
{
    run_without_report(2, "many_live_datatypes");
}

Test(datatypes, live_for_one_call)
{
    run_without_report(2, "short_lived_datatypes");
}

Test(datatypes, hold_absolute_addresses)
{
    check_scenario(3, "", "absolute_addresses", NONE_PASSED);
}

Test(datatypes, interleave)
{
    check_scenario(3, "", "interleaved_columns", NONE_PASSED);
}

Test(reductions, cover_every_predefined_type_and_op)
{
    check_scenario(3, "", "predefined_reductions", NONE_PASSED);
}

Test(reductions, run_a_user_op_in_rank_order_on_the_calling_thread)
{
    check_scenario(
        3, "", "user_op",
        "all_handled == 12 and all_passed == 3 and passed(\"ireduce\"; \"user_op\") == 3");
}

Test(reductions, give_a_user_op_a_vector_of_up_to_1_mib_whole)
{
    check_everywhere(5, "op_takes_its_vector_as_one_record");
}

Test(requests, mix_with_messages_in_every_wait_call)
{
    check_scenario(3, "", "every_wait_call",
                   "handled(\"iallreduce\") == 54 and handled(\"allreduce_init\") == 54");
}

Test(requests, advance_when_several_are_asked_about)
{
    check_scenario(2, "", "statuses_of_several_requests", NONE_PASSED);
}

Test(requests, start_in_any_order)
{
    check_scenario(3, "", "persistent_in_any_order", "handled(\"bcast_init\") == 36");
}

Test(requests, come_by_the_thousand)
{
    run_without_report(2, "many_requests_at_once");
}

Test(requests, may_be_asked_about_by_several_threads)
{
    check_scenario(2, "", "threads_ask_about_one_request", "handled(\"allreduce_init\") == 20");
}

Test(progress, goes_on_while_the_rank_blocks_in_mpi)
{
    check_scenario(2, "", "advances_during_a_receive", NONE_PASSED);
}

Test(progress, of_mpi_goes_on_while_the_rank_waits_in_tutti)
{
    run_without_report(2, "mpi_advances_in_a_barrier");
    check_scenario(2, "", "mpi_advances_when_serialized", NONE_PASSED);
    check_scenario(2, "", "lock_is_granted_in_a_barrier", NONE_PASSED);
}

Test(progress, of_mpi_goes_on_in_a_rank_that_never_waits)
{
    run_without_report(2, "mpi_advances_in_calls_that_do_not_wait");
}

Test(communicators, from_every_constructor_are_handled)
{
    check_scenario(4, "", "every_constructor", "handled(\"allreduce\") == 47 and all_passed == 0");
}

Test(communicators, are_copied_first_used_and_freed_without_waiting)
{
    check_scenario(2, "", "local_calls_wait_for_nobody", "all_handled == 6 and all_passed == 0");
}

Test(communicators, that_stay_with_mpi_are_counted_by_reason)
{
    check_scenario(
        3, "", "calls_that_stay_with_mpi",
        "all_handled == 0 and "
        ".collectives.allreduce.reasons == {intercommunicator: 3, unseen_communicator: 3}");
}

Test(communicators, come_by_the_thousand_and_leak_nothing)
{
    check_scenario(2, "", "many_communicators",
                   "handled(\"allreduce\") == 7000 and all_passed == 0");
}

Test(communicators, serve_several_threads)
{
    check_scenario(2, "", "threads", "all_handled == 240 and all_passed == 0");
}

/* There is no report without MPI_Init, but only Tutti words an error in this way. MPIs differ in
 * what their sessions can do. */
static void check_sessions(const char *variables, const char *scenario)
{
    require_mpi_passes(4, scenario);
    struct outcome job = launch(4, "%s " TUTTI_RUN PROGRAM "%s", variables, scenario);

    expect_success(&job);
    expect_output(&job, "tutti: MPI_Bcast on rank 0: the root is not a rank");
    expect_no_output(&job, "MPI will run");
    outcome_release(&job);
}

Test(sessions, are_handled_without_mpi_init)
{
    check_sessions("TUTTI_REPRODUCIBLE=1", "session_alone");
}

Test(sessions, may_start_in_parts_of_the_job)
{
    check_sessions("TUTTI_REPRODUCIBLE=1", "session_of_pairs");
}

Test(sessions, may_follow_one_another)
{
    check_sessions("TUTTI_REPRODUCIBLE=1", "sessions_in_turn");
#ifdef HAVE_UCX
    check_sessions("TUTTI_REPRODUCIBLE=1 TUTTI_NODE_MAP=0,1", "sessions_in_turn");
#endif
}

Test(sessions, may_start_before_mpi_init_and_end_after_mpi_finalize)
{
    check_sessions("TUTTI_REPRODUCIBLE=1", "session_around_the_world");
}

Test(sessions, are_counted_beside_the_world)
{
    check_scenario(3, "", "sessions_beside_the_world",
                   "all_passed == 0 and handled(\"allreduce_init\") == 6");
}

Test(sessions, that_join_ranks_with_different_settings_stop_the_job)
{
    require_mpi_passes(4, "session_of_pairs");
    fails_with(launch(1, "TUTTI_DISABLE=scan " TUTTI_RUN PROGRAM
                         "session_of_pairs : -n 3 " TUTTI_RUN PROGRAM "session_of_pairs"),
               "joins ranks that differ in TUTTI_DISABLE");
}

/* Open MPI 5 gives the new process the launcher's variables, and not its parents'. */
Test(communicators, with_a_spawned_process_stay_with_mpi)
{
    require_launcher("^(openmpi.|hydra)$", "this MPI spawns only over a network");
    struct outcome job =
        check_under("OMPI_MCA_btl=self,tcp ", 2, TUTTI_RUN PROGRAM "spawned_process",
                    "all_handled == 2 and passed(\"allreduce\"; \"unseen_communicator\") == 2");

    outcome_release(&job);
}

Test(files, are_written_collectively_by_either_of_open_mpis_layers)
{
    check_scenario(2, "OMPI_MCA_io=ompio", "collective_file_access", "all_handled == 4");
    check_scenario(2, "OMPI_MCA_io=^ompio", "collective_file_access", "all_handled == 4");
}

Test(process, may_fork_during_a_collective)
{
    check_scenario(2, "", "child_process", NONE_PASSED);
}

Test(process, may_be_interrupted_by_signals)
{
    check_scenario(2, "", "timer_signals", NONE_PASSED);
}

Test(life_cycle, leaves_no_trace_and_outlasts_the_programs_callbacks)
{
    check_scenario(2, "", "life_cycle", "handled(\"allreduce\") == 2 and all_passed == 0");
}

Test(life_cycle, may_end_in_an_exit_handler)
{
    require_ucx();
    check_scenario(2, "TUTTI_NODE_MAP=0,1", "finalize_at_exit", "all_handled == 4");
}

Test(errors, of_arguments_reach_the_handler_and_change_nothing)
{
    succeeds_with(launch(2, TUTTI_RUN PROGRAM "bad_arguments"),
                  "tutti: MPI_Bcast on rank 1: the root is not a rank");
}

Test(errors, are_fatal_by_default)
{
    fails_with(launch(2, TUTTI_RUN PROGRAM "fatal_error"), "the root is not a rank");
}

Test(errors, of_mismatched_calls_reach_the_handler_and_the_status)
{
    succeeds_with(launch(2, TUTTI_RUN PROGRAM "mismatch"), "mismatch");
}

Test(errors, of_a_timeout_name_the_missing_rank)
{
    struct outcome job = launch(2, "TUTTI_TIMEOUT=2s " TUTTI_RUN PROGRAM "missing_rank");

    expect_success(&job);
    expect_output(&job, "missing: rank 1");
    outcome_release(&job);
}
