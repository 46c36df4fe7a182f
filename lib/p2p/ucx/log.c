/* Captures UCX's errors during set-up. UCX would print them on the program's standard output, from
 * every rank. Instead, the first is kept for Tutti's one message. */
#include "p2p/net.h"
#include "p2p/ucx/library.h"

enum { EMPTY, BEING_WRITTEN, WRITTEN };

static atomic_int state; /* UCX's own thread logs too; the store of WRITTEN publishes the text */
static char text[200];
static int captures;

__attribute__((format(printf, 6, 0))) static ucs_log_func_rc_t
capture(const char *file, unsigned line, const char *function, ucs_log_level_t level,
        const ucs_log_component_config_t *component, const char *format, va_list arguments)
{
    int empty = EMPTY;

    (void)file, (void)line, (void)function, (void)component;
    if (level != UCS_LOG_LEVEL_ERROR)
        return UCS_LOG_FUNC_RC_CONTINUE;
    if (atomic_compare_exchange_strong(&state, &empty, BEING_WRITTEN)) {
        vsnprintf(text, sizeof text, format, arguments);
        atomic_store(&state, WRITTEN);
    }
    return UCS_LOG_FUNC_RC_STOP;
}

void net_capture_errors(bool on)
{
    if (on && captures++ == 0) {
        atomic_store(&state, EMPTY);
        ucx.ucs_log_push_handler(capture);
    } else if (!on && --captures == 0) {
        ucx.ucs_log_pop_handler();
    }
}

const char *net_captured_error(const char *otherwise)
{
    return atomic_load(&state) == WRITTEN ? text : otherwise;
}
