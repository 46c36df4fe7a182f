/* UCX cannot cancel a transfer, so it gets a caller's buffer only while the peer is active.
 *
 * A small message is eager: it is sent at once, from a copy unless the peer is responsive. Any
 * other starts with a rendezvous request, which is an empty fragment, and continues when the
 * receiver has checked that and answered with a clear-to-send. Until then either side can simply
 * give up. */
#include "p2p/transfer.h"

#include "base/error.h"
#include "call/call.h"
#include "call/unpacker.h"
#include "p2p/net.h"
#include "shm/node_rank.h"
#include "tutti_private.h"

/* A side that needs staging uses at most FRAGMENT_BYTES for it: two half-size fragments or one of
 * full size. */
#define FRAGMENT_BYTES MIB
enum { DIRECT_WINDOW = 4, STAGED_SEND_WINDOW = 2 };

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
    traffic->unpacked += unpack_state_unpacked_bytes();
}

/* Whether the transport can use the buffer itself. */
static bool is_direct(const struct transfer *transfer)
{
    const struct view *view = &transfer->view;

    return view_is_plain(view) ||
           (!view->type && transfer->route.link && view->bytes >= DIRECT_DEVICE_BYTES &&
            net_takes_device_memory(transfer->route.node_rank->tuning.gpu_direct));
}

static struct fragment *add_fragment(struct transfer *transfer, size_t offset, size_t bytes,
                                     bool direct)
{
    bool inline_copy = !direct && bytes <= TINY_BYTES;
    struct fragment *fragment = fragment_create(&transfer->route, inline_copy ? bytes : 0);

    if (!fragment)
        return NULL;
    fragment->bytes = bytes;
    fragment->staged = !direct;
    if (inline_copy) {
        fragment->data = (char *)(fragment + 1);
    } else if (direct) {
        fragment->data = view_slice(&transfer->view, offset, bytes).base;
        fragment->on_device = transfer->view.device != HOST;
    } else if ((fragment->bounce = scratch_take(bytes))) {
        fragment->data = fragment->bounce->data;
        if (transfer->view.device != HOST)
            scratch_pin(fragment->bounce, transfer->view.device);
    } else {
        fragment_destroy(fragment);
        return NULL;
    }
    fragment->next = transfer->fragments;
    transfer->fragments = fragment;
    transfer->fragment_count++;
    return fragment;
}

static struct envelope envelope_at(const struct transfer *transfer, uint64_t offset)
{
    return (struct envelope){.key = transfer->key,
                             .signature = transfer->signature,
                             .total = transfer->view.bytes,
                             .offset = offset};
}

static tutti_status check_revoked(const struct transfer *transfer)
{
    if (likely(!transfer->revoked || !atomic_load(transfer->revoked)))
        return TUTTI_OK;
    return fail(TUTTI_ERR_ABORTED, "the message's buffer was taken back");
}

static tutti_status send_fragment(struct transfer *transfer, size_t most, bool direct)
{
    size_t offset = transfer->started, bytes = piece_length(transfer->view.bytes, offset, most);
    struct fragment *fragment = add_fragment(transfer, offset, bytes, direct);

    if (!fragment)
        return TUTTI_ERR_NO_MEMORY;
    tutti_status status =
        direct ? TUTTI_OK : view_read(&transfer->view, offset, bytes, fragment->data);
    /* The read may have stalled until a stream was released, and had overwritten the view. */
    if (status == TUTTI_OK)
        status = check_revoked(transfer);
    if (status != TUTTI_OK) {
        atomic_store(&fragment->state, FRAGMENT_FAILED);
        return status;
    }
    fragment->envelope = envelope_at(transfer, offset);
    fragment->paced = bytes > 0 && (transfer->route.link ? !transfer->eager : transfer->paced);
    p2p_send(fragment);
    transfer->started += bytes;
    transfer->begun = true;
    return TUTTI_OK;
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
    if (transfer->awaits_clear_to_send)
        return send_fragment(transfer, 0, false);
    if (transfer->eager)
        return send_fragment(transfer, net_fragment_bytes(), may_expose_eagerly(transfer));
    bool direct = is_direct(transfer);
    return send_fragment(transfer, direct ? FRAGMENT_BYTES : FRAGMENT_BYTES / STAGED_SEND_WINDOW,
                         direct);
}

static struct p2p_key clear_to_send_key(const struct transfer *transfer)
{
    struct p2p_key key = transfer->key;

    key.from = transfer->key.to;
    key.to = transfer->key.from;
    return key;
}

