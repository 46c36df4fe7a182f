/* UCX cannot take a transfer back, so it gets a caller's buffer only while the peer is at work.
 *
 * A small message is eager: it leaves at once, as a copy unless the peer is lively. Any other
 * starts with an offer, which is an empty piece, and goes on when the receiver has checked that and
 * sent a receipt. Until then either side can simply give up.
 */
#include "p2p/transfer.h"

#include "base/error.h"
#include "call/call.h"
#include "p2p/net.h"
#include "shm/node_rank.h"
#include "tutti_private.h"

/* A side that needs staging holds at most PIECE_BYTES of it: two half pieces or one whole. */
#define PIECE_BYTES MIB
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
    traffic->unpacked += crew_unpacked_bytes();
}

/* Whether the carrier can use the buffer itself. */
static bool is_direct(const struct transfer *transfer)
{
    const struct view *view = &transfer->view;

    return view_is_plain(view) ||
           (!view->type && transfer->route.link && view->bytes >= DIRECT_DEVICE_BYTES &&
            net_takes_device_memory(transfer->route.seat->tuning.gpu_direct));
}

static struct flight *add_flight(struct transfer *transfer, size_t offset, size_t bytes,
                                 bool direct)
{
    bool inline_copy = !direct && bytes <= TINY_BYTES;
    struct flight *flight = flight_create(&transfer->route, inline_copy ? bytes : 0);

    if (!flight)
        return NULL;
    flight->bytes = bytes;
    flight->staged = !direct;
    if (inline_copy) {
        flight->data = (char *)(flight + 1);
    } else if (direct) {
        flight->data = view_slice(&transfer->view, offset, bytes).base;
        flight->on_device = transfer->view.device != HOST;
    } else if ((flight->bounce = scratch_take(bytes))) {
        flight->data = flight->bounce->data;
        if (transfer->view.device != HOST)
            scratch_pin(flight->bounce, transfer->view.device);
    } else {
        flight_destroy(flight);
        return NULL;
    }
    flight->next = transfer->flights;
    transfer->flights = flight;
    transfer->flight_count++;
    return flight;
}

static struct envelope envelope_at(const struct transfer *transfer, uint64_t offset)
{
    return (struct envelope){.key = transfer->key,
                             .signature = transfer->signature,
                             .total = transfer->view.bytes,
                             .offset = offset};
}

static tutti_status check_recall(const struct transfer *transfer)
{
    if (likely(!transfer->recalled || !atomic_load(transfer->recalled)))
        return TUTTI_OK;
    return fail(TUTTI_ERR_ABORTED, "the message's buffer was taken back");
}

static tutti_status send_piece(struct transfer *transfer, size_t most, bool direct)
{
    size_t offset = transfer->started, bytes = piece_length(transfer->view.bytes, offset, most);
    struct flight *flight = add_flight(transfer, offset, bytes, direct);

    if (!flight)
        return TUTTI_ERR_NO_MEMORY;
    tutti_status status =
        direct ? TUTTI_OK : view_read(&transfer->view, offset, bytes, flight->data);
    /* The read may have stalled until a stream was released, and had overwritten the view. */
    if (status == TUTTI_OK)
        status = check_recall(transfer);
    if (status != TUTTI_OK) {
        atomic_store(&flight->state, CRASHED);
        return status;
    }
    flight->envelope = envelope_at(transfer, offset);
    flight->paced = bytes > 0 && (transfer->route.link ? !transfer->eager : transfer->paced);
    mail_send(flight);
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
    mail_lock();
    transfer->offered = view->bytes > 0 && (!transfer->eager || transfer->paced ||
                                            !link_has_room(transfer->route.link, view->bytes));
    mail_unlock();
}

static bool may_lend_eagerly(const struct transfer *transfer)
{
    if (!view_is_plain(&transfer->view) || transfer->view.bytes - transfer->started <= TINY_BYTES)
        return false;
    mail_lock();
    bool lively = link_is_lively(transfer->route.link);
    mail_unlock();
    return lively;
}

