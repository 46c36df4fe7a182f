/* Tests the interposer's settings, report and launcher, and how it works beside other libraries. */
#include "report_check.h"

#include <stdio.h>
#include <string.h>

#define ONE_ALLREDUCE TUTTI_RUN PROGRAM "one_allreduce"
#define HOST "$BUILD/tests/pmpi/host"

Test(disable, leaves_the_named_collectives_to_mpi)
{
    check_scenario(
        2, "TUTTI_DISABLE='BCAST, iallreduce'", "every_collective",
        "all_passed == 48 and passed(\"bcast\") == 12 and passed(\"bcast_init\") == 12 "
        "and passed(\"iallreduce\"; \"disabled\") == 12 and handled(\"allreduce\") == 12");
}

Test(disable, leaves_everything_to_mpi)
{
    check_scenario(4, "TUTTI_DISABLE=all", "every_constructor",
                   "all_handled == 0 and passed(\"allreduce\"; \"disabled\") == 47");
}

Test(disable, holds_on_all_ranks_when_one_sets_it)
{
    check_report(1, "TUTTI_DISABLE=allreduce " ONE_ALLREDUCE " : -n 1 " ONE_ALLREDUCE,
                 "passed(\"allreduce\") == 2");
}

Test(settings, that_conflict_stop_the_job)
{
    fails_with(launch(1, "TUTTI_DISABLE=bcast " ONE_ALLREDUCE
                         " : -n 1 env TUTTI_DISABLE=all " ONE_ALLREDUCE),
               "TUTTI_DISABLE");
}

Test(settings, that_name_a_folder_without_room_for_shared_memory_stop_the_job)
{
    fails_with(launch(2, "TUTTI_SHM_DIR=/nowhere " ONE_ALLREDUCE), "TUTTI_SHM_DIR is /nowhere");
    fails_with(launch(1, "TUTTI_SHM_DIR=/dev/null " ONE_ALLREDUCE), "Not a directory");
    fails_with(launch(2, "TUTTI_SHM_DIR=/proc " ONE_ALLREDUCE), "TUTTI_SHM_DIR");
}

Test(settings, that_do_not_parse_stop_the_job)
{
    fails_with(launch(2, "TUTTI_TIMEOUT=soon " ONE_ALLREDUCE), "TUTTI_TIMEOUT");
    fails_with(launch(2, "TUTTI_DISABLE=bcast,gossip " ONE_ALLREDUCE), "\"gossip\"");
    fails_with(launch(2, "TUTTI_REPORT=out.txt " ONE_ALLREDUCE), "ends in .json");
}

/* One line of the output says so, however many ranks and communicators there are. */
static void expect_one_notice(struct outcome job)
{
    const char *notice = strstr(job.output, "tutti: MPI will run the collectives of");

    cr_assert(notice && !strstr(notice + 1, "tutti:"), "%s", job.output);
    outcome_release(&job);
}

Test(setup, that_fails_on_one_rank_leaves_all_ranks_to_mpi_and_says_so_once)
{
    expect_one_notice(launch_and_check(
        3, PLANT "shm:1 " ONE_ALLREDUCE,
        "passed(\"allreduce\"; \"setup_failed\") == 3 and (.setup_failure | length > 0)"));
}

Test(setup, that_fails_is_an_error_for_floats_that_must_be_reproducible)
{
    fails_with(launch(3, PLANT "shm:1 TUTTI_REPRODUCIBLE=1 " TUTTI_RUN PROGRAM "one_float_sum"),
               "does not give the bits that TUTTI_REPRODUCIBLE=1 promises");
}

Test(setup, is_tried_again_for_the_next_communicator)
{
    expect_one_notice(launch_and_check(
        3, PLANT "create_once:1 " TUTTI_RUN PROGRAM "late_rank",
        "passed(\"bcast\"; \"setup_failed\") == 3 and handled(\"allreduce\") == 6"));
}

Test(setup, copes_without_reads_across_processes)
{
    check_scenario(2, PLANT "single_copy:1", "advances_during_a_receive", "all_handled == 2");
}

/* As in a container, MPI has to share it. Open MPI 5 is given the segments of 4.1, as it will not
 * start without 16 MiB free. */
