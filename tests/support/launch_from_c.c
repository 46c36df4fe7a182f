#include "launch.h"

#include <criterion/criterion.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

enum { STATUS_SIGNALLED = 128, LAST_SIGNAL = 64 };

static char *read_all(FILE *stream)
{
    char *text = NULL;
    size_t length = 0;
    FILE *copy = open_memstream(&text, &length);

    cr_assert_not_null(copy);
    for (int byte = getc(stream); byte != EOF; byte = getc(stream))
        putc(byte == '\0' ? '?' : byte, copy);
    cr_assert_eq(fclose(copy), 0);
    return text;
}

static struct outcome run_after(const char *prefix, const char *format, va_list arguments)
{
    struct outcome outcome;
    char *rest, *script;

    cr_assert_geq(vasprintf(&rest, format, arguments), 0);
    cr_assert_geq(asprintf(&outcome.command, "%s%s", prefix, rest), 0);
    /* A Criterion program that inherited BXFI_MAP would take itself for this test's worker. */
    cr_assert_geq(asprintf(&script,
                           "unset BXFI_MAP; export BUILD='%s' SOURCE='%s' "
                           "MPIRUN=\"${MPIRUN:-%s}\"; exec 2>&1 </dev/null; %s",
                           BUILD_FOLDER, SOURCE_FOLDER, MPIRUN, outcome.command),
                  0);

    FILE *stream = popen(script, "r"); /* NOLINT(cert-env33-c): running shell text is the job */
    cr_assert_not_null(stream, "cannot start: %s", outcome.command);
    outcome.output = read_all(stream);
    int status = pclose(stream);
    outcome.status = WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_SIGNALLED + WTERMSIG(status);
    free(script);
    free(rest);
    return outcome;
}

struct outcome run_shell(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    struct outcome outcome = run_after("", format, arguments);
    va_end(arguments);
    return outcome;
}

struct outcome launch(int ranks, const char *format, ...)
{
    char prefix[64];
    va_list arguments;

    snprintf(prefix, sizeof prefix, "\"$SOURCE/tests/support/launch\" %d ", ranks);
    va_start(arguments, format);
    struct outcome outcome = run_after(prefix, format, arguments);
    va_end(arguments);
    return outcome;
}

static void assert_claim(bool holds, const struct outcome *outcome, const char *claim,
                         const char *text)
{
    /* Criterion cuts long messages short, so the output goes around it. */
    if (!holds)
        fprintf(stderr, "$ %s\n%s[status %d]\n", outcome->command, outcome->output,
                outcome->status);
    cr_assert(holds, "expected %s%s from: %s", claim, text, outcome->command);
}

static void skip_if_asked(const struct outcome *outcome)
{
    if (outcome->status == STATUS_SKIPPED)
        cr_skip_test("%.*s", (int)strcspn(outcome->output, "\n"), outcome->output);
}

void expect_success(const struct outcome *outcome)
{
    skip_if_asked(outcome);
    assert_claim(outcome->status == 0, outcome, "success", "");
}

void expect_failure(const struct outcome *outcome)
{
    int status = outcome->status;
    /* Hydra gives a signal's bare number as its status, and names the signal in its output. */
    bool crashed = (status > STATUS_SIGNALLED && status <= STATUS_SIGNALLED + LAST_SIGNAL) ||
                   strstr(outcome->output, "Segmentation fault") ||
                   strstr(outcome->output, "(signal 6)");

    skip_if_asked(outcome);
    assert_claim(status != 0 && status != STATUS_TIME_LIMIT && !crashed, outcome, "a clean failure",
                 "");
}

void expect_output(const struct outcome *outcome, const char *text)
{
    assert_claim(strstr(outcome->output, text) != NULL, outcome, "the output ", text);
}

void expect_no_output(const struct outcome *outcome, const char *text)
{
    assert_claim(strstr(outcome->output, text) == NULL, outcome, "no output ", text);
}

int occurrences(const struct outcome *outcome, const char *text)
{
    int count = 0;

    for (const char *next = outcome->output; (next = strstr(next, text)); next++)
        count++;
    return count;
}

void require(const char *command, const char *what)
{
    if (status_of(run_shell("%s", command)) != 0)
        cr_skip_test("it needs %s", what);
}

void require_ucx(void)
{
#ifndef HAVE_UCX
    cr_skip_test("it needs UCX");
#endif
}

void require_launcher(const char *pattern, const char *why)
{
    if (status_of(run_shell("$SOURCE/tests/support/launch -n | grep -q -E '%s'", pattern)) != 0)
        cr_skip_test("%s", why);
}

void outcome_release(struct outcome *outcome)
{
    free(outcome->command);
    free(outcome->output);
}

int status_of(struct outcome outcome)
{
    outcome_release(&outcome);
    return outcome.status;
}
