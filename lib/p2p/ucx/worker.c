/* Starts and stops UCX. */
#include "p2p/ucx/worker.h"

#include "base/basics.h"
#include "base/error.h"
#include "base/stack.h"
#include "p2p/net.h"
#include "p2p/ucx/fabric.h"
#include "p2p/ucx/hooks.h"
#include "p2p/ucx/isolation.h"

#include <stdlib.h>
#include <string.h>

/* Older releases need the right CUDA context on whichever thread drives the worker. */
enum { FIRST_MINOR_FOR_DEVICE_MEMORY = 19 };

/* From this release on, ucp_config_modify() takes the names of a transport's settings whole. */
enum { FIRST_MINOR_FOR_PREFIXES = 17 };

/* From this release on, UCX looks for a route before it connects over TCP. */
enum { FIRST_MINOR_FOR_ROUTES = 20 };

/* Over TCP a rendezvous saves no copy, and only holds back a sender that is early. */
#define TCP_EAGER_BYTES MIB
#define RDMA_EAGER_BYTES (32 * KIB)

/* UCX cuts all that goes over TCP into units of its SEG_SIZE, and each costs system calls. Its
 * default of 64 KiB would cut a message of that size in two. A fragment that fits one unit needs no
 * reassembly on arrival. Linux sends packets of a little under 64 KiB to an adapter that segments
 * them, and a unit just fits four. */
#define TCP_SEG_SIZE "254K"
#define LARGE_FRAGMENT_BYTES (253 * KIB)
#define SMALL_FRAGMENT_BYTES (63 * KIB)

/* A year, since UCX has no "never" for this setting. */
#define UD_TIMEOUT "31536000s"

/* How long UCX gets to complete the requests of links that have been closed. */
#define CANCEL_TIME 0.5

struct worker net;

static atomic_bool is_up;

static tutti_status check(ucs_status_t status, const char *what)
{
    if (status == UCS_OK)
        return TUTTI_OK;
    return fail(TUTTI_ERR_SYSTEM, "UCX cannot %s: %s", what,
                net_captured_error(ucx.ucs_status_string(status)));
}

static ucs_status_t on_message(void *context, const void *header, size_t header_bytes, void *data,
                               size_t bytes, const ucp_am_recv_param_t *details)
{
    bool rendezvous = details->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV;
    bool kept = rendezvous || (bytes > KIB && details->recv_attr & UCP_AM_RECV_ATTR_FLAG_DATA);
    struct arrival arrival = {header, header_bytes, bytes > 0 ? data : "", bytes,
                              kept ? data : NULL};

    (void)context;
    if (rendezvous)
        arrival.data = NULL;
    return link_receive(&arrival) ? UCS_INPROGRESS : UCS_OK;
}

/* Returns NULL if the variable makes no choice. */
static const char *users_devices(void)
{
    const char *list = getenv("UCX_NET_DEVICES");

    return list && strcmp(list, "all") != 0 ? list : NULL;
}

size_t net_tcp_megabits(const char *interfaces)
{
    const char *users = users_devices();

    return fabric_megabits("/sys/class/net", users ? users : interfaces);
}

/* Gives one of UCX's settings for TCP another default. Returns false if the user has set it. */
static bool set_default(ucp_config_t *config, const char *variable, const char *value)
{
    const char *name = variable + strlen("UCX_TCP_");

    if (getenv(variable))
        return false;
    if (ucx.major > 1 || ucx.minor >= FIRST_MINOR_FOR_PREFIXES)
        name -= strlen("TCP_");
    return ucx.ucp_config_modify(config, name, value) == UCS_OK;
}

/* Whether the user chose devices, in the environment or in one of UCX's configuration files. */
static bool user_chose_devices(const ucp_config_t *config)
{
    enum { ROOM = 64 * KIB };

    if (users_devices())
        return true;
    char *text = calloc(1, ROOM + 1);
    FILE *stream = text ? fmemopen(text, ROOM, "w") : NULL;
    if (stream) {
        ucx.ucp_config_print(config, stream, NULL, UCS_CONFIG_PRINT_CONFIG);
        fclose(stream);
    }
    bool chose = stream && !strstr(text, "UCX_NET_DEVICES=all\n");
    free(text);
    return chose;
}

static void set_default_interfaces(ucp_config_t *config, const char *interfaces)
{
    if (!interfaces || !*interfaces || user_chose_devices(config))
        return;
    ucx.ucp_config_modify(config, "NET_DEVICES", interfaces);
    /* The list may name interfaces that UCX does not support, such as bridges, which is no
     * mistake. */
    ucx.ucp_config_modify(config, "WARN_INVALID_CONFIG", "n");
}

