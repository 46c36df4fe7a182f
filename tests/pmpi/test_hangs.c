/* Plants hangs, and checks the rank, the call and the line of each diagnosis. */
#include "report_check.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HANGS TUTTI_RUN "$BUILD/tests/pmpi/hangs "
#define STATUS "$BUILD/tools/tutti-status "
#define ENDS "the call cannot be made to return, so TUTTI_TIMEOUT ends the job"

/* Open MPI would take two seconds to end a job. */
static void end_jobs_quickly(void)
{
    setenv("OMPI_MCA_odls_base_sigkill_timeout", "0", 1);
#ifndef HAVE_LIBDW
    cr_skip_test("it needs libdw");
#endif
}

static void needs_long_tests(void)
{
    end_jobs_quickly();
    require("test -n \"$LONG_TESTS\"", "./dev test --long");
}

TestSuite(hang, .init = end_jobs_quickly);
TestSuite(healthy, .init = end_jobs_quickly);
TestSuite(status, .init = end_jobs_quickly);
TestSuite(whole_report, .init = end_jobs_quickly);
TestSuite(long_hang, .init = needs_long_tests);

static long line_of(const char *file, const char *site)
{
    struct outcome found = run_shell("grep -n -w 'site: %s' $SOURCE/tests/pmpi/%s", site, file);
    long line = strtol(found.output, NULL, 10);

    expect_success(&found);
    outcome_release(&found);
    return line;
}

/* Expects `text`, and after it "at FILE:LINE" for the marked line. */
static void expect_in(const char *file, const struct outcome *job, const char *text,
                      const char *site)
{
    char expected[512];

    snprintf(expected, sizeof expected, "%s at %s:%ld (", text, file, line_of(file, site));
    expect_output(job, expected);
}

static void expect_at(const struct outcome *job, const char *text, const char *site)
{
    expect_in("hangs.c", job, text, site);
}

static void expect_only_missing(const struct outcome *job, const char *rank)
{
    cr_assert(occurrences(job, "missing: ") == occurrences(job, rank), "%s", job->output);
}

static struct outcome expect_one_diagnosis(struct outcome job)
{
    expect_failure(&job);
    cr_assert(occurrences(&job, "tutti: ") == 1, "%s", job.output);
    return job;
}

/* The program's late rank reads the job's output, and comes once it has been warned of. */
static struct outcome launch_with_warnings(int ranks, const char *scenario)
{
    return run_shell(IN_SCRATCH LAUNCH "-t 30 %d JOB_LOG=log TUTTI_WARN_AFTER=0.2 " HANGS
                                       "%s >log 2>&1; status=$?; cat log; exit $status",
                     ranks, scenario);
}

Test(hang, in_messages_is_followed_to_the_late_rank)
{
    struct outcome job = launch_with_warnings(3, "late_for_messages");

    expect_at(&job, "rank 0 is in MPI_Recv(source 1, tag 7),", "chain");
    expect_at(&job, ", tag 5),", "waitall");
    expect_at(&job, "rank 0 is in MPI_Probe(any source, any tag),", "probe");
    expect_at(&job, "rank 0 is in MPI_Test(dest 2, tag 3) in a loop,", "test");
    expect_at(&job, "outside MPI, after MPI_Barrier", "before");
    expect_only_missing(&job, "missing: rank 2 (host ");
    expect_no_output(&job, "deadlock");
    succeeds_with(job, "keeps waiting");
}

static void require_waiting_finalize(void)
{
    require("! $MPIRUN --version 2>&1 | grep -Eq '^ *Version: +[5-9][.]'",
            "an MPI_Finalize that waits for all ranks, which MPICH 5's does not");
}

Test(hang, in_finalize_names_the_late_rank)
{
    require_waiting_finalize();
    struct outcome job = launch_with_warnings(3, "late_for_finalize");

    expect_at(&job, "ranks 0-1 are in MPI_Finalize,", "finalize");
    expect_only_missing(&job, "missing: rank 2 (host ");
    succeeds_with(job, "keeps waiting");
}

