/* Moves the blocks of a neighbourhood collective.
 *
 * An edge between nodes is a transfer. In a node, the sender says through the edge's ring how its
 * block travels, so the two ends may differ in layout and memory. A block on the host goes through
 * the ring in pieces, or if it is large and in one run, the receiver copies it from its address. A
 * block on a GPU is a transfer, and so is one whose address the receiver cannot use. */
#include "base/error.h"
#include "comm/tuned.h"
#include "data/copy.h"
#include "data/reduce.h"
#include "exec/neighborhood.h"
#include "shm/exposed.h"
#include "shm/thresholds.h"

/* At this interval of calls, a transfer that nothing answers waits for its receiver. */
enum { CALLS_BETWEEN_PACING = 128 };

/* The two transfers that an edge may have in one call differ in their segment. */
enum { BLOCK_SEGMENT, CONNECTION_SEGMENT };

/* Up to this size, the cache lines of the next call's message are fetched at the end of a call. */
enum { PREFETCH_BYTES = 1024 };

static void start_transfer(struct neighborhood *neighborhood, struct edge *edge,
                           enum edge_state state)
{
    const tutti_comm *comm = neighborhood->comm;
    bool connects = state == EDGE_CONNECTING;

    *edge->transfer = (struct transfer){
        .route = comm_route(comm, edge->peer),
        .key = {.comm = comm->id,
                .sequence = comm->sequence,
                .segment = connects ? CONNECTION_SEGMENT : BLOCK_SEGMENT,
                .tag = (uint32_t)edge->tag,
                .from = edge->sending ? comm->team.rank : edge->peer,
                .to = edge->sending ? edge->peer : comm->team.rank,
                .kind = P2P_COLLECTIVE},
        .signature = neighborhood->signature,
        .view = connects ? host_view(&edge->ring_index, sizeof edge->ring_index) : edge->view,
        .eager_bytes = world_eager_bytes(comm->world),
        .queue = neighborhood->queue,
        .sending = edge->sending,
        .bypass = neighborhood->bypass,
        .paced = !edge->mutual && neighborhood->calls % CALLS_BETWEEN_PACING == 0,
    };
    edge->state = state;
    neighborhood->open_transfers++;
    if (!connects)
        neighborhood->path = "point-to-point";
}

ALWAYS_INLINE void finish_edge(struct neighborhood *neighborhood, struct edge *edge)
{
    edge->state = EDGE_DONE;
    neighborhood->open_edges--;
}

/* ---- The sender's end of a ring ---- */

/* Returns the cell for the next message, or NULL while an older one there is unread. */
ALWAYS_INLINE struct ring_cell *claim(struct edge *edge)
{
    if (unlikely(edge->next - edge->consumed == RING_CELLS)) {
        edge->consumed = atomic_load_explicit(&edge->ring->consumed, memory_order_acquire);
        if (edge->next - edge->consumed == RING_CELLS)
            return NULL;
    }
    return ring_cell(edge->ring, edge->next);
}

ALWAYS_INLINE void post(const struct neighborhood *neighborhood, struct edge *edge,
                        struct ring_cell *cell, enum ring_message kind)
{
    cell->signature = neighborhood->signature;
    atomic_store_explicit(&cell->flag, ring_flag(edge->next++, kind, edge->view.bytes),
                          memory_order_release);
}

static void send_pieces(struct neighborhood *neighborhood, struct edge *edge)
{
    const struct view *view = &edge->view;

    for (struct ring_cell *cell = NULL; edge->state != EDGE_DONE && (cell = claim(edge));) {
        size_t bytes = piece_length(view->bytes, edge->moved, RING_PAYLOAD);

        if (bytes >= FILL_BYTES && !view->type)
            fill(&neighborhood->fill_policy, cell->payload, view->base + edge->moved, bytes);
        else
            view_read(view, edge->moved, bytes, ring_payload(cell, bytes));
        post(neighborhood, edge, cell, RING_DATA);
        neighborhood->activity++;
        edge->moved += bytes;
        if (edge->moved == view->bytes)
            finish_edge(neighborhood, edge);
    }
}