static tutti_status send_next(struct transfer *transfer)
{
    if (transfer->route.link && !transfer->begun)
        choose_protocol(transfer);
    if (transfer->offered)
        return send_piece(transfer, 0, false);
    if (transfer->eager)
        return send_piece(transfer, net_piece_bytes(), may_lend_eagerly(transfer));
    bool direct = is_direct(transfer);
    return send_piece(transfer, direct ? PIECE_BYTES : PIECE_BYTES / STAGED_SEND_WINDOW, direct);
}

static struct mail_key receipt_key(const struct transfer *transfer)
{
    struct mail_key key = transfer->key;

    key.from = transfer->key.to;
    key.to = transfer->key.from;
    return key;
}

static void look_for_receipt(struct transfer *transfer)
{
    struct mail_key key = receipt_key(transfer);
    struct parcel *receipt = mail_take_at(&key, RECEIPT_OFFSET);

    if (receipt)
        mail_discard(receipt);
    transfer->offered = !receipt;
}

static tutti_status send_receipt(struct transfer *transfer)
{
    struct flight *flight = add_flight(transfer, 0, 0, false);

    if (!flight)
        return TUTTI_ERR_NO_MEMORY;
    flight->envelope = (struct envelope){.key = receipt_key(transfer), .offset = RECEIPT_OFFSET};
    mail_send(flight);
    return TUTTI_OK;
}

static tutti_status check_envelope(const struct transfer *transfer, const struct parcel *parcel)
{
    const struct envelope *envelope = &parcel->envelope;
    size_t expected = transfer->view.bytes;

    if (envelope->total != expected)
        return fail(TUTTI_ERR_MISMATCH, SIZE_MISMATCH_FORMAT, transfer->key.from,
                    (size_t)envelope->total, transfer->key.to, expected);
    if (envelope->signature != transfer->signature)
        return fail(TUTTI_ERR_MISMATCH, "the calls of ranks %d and %d differ", transfer->key.from,
                    transfer->key.to);
    if (parcel->bytes > min_size(expected - transfer->started, PIECE_BYTES))
        return fail(TUTTI_ERR_SYSTEM, "a message from rank %d is malformed", transfer->key.from);
    return TUTTI_OK;
}

static void count_received(struct transfer *transfer, size_t bytes)
{
    transfer->started += bytes;
    atomic_fetch_add_explicit(transfer->route.link ? &received_by_ucx : &received_by_shm, bytes,
                              memory_order_relaxed);
}

static tutti_status deliver(struct transfer *transfer, struct landing landing)
{
    return unpacker_write(&transfer->unpacker, &transfer->route.seat->unpack, &transfer->view,
                          landing);
}

static tutti_status receive_piece(struct transfer *transfer, struct parcel *parcel)
{
    size_t offset = transfer->started, bytes = parcel->bytes;

    if (transfer->room > 0 && !transfer->begun && parcel->envelope.total <= transfer->room)
        transfer->view.bytes = parcel->envelope.total;
    tutti_status status = check_envelope(transfer, parcel);
    struct flight *flight = NULL;

    if (status == TUTTI_OK && bytes == 0 && transfer->view.bytes > 0) {
        status = send_receipt(transfer);
    } else if (status == TUTTI_OK && parcel->data) {
        status = deliver(transfer, (struct landing){offset, bytes, parcel->data, NULL});
        transfer->finished += bytes;
    } else if (status == TUTTI_OK &&
               !(flight = add_flight(transfer, offset, bytes, is_direct(transfer)))) {
        status = TUTTI_ERR_NO_MEMORY;
    }
    if (flight)
        mail_fetch(parcel, flight);
    else
        mail_discard(parcel);
    count_received(transfer, bytes);
    transfer->begun = true;
    return status;
}

/* If there is no memory for it, the pieces come as parcels. */
static void post_rest(struct transfer *transfer)
{
    size_t rest = transfer->view.bytes - transfer->started;

    if (!transfer->route.link || !view_is_plain(&transfer->view) || rest <= TINY_BYTES ||
        transfer->flights)
        return;
    struct flight *flight = add_flight(transfer, transfer->started, rest, true);
    if (flight) {
        flight->envelope = envelope_at(transfer, transfer->started);
        flight->bypass = transfer->bypass;
        mail_post(flight);
    }
}

