/* Connects links to UCP endpoints, and sends and receives fragments over them. */
#include "base/basics.h"
#include "base/stack.h"
#include "p2p/net.h"
#include "p2p/ucx/worker.h"

/* Up to this size it is quicker for UCX to copy a message than to send it from where it lies. */
#define SHORT_BYTES (2 * KIB)

const char *net_link_error(const struct link *link)
{
    ucs_status_t error_status = (ucs_status_t)atomic_load(&link->error_status);

    return error_status == UCS_OK ? NULL : ucx.ucs_status_string(error_status);
}

static void fail_link(struct link *link, ucs_status_t status)
{
    int none = UCS_OK;

    atomic_compare_exchange_strong(&link->error_status, &none, status);
}

static bool has_failed(const struct link *link)
{
    return atomic_load(&link->error_status) != UCS_OK;
}

/* Returns true if the link may yet recover. */
static bool handle_connect_error(struct link *link, ucs_status_t status)
{
    if (!net.over_tcp || link->established || has_failed(link)) {
        fail_link(link, status);
        return false;
    }
    link->connect_error = status;
    if (!link->needs_reconnect) {
        link->needs_reconnect = true;
        link->next_to_reconnect = net.reconnecting;
        net.reconnecting = link;
    }
    return true;
}

static void on_link_error(void *link, ucp_ep_h endpoint, ucs_status_t status)
{
    (void)endpoint;
    handle_connect_error(link, status);
}

static void connect_link(struct link *link)
{
    ucp_ep_params_t parameters = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .address = (const ucp_address_t *)link->address,
        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {on_link_error, link},
    };
    ucp_ep_h endpoint = NULL;

    if (link->endpoint || link->needs_reconnect || has_failed(link))
        return;
    link->reconnect.attempt_time = now();
    ucs_status_t status = ucx.ucp_ep_create(net.worker, &parameters, &endpoint);
    if (status == UCS_OK)
        link->endpoint = endpoint;
    else
        handle_connect_error(link, status);
}

static void close_endpoint(struct link *link)
{
    ucp_request_param_t parameters = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
        .flags = UCP_EP_CLOSE_FLAG_FORCE,
    };
    ucs_status_ptr_t request =
        link->endpoint ? ucx.ucp_ep_close_nbx(link->endpoint, &parameters) : NULL;

    if (UCS_PTR_IS_PTR(request))
        ucx.ucp_request_free(request);
    link->endpoint = NULL;
}

static void close_link(void *link)
{
    /* UCX ties receives to an endpoint of its own, which connecting hands over to this link. */
    connect_link(link);
    fail_link(link, UCS_ERR_ENDPOINT_TIMEOUT);
    close_endpoint(link);
}

void net_close_link(struct link *link)
{
    stack_call(close_link, link);
}

void cancel_link(struct link *link)
{
    if (link->endpoint || link->established)
        net_close_link(link);
}

void forget_endpoint(struct link *link)
{
    fail_link(link, UCS_ERR_CANCELED);
    link->endpoint = NULL;
}

static void hold_for_reconnect(struct fragment *fragment)
{
    fragment->next_in_transport = fragment->route.link->waiting;
    fragment->route.link->waiting = fragment;
}

static void end_fragment(struct fragment *fragment, ucs_status_t status)
{
    if (status == UCS_OK)
        fragment->route.link->established = true;
    if (status != UCS_OK && handle_connect_error(fragment->route.link, status))
        hold_for_reconnect(fragment);
    else
        atomic_store(&fragment->state, status == UCS_OK ? FRAGMENT_DONE : FRAGMENT_FAILED);
}

static void on_sent(void *request, ucs_status_t status, void *fragment)
{
    ucx.ucp_request_free(request);
    net.open_requests--;
    end_fragment(fragment, status);
}

static void on_fetched(void *request, ucs_status_t status, size_t bytes, void *fragment)
{
    (void)bytes;
    on_sent(request, status, fragment);
}

static ucp_request_param_t parameters_for(struct fragment *fragment)
{
    return (ucp_request_param_t){
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                        UCP_OP_ATTR_FIELD_MEMORY_TYPE,
        .user_data = fragment,
        .memory_type = fragment->on_device ? UCS_MEMORY_TYPE_UNKNOWN : UCS_MEMORY_TYPE_HOST,
    };
}