/* Returns the address at which a block is exposed, or 0 if it goes through the ring. */
static uint64_t exposed_address(const struct neighborhood *neighborhood, const struct edge *edge)
{
    const struct node_rank *own = neighborhood->comm->channel->node_rank;
    const struct view *view = &edge->view;

    if (view->type || edge->moved > 0)
        return 0;
    if (view->bytes >= ZERO_COPY_BYTES && exposed_is_shared(own, view->base, view->bytes))
        return (uintptr_t)view->base | IN_SHARED_PAGES;
    return view->bytes >= neighborhood->single_copy_bytes ? (uintptr_t)view->base : 0;
}

static tutti_status send_by_ring(struct neighborhood *neighborhood, struct edge *edge)
{
    const struct view *view = &edge->view;
    struct ring_cell *cell = claim(edge);
    uint64_t address = 0;

    if (!cell)
        return TUTTI_OK;
    if (view->device != HOST && view->bytes > 0) {
        post(neighborhood, edge, cell, RING_TRANSFER);
        start_transfer(neighborhood, edge, EDGE_IN_TRANSFER);
    } else if ((address = exposed_address(neighborhood, edge)) != 0) {
        memcpy(cell->short_payload, &address, sizeof address);
        post(neighborhood, edge, cell, RING_ADDRESS);
        edge->state = EDGE_EXPOSED;
    } else {
        send_pieces(neighborhood, edge);
    }
    return TUTTI_OK;
}

static void await_reader(struct neighborhood *neighborhood, struct edge *edge)
{
    edge->consumed = atomic_load_explicit(&edge->ring->consumed, memory_order_acquire);
    if (edge->consumed != edge->next)
        return;
    neighborhood->activity++;
    if (edge->ring->declined)
        start_transfer(neighborhood, edge, EDGE_IN_TRANSFER);
    else
        finish_edge(neighborhood, edge);
}

/* ---- The receiver's end of a ring ---- */

ALWAYS_INLINE void consume(struct neighborhood *neighborhood, struct edge *edge, size_t bytes)
{
    atomic_store_explicit(&edge->ring->consumed, ++edge->next, memory_order_release);
    neighborhood->received += bytes;
    neighborhood->activity++;
}

/* Copies the next `bytes` of a block on the host. */
static void deliver(const struct neighborhood *neighborhood, const struct edge *edge, size_t bytes,
                    const char *from)
{
    if (!neighborhood->bypass || bytes < FILL_BYTES || !view_is_plain(&edge->view))
        view_write(&edge->view, edge->moved, bytes, from);
    else
        copy_bypassing_cache(edge->view.base + edge->moved, from, bytes);
}

static tutti_status receive_piece(struct neighborhood *neighborhood, struct edge *edge,
                                  struct ring_cell *cell)
{
    const struct view *view = &edge->view;
    size_t bytes = piece_length(view->bytes, edge->moved, RING_PAYLOAD);
    tutti_status status = TUTTI_OK;

    if (view->device != HOST && bytes > 0) {
        if (!edge->is_copying)
            edge->copy = (struct gpu_copy){.to = view_slice(view, edge->moved, bytes),
                                           .from = host_view(ring_payload(cell, bytes), bytes)};
        status = gpu_copy_advance(&edge->copy, neighborhood->queue);
        edge->is_copying = !gpu_copy_is_done(&edge->copy);
    } else {
        deliver(neighborhood, edge, bytes, ring_payload(cell, bytes));
    }
    if (status != TUTTI_OK || edge->is_copying)
        return status;
    consume(neighborhood, edge, bytes);
    edge->moved += bytes;
    if (edge->moved == view->bytes)
        finish_edge(neighborhood, edge);
    return TUTTI_OK;
}

/* The system may refuse the copy at any time; see coll/host/get.c. */
static void receive_from_address(struct neighborhood *neighborhood, struct edge *edge,
                                 const struct ring_cell *cell)
{
    const tutti_comm *comm = neighborhood->comm;
    const struct node_rank *own = comm->channel->node_rank;
    const struct view *view = &edge->view;
    int sender = comm_peer(comm, edge->peer)->node_rank;
    uint64_t address = 0;

    memcpy(&address, cell->short_payload, sizeof address);
    const char *mapped =
        view->device == HOST ? exposed_map(own, sender, address, view->bytes) : NULL;
    if (mapped)
        deliver(neighborhood, edge, view->bytes, mapped);
    bool copied = mapped || (view_is_plain(view) &&
                             exposed_get(own, sender, view->base, address, view->bytes));
    edge->ring->declined = !copied;
    consume(neighborhood, edge, copied ? edge->view.bytes : 0);
    if (copied) {
        neighborhood->path = mapped ? "zero-copy" : "single-copy";
        finish_edge(neighborhood, edge);
    } else {
        start_transfer(neighborhood, edge, EDGE_IN_TRANSFER);
    }
}

