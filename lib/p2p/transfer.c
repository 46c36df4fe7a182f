/* UCX cannot cancel a transfer, so it gets a caller's buffer only while the peer is active.
 *
 * A small message is eager: it is sent at once, from a copy unless the peer is responsive. Any
 * other starts with a rendezvous request, which is an empty fragment, and continues when the
 * receiver has checked that and answered with a clear-to-send. Until then either side can simply
 * give up. */
#include "p2p/transfer.h"

#include "base/error.h"
#include "call/call.h"
#include "p2p/net.h"
#include "shm/node_rank.h"
#include "tutti_private.h"

/* A side that needs staging has two fragments at a time, so that the next is copied while one
 * travels. A sender's have half this size. */
#define FRAGMENT_BYTES MIB
enum { DIRECT_WINDOW = 4, STAGED_WINDOW = 2 };

/* Up to this size a copy costs next to nothing, so none is avoided. */
#define TINY_BYTES (4 * KIB)

/* Below this, UCX would stage device memory itself. */
#define DIRECT_DEVICE_BYTES (64 * KIB)

static _Atomic uint64_t received_by_shm, received_by_ucx, received_on_gpu;

void transfer_add_traffic(struct tutti_private_traffic *traffic)
{
    traffic->shm += atomic_load(&received_by_shm);
    traffic->ucx += atomic_load(&received_by_ucx);
    traffic->ucx_to_gpu += atomic_load(&received_on_gpu);
    traffic->unpacked += command_queue_unpacked_bytes();
}

/* Whether the transport can use the buffer itself. */
static bool is_direct(const struct transfer *transfer)
{
    const struct view *view = &transfer->view;

    return view_is_plain(view) ||
           (!view->type && transfer->route.link && view->bytes >= DIRECT_DEVICE_BYTES &&
            net_takes_device_memory(transfer->route.node_rank->tuning.gpu_direct));
}

static struct fragment *make_fragment(const struct transfer *transfer, size_t offset, size_t bytes,
                                      bool direct)
{
    bool inline_copy = !direct && bytes <= TINY_BYTES;
    bool copies_gpu = !direct && bytes > 0 && transfer->view.device != HOST;
    size_t copy_bytes = copies_gpu ? sizeof(struct gpu_copy) : 0;
    struct fragment *fragment =
        fragment_create(&transfer->route, copy_bytes + (inline_copy ? bytes : 0));

    if (!fragment)
        return NULL;
    fragment->bytes = bytes;
    fragment->staged = !direct;
    if (inline_copy) {
        fragment->data = (char *)(fragment + 1) + copy_bytes;
    } else if (direct) {
        fragment->data = view_slice(&transfer->view, offset, bytes).base;
        fragment->on_device = transfer->view.device != HOST;
    } else if ((fragment->bounce = scratch_take(bytes))) {
        fragment->data = fragment->bounce->data;
    } else {
        fragment_destroy(fragment);
        return NULL;
    }
    if (unlikely(copies_gpu)) {
        struct view part = view_slice(&transfer->view, offset, bytes),
                    staged = host_view(fragment->data, bytes);

        fragment->copy = (struct gpu_copy *)(fragment + 1);
        *fragment->copy = (struct gpu_copy){.to = transfer->sending ? staged : part,
                                            .from = transfer->sending ? part : staged};
    }
    return fragment;
}

static struct fragment *list_fragment(struct transfer *transfer, struct fragment *fragment)
{
    if (fragment) {
        fragment->next = transfer->fragments;
        transfer->fragments = fragment;
        transfer->fragment_count++;
    }
    return fragment;
}

static struct fragment *add_fragment(struct transfer *transfer, size_t offset, size_t bytes,
                                     bool direct)
{
    return list_fragment(transfer, make_fragment(transfer, offset, bytes, direct));
}

static struct envelope envelope_at(const struct transfer *transfer, uint64_t offset)
{
    return (struct envelope){.key = transfer->key,
                             .signature = transfer->signature,
                             .total = transfer->view.bytes,
                             .offset = offset};
}

