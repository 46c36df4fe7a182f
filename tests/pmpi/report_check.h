/* Launches programs under tutti-run, and checks their JSON reports with jq. */
#ifndef TUTTI_TESTS_PMPI_REPORT_CHECK_H
#define TUTTI_TESTS_PMPI_REPORT_CHECK_H

#include "../support/expect.h"

#define TUTTI_RUN "$BUILD/tools/tutti-run "
#ifdef ON_DEVICE
#define PROGRAM "$BUILD/tests/pmpi/program-on-device "
#else
#define PROGRAM "$BUILD/tests/pmpi/program "
#endif
#define INTERPOSER "$BUILD/mpi_glue/.libs/libtutti-pmpi.so"
#define MODULE(name) "$BUILD/tests/pmpi/.libs/" name ".so"

#define CLAIM_FUNCTIONS                                                                            \
    "def handled(name): .collectives[name].handled; def passed(name): .collectives[name].passed; " \
    "def passed(name; why): .collectives[name].reasons[why]; "                                     \
    "def all_handled: [.collectives[].handled] | add; def all_passed: [.collectives[].passed] | "  \
    "add; "
#define NONE_PASSED "all_passed == 0 and all_handled > 0"
#define RUNS_OVER_UCX "all_passed == 0 and .bytes.ucx > 0"

/* Runs "[NAME=VALUE]... PROGRAM ARGUMENTS" with a report. It must succeed, and the jq expression
 * `claim` must hold. The claim may use handled("bcast"), passed("bcast"), passed("bcast";
 * "reason"), and all_handled and all_passed for the totals. */
struct outcome launch_and_check(int ranks, const char *command, const char *claim);

/* The same, for a caller that needs no output. */
void check_report(int ranks, const char *command, const char *claim);

/* launch_and_check(), with the launcher as the arguments of the command `prefix`. */
struct outcome check_under(const char *prefix, int ranks, const char *command, const char *claim);

/* For a claim about who was late. A busy host can make any rank late, so the claim must hold in one
 * of a few runs. Tutti must say nothing. */
void check_times(int ranks, const char *command, const char *claim);

/* launch_and_check() for a scenario of the test program, which must not make Tutti say anything. */
void check_scenario(int ranks, const char *variables, const char *scenario, const char *claim);

/* Checks that Tutti runs all of a scenario: in one node with and without spinning, and across
 * nodes. */
void check_everywhere(int ranks, const char *scenario);

/* Skips the test unless a scenario of the test program passes without Tutti. */
void require_mpi_passes(int ranks, const char *scenario);

#endif
