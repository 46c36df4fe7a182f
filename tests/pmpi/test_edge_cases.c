/* Programs that work on plain MPI, though they break its rules or go to a process's limits. */
#include "report_check.h"

#include <stdio.h>
#include <string.h>

Test(empty_calls, that_broadcast_or_reduce_may_be_left_out)
{
    check_scenario(3, "", "empty_calls_on_some_ranks", NONE_PASSED);
}

Test(empty_calls, wait_for_nobody)
{
    check_everywhere(3, "empty_calls_wait_for_nobody");
}

Test(small_calls, let_a_root_run_64_ahead)
{
    check_everywhere(3, "root_runs_ahead");
}

Test(small_calls, let_senders_run_ahead_of_the_root)
{
    check_everywhere(3, "senders_run_ahead_of_the_root");
}

Test(small_calls, are_finished_by_a_root_that_leaves_first)
{
    check_everywhere(3, "root_leaves_first");
}

Test(small_calls, let_mpi_advance_while_finalize_waits_for_them)
{
    check_everywhere(2, "root_finalizes_with_open_send");
    check_everywhere(2, "serialized_root_finalizes_with_open_send");
}

Test(erroneous_programs, whose_root_gives_no_block_keep_it_in_place)
{
    check_everywhere(3, "root_gives_no_block");
}

Test(erroneous_programs, that_mix_signed_and_unsigned_work_where_the_bits_agree)
{
    check_scenario(3, "", "ranks_differ_in_signedness", NONE_PASSED);
}

/* The job fails with `message`, and then runs with the setting that its error gives. */
static void check_advice(const char *variables, const char *scenario, const char *message)
{
    struct outcome job = launch(4, "%s " TUTTI_RUN PROGRAM "%s", variables, scenario);
    char setting[128];

    expect_failure(&job);
    expect_output(&job, message);
    expect_output(&job, "set TUTTI_DISABLE=");
    cr_assert(sscanf(strstr(job.output, "set TUTTI_DISABLE="), "set %127s", setting) == 1);
    outcome_release(&job);
    succeeds(launch(4, "%s %s " TUTTI_RUN PROGRAM "%s", variables, setting, scenario));
}

Test(erroneous_programs, with_no_safe_meaning_get_mpis_names_and_a_setting_that_works)
{
    check_advice("", "rank_without_data_skips_a_gather", "called MPI_Gatherv");
    check_advice("", "nonblocking_call_out_of_order", "called MPI_Ibarrier");
    check_advice("TUTTI_DISABLE='scan exscan'", "rank_without_data_skips_a_gather",
                 "TUTTI_DISABLE=scan,exscan,");
    check_advice("TUTTI_TIMEOUT=3", "persistent_call_is_made_alone", "_Allreduce_init #1");
}

Test(erroneous_programs, whose_receivers_have_more_room_get_a_setting_that_works)
{
    require_launcher("openmpi", "MPICH's family refuses the program too");
    check_advice("", "receivers_have_more_room", "TUTTI_DISABLE=bcast\n");
}

Test(truncation, has_its_class_and_gives_no_later_call_its_data)
{
    succeeds_with(launch(2, TUTTI_RUN PROGRAM "truncation"), "in MPI_Gather, rank 0 sends 8 B");
#ifdef HAVE_UCX
    succeeds_with(launch(2, "TUTTI_NODE_MAP=0,1 " TUTTI_RUN PROGRAM "truncation"), "MPI_Bcast(4 B");
#endif
}

Test(stack, of_16_kib_serves_every_call)
{
    require_mpi_passes(2, "mpi_fits_a_small_stack");
    succeeds_with(launch(9, "TUTTI_WARN_AFTER=0.1 " TUTTI_RUN PROGRAM "small_stack"),
                  "keeps waiting", "mismatch");
}

Test(stack, of_16_kib_serves_calls_across_nodes)
{
    require_ucx();
    require_mpi_passes(2, "mpi_fits_a_small_stack");
    succeeds_with(
        launch(3, "TUTTI_NODE_MAP=0,1 TUTTI_WARN_AFTER=0.1 " TUTTI_RUN PROGRAM "small_stack"),
        "keeps waiting", "mismatch");
}

Test(stack, of_16_kib_serves_finalize)
{
    succeeds(launch(2, TUTTI_RUN PROGRAM "finalize_on_small_stack"));
}

Test(address_space, follows_the_number_of_communicators)
{
    check_scenario(4, "", "address_space", NONE_PASSED);
}

Test(single_copy, that_is_refused_at_any_time_falls_back_on_copying)
{
#define NOT_FOR_MPICH "MPIR_CVAR_CH4_CMA_ENABLE=0 " /* which would end the job at a refusal */
    check_scenario(4, NOT_FOR_MPICH, "single_copy_is_refused_later", NONE_PASSED);
    check_scenario(3, NOT_FOR_MPICH "TUTTI_SINGLE_COPY=on", "single_copy_is_refused_later",
                   NONE_PASSED);
}

Test(datatypes, are_translated_once_however_often_they_are_mentioned)
{
    check_scenario(2, "", "struct_mentions_one_member_often", NONE_PASSED);
    check_scenario(2, "", "struct_doubles_many_times", "all_passed == 0");
}

Test(datatypes, are_not_translated_until_a_collective_uses_them)
{
    check_scenario(2, "", "huge_type_is_in_no_collective", NONE_PASSED);
}

Test(reproducible, leaves_no_float_reduction_to_mpi_unasked)
{
    succeeds_with(launch(2, "TUTTI_REPRODUCIBLE=1 " TUTTI_RUN PROGRAM "floats_are_not_left_to_mpi"),
                  "MPI_Allreduce would go to MPI", "add iallreduce to TUTTI_DISABLE");
    check_scenario(2, "TUTTI_REPRODUCIBLE=1 TUTTI_DISABLE=allreduce", "one_float_sum",
                   "all_passed == 2");
}

static void check_with_ulfm(const char *scenario, const char *claim)
{
    require_launcher("openmpi5", "only Open MPI 5 has the extension for fault tolerance");
    for (int nodes = 1; nodes <= 2; nodes++) {
        char command[256];

        snprintf(command, sizeof command, "TUTTI_NODE_MAP=0,%d " TUTTI_RUN PROGRAM "%s", nodes - 1,
                 scenario);
        struct outcome job = check_under("LAUNCH_OPTIONS='--with-ft ulfm'", 4, command, claim);
        outcome_release(&job);
    }
}

Test(fault_tolerance, releases_the_collectives_of_a_revoked_communicator)
{
    check_with_ulfm("revoked_communicator", "all_passed == 0 and handled(\"allreduce\") == 5");
}

Test(fault_tolerance, reports_a_dead_rank_as_mpi_does)
{
    check_with_ulfm("dead_rank", "all_passed == 0 and handled(\"allreduce\") == 3");
}