static tutti_status send_when_loaded(struct transfer *transfer)
{
    struct fragment *fragment = transfer->loading;

    if (unlikely(fragment->copy != NULL) && !gpu_copy_is_done(fragment->copy))
        return gpu_copy_advance(fragment->copy, transfer->queue);
    transfer->loading = NULL;
    fragment->copy = NULL;
    p2p_send(list_fragment(transfer, fragment));
    return TUTTI_OK;
}

static tutti_status send_fragment(struct transfer *transfer, size_t most, bool direct)
{
    size_t offset = transfer->started, bytes = piece_length(transfer->view.bytes, offset, most);
    struct fragment *fragment = transfer->loading = make_fragment(transfer, offset, bytes, direct);

    if (!fragment)
        return TUTTI_ERR_NO_MEMORY;
    if (!direct && !fragment->copy)
        view_read(&transfer->view, offset, bytes, fragment->data);
    fragment->envelope = envelope_at(transfer, offset);
    fragment->envelope.taken = bytes == 0 ? transfer->kernel : KERNEL_NONE;
    fragment->paced = bytes > 0 && (transfer->route.link ? !transfer->eager : transfer->paced);
    transfer->started += bytes;
    transfer->begun = true;
    return send_when_loaded(transfer);
}

static void choose_protocol(struct transfer *transfer)
{
    const struct view *view = &transfer->view;
    size_t limit = transfer->eager_bytes ? transfer->eager_bytes : net_eager_bytes();

    transfer->eager =
        view->bytes <= (view->device == HOST ? limit : min_size(limit, DIRECT_DEVICE_BYTES - 1));
    p2p_lock();
    transfer->awaits_clear_to_send =
        view->bytes > 0 &&
        (!transfer->eager || transfer->paced || !link_has_room(transfer->route.link, view->bytes));
    p2p_unlock();
}

static bool may_expose_eagerly(const struct transfer *transfer)
{
    if (!view_is_plain(&transfer->view) || transfer->view.bytes - transfer->started <= TINY_BYTES)
        return false;
    p2p_lock();
    bool responsive = link_is_responsive(transfer->route.link);
    p2p_unlock();
    return responsive;
}

static tutti_status send_next(struct transfer *transfer)
{
    if (transfer->route.link && !transfer->begun)
        choose_protocol(transfer);
    else if (!transfer->begun)
        transfer->awaits_clear_to_send = transfer->kernel != KERNEL_NONE;
    if (transfer->awaits_clear_to_send)
        return send_fragment(transfer, 0, false);
    if (transfer->eager)
        return send_fragment(transfer, net_fragment_bytes(), may_expose_eagerly(transfer));
    bool direct = is_direct(transfer);
    return send_fragment(transfer, direct ? FRAGMENT_BYTES : FRAGMENT_BYTES / STAGED_WINDOW,
                         direct);
}

static struct p2p_key clear_to_send_key(const struct transfer *transfer)
{
    struct p2p_key key = transfer->key;

    key.from = transfer->key.to;
    key.to = transfer->key.from;
    return key;
}

static tutti_status refuse_mixed(const struct transfer *transfer)
{
    int own = transfer->sending ? transfer->key.from : transfer->key.to;

    return fail(TUTTI_ERR_MISMATCH, MIXED_MEMORY_FORMAT, own, transfer_peer(transfer));
}

static tutti_status look_for_clear_to_send(struct transfer *transfer)
{
    struct p2p_key key = clear_to_send_key(transfer);
    struct unexpected_message *clear_to_send = p2p_take_at(&key, CLEAR_TO_SEND_OFFSET);

    if (!clear_to_send)
        return TUTTI_OK;
    transfer->by_kernel = !transfer->route.link && clear_to_send->envelope.taken != KERNEL_NONE;
    transfer->awaits_clear_to_send = false;
    p2p_discard(clear_to_send);
    return transfer->kernel == KERNEL_LAUNCHED ? refuse_mixed(transfer) : TUTTI_OK;
}