static void check_in_shm_of(const char *size, int ranks, const char *claim)
{
    char launcher[256];

    require_launcher("openmpi|hydra-ucx", "this MPI's own segments take too much of it");
    require("unshare -r -m mount -t tmpfs tmpfs /dev/shm", "the right to mount a private tmpfs");
    snprintf(launcher, sizeof launcher,
             "OMPI_MCA_btl_vader_segment_size=4194304 "
             "unshare -r -m sh -c 'mount -t tmpfs -o size=%s tmpfs /dev/shm && exec \"$@\"' - ",
             size);

    struct outcome job =
        check_under(launcher, ranks, TUTTI_RUN PROGRAM "live_communicators", claim);
    outcome_release(&job);
}

Test(small_shm, of_64_mib_holds_a_thousand_communicators_on_eight_ranks)
{
    check_in_shm_of("64m", 8, "handled(\"allreduce\") == 8000 and all_passed == 0");
}

Test(small_shm, that_runs_out_sends_all_ranks_to_mpi_and_leaves_it_room)
{
    check_in_shm_of("6m", 2,
                    "all_handled > 0 and all_handled % 2 == 0 and all_passed > 0 and "
                    "passed(\"allreduce\"; \"setup_failed\") == 2000 - all_handled and "
                    "(.setup_failure | test(\"shared memory\"))");
}

Test(setup, says_why_it_waits_when_a_rank_lacks_tutti)
{
    fails_with(launch(1, "TUTTI_TIMEOUT=1 " ONE_ALLREDUCE " : -n 1 " PROGRAM "one_allreduce"),
               "does every rank run under tutti-run?");
}

Test(report, has_sizes_late_ranks_and_names_as_plain_text)
{
    check_times(
        3, TUTTI_RUN PROGRAM "late_rank",
        ".version == 1 and .setup_failure == null and (.collectives.allreduce | .bytes == 2448 and "
        ".sizes == [{up_to: 16, calls: 3}, {up_to: 1024, calls: 3}] and .late_seconds > 0.1 and "
        ".seconds >= .late_seconds) and (.late_ranks | max_by(.seconds).rank == 2) and "
        "(.communicators | map({(.name): .handled}) | add) == {MPI_COMM_WORLD: 3, "
        "\"a \\\"b\\\"\\\\\\n%s\\u001b[0m \\u00e9 \\ufffd\\ufffd\\ufffd\": 6}");
}

Test(report, is_a_table_on_request)
{
    struct outcome job = launch(3, "TUTTI_REPORT=1 " TUTTI_RUN PROGRAM "late_rank");

    expect_no_output(&job, "\033");
    expect_output(&job, "calls up to 16 B: 3, 1 KiB: 3");
    succeeds_with(job, "waited longest for rank 2");
}

Test(report, takes_the_other_words_for_on_and_off)
{
    succeeds_with(launch(2, "TUTTI_REPORT=Yes TUTTI_DISABLE=true " ONE_ALLREDUCE),
                  "2 passed: TUTTI_DISABLE names it");
}

Test(report, falls_back_on_the_table_if_its_file_cannot_be_written)
{
    struct outcome job = launch(2, "TUTTI_REPORT=/dev/null/report.json " ONE_ALLREDUCE);

    expect_output(&job, "cannot write the report to /dev/null/report.json");
    succeeds_with(job, "allreduce");
}

Test(other_tool, behind_tutti_sees_init_and_what_is_passed)
{
    succeeds_with(launch_and_check(2,
                                   "TUTTI_DISABLE=allreduce LD_PRELOAD=" MODULE(
                                       "profiler") " " TUTTI_RUN PROGRAM "every_collective",
                                   "all_passed == 36 and all_handled == 576"),
                  "profiler: 1 inits, 6 allreduces, 306 waits");
}

/* It takes MPI_Init, so Tutti starts at the first barrier. */
Test(other_tool, ahead_of_tutti_leaves_it_the_other_blocking_calls)
{
    succeeds_with(
        launch_and_check(
            2, "LD_PRELOAD=" MODULE("profiler") ":" INTERPOSER " " PROGRAM "every_collective",
            "all_handled == 192 and passed(\"ibcast\"; \"other_tool\") == 12"),
        "profiler: 1 inits, 6 allreduces, 306 waits");
}

Test(other_tool, that_takes_the_waits_of_one_rank_sends_all_ranks_requests_to_mpi)
{
    require_mpi_passes(2, "every_wait_call");
    succeeds_with(
        launch_and_check(1,
                         TUTTI_RUN PROGRAM "every_wait_call : -n 1 env LD_PRELOAD=" MODULE(
                             "wait_counter") ":" INTERPOSER " " PROGRAM "every_wait_call",
                         "all_handled == 0 and passed(\"iallreduce\"; \"other_tool\") == 36"),
        "profiler: 0 inits");
}