static void track_request(struct fragment *fragment, ucs_status_ptr_t request)
{
    if (UCS_PTR_IS_PTR(request))
        net.open_requests++;
    else
        end_fragment(fragment, UCS_PTR_STATUS(request));
}

static void dispatch(void *argument)
{
    struct fragment *fragment = argument;
    struct link *link = fragment->route.link;
    ucp_request_param_t parameters = parameters_for(fragment);

    parameters.cb.send = on_sent;
    if (fragment->bytes <= SHORT_BYTES)
        parameters.op_attr_mask |= UCP_OP_ATTR_FLAG_FAST_CMPL;
    parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    parameters.flags = fragment->paced ? UCP_AM_SEND_FLAG_RNDV : UCP_AM_SEND_FLAG_EAGER;
    if (net.worker)
        connect_link(link);
    if (!net.worker || has_failed(link))
        atomic_store(&fragment->state, FRAGMENT_FAILED);
    else if (link->needs_reconnect)
        hold_for_reconnect(fragment);
    else
        track_request(fragment, ucx.ucp_am_send_nbx(link->endpoint, MESSAGE_ID, &fragment->envelope,
                                                    sizeof fragment->envelope, fragment->data,
                                                    fragment->bytes, &parameters));
}

void net_send(struct fragment *fragment)
{
    if (net.worker)
        link_prepare_send(fragment);
    stack_call(dispatch, fragment);
}

static void flush(void *argument)
{
    struct fragment *fragment = argument;
    const struct link *link = fragment->route.link;
    ucp_request_param_t parameters = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
        .cb.send = on_sent,
        .user_data = fragment,
    };

    if (has_failed(link))
        atomic_store(&fragment->state, FRAGMENT_FAILED);
    else
        track_request(fragment, ucx.ucp_ep_flush_nbx(link->endpoint, &parameters));
}

void net_flush(struct fragment *fragment)
{
    stack_call(flush, fragment);
}

/* Resends the link's waiting fragments. Returns false if it is too early for another attempt. */
static bool try_again(struct link *link)
{
    if (link->connect_error != UCS_OK) {
        if (!reconnect_should_retry(&link->reconnect, link->endpoint != NULL))
            fail_link(link, (ucs_status_t)link->connect_error);
        close_endpoint(link);
        link->connect_error = UCS_OK;
    }
    if (!has_failed(link) && now() < link->reconnect.attempt_time)
        return false;

    struct fragment *fragment = NULL, *next = NULL;
    for (; link->waiting; link->waiting = next) { /* puts the oldest first */
        next = link->waiting->next_in_transport;
        link->waiting->next_in_transport = fragment;
        fragment = link->waiting;
    }
    link->needs_reconnect = false;
    for (; fragment; fragment = next) {
        next = fragment->next_in_transport;
        dispatch(fragment);
    }
    return true;
}

static void reconnect_links(void)
{
    struct link *link = net.reconnecting;

    net.reconnecting = NULL;
    for (struct link *next = NULL; link; link = next) {
        next = link->next_to_reconnect;
        if (!try_again(link)) {
            link->next_to_reconnect = net.reconnecting;
            net.reconnecting = link;
        }
    }
}

struct fetch {
    void *descriptor;
    struct fragment *fragment;
};

static void fetch(void *argument)
{
    const struct fetch *wanted = argument;
    struct fragment *fragment = wanted->fragment;
    ucp_request_param_t parameters = parameters_for(fragment);

    parameters.cb.recv_am = on_fetched;
    fragment->route.link->established = true;
    track_request(fragment, ucx.ucp_am_recv_data_nbx(net.worker, wanted->descriptor, fragment->data,
                                                     fragment->bytes, &parameters));
}

void net_fetch(void *descriptor, struct fragment *fragment)
{
    if (net.worker)
        stack_call(fetch, &(struct fetch){descriptor, fragment});
    else
        atomic_store(&fragment->state, FRAGMENT_FAILED);
}

/* For a rendezvous request, UCX sends its sender an answer. */
static void release(void *descriptor)
{
    ucx.ucp_am_data_release(net.worker, descriptor);
}

void net_release(void *descriptor)
{
    if (net.worker)
        stack_call(release, descriptor);
}

static void progress(void *active)
{
    *(bool *)active = ucx.ucp_worker_progress(net.worker) != 0;
    if (unlikely(net.reconnecting != NULL))
        reconnect_links();
}

bool net_progress(void)
{
    bool active = false;

    if (net.worker)
        stack_call(progress, &active);
    return active;
}
