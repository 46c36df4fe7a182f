/* Runs commands and MPI jobs from Criterion tests. Commands are shell text, and may use $BUILD and
 * $SOURCE, the tops of the two trees:
 *
 *     struct outcome job = launch(4, "TUTTI_REPORT=1 $BUILD/tests/pmpi/program %s", name);
 *     expect_success(&job);
 *     expect_output(&job, "allreduce");
 *     outcome_release(&job);
 */
#ifndef TUTTI_TESTS_SUPPORT_LAUNCH_H
#define TUTTI_TESTS_SUPPORT_LAUNCH_H

/* For a job that needs options of the launcher, or is a part of a longer command. */
#define LAUNCH "$SOURCE/tests/support/launch "

/* PLANT "SITE:RANK" is a variable that plants a fault, in a program that loads libtutti. */
#define PLANT                                                                                      \
    "LD_PRELOAD=$LD_PRELOAD:$BUILD/tests/scenarios/.libs/libtutti-planted.so PLANTED_FAULT="

enum { STATUS_SKIPPED = 77, STATUS_TIME_LIMIT = 124 };

struct outcome {
    int status; /* as the shell gives it: 128 plus the number of a fatal signal */
    char *command;
    char *output; /* stdout and stderr together */
};

/* Runs a shell command to its end. An mpirun in it goes through $SOURCE/tests/support/launch. */
__attribute__((format(printf, 1, 2))) struct outcome run_shell(const char *format, ...);

/* Runs "[NAME=VALUE]... PROGRAM [ARGUMENT]..." on `ranks` ranks, for two minutes at most. */
__attribute__((format(printf, 2, 3))) struct outcome launch(int ranks, const char *format, ...);

/* Each of these ends the test and shows the command and its output, unless its claim holds. */

/* Status 0. Status 77 skips the test, with the output as the reason. */
void expect_success(const struct outcome *outcome);

/* The program chose to fail: it did not succeed, crash or reach the time limit. 77 skips. */
void expect_failure(const struct outcome *outcome);

void expect_output(const struct outcome *outcome, const char *text);
void expect_no_output(const struct outcome *outcome, const char *text);

/* How often the output has `text`. */
int occurrences(const struct outcome *outcome, const char *text);

/* Skips the test unless the shell command succeeds. `what` is what the test needs. */
void require(const char *command, const char *what);
void require_ucx(void);
/* Skips the test, for the reason `why`, unless the word of `launch -n` matches the pattern. */
void require_launcher(const char *pattern, const char *why);

void outcome_release(struct outcome *outcome);
/* Releases the outcome, and returns its status. */
int status_of(struct outcome outcome);

#endif
