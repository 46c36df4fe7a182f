/* Holds the message of a tool's last failure. The library's own error.c is not linked here, since
 * its tutti_last_error() would hide libtutti's from the interposer. */
#ifndef TUTTI_BENCH_PROBLEM_H
#define TUTTI_BENCH_PROBLEM_H

#include <stdbool.h>
#include <stdio.h>

enum { PROBLEM_BYTES = 512 };

extern char problem[PROBLEM_BYTES];

/* Sets the message and yields false. */
#define refuse(...) (snprintf(problem, sizeof problem, __VA_ARGS__), false)

#define say(format, ...) fprintf(stderr, "tutti: " format "\n", __VA_ARGS__)

#endif
