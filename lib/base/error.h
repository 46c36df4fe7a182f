/* Each thread's last error, and warnings. The last error is set once, where the failure is
 * found. */
#ifndef TUTTI_BASE_ERROR_H
#define TUTTI_BASE_ERROR_H

#include "tutti.h"

enum { ERROR_BYTES = 1024 };

/* Sets this thread's last error to "tutti: " and the message. It prints nothing. */
__attribute__((cold, format(printf, 1, 2))) void error_set(const char *format, ...);

/* Sets the last error and yields `status`, as in `return fail(TUTTI_ERR_INVALID, "...")`. */
#define fail(status, ...) (error_set(__VA_ARGS__), (status))

/* Returns this thread's last error, without "tutti: ". */
const char *error_text(void);

/* Prints "tutti: " and the message on stderr, in one write. */
__attribute__((cold, format(printf, 1, 2))) void warn(const char *format, ...);

#endif
