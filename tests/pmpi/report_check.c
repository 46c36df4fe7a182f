#include "report_check.h"

#include <stdio.h>
#include <stdlib.h>

enum { TIMED_RUNS = 4 };

/* The job must succeed. Returns the outcome of the check of its report. */
static struct outcome run_and_check(const char *prefix, int ranks, const char *command,
                                    const char *claim, struct outcome *job)
{
    char folder[] = "/tmp/tutti-report-XXXXXX";

    cr_assert(mkdtemp(folder));
    *job = run_shell("%s $SOURCE/tests/support/launch %d TUTTI_REPORT=%s/report.json %s", prefix,
                     ranks, folder, command);
    /* jq itself would accept bad UTF-8. */
    struct outcome check = run_shell(
        "cd %s && trap 'rm -r %s' EXIT && iconv -f UTF-8 -t UTF-8 report.json >/dev/null && "
        "jq -c '.collectives |= map_values(select(.handled + .passed > 0))' report.json && "
        "jq -e '" CLAIM_FUNCTIONS "%s' report.json",
        folder, folder, claim);

    expect_success(job);
    return check;
}

struct outcome check_under(const char *prefix, int ranks, const char *command, const char *claim)
{
    struct outcome job, check = run_and_check(prefix, ranks, command, claim, &job);

    expect_success(&check);
    outcome_release(&check);
    return job;
}

void check_times(int ranks, const char *command, const char *claim)
{
    for (int run = 1, status = 1; status != 0; run++) {
        struct outcome job, check = run_and_check("", ranks, command, claim, &job);

        expect_no_output(&job, "tutti:");
        if (run == TIMED_RUNS)
            expect_success(&check);
        status = check.status;
        outcome_release(&check);
        outcome_release(&job);
    }
}

struct outcome launch_and_check(int ranks, const char *command, const char *claim)
{
    return check_under("", ranks, command, claim);
}

void check_report(int ranks, const char *command, const char *claim)
{
    struct outcome job = launch_and_check(ranks, command, claim);

    outcome_release(&job);
}

void check_scenario(int ranks, const char *variables, const char *scenario, const char *claim)
{
    char command[512];

    snprintf(command, sizeof command, "%s " TUTTI_RUN PROGRAM "%s", variables, scenario);
    expect_silence(launch_and_check(ranks, command, claim));
}

/* A report sends calls down the slower of the interposer's two paths, so one run has none. */
void check_everywhere(int ranks, const char *scenario)
{
    succeeds(launch(ranks, "TUTTI_YIELD=off " TUTTI_RUN PROGRAM "%s", scenario));
    check_scenario(ranks, "", scenario, NONE_PASSED);
#ifdef HAVE_UCX
    check_scenario(ranks, "TUTTI_NODE_MAP=0,1,0,2", scenario, RUNS_OVER_UCX);
#endif
}

void require_mpi_passes(int ranks, const char *scenario)
{
    if (status_of(launch(ranks, PROGRAM "%s", scenario)) != 0)
        cr_skip_test("this MPI does not pass %s by itself", scenario);
}