/* A sender that has launched its kernel hears only of a refusal. */
static tutti_status answer_request(struct transfer *transfer, const struct envelope *request)
{
    uint64_t peer_kernel = transfer->route.link ? KERNEL_NONE : request->taken;

    transfer->by_kernel = peer_kernel != KERNEL_NONE && transfer->kernel != KERNEL_NONE &&
                          (peer_kernel == KERNEL_LAUNCHED || transfer->kernel >= KERNEL_WANTED);
    if (transfer->by_kernel && peer_kernel == KERNEL_LAUNCHED)
        return TUTTI_OK;
    struct fragment *fragment = add_fragment(transfer, 0, 0, false);

    if (!fragment)
        return TUTTI_ERR_NO_MEMORY;
    fragment->envelope = (struct envelope){.key = clear_to_send_key(transfer),
                                           .offset = CLEAR_TO_SEND_OFFSET,
                                           .taken = transfer->by_kernel};
    p2p_send(fragment);
    return TUTTI_OK;
}

static tutti_status check_envelope(const struct transfer *transfer,
                                   const struct unexpected_message *unexpected)
{
    const struct envelope *envelope = &unexpected->envelope;
    size_t expected = transfer->view.bytes;

    if (envelope->total != expected)
        return fail(TUTTI_ERR_MISMATCH, SIZE_MISMATCH_FORMAT, transfer->key.from,
                    (size_t)envelope->total, transfer->key.to, expected);
    if (envelope->signature != transfer->signature)
        return fail(TUTTI_ERR_MISMATCH, "the calls of ranks %d and %d differ", transfer->key.from,
                    transfer->key.to);
    if (unexpected->bytes > min_size(expected - transfer->started, FRAGMENT_BYTES))
        return fail(TUTTI_ERR_SYSTEM, "a message from rank %d is malformed", transfer->key.from);
    return TUTTI_OK;
}

static void count_received(struct transfer *transfer, size_t bytes)
{
    transfer->started += bytes;
    atomic_fetch_add_explicit(transfer->route.link ? &received_by_ucx : &received_by_shm, bytes,
                              memory_order_relaxed);
}

static tutti_status receive_fragment(struct transfer *transfer,
                                     struct unexpected_message *unexpected)
{
    size_t offset = transfer->started, bytes = unexpected->bytes;

    if (transfer->room > 0 && !transfer->begun && unexpected->envelope.total <= transfer->room)
        transfer->view.bytes = unexpected->envelope.total;
    tutti_status status = check_envelope(transfer, unexpected);
    struct fragment *fragment = NULL;
    bool is_request = bytes == 0 && transfer->view.bytes > 0;

    if (status == TUTTI_OK && unlikely(transfer->kernel == KERNEL_LAUNCHED) &&
        !(is_request && unexpected->envelope.taken != KERNEL_NONE)) {
        status = refuse_mixed(transfer);
    } else if (status == TUTTI_OK && is_request) {
        status = answer_request(transfer, &unexpected->envelope);
    } else if (status == TUTTI_OK && unexpected->data &&
               (transfer->view.device == HOST || bytes == 0)) {
        view_write(&transfer->view, offset, bytes, unexpected->data);
        transfer->finished += bytes;
    } else if (status == TUTTI_OK &&
               !(fragment = add_fragment(transfer, offset, bytes,
                                         !unexpected->data && is_direct(transfer)))) {
        status = TUTTI_ERR_NO_MEMORY;
    }
    if (fragment && unexpected->data) {
        copy_data(fragment->data, unexpected->data, bytes);
        atomic_store(&fragment->state, FRAGMENT_DONE);
    }
    if (fragment && !unexpected->data)
        p2p_fetch(unexpected, fragment);
    else
        p2p_discard(unexpected);
    count_received(transfer, bytes);
    transfer->begun = true;
    return status;
}

/* Posts a receive for the remaining bytes. Without memory for that, they arrive as unexpected
 * messages. */
static void post_remainder(struct transfer *transfer)
{
    size_t remaining = transfer->view.bytes - transfer->started;

    if (!transfer->route.link || !view_is_plain(&transfer->view) || remaining <= TINY_BYTES ||
        transfer->fragments)
        return;
    struct fragment *fragment = add_fragment(transfer, transfer->started, remaining, true);
    if (fragment) {
        fragment->envelope = envelope_at(transfer, transfer->started);
        fragment->bypass = transfer->bypass;
        p2p_post(fragment);
    }
}