static tutti_status finish_flight(struct transfer *transfer, struct flight *flight)
{
    if (atomic_load(&flight->state) == CRASHED) {
        if (!transfer->route.link)
            return fail(TUTTI_ERR_PEER_LOST, "rank %d has gone", transfer_peer(transfer));
        return fail(TUTTI_ERR_PEER_LOST, "the link to rank %d has failed: %s",
                    transfer_peer(transfer), net_link_trouble(transfer->route.link));
    }
    if (flight->posted) {
        count_received(transfer, flight->moved);
        transfer->begun |= flight->moved > 0;
    }
    transfer->finished += flight->posted ? flight->moved : flight->bytes;
    if (!transfer->sending && flight->on_device)
        atomic_fetch_add_explicit(&received_on_gpu, flight->bytes, memory_order_relaxed);
    if (transfer->sending || !flight->staged)
        return TUTTI_OK;
    return deliver(transfer, (struct landing){flight->envelope.offset, flight->bytes, flight->data,
                                              &flight->bounce});
}

static tutti_status reap_flights(struct transfer *transfer, bool abandoning)
{
    tutti_status status = TUTTI_OK;

    for (struct flight **link = &transfer->flights; *link && status == TUTTI_OK;) {
        struct flight *flight = *link;
        bool flying = atomic_load(&flight->state) == FLYING;

        if (flying && !(abandoning && flight->staged)) {
            link = &flight->next;
            continue;
        }
        if (!abandoning)
            status = finish_flight(transfer, flight);
        *link = flight->next;
        transfer->flight_count--;
        (flying ? mail_adopt : flight_destroy)(flight);
    }
    return status;
}

static bool has_room(const struct transfer *transfer)
{
    int window = transfer->sending ? STAGED_SEND_WINDOW : 1;

    if (transfer->offered || (transfer->flights && transfer->flights->posted))
        return false;
    return (!transfer->begun || transfer->started < transfer->view.bytes) &&
           transfer->flight_count < (is_direct(transfer) ? DIRECT_WINDOW : window);
}

tutti_status transfer_advance(struct transfer *transfer)
{
    tutti_status status = check_recall(transfer);

    if (status == TUTTI_OK)
        status = reap_flights(transfer, false);
    if (transfer->offered)
        look_for_receipt(transfer);
    while (status == TUTTI_OK && has_room(transfer)) {
        struct parcel *parcel =
            transfer->sending ? NULL : mail_take_at(&transfer->key, transfer->started);

        if (!transfer->sending && !parcel) {
            post_rest(transfer);
            break;
        }
        status = parcel ? receive_piece(transfer, parcel) : send_next(transfer);
        if (status == TUTTI_OK)
            status = reap_flights(transfer, false);
    }
    if (status == TUTTI_OK && transfer->unpacker)
        status = unpacker_advance(&transfer->unpacker);
    transfer->done = status == TUTTI_OK && transfer->begun && !transfer->flights &&
                     !transfer->unpacker && transfer->finished == transfer->view.bytes;
    return status;
}

static void close_link(const struct transfer *transfer)
{
    mail_lock();
    net_close_link(transfer->route.link);
    mail_unlock();
}

bool transfer_recall(const struct transfer *transfer, bool force)
{
    bool is_lent = false;

    for (struct flight *flight = transfer->flights; flight; flight = flight->next) {
        if (flight->staged)
            continue;
        mail_cancel(flight);
        is_lent |= atomic_load(&flight->state) == FLYING;
    }
    if (is_lent && force)
        close_link(transfer);
    return !is_lent;
}

bool transfer_abandon(struct transfer *transfer, bool force)
{
    for (struct flight *flight = transfer->flights; flight; flight = flight->next)
        mail_cancel(flight);
    reap_flights(transfer, true);
    if (transfer->flights && force)
        close_link(transfer);
    transfer->done = unpacker_abandon(&transfer->unpacker) && !transfer->flights;
    return transfer->done;
}