static tutti_status receive_message(struct neighborhood *neighborhood, struct edge *edge,
                                    struct ring_cell *cell, uint64_t flag)
{
    const tutti_comm *comm = neighborhood->comm;
    size_t sent = flag >> RING_BYTES_SHIFT;

    if (sent != edge->view.bytes)
        return fail(TUTTI_ERR_MISMATCH, SIZE_MISMATCH_FORMAT, edge->peer, sent, comm->team.rank,
                    edge->view.bytes);
    if (cell->signature != neighborhood->signature)
        return fail(TUTTI_ERR_MISMATCH, "the calls of ranks %d and %d differ", edge->peer,
                    comm->team.rank);
    switch (flag >> RING_KIND_SHIFT & RING_KIND_MASK) {
    case RING_DATA:
        return receive_piece(neighborhood, edge, cell);
    case RING_ADDRESS:
        receive_from_address(neighborhood, edge, cell);
        return TUTTI_OK;
    default:
        consume(neighborhood, edge, 0);
        start_transfer(neighborhood, edge, EDGE_IN_TRANSFER);
        return TUTTI_OK;
    }
}

/* Whether a block is one short run on the host. Such blocks take the fewest instructions. */
ALWAYS_INLINE bool is_short(const struct view *view)
{
    return view->bytes - 1 < FILL_BYTES - 1 && view_is_plain(view);
}

ALWAYS_INLINE tutti_status receive_by_ring(struct neighborhood *neighborhood, struct edge *edge)
{
    struct ring_cell *cell = ring_cell(edge->ring, edge->next);
    uint64_t flag = atomic_load_explicit(&cell->flag, memory_order_acquire);
    size_t bytes = edge->view.bytes;

    if (!ring_flag_is_of(flag, edge->next))
        return TUTTI_OK;
    if (unlikely(flag != ring_flag(edge->next, RING_DATA, bytes) || !is_short(&edge->view) ||
                 cell->signature != neighborhood->signature))
        return receive_message(neighborhood, edge, cell, flag);
    copy_short(edge->view.base, ring_payload(cell, bytes), bytes);
    consume(neighborhood, edge, bytes);
    finish_edge(neighborhood, edge);
    return TUTTI_OK;
}

/* ---- Either end ---- */

static void start_without_ring(struct neighborhood *neighborhood, struct edge *edge)
{
    struct channel *channel = neighborhood->comm->channel;
    bool connects = neighborhood->calls == 1 && comm_local(neighborhood->comm, edge->peer) >= 0;

    if (connects && edge->sending &&
        !(edge->ring = node_rank_take_ring(channel->node_rank, channel, &edge->ring_index)))
        edge->ring_index = -1;
    start_transfer(neighborhood, edge, connects ? EDGE_CONNECTING : EDGE_IN_TRANSFER);
}

static tutti_status finish_connecting(struct neighborhood *neighborhood, struct edge *edge)
{
    const tutti_comm *comm = neighborhood->comm;

    if (edge->ring_index < 0) {
        start_transfer(neighborhood, edge, EDGE_IN_TRANSFER);
        return TUTTI_OK;
    }
    if (!edge->sending)
        edge->ring = shm_map_ring(comm->channel->node_rank->shm,
                                  comm_peer(comm, edge->peer)->node_rank, edge->ring_index);
    if (!edge->ring)
        return fail(TUTTI_ERR_NO_MEMORY, "cannot map the shared memory of the edge from rank %d",
                    edge->peer);
    edge->state = EDGE_IN_RING;
    return TUTTI_OK;
}