static tutti_status finish_fragment(struct transfer *transfer, struct fragment *fragment)
{
    if (atomic_load(&fragment->state) == FRAGMENT_FAILED) {
        if (!transfer->route.link)
            return fail(TUTTI_ERR_PEER_LOST, "rank %d has gone", transfer_peer(transfer));
        return fail(TUTTI_ERR_PEER_LOST, "the link to rank %d has failed: %s",
                    transfer_peer(transfer), net_link_error(transfer->route.link));
    }
    if (fragment->posted) {
        count_received(transfer, fragment->moved);
        transfer->begun |= fragment->moved > 0;
    }
    transfer->finished += fragment->posted ? fragment->moved : fragment->bytes;
    if (!transfer->sending && fragment->on_device)
        atomic_fetch_add_explicit(&received_on_gpu, fragment->bytes, memory_order_relaxed);
    if (!transfer->sending && fragment->staged && !fragment->copy)
        view_write(&transfer->view, fragment->envelope.offset, fragment->bytes, fragment->data);
    return TUTTI_OK;
}

static tutti_status reap_fragments(struct transfer *transfer, bool abandoning)
{
    tutti_status status = TUTTI_OK;

    for (struct fragment **link = &transfer->fragments; *link && status == TUTTI_OK;) {
        struct fragment *fragment = *link;
        bool active = atomic_load(&fragment->state) == FRAGMENT_ACTIVE;

        if (unlikely(fragment->copy != NULL) && !abandoning &&
            atomic_load(&fragment->state) == FRAGMENT_DONE) {
            status = gpu_copy_advance(fragment->copy, transfer->queue);
            active = !gpu_copy_is_done(fragment->copy);
        }
        if (active && !(abandoning && fragment->staged)) {
            link = &fragment->next;
            continue;
        }
        if (!abandoning)
            status = finish_fragment(transfer, fragment);
        *link = fragment->next;
        transfer->fragment_count--;
        (active ? p2p_detach : fragment_destroy)(fragment);
    }
    return status;
}

static bool has_room(const struct transfer *transfer)
{
    int window = transfer->sending || transfer->view.device != HOST ? STAGED_WINDOW : 1;

    if (transfer->awaits_clear_to_send || transfer->by_kernel || transfer->loading ||
        (transfer->fragments && transfer->fragments->posted))
        return false;
    return (!transfer->begun || transfer->started < transfer->view.bytes) &&
           transfer->fragment_count < (is_direct(transfer) ? DIRECT_WINDOW : window);
}

tutti_status transfer_advance(struct transfer *transfer)
{
    tutti_status status =
        unlikely(transfer->loading != NULL) ? send_when_loaded(transfer) : TUTTI_OK;

    if (status == TUTTI_OK)
        status = reap_fragments(transfer, false);
    if (status == TUTTI_OK && transfer->awaits_clear_to_send)
        status = look_for_clear_to_send(transfer);
    while (status == TUTTI_OK && has_room(transfer)) {
        struct unexpected_message *unexpected =
            transfer->sending ? NULL : p2p_take_at(&transfer->key, transfer->started);

        if (!transfer->sending && !unexpected) {
            post_remainder(transfer);
            break;
        }
        status = unexpected ? receive_fragment(transfer, unexpected) : send_next(transfer);
        if (status == TUTTI_OK)
            status = reap_fragments(transfer, false);
    }
    transfer->done = status == TUTTI_OK && transfer->begun && !transfer->fragments &&
                     transfer->finished == transfer->view.bytes;
    return status;
}

static void close_link(const struct transfer *transfer)
{
    p2p_lock();
    net_close_link(transfer->route.link);
    p2p_unlock();
}

bool transfer_abandon(struct transfer *transfer, bool force)
{
    for (struct fragment *fragment = transfer->fragments; fragment; fragment = fragment->next)
        p2p_cancel(fragment);
    reap_fragments(transfer, true);
    if (transfer->fragments && force)
        close_link(transfer);
    if (transfer->loading)
        fragment_destroy(transfer->loading);
    transfer->loading = NULL;
    transfer->done = !transfer->fragments;
    return transfer->done;
}
