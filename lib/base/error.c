#include "base/error.h"

#include "base/basics.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define PREFIX "tutti: "
enum { PREFIX_BYTES = sizeof PREFIX - 1 };

static _Thread_local char last_error[PREFIX_BYTES + ERROR_BYTES];

void error_set(const char *format, ...)
{
    char text[ERROR_BYTES]; /* the arguments may point into last_error */
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    snprintf(last_error, sizeof last_error, PREFIX "%s", text);
}

const char *error_text(void)
{
    return last_error + PREFIX_BYTES;
}

/* fprintf() would take 8 KiB of stack for stderr. */
void warn(const char *format, ...)
{
    char text[PREFIX_BYTES + ERROR_BYTES + 1] = PREFIX;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text + PREFIX_BYTES, ERROR_BYTES, format, arguments);
    va_end(arguments);
    text[strlen(text)] = '\n';
    fputs(text, stderr);
}

const char *tutti_last_error(void)
{
    return last_error;
}

const char *tutti_status_name(tutti_status status)
{
#define NAME(status) [status] = #status
    static const char *const names[] = {
        NAME(TUTTI_OK),
        NAME(TUTTI_ERR_INVALID),
        NAME(TUTTI_ERR_UNSUPPORTED),
        NAME(TUTTI_ERR_NO_MEMORY),
        NAME(TUTTI_ERR_MISMATCH),
        NAME(TUTTI_ERR_TIMEOUT),
        NAME(TUTTI_ERR_ABORTED),
        NAME(TUTTI_ERR_PEER_LOST),
        NAME(TUTTI_ERR_SYSTEM),
    };
#undef NAME
    return (size_t)status < LENGTH_OF(names) ? names[status] : "an unknown status";
}