Test(linked_interposer, runs_mpi_calls_at_once_inside_a_group_of_the_c_api)
{
    check_report(3, "$BUILD/tests/pmpi/beside_api mpi_calls_inside_a_group",
                 "handled(\"allreduce\") == 6 and all_passed == 0");
}

Test(plugin, opened_locally_is_intercepted)
{
    check_report(2, TUTTI_RUN HOST " " MODULE("plugin"), "handled(\"allreduce\") == 2");
}

Test(other_mpi, gets_one_message_that_names_both)
{
    struct outcome kind = run_shell(LAUNCH "-n");
    bool is_open_mpi = strstr(kind.output, "openmpi");

    outcome_release(&kind);
    require(is_open_mpi ? "command -v mpicc.mpich" : "command -v mpicc.openmpi", "a second MPI");
    struct outcome job = run_shell(
        "plugin=$(mktemp) && trap 'rm \"$plugin\"' EXIT && "
        "mpicc.%s -shared -fPIC -o \"$plugin\" $SOURCE/tests/pmpi/plugin.c && " TUTTI_RUN HOST
        " \"$plugin\"",
        is_open_mpi ? "mpich" : "openmpi");

    expect_output(&job, is_open_mpi ? "this program uses MPICH" : "this program uses Open MPI");
    fails_with(job, is_open_mpi ? "but Tutti was built for Open MPI" : "but Tutti was built for ");
}

Test(preload, does_nothing_without_mpi)
{
    struct outcome job =
        run_shell("export LD_PRELOAD=" INTERPOSER " TUTTI_REPORT=1 TUTTI_TIMEOUT=x; "
                  "unset LD_LIBRARY_PATH; sh -c '" HOST "; echo status $?'");

    cr_assert_str_eq(job.output, "errno 0\nstatus 5\n");
    outcome_release(&job);
}

Test(preload, leaves_a_serial_programs_stubs_working)
{
    succeeds_with(run_shell("LD_PRELOAD=" MODULE("stubs") " " TUTTI_RUN HOST " " MODULE("stubs")),
                  "4 calls reached the stubs");
}

Test(preload, may_be_exported_to_the_launcher)
{
    succeeds_with(run_shell("LD_PRELOAD=" INTERPOSER
                            " TUTTI_REPORT=1 $SOURCE/tests/support/launch 2 " PROGRAM
                            "one_allreduce"),
                  "tutti: report, summed over 2 ranks");
}

Test(preload, exports_only_mpis_names)
{
    succeeds_with(run_shell("names=$(nm -D --defined-only " INTERPOSER ") && echo \"$names\" && "
                            "! echo \"$names\" | grep -v -i -E ' mpix?_'"),
                  " MPI_Allreduce\n");
}

Test(tutti_run, keeps_the_environment_the_arguments_and_the_status)
{
    struct outcome job =
        run_shell("status=kept LD_PRELOAD=libm.so.6 " TUTTI_RUN TUTTI_RUN
                  "sh -c 'echo \"${LD_PRELOAD#*/libtutti-pmpi.so}|$0|$1|$status\"; "
                  "exit 9' '' 'a  *'");

    cr_assert_str_eq(job.output, ":libm.so.6||a  *|kept\n");
    cr_assert_eq(job.status, 9);
    outcome_release(&job);
    succeeds_with(run_shell("env odd.name=kept " TUTTI_RUN "env"), "odd.name=kept");
}

Test(tutti_run, finds_a_program_in_the_current_folder_whatever_its_name)
{
    succeeds_with(run_shell(IN_SCRATCH "ln -s /bin/sh hash && " TUTTI_RUN "hash -c 'echo it ran'"),
                  "it ran");
}

Test(tutti_run, explains_itself_and_its_misuse)
{
    succeeds_with(run_shell(TUTTI_RUN "--help"), "usage: mpirun");
    succeeds_with(run_shell(TUTTI_RUN "--version"), "tutti-run " PACKAGE_VERSION);
    fails_with(run_shell(TUTTI_RUN), "needs a program");
    fails_with(run_shell(TUTTI_RUN "-n 4 true"), "has no option -n");
    succeeds_with(run_shell(TUTTI_RUN "no-such-program; echo $?"), "not found on PATH\n127");
    succeeds_with(run_shell(TUTTI_RUN "/dev/null; echo $?"), "not an executable file\n126");
}