Test(hang, in_making_objects_names_the_late_rank)
{
    struct outcome job = launch_with_warnings(3, "late_for_objects");

    expect_at(&job, "ranks 0-1 are in MPI_Comm_split on MPI_COMM_WORLD,", "split");
    expect_at(&job, "ranks 0-1 are in MPI_Comm_dup on the communicator made", "split");
    expect_at(&job, "ranks 0-1 are in MPI_File_open on a?[2J?%s,", "open");
    expect_at(&job, "ranks 0-1 are in MPI_Win_fence on the window made", "window");
    expect_at(&job, "),", "fence");
    expect_only_missing(&job, "missing: rank 2 (host ");
    succeeds_with(job, "keeps waiting");
}

static void check_barrier_and_receive(struct outcome job, const char *heading)
{
    expect_at(&job, "\n  ranks 0-1, 3 are in MPI_Barrier on MPI_COMM_WORLD,", "barrier");
    expect_at(&job, "), in MPI_Recv(source 0, tag 7),", "stray_recv");
    fails_with(job, heading, "\n  missing: rank 2 (host ");
}

#define DEADLOCK "tutti: deadlock: no rank has made progress for "

Test(hang, of_mpis_own_calls_ends_the_job_whatever_the_handler)
{
    check_barrier_and_receive(
        expect_one_diagnosis(
            launch(4, "TUTTI_TIMEOUT=0.3 TUTTI_DISABLE=all " HANGS "barrier_and_receive")),
        DEADLOCK);
}

Test(hang, across_hosts_has_one_diagnosis)
{
    check_barrier_and_receive(
        expect_one_diagnosis(run_shell("$SOURCE/tests/support/on-nodes -t 60 2 2 TUTTI_TIMEOUT=0.3 "
                                       "TUTTI_ACROSS_NODES=off " HANGS "barrier_and_receive")),
        "(host node2, pid ");
}

Test(hang, in_a_cycle_of_sends_shows_the_cycle)
{
    struct outcome job =
        expect_one_diagnosis(launch(3, "TUTTI_TIMEOUT=0.3 " HANGS "cycle_of_sends"));

    expect_at(&job, "in MPI_Ssend(dest 0, tag 1),", "ssend");
    fails_with(job, DEADLOCK, "rank 0 waits for 1, which waits for 2, which waits for 0\n", ENDS);
}

Test(hang, of_a_skipped_split_shows_both_sides)
{
    struct outcome job =
        expect_one_diagnosis(launch(3, "TUTTI_TIMEOUT=0.3 " HANGS "skipped_split"));

    expect_at(&job, "ranks 0, 2 are in MPI_Comm_split on MPI_COMM_WORLD,", "skipped_split");
    expect_at(&job, "), in MPI_Barrier on MPI_COMM_WORLD,", "after_split");
    fails_with(job, "missing: rank 1 (host ");
}

Test(hang, in_making_a_communicator_of_a_group_names_a_member)
{
    struct outcome job =
        run_shell(LAUNCH "-t 20 4 TUTTI_TIMEOUT=0.5 " HANGS "skipped_create_group");

    expect_at(&job, "ranks 0-1 are in MPI_Comm_create_group on MPI_COMM_WORLD,", "create_group");
    fails_with(job, "deadlock: ranks 0-2 have made no", "missing: rank 2 (host ", ENDS);
}

Test(hang, in_the_first_call_on_a_copy_has_the_number_1)
{
    succeeds_with(launch_with_warnings(2, "late_on_a_copy"),
                  "tutti: MPI_Barrier #1 on the communicator");
}

Test(hang, behind_a_stopped_rank_0_is_told_by_another)
{
    struct outcome job = expect_one_diagnosis(launch(3, "TUTTI_TIMEOUT=0.3 " HANGS "stopped_rank"));

    expect_at(&job, "rank 2 is in MPI_Recv(source 1, tag 0),", "behind_stopped");
    fails_with(job, "missing: rank 0 (host ", "), stopped by a signal or a debugger", ENDS);
}

