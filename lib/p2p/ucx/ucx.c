/* Connects links, and carries flights over them. */
#include "base/basics.h"
#include "base/stack.h"
#include "p2p/net.h"
#include "p2p/ucx/worker.h"

/* Up to this size it is quicker for UCX to copy a message than to send it from where it lies. */
#define SHORT_BYTES (2 * KIB)

const char *net_link_trouble(const struct link *link)
{
    ucs_status_t trouble = (ucs_status_t)atomic_load(&link->trouble);

    return trouble == UCS_OK ? NULL : ucx.ucs_status_string(trouble);
}

static void fail_link(struct link *link, ucs_status_t status)
{
    int none = UCS_OK;

    atomic_compare_exchange_strong(&link->trouble, &none, status);
}

static bool has_failed(const struct link *link)
{
    return atomic_load(&link->trouble) != UCS_OK;
}

/* True if the link may yet recover. */
static bool meet_setback(struct link *link, ucs_status_t status)
{
    if (!net.over_tcp || link->proven || has_failed(link)) {
        fail_link(link, status);
        return false;
    }
    link->setback = status;
    if (!link->troubled) {
        link->troubled = true;
        link->next_troubled = net.troubled;
        net.troubled = link;
    }
    return true;
}

static void on_link_error(void *link, ucp_ep_h endpoint, ucs_status_t status)
{
    (void)endpoint;
    meet_setback(link, status);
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

    if (link->endpoint || link->troubled || has_failed(link))
        return;
    link->redial.dialled = now();
    ucs_status_t status = ucx.ucp_ep_create(net.worker, &parameters, &endpoint);
    if (status == UCS_OK)
        link->endpoint = endpoint;
    else
        meet_setback(link, status);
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
    if (link->endpoint || link->proven)
        net_close_link(link);
}

void forget_endpoint(struct link *link)
{
    fail_link(link, UCS_ERR_CANCELED);
    link->endpoint = NULL;
}

static void hold(struct flight *flight)
{
    flight->next_in_carrier = flight->route.link->waiting;
    flight->route.link->waiting = flight;
}

static void end_flight(struct flight *flight, ucs_status_t status)
{
    if (status == UCS_OK)
        flight->route.link->proven = true;
    if (status != UCS_OK && meet_setback(flight->route.link, status))
        hold(flight);
    else
        atomic_store(&flight->state, status == UCS_OK ? LANDED : CRASHED);
}

static void on_sent(void *request, ucs_status_t status, void *flight)
{
    ucx.ucp_request_free(request);
    net.open_requests--;
    end_flight(flight, status);
}

static void on_fetched(void *request, ucs_status_t status, size_t bytes, void *flight)
{
    (void)bytes;
    on_sent(request, status, flight);
}

static ucp_request_param_t parameters_for(struct flight *flight)
{
    return (ucp_request_param_t){
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                        UCP_OP_ATTR_FIELD_MEMORY_TYPE,
        .user_data = flight,
        .memory_type = flight->on_device ? UCS_MEMORY_TYPE_UNKNOWN : UCS_MEMORY_TYPE_HOST,
    };
}

static void follow(struct flight *flight, ucs_status_ptr_t request)
{
    if (UCS_PTR_IS_PTR(request))
        net.open_requests++;
    else
        end_flight(flight, UCS_PTR_STATUS(request));
}

static void dispatch(void *argument)
{
    struct flight *flight = argument;
    struct link *link = flight->route.link;
    ucp_request_param_t parameters = parameters_for(flight);

    parameters.cb.send = on_sent;
    if (flight->bytes <= SHORT_BYTES)
        parameters.op_attr_mask |= UCP_OP_ATTR_FLAG_FAST_CMPL;
    parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    parameters.flags = flight->paced ? UCP_AM_SEND_FLAG_RNDV : UCP_AM_SEND_FLAG_EAGER;
    if (net.worker)
        connect_link(link);
    if (!net.worker || has_failed(link))
        atomic_store(&flight->state, CRASHED);
    else if (link->troubled)
        hold(flight);
    else
        follow(flight, ucx.ucp_am_send_nbx(link->endpoint, MESSAGE_ID, &flight->envelope,
                                           sizeof flight->envelope, flight->data, flight->bytes,
                                           &parameters));
}

void net_send(struct flight *flight)
{
    if (net.worker)
        link_stamp(flight);
    stack_call(dispatch, flight);
}

static void flush(void *argument)
{
    struct flight *flight = argument;
    const struct link *link = flight->route.link;
    ucp_request_param_t parameters = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
        .cb.send = on_sent,
        .user_data = flight,
    };

    if (has_failed(link))
        atomic_store(&flight->state, CRASHED);
    else
        follow(flight, ucx.ucp_ep_flush_nbx(link->endpoint, &parameters));
}

void net_flush(struct flight *flight)
{
    stack_call(flush, flight);
}

/* False if it is too early. */
static bool try_again(struct link *link)
{
    if (link->setback != UCS_OK) {
        if (!redial_is_worthwhile(&link->redial, link->endpoint != NULL))
            fail_link(link, (ucs_status_t)link->setback);
        close_endpoint(link);
        link->setback = UCS_OK;
    }
    if (!has_failed(link) && now() < link->redial.dialled)
        return false;

    struct flight *flight = NULL, *next = NULL;
    for (; link->waiting; link->waiting = next) { /* puts the oldest first */
        next = link->waiting->next_in_carrier;
        link->waiting->next_in_carrier = flight;
        flight = link->waiting;
    }
    link->troubled = false;
    for (; flight; flight = next) {
        next = flight->next_in_carrier;
        dispatch(flight);
    }
    return true;
}

static void tend_troubled(void)
{
    struct link *link = net.troubled;

    net.troubled = NULL;
    for (struct link *next = NULL; link; link = next) {
        next = link->next_troubled;
        if (!try_again(link)) {
            link->next_troubled = net.troubled;
            net.troubled = link;
        }
    }
}

struct fetch {
    void *descriptor;
    struct flight *flight;
};

static void fetch(void *argument)
{
    const struct fetch *wanted = argument;
    struct flight *flight = wanted->flight;
    ucp_request_param_t parameters = parameters_for(flight);

    parameters.cb.recv_am = on_fetched;
    flight->route.link->proven = true;
    follow(flight, ucx.ucp_am_recv_data_nbx(net.worker, wanted->descriptor, flight->data,
                                            flight->bytes, &parameters));
}

void net_fetch(void *descriptor, struct flight *flight)
{
    if (net.worker)
        stack_call(fetch, &(struct fetch){descriptor, flight});
    else
        atomic_store(&flight->state, CRASHED);
}

/* For an offer, UCX sends its sender an answer. */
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
    if (unlikely(net.troubled != NULL))
        tend_troubled();
}

bool net_progress(void)
{
    bool active = false;

    if (net.worker)
        stack_call(progress, &active);
    return active;
}