static tutti_status advance_transfer(struct neighborhood *neighborhood, struct edge *edge)
{
    struct transfer *transfer = edge->transfer;
    size_t before = transfer->started + transfer->finished;
    tutti_status status = transfer_advance(transfer);

    neighborhood->activity += transfer->started + transfer->finished - before + transfer->done;
    if (!transfer->done)
        return status;
    neighborhood->open_transfers--;
    if (edge->state == EDGE_CONNECTING)
        return finish_connecting(neighborhood, edge);
    finish_edge(neighborhood, edge);
    return TUTTI_OK;
}

/* Goes on for as long as the edge changes its state. */
static tutti_status advance_edge(struct neighborhood *neighborhood, struct edge *edge)
{
    tutti_status status = TUTTI_OK;

    for (enum edge_state before = EDGE_DONE;
         status == TUTTI_OK && edge->state != EDGE_DONE && edge->state != before;) {
        before = edge->state;
        if (edge->state == EDGE_IN_RING)
            status = edge->sending ? send_by_ring(neighborhood, edge)
                                   : receive_by_ring(neighborhood, edge);
        else if (edge->state == EDGE_EXPOSED)
            await_reader(neighborhood, edge);
        else
            status = advance_transfer(neighborhood, edge);
    }
    return status;
}

ALWAYS_INLINE void open_edge(struct neighborhood *neighborhood, struct edge *edge)
{
    edge->moved = 0;
    edge->state = EDGE_IN_RING;
    if (unlikely(!edge->ring))
        start_without_ring(neighborhood, edge);
}

/* As buffer_block(), for blocks that are `stride` apart, but it builds the view where it is kept.
 */
ALWAYS_INLINE void locate_block(struct edge *edge, const struct buffer *buffer, size_t stride)
{
    if (buffer->blocks) {
        edge->view = buffer->blocks[edge->block];
        return;
    }
    size_t offset = (size_t)edge->block * stride;

    edge->view = buffer->whole;
    edge->view.bytes = buffer->block_bytes;
    if (buffer->whole.type)
        edge->view.offset += offset;
    else
        edge->view.base = address_at(buffer->whole.base, (ptrdiff_t)offset);
}

/* The last call received from a mutual neighbour, which therefore had finished the call before and
 * read all of its messages. So the sender need not fetch the ring's `consumed`. */
ALWAYS_INLINE tutti_status start_send(struct neighborhood *neighborhood, struct edge *edge)
{
    const struct view *view = &edge->view;
    struct ring_cell *cell = NULL;

    if (edge->mutual)
        edge->consumed = max_size(edge->consumed, edge->first);
    edge->first = edge->next;
    if (unlikely(!edge->ring || !is_short(view) || !(cell = claim(edge)))) {
        open_edge(neighborhood, edge);
        return advance_edge(neighborhood, edge);
    }
    copy_short(ring_payload(cell, view->bytes), view->base, view->bytes);
    post(neighborhood, edge, cell, RING_DATA);
    neighborhood->open_edges--;
    return TUTTI_OK;
}

static tutti_status copy_to_self(const struct neighborhood *neighborhood, const struct call *call)
{
    int rank = neighborhood->comm->team.rank;
    tutti_status status = TUTTI_OK;

    for (int index = 0; index < neighborhood->self_edge_count && status == TUTTI_OK; index++) {
        struct view from = call_input_for(call, neighborhood->self_edges[index].from_block);
        struct view to = buffer_block(&call->output, neighborhood->self_edges[index].to_block);

        bool is_on_gpu = unlikely(call->queue != NULL) && from.bytes > 0 &&
                         (from.device != HOST || to.device != HOST);

        if (from.bytes != to.bytes)
            return fail(TUTTI_ERR_MISMATCH, SIZE_MISMATCH_FORMAT, rank, from.bytes, rank, to.bytes);
        if (unlikely(call->queue != NULL))
            neighborhood->self_edges[index].copy =
                is_on_gpu ? (struct gpu_copy){.to = to, .from = from} : (struct gpu_copy){0};
        if (!is_on_gpu)
            status = view_copy(&to, &from);
    }
    return status;
}

static tutti_status advance_self_copies(const struct neighborhood *neighborhood, bool *done)
{
    tutti_status status = TUTTI_OK;

    for (int index = 0; index < neighborhood->self_edge_count && status == TUTTI_OK; index++) {
        struct gpu_copy *copy = &neighborhood->self_edges[index].copy;

        status = gpu_copy_advance(copy, neighborhood->queue);
        *done &= status == TUTTI_OK && gpu_copy_is_done(copy);
    }
    return status;
}