static void look_for_clear_to_send(struct transfer *transfer)
{
    struct p2p_key key = clear_to_send_key(transfer);
    struct unexpected_message *clear_to_send = p2p_take_at(&key, CLEAR_TO_SEND_OFFSET);

    if (clear_to_send)
        p2p_discard(clear_to_send);
    transfer->awaits_clear_to_send = !clear_to_send;
}

static tutti_status send_clear_to_send(struct transfer *transfer)
{
    struct fragment *fragment = add_fragment(transfer, 0, 0, false);

    if (!fragment)
        return TUTTI_ERR_NO_MEMORY;
    fragment->envelope =
        (struct envelope){.key = clear_to_send_key(transfer), .offset = CLEAR_TO_SEND_OFFSET};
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

static tutti_status deliver(struct transfer *transfer, struct arrived_piece piece)
{
    return unpacker_write(&transfer->unpacker, &transfer->route.node_rank->unpack, &transfer->view,
                          piece);
}

static tutti_status receive_fragment(struct transfer *transfer,
                                     struct unexpected_message *unexpected)
{
    size_t offset = transfer->started, bytes = unexpected->bytes;

    if (transfer->room > 0 && !transfer->begun && unexpected->envelope.total <= transfer->room)
        transfer->view.bytes = unexpected->envelope.total;
    tutti_status status = check_envelope(transfer, unexpected);
    struct fragment *fragment = NULL;

    if (status == TUTTI_OK && bytes == 0 && transfer->view.bytes > 0) {
        status = send_clear_to_send(transfer);
    } else if (status == TUTTI_OK && unexpected->data) {
        status = deliver(transfer, (struct arrived_piece){offset, bytes, unexpected->data, NULL});
        transfer->finished += bytes;
    } else if (status == TUTTI_OK &&
               !(fragment = add_fragment(transfer, offset, bytes, is_direct(transfer)))) {
        status = TUTTI_ERR_NO_MEMORY;
    }
    if (fragment)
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
    if (transfer->sending || !fragment->staged)
        return TUTTI_OK;
    return deliver(transfer, (struct arrived_piece){fragment->envelope.offset, fragment->bytes,
                                                    fragment->data, &fragment->bounce});
}

static tutti_status reap_fragments(struct transfer *transfer, bool abandoning)
{
    tutti_status status = TUTTI_OK;

    for (struct fragment **link = &transfer->fragments; *link && status == TUTTI_OK;) {
        struct fragment *fragment = *link;
        bool active = atomic_load(&fragment->state) == FRAGMENT_ACTIVE;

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
    int window = transfer->sending ? STAGED_SEND_WINDOW : 1;

    if (transfer->awaits_clear_to_send || (transfer->fragments && transfer->fragments->posted))
        return false;
    return (!transfer->begun || transfer->started < transfer->view.bytes) &&
           transfer->fragment_count < (is_direct(transfer) ? DIRECT_WINDOW : window);
}

tutti_status transfer_advance(struct transfer *transfer)
{
    tutti_status status = check_revoked(transfer);

    if (status == TUTTI_OK)
        status = reap_fragments(transfer, false);
    if (transfer->awaits_clear_to_send)
        look_for_clear_to_send(transfer);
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
    if (status == TUTTI_OK && transfer->unpacker)
        status = unpacker_advance(&transfer->unpacker);
    transfer->done = status == TUTTI_OK && transfer->begun && !transfer->fragments &&
                     !transfer->unpacker && transfer->finished == transfer->view.bytes;
    return status;
}

static void close_link(const struct transfer *transfer)
{
    p2p_lock();
    net_close_link(transfer->route.link);
    p2p_unlock();
}

bool transfer_revoke(const struct transfer *transfer, bool force)
{
    bool is_exposed = false;

    for (struct fragment *fragment = transfer->fragments; fragment; fragment = fragment->next) {
        if (fragment->staged)
            continue;
        p2p_cancel(fragment);
        is_exposed |= atomic_load(&fragment->state) == FRAGMENT_ACTIVE;
    }
    if (is_exposed && force)
        close_link(transfer);
    return !is_exposed;
}

bool transfer_abandon(struct transfer *transfer, bool force)
{
    for (struct fragment *fragment = transfer->fragments; fragment; fragment = fragment->next)
        p2p_cancel(fragment);
    reap_fragments(transfer, true);
    if (transfer->fragments && force)
        close_link(transfer);
    transfer->done = unpacker_abandon(&transfer->unpacker) && !transfer->fragments;
    return transfer->done;
}
