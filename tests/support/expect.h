/* One-line checks of a command's outcome. Each releases it. */
#ifndef TUTTI_TESTS_SUPPORT_EXPECT_H
#define TUTTI_TESTS_SUPPORT_EXPECT_H

#include "launch.h"

#include <criterion/criterion.h>

static inline void check_outcome(struct outcome outcome, void (*check)(const struct outcome *),
                                 const char *const *texts)
{
    check(&outcome);
    for (; *texts; texts++)
        expect_output(&outcome, *texts);
    outcome_release(&outcome);
}

static inline void succeeds(struct outcome outcome)
{
    expect_success(&outcome);
    outcome_release(&outcome);
}

/* It succeeds, and Tutti prints nothing. */
static inline void expect_silence(struct outcome outcome)
{
    expect_success(&outcome);
    expect_no_output(&outcome, "tutti:");
    outcome_release(&outcome);
}

#define succeeds_with(outcome, ...)                                                                \
    check_outcome(outcome, expect_success, (const char *const[]){__VA_ARGS__, NULL})
#define fails_with(outcome, ...)                                                                   \
    check_outcome(outcome, expect_failure, (const char *const[]){__VA_ARGS__, NULL})

/* Starts a command that works in a folder of its own, which goes when the command ends. */
#define IN_SCRATCH "cd \"$(mktemp -d)\" || exit; trap \"rm -rf '$PWD'\" EXIT; "

#endif