Test(hang, of_a_rank_that_finalizes_too_soon_has_its_lines_with_no_setting)
{
    require_waiting_finalize();
    struct outcome job = launch(2, HANGS "skipped_barrier");

    expect_at(&job, "rank 0 is in MPI_Barrier on MPI_COMM_WORLD,", "skipped_barrier");
    succeeds_with(job, "missing: rank 1 (host ", "), in MPI_Finalize, at ");
}

Test(hang, in_loops_of_probes_ends)
{
    struct outcome job = launch(3, "TUTTI_TIMEOUT=0.5 " HANGS "cycle_of_probes");

    expect_at(&job, "in MPI_Iprobe(source 1, tag 2) in a loop,", "iprobe");
    expect_at(&job, "in MPI_Iprobe(source 2, tag 2) in a loop,", "iprobe");
    fails_with(job, ENDS);
}

Test(hang, in_a_loop_that_also_tests_finished_requests_ends)
{
    struct outcome job =
        run_shell(LAUNCH "-t 20 2 TUTTI_TIMEOUT=0.5 " HANGS "tests_of_finished_sends");

    fails_with(job, " in a loop, at hangs.c:", ENDS);
}

Test(hang, in_a_wait_is_not_hidden_by_the_peer_of_a_complete_request)
{
    struct outcome job =
        run_shell(LAUNCH "-t 20 3 TUTTI_TIMEOUT=0.5 " HANGS "wait_beside_a_busy_peer");

    expect_failure(&job);
    expect_at(&job, "rank 0 is in MPI_Waitall(source 1, tag 6),", "beside_busy");
    fails_with(job, "missing: rank 1 (host ", ENDS);
}

Test(hang, of_other_threads_is_a_deadlock)
{
    struct outcome job = launch(2, "TUTTI_TIMEOUT=0.5 " HANGS "threads_in_a_cycle");

    expect_at(&job, "in MPI_Recv(source 0, tag 9),", "thread");
    fails_with(job, DEADLOCK);
}

Test(hang, in_tuttis_own_setup_ends)
{
    require_launcher("openmpi", "MPICH refuses such a group");

    struct outcome job = launch(2, "TUTTI_TIMEOUT=0.3 " HANGS "group_outside_the_parent");
    expect_at(&job, "),", "create");
    fails_with(job, "rank 0 is in MPI_Comm_create", "missing: rank 1 (host ", ENDS);
}

Test(hang, in_a_pmpi_wait_on_tuttis_request_is_named)
{
    require_launcher("openmpi|hydra", "this MPI has no hook for polling");
    fails_with(launch(2, "TUTTI_TIMEOUT=0.3 " HANGS "wait_behind_the_wrappers"), "in PMPI_Wait",
               ENDS);
}

Test(hang, in_fortran_has_its_lines)
{
    static const char *const programs[] = {"hangs_mpi", "hangs_f08"};

    require("test -x $BUILD/tests/pmpi/hangs_f08", "a Fortran compiler");
    for (int i = 0; i < 2; i++) {
        struct outcome job =
            run_shell(IN_SCRATCH LAUNCH "4 TUTTI_TIMEOUT=1 TUTTI_DISABLE=all " TUTTI_RUN
                                        "$BUILD/tests/pmpi/%s",
                      programs[i]);

        expect_in("hangs.F90", &job, "in MPI_Waitall(source 1, tag 4),", "waitall");
        expect_in("hangs.F90", &job, "in MPI_Recv(source 0, tag 7),", "recv");
        expect_in("hangs.F90", &job, "rank 2 is in MPI_Allreduce on MPI_COMM_WORLD,", "sum");
        expect_output(&job, "rank 3 is in MPI_File_close on the file ranks.dat, at hangs.F90:");
        fails_with(job, DEADLOCK);
    }
}

Test(hang, that_is_a_mismatch_is_printed_once_with_world_ranks_and_both_lines)
{
    struct outcome job = launch(4, HANGS "mismatch_in_a_part");

    cr_assert(occurrences(&job, "tutti: ") == 1, "%s", job.output);
    expect_at(&job, "\n  ranks 1, 3 called MPI_Allreduce", "one_word");
    expect_at(&job, "\n  rank 2 called MPI_Allreduce", "two_words");
    succeeds_with(job, "rank 2 called MPI_Allreduce(8 B");
}