/* As in an alltoall, two copies are faster at every size in a node with only two of the ranks. */
static size_t single_copy_bytes(const struct channel *channel)
{
    const struct node_tuning *tuning = &channel->node_rank->tuning;

    if (tuning->single_copy == SWITCH_OFF ||
        (tuning->single_copy == SWITCH_AUTO && channel->size == 2))
        return SIZE_MAX;
    return tuning->single_copy == SWITCH_ON ? FILL_BYTES
                                            : max_size(tuning->pull_move_bytes, FILL_BYTES);
}

tutti_status neighborhood_start(struct neighborhood *neighborhood, const struct call *call)
{
    const struct channel *channel = neighborhood->comm->channel;
    struct edge *receives = neighborhood->receives, *end = neighborhood->end;
    size_t input_stride =
        collective_is(call->collective, SPLIT_INPUT) ? call->input.block_bytes : 0;

    neighborhood->queue = call->queue;
    neighborhood->calls++;
    neighborhood->received = 0;
    neighborhood->signature = channel->signature;
    neighborhood->open_edges = (int)(end - neighborhood->sends);
    neighborhood->single_copy_bytes = single_copy_bytes(channel);
    neighborhood->bypass = call->output.whole.bytes > channel->node_rank->tuning.bypass_bytes;
    neighborhood->path = neighborhood->open_edges > 0 ? "shm" : "none";
    for (struct edge *edge = neighborhood->sends; edge < receives; edge++) {
        locate_block(edge, &call->input, input_stride);
        tutti_status status = start_send(neighborhood, edge);
        if (unlikely(status != TUTTI_OK))
            return status;
    }
    for (struct edge *edge = receives; edge < end; edge++) {
        locate_block(edge, &call->output, call->output.block_bytes);
        open_edge(neighborhood, edge);
    }
    return neighborhood->self_edge_count > 0 ? copy_to_self(neighborhood, call) : TUTTI_OK;
}

/* A receiver still has the lines of each cell that it has read. Taking them back now saves the next
 * call a round trip, if its blocks are like this call's. */
static void expect_next_call(const struct neighborhood *neighborhood)
{
    for (const struct edge *edge = neighborhood->sends; edge < neighborhood->receives; edge++)
        if (edge->ring && edge->view.bytes <= PREFETCH_BYTES &&
            edge->next - edge->consumed < RING_CELLS)
            fetch_for_writing(ring_cell(edge->ring, edge->next),
                              CACHE_LINE +
                                  (edge->view.bytes > LINE_PAYLOAD ? edge->view.bytes : 0));
}

tutti_status neighborhood_advance(struct neighborhood *neighborhood, int polls, bool *done)
{
    struct edge *receives = neighborhood->receives, *end = neighborhood->end;
    tutti_status status = TUTTI_OK;

    for (;; cpu_relax()) {
        if (unlikely(neighborhood->open_transfers > 0))
            neighborhood->activity += p2p_progress();
        for (struct edge *edge = receives; edge < end && status == TUTTI_OK; edge++) {
            if (edge->state == EDGE_IN_RING)
                status = receive_by_ring(neighborhood, edge);
            else if (unlikely(edge->state != EDGE_DONE))
                status = advance_edge(neighborhood, edge);
        }
        for (struct edge *edge = neighborhood->sends;
             neighborhood->open_edges > 0 && edge < receives && status == TUTTI_OK; edge++)
            if (unlikely(edge->state != EDGE_DONE))
                status = advance_edge(neighborhood, edge);
        *done = status == TUTTI_OK && neighborhood->open_edges == 0;
        if (unlikely(neighborhood->queue != NULL) && status == TUTTI_OK) {
            status = advance_self_copies(neighborhood, done);
            polls = 0; /* the caller polls the queue */
        }
        if (*done) {
            count_bytes(&neighborhood->comm->channel->shm_bytes, neighborhood->received);
            expect_next_call(neighborhood);
        }
        if (*done || status != TUTTI_OK || neighborhood->open_transfers > 0 || polls-- == 0)
            return status;
    }
}