static void configure(ucp_config_t *config, const struct net_options *options)
{
    bool over_tcp = options->over_tcp;
    bool large = over_tcp && set_default(config, "UCX_TCP_RX_SEG_SIZE", TCP_SEG_SIZE);

    if (over_tcp) {
        /* Otherwise a silent host would hold this rank in connect(), past every deadline. */
        set_default(config, "UCX_TCP_CONN_NB", "y");
        /* UCX's own probes would break an idle connection for good, 30 s into an outage. */
        set_default(config, "UCX_TCP_KEEPINTVL", "100s");
        set_default_interfaces(config, options->interfaces);
    }
    /* UD carries connection requests and keepalives. Software acknowledges them, where the adapter
     * does for RC and DC, so after 30 s UCX would take a paused rank for a dead one. All releases
     * take this name whole, and warn of it if there is no UD. */
    if (options->has_ud && !getenv("UCX_UD_TIMEOUT"))
        ucx.ucp_config_modify(config, "UD_TIMEOUT", UD_TIMEOUT);
    reconnect_start();
    net.over_tcp = over_tcp;
    net.eager_bytes = over_tcp ? TCP_EAGER_BYTES : RDMA_EAGER_BYTES;
    net.fragment_bytes = large ? LARGE_FRAGMENT_BYTES : SMALL_FRAGMENT_BYTES;
}

/* Gives the user's settings, without a registration cache if that would miss an unmapping. */
static tutti_status read_config(ucp_config_t **config)
{
    tutti_status status = check(ucx.ucp_config_read(NULL, NULL, config), "read its settings");

    if (status == TUTTI_OK && !hooks_report_unmapping())
        ucx.ucp_config_modify(*config, "RCACHE_ENABLE", "n");
    return status;
}

/* UCX weighs transports by the two sizes, and so prefers DC to RC in a large job. The function
 * releases `config`. */
static tutti_status open_context(ucp_config_t *config, int ranks, int largest_node,
                                 ucp_context_h *context)
{
    ucp_params_t parameters = {
        .field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS |
                      UCP_PARAM_FIELD_ESTIMATED_NUM_PPN,
        .features = UCP_FEATURE_AM | UCP_FEATURE_WAKEUP,
        .estimated_num_eps = (size_t)ranks,
        .estimated_num_ppn = (size_t)largest_node,
    };
    ucs_status_t status =
        ucx.ucp_init_version(UCP_API_MAJOR, UCP_API_MINOR, &parameters, config, context);

    ucx.ucp_config_release(config);
    return check(status, "start");
}

/* The settings of the real context depend on the answer, so this opens one of its own. That has no
 * worker, and so no connections. */
static void read_transports(struct net_transports *transports)
{
    ucp_config_t *config = NULL;
    ucp_context_h context = NULL;
    char *text = NULL;
    size_t bytes = 0;

    if (read_config(&config) != TUTTI_OK)
        return;
    ucx.ucp_config_modify(config, "WARN_INVALID_CONFIG", "n"); /* the real one warns */
    if (open_context(config, 1, 1, &context) != TUTTI_OK)
        return;
    FILE *stream = open_memstream(&text, &bytes);
    if (stream) {
        ucx.ucp_context_print_info(context, stream);
        if (fclose(stream) == 0 && text)
            *transports = fabric_transports(text);
    }
    free(text);
    ucx.ucp_cleanup(context);
}

struct net_transports net_find_transports(bool wants_cuda)
{
    static struct net_transports transports = {.tcp = true};
    static bool asked;

    isolation_begin();
    if (!asked && ucx_load() == TUTTI_OK) {
        asked = true;
        net_capture_errors(true);
        isolation_restrict_modules(wants_cuda);
        read_transports(&transports);
        isolation_restore_modules();
        net_capture_errors(false);
    }
    isolation_end();
    return transports;
}

static tutti_status create_context(const struct net_options *options)
{
    ucp_context_attr_t attributes = {.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
    ucp_config_t *config = NULL;
    tutti_status status = read_config(&config);

    if (status != TUTTI_OK)
        return status;
    configure(config, options);
    status = open_context(config, options->ranks, options->largest_node, &net.context);
    net.device_memory = status == TUTTI_OK &&
                        (ucx.major > 1 || ucx.minor >= FIRST_MINOR_FOR_DEVICE_MEMORY) &&
                        ucx.ucp_context_query(net.context, &attributes) == UCS_OK &&
                        (attributes.memory_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA));
    return status;
}

