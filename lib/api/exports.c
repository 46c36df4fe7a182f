/* The parts of lib/base that Tutti's other libraries share with libtutti. */
#include "base/error.h"
#include "base/setting_value.h"
#include "base/settings.h"
#include "base/stack.h"
#include "tutti_private.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>

tutti_status tutti_private_fail(tutti_status status, const char *format, ...)
{
    char text[ERROR_BYTES];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return fail(status, "%s", text);
}

void tutti_private_warn(const char *format, ...)
{
    char text[ERROR_BYTES];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    warn("%s", text);
}

double tutti_private_own_seconds(const char *variable)
{
    const char *text = getenv(variable);
    union setting_value value;

    if (!text || !*text)
        text = settings_fallback(variable);
    return kind_DURATION.parse(text, &value) == TUTTI_OK ? value.duration : INFINITY;
}

bool tutti_private_parse_flag(const char *text, bool *on)
{
    union setting_value value;

    if (kind_FLAG.parse(text, &value) != TUTTI_OK)
        return false;
    *on = value.flag;
    return true;
}

void tutti_private_stack_call(void (*function)(void *argument), void *argument)
{
    stack_call(function, argument);
}
