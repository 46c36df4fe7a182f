/* Implements p2p/net.h for a build without UCX. No link is ever made, so nothing is ever sent. */
#include "base/error.h"
#include "p2p/net.h"

struct net_transports net_find_transports(bool wants_cuda)
{
    (void)wants_cuda;
    return (struct net_transports){0};
}

size_t net_tcp_megabits(const char *interfaces)
{
    (void)interfaces;
    return 0;
}

tutti_status net_start(const struct net_options *options, const void **address, size_t *bytes)
{
    (void)options;
    *address = NULL;
    *bytes = 0;
    return fail(TUTTI_ERR_UNSUPPORTED, "this Tutti was built without UCX (configure --with-ucx)");
}

void net_stop(void)
{
}

bool net_is_up(void)
{
    return false;
}

void net_capture_errors(bool on)
{
    (void)on;
}

const char *net_captured_error(const char *otherwise)
{
    return otherwise;
}

const char *net_link_error(const struct link *link)
{
    (void)link;
    return "no UCX";
}

void net_close_link(struct link *link)
{
    (void)link;
}

bool net_takes_device_memory(enum setting_switch wanted)
{
    (void)wanted;
    return false;
}

size_t net_eager_bytes(void)
{
    return 0;
}

size_t net_fragment_bytes(void)
{
    return 0;
}

void net_send(struct fragment *fragment)
{
    atomic_store(&fragment->state, FRAGMENT_FAILED);
}

void net_flush(struct fragment *fragment)
{
    atomic_store(&fragment->state, FRAGMENT_FAILED);
}

void net_fetch(void *descriptor, struct fragment *fragment)
{
    (void)descriptor;
    atomic_store(&fragment->state, FRAGMENT_FAILED);
}

void net_release(void *descriptor)
{
    (void)descriptor;
}

bool net_progress(void)
{
    return false;
}

bool net_arm(int *descriptor)
{
    *descriptor = -1;
    return true;
}

void net_print(FILE *out)
{
    fputs("UCX: not in this build; communicators stay within one node\n", out);
}
