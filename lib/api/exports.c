/* The parts of lib/base that Tutti's other libraries share with libtutti. */
#include "api/setup.h"
#include "base/error.h"
#include "base/setting_value.h"
#include "base/settings.h"
#include "base/stack.h"
#include "p2p/interfaces.h"
#include "tutti_private.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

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

const char *tutti_private_error_text(void)
{
    return error_text();
}

const char *tutti_private_own_setting(const char *variable, char *text, size_t capacity)
{
    const char *value = getenv(variable);

    while (value && ascii_space(*value))
        value++;
    snprintf(text, capacity, "%s", value ? value : "");
    return ascii_trim(text);
}

double tutti_private_own_seconds(const char *variable)
{
    char text[128];

    return tutti_private_seconds(variable, tutti_private_own_setting(variable, text, sizeof text));
}

double tutti_private_seconds(const char *variable, const char *text)
{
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

tutti_status tutti_private_parse_report(const char *text, enum report_kind *kind)
{
    const char *dot = strrchr(text, '.');
    bool on = false;

    if (dot && strcasecmp(dot, REPORT_SUFFIX) == 0)
        *kind = REPORT_AS_JSON;
    else if (!*text || tutti_private_parse_flag(text, &on))
        *kind = on ? REPORT_AS_TABLE : NO_REPORT;
    else
        return fail(TUTTI_ERR_INVALID,
                    "TUTTI_REPORT is \"%.200s\"; give 1, 0, or a file name that ends in %s", text,
                    REPORT_SUFFIX);
    return TUTTI_OK;
}

void tutti_private_stack_call(void (*function)(void *argument), void *argument)
{
    stack_call(function, argument);
}

void tutti_private_identify_host(uint64_t *kernel, uint64_t *network)
{
    *kernel = kernel_identity();
    *network = interfaces_host(*kernel);
}

tutti_status tutti_private_list_interfaces(const char *include, const char *exclude,
                                           struct interface **list, size_t *count)
{
    return interfaces_list(kernel_identity(), include, exclude, list, count);
}

void tutti_private_choose_interfaces(const struct interface *own, size_t own_count,
                                     const struct interface *all, size_t all_count, char *names)
{
    interfaces_choose(own, own_count, all, all_count, names);
}