/* Starts a job in the background, and waits until it has printed rank 0's process ID. */
#define HELD_JOB(variables)                                                                        \
    IN_SCRATCH LAUNCH "3 " variables " " HANGS "held_by_last_rank >log 2>&1 & job=$!; "            \
                      "until grep -q '^pid' log; do kill -0 $job || exit; sleep 0.05; done; "      \
                      "pid=$(sed -n 's/^pid //p' log); "

Test(hang, leaves_flight_records_before_the_job_is_killed)
{
    struct outcome job = run_shell(HELD_JOB(
        "TUTTI_WARN_AFTER=0.2 TUTTI_FLIGHT_RECORDER=.") "until test -e tutti-*-rank1.txt; "
                                                        "do kill -0 $job || exit; sleep 0.05; "
                                                        "done; kill -KILL $pid; wait $job; cat "
                                                        "tutti-*-rank1.txt");

    expect_at(&job, "calls on MPI_COMM_WORLD\n  #1 MPI_Barrier,", "held_barrier");
    succeeds_with(job, "Tutti flight record, version 1\n", "missing: rank 2 (host ");
}

Test(hang, needs_its_folder_for_flight_records_from_the_start)
{
    fails_with(launch(1, "TUTTI_FLIGHT_RECORDER=/nowhere " HANGS "cycle_of_sends"),
               "TUTTI_FLIGHT_RECORDER is /nowhere");
}

Test(healthy, server_waits_while_others_work)
{
    expect_silence(launch(5, "TUTTI_TIMEOUT=1 " HANGS "server_waits_while_others_work"));
}

Test(healthy, job_that_is_suspended_as_a_whole_does_not_time_out)
{
    expect_silence(launch(2, "LATE_SECONDS=1 TUTTI_TIMEOUT=1 " HANGS "whole_job_is_suspended"));
}

Test(healthy, starting_transfers_is_progress)
{
    expect_silence(launch(2, "LATE_SECONDS=1 TUTTI_TIMEOUT=0.7 " HANGS "only_starts_transfers"));
}

Test(healthy, ranks_compute_between_tests_that_fail)
{
    expect_silence(
        launch(2, "LATE_SECONDS=0.4 TUTTI_TIMEOUT=0.8 " HANGS "tests_between_computing"));
}

Test(healthy, reading_between_probes_is_no_deadlock)
{
    require("test -r /proc/self/io", "a kernel that counts each thread's I/O");

    struct outcome job = launch_with_warnings(2, "probes_between_reads");
    expect_no_output(&job, "deadlock");
    succeeds_with(job, "computing between calls of MPI_Iprobe");
}

Test(healthy, testing_an_empty_array_is_no_deadlock)
{
    struct outcome job = launch_with_warnings(2, "tests_of_no_requests");

    expect_no_output(&job, "deadlock");
    succeeds_with(job, "missing: rank 0 (host ");
}

Test(healthy, probing_oneself_for_progress_is_no_deadlock)
{
    struct outcome job = launch_with_warnings(3, "probes_for_progress");

    expect_no_output(&job, "deadlock");
    expect_only_missing(&job, "missing: rank 2 (host ");
    succeeds_with(job, "keeps waiting");
}

Test(healthy, listening_threads_are_no_deadlock)
{
    struct outcome job = launch_with_warnings(2, "listeners_beside_computing");

    expect_no_output(&job, "deadlock");
    succeeds_with(job, "keeps waiting");
}

Test(status, shows_each_rank_and_lets_the_job_go_on)
{
    struct outcome job = run_shell(
        HELD_JOB("") "until " STATUS
                     "$job | grep -q 'ranks 0-1 are in'; do kill -0 $job || exit; done; " STATUS
                     "$pid; status=$?; touch go; wait $job && cat log && exit $status");

    expect_at(&job, "ranks 0-1 are in MPI_Barrier on MPI_COMM_WORLD,", "held_barrier");
    if (!strstr(job.output, "does not allow ptrace") && !strstr(job.output, "would interrupt"))
        expect_at(&job, "\n   ", "held");
    expect_no_output(&job, "tutti:");
    succeeds_with(job, ": 3 ranks\n", ") is outside MPI, after MPI_Init", "backtrace of rank 2:");
}