static tutti_status create_worker(void)
{
    ucp_worker_params_t parameters = {
        .field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
        .thread_mode = UCS_THREAD_MODE_SERIALIZED,
    };
    ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
                      UCP_AM_HANDLER_PARAM_FIELD_FLAGS,
        .id = MESSAGE_ID,
        .flags = UCP_AM_FLAG_WHOLE_MSG,
        .cb = on_message,
    };
    ucs_status_t status = ucx.ucp_worker_create(net.context, &parameters, &net.worker);

    if (status == UCS_OK)
        status = ucx.ucp_worker_set_am_recv_handler(net.worker, &handler);
    if (status == UCS_OK)
        status = ucx.ucp_worker_get_efd(net.worker, &net.wakeup);
    if (status == UCS_OK)
        status = ucx.ucp_worker_get_address(net.worker, &net.address, &net.address_bytes);
    return check(status, "make a worker");
}

/* UCX reads the routing table once, for its first endpoint. If an interface were down just then, no
 * later attempt to connect could succeed. So the first is made now, to this process itself. */
static void learn_routes(void)
{
    ucp_ep_params_t parameters = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                  .address = net.address};
    ucp_ep_h endpoint = NULL; /* it ends with the worker */

    if (net.over_tcp && (ucx.major > 1 || ucx.minor >= FIRST_MINOR_FOR_ROUTES))
        ucx.ucp_ep_create(net.worker, &parameters, &endpoint);
}

static tutti_status start(const struct net_options *options)
{
    net_capture_errors(true);
    isolation_restrict_modules(options->wants_cuda);
    tutti_status status = create_context(options);
    if (status == TUTTI_OK)
        status = create_worker();
    if (status == TUTTI_OK)
        learn_routes();
    else
        net_stop();
    isolation_restore_modules();
    net_capture_errors(false);
    atomic_store(&is_up, status == TUTTI_OK);
    return status;
}

tutti_status net_start(const struct net_options *options, const void **address, size_t *bytes)
{
    isolation_begin();
    tutti_status status = ucx_load();
    if (status == TUTTI_OK && !net.context)
        status = start(options);
    isolation_end();
    *address = net.address;
    *bytes = net.address_bytes;
    return status;
}

bool net_is_up(void)
{
    return atomic_load(&is_up);
}

/* An abort can leave a send that no peer will take, and UCX must not be stopped with one open. */
static void cancel_requests(void)
{
    if (net.open_requests == 0)
        return;
    links_visit(cancel_link);
    for (double end = now() + CANCEL_TIME; net.open_requests > 0 && now() < end;)
        net_progress();
}

static void stop(void *unused)
{
    (void)unused;
    atomic_store(&is_up, false);
    cancel_requests();
    if (net.open_requests > 0)
        return;
    if (net.address)
        ucx.ucp_worker_release_address(net.worker, net.address);
    if (net.worker)
        ucx.ucp_worker_destroy(net.worker);
    if (net.context)
        ucx.ucp_cleanup(net.context);
    links_visit(forget_endpoint);
    memset(&net, 0, sizeof net);
}

void net_stop(void)
{
    stack_call(stop, NULL);
}

bool net_arm(int *descriptor)
{
    *descriptor = net.worker ? net.wakeup : -1;
    return !net.worker || ucx.ucp_worker_arm(net.worker) != UCS_ERR_BUSY;
}

size_t net_eager_bytes(void)
{
    return net.eager_bytes;
}

size_t net_fragment_bytes(void)
{
    return net.fragment_bytes;
}

/* Over TCP, UCX stages GPU data itself, and waits for the GPU after every few KiB. */
bool net_takes_device_memory(enum setting_switch wanted)
{
    return net.device_memory && (wanted == SWITCH_AUTO ? !net.over_tcp : wanted == SWITCH_ON);
}

void net_print(FILE *out)
{
    fprintf(out, "UCX: built with %d.%d; ", UCP_API_MAJOR, UCP_API_MINOR);
    p2p_lock();
    isolation_begin();
    tutti_status status = ucx_load();
    isolation_end();
    if (status == TUTTI_OK)
        fprintf(out, "found %u.%u.%u\n", ucx.major, ucx.minor, ucx.patch);
    else
        fprintf(out, "%s\n", error_text());
    p2p_unlock();
}