Test(status, is_only_for_the_owner)
{
    require("[ $(id -u) != 65534 ] && setpriv --reuid=65534 true",
            "the right to act as another user");
    fails_with(
        run_shell(HELD_JOB("") "cp " STATUS ". && chmod 755 . && "
                               "setpriv --reuid=65534 ./tutti-status $pid; status=$?; touch go; "
                               "wait $job; exit $status"),
        "only a job's owner can ask");
}

Test(status, explains_its_misuse)
{
    fails_with(run_shell(STATUS "soon"), "takes one process ID");
    fails_with(run_shell(STATUS "2147483647"), "there is no process");
    fails_with(run_shell("exec " STATUS "$$"), "is no rank under Tutti");
}

/* Three ranks wait 0.2 s in each kind of collective, and two of them 0.1 s for a halo. */
#define SLOW_RANK_CLAIM(seconds)                                                                   \
    "(.late_ranks | max_by(.seconds) | .rank == 3 and .seconds > 0.9) and "                        \
    "([.late_ranks[] | select(.rank != 3).seconds] | add // 0) < 0.1 and "                         \
    ".collectives.iallreduce." seconds " > 0.45 and "                                              \
    "(.mpi_calls | .wait.calls == 8 and .wait.seconds < 0.01 and .waitall.seconds > 0.15) and "    \
    ".could_save_seconds < .collective_seconds - 0.9 and "                                         \
    ".mpi_seconds > .collective_seconds + 0.15 and "                                               \
    "any(.call_sites[]; .call == \"MPI_Allreduce\" and .calls == 8 and .line == %ld and "          \
    ".function == \"one_rank_is_slow\" and (.communicator | contains(\"hangs.c:%ld \")))"

static void check_slow_rank(const char *command, const char *format)
{
    char claim[1024];

    snprintf(claim, sizeof claim, format, line_of("hangs.c", "slow_allreduce"),
             line_of("hangs.c", "unnamed"));
    check_times(4, command, claim);
}

Test(whole_report, blames_only_the_late_rank_across_nodes)
{
    require_ucx();
    check_slow_rank("TUTTI_NODE_MAP=0,0,1,1 " HANGS "one_rank_is_slow", SLOW_RANK_CLAIM("seconds"));
}

Test(whole_report, has_the_same_figures_for_calls_that_mpi_runs)
{
    check_slow_rank("TUTTI_DISABLE=all " HANGS "one_rank_is_slow",
                    SLOW_RANK_CLAIM("passed_seconds"));
}

Test(long_hang, deadlock_is_reported_within_30_s_and_the_job_is_left_running)
{
    struct outcome job = run_shell(LAUNCH "-t 30 4 " HANGS "barrier_and_receive; false");

    cr_assert(occurrences(&job, "tutti: ") == 1, "%s", job.output);
    expect_output(&job, "stopped at the time limit");
    check_barrier_and_receive(job, DEADLOCK);
}

Test(long_hang, healthy_programs_stay_silent_with_no_setting)
{
    expect_silence(launch(2, "LATE_SECONDS=30 " HANGS "listeners_beside_computing"));
    expect_silence(launch(2, "LATE_SECONDS=7 " HANGS "tests_between_computing"));
    expect_silence(launch(5, "LATE_SECONDS=7 " HANGS "server_waits_while_others_work"));
}

Test(long_hang, suspension_does_not_count_toward_the_runtimes_own_deadline)
{
    expect_silence(launch(2, "LATE_SECONDS=19 TUTTI_TIMEOUT=3 " HANGS "whole_job_is_suspended"));
}

Test(long_hang, stopped_rank_of_gromacs_is_named)
{
    require_launcher("openmpi", "Debian's GROMACS is built for Open MPI");
    require("command -v gmx_mpi", "Debian's gromacs");
    fails_with(run_shell(IN_SCRATCH "$SOURCE/tests/pmpi/stop-gromacs"), "missing: rank 1 (host ",
               "stopped by a signal or a debugger");
}
