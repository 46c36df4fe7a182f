/* The direct path at call time: the offer, and the last caller's launch. Both use the functions of
 * an ordinary GPU stage, on a mirror of the channel, since the engine owns the channel itself. */
#include "base/error.h"
#include "base/waiter.h"
#include "coll/gpu/gpu.h"
#include "coll/gpu/gpu_stream_log.h"
#include "device/quiescence.h"

#include <stdlib.h>

/* How long a launcher waits for the chance to close a mapping that is in its way. */
#define CLOSING_TIME 1.0

#define LINGER_TIME 8e-6

static bool open_board(struct board *board, const struct channel *channel, int device)
{
    if (likely(board->mirror != NULL))
        return board->device == device;
    if (!log_open(channel, device))
        return false;
    board->device = device;
    board->mirror =
        channel_create(channel->node_rank, channel->size, channel->rank, channel->slot_index);
    if (!board->mirror)
        return false;
    for (int rank = 0; rank < channel->size; rank++)
        board->mirror->peers[rank] = (struct channel_peer){
            .slot = channel->peers[rank].slot,
            .node_rank = channel->peers[rank].node_rank,
            .comm_rank = channel->peers[rank].comm_rank,
        };

    /* A launcher looks for a failure after this, so a veto that is wiped here is not missed. */
    struct stream_flags *flags = log_flags(channel, channel->rank);
    atomic_store(&flags->writing, 0);
    atomic_store(&flags->written, 0);
    atomic_store(&flags->veto, 0);
    return true;
}

void gpu_stream_close(struct board *board)
{
    free(board->mirror);
}

/* Once one rank has chosen the path for a call, all must, though it has closed meanwhile. */
static bool path_is_open(const struct channel *channel, uint64_t number)
{
    _Atomic uint64_t *frontier = &gpu_slot(channel, 0)->frontier;
    uint64_t seen = atomic_load(frontier);

    while (seen / 2 < number && seen % 2 == 0)
        if (atomic_compare_exchange_weak(frontier, &seen, 2 * number))
            return true;
    return seen / 2 >= number;
}

static bool offer_fits(const struct node_coll *coll)
{
    return sizeof(struct log_entry) + gpu_offer_bytes(coll) <=
           log_entry_bytes(coll->channel->node_rank->shm);
}

bool gpu_stream_admits(struct board *board, struct channel *channel, const struct call *call,
                       uint64_t number, int device, bool needs_staging[SIDES])
{
    struct node_coll coll = {.channel = channel, .call = call};
    struct gpu_export exported;

    gpu_consider(&coll);
    if (coll.rendezvous == MESSAGE_DATA || !open_board(board, channel, device) ||
        !path_is_open(channel, number))
        return false;
    coll.channel = board->mirror;
    for (enum side side = INPUT; side < SIDES; side++) {
        const struct view *whole = &call_side(call, side)->whole;

        needs_staging[side] = whole->bytes > 0 && ((whole->type && !offer_fits(&coll)) ||
                                                   !gpu_offer_directly(&coll, side, &exported));
    }
    return true;
}

bool gpu_stream_is_oversubscribed(const struct board *board)
{
    return atomic_load(&board->entries) >= GPU_STREAM_CALLS;
}

/* False unless peers can reach both sides where they are. The stage needs releasing either way. */
static bool write_offer(struct node_coll *coll, struct ticket *ticket, void *message)
{
    const struct gpu_offer *offer = message;

    coll->ticket = ticket;
    bool written = offer_fits(coll) && gpu_write_offer(coll, message);
    return written && !offer->through_slab[INPUT] && !offer->through_slab[OUTPUT];
}

bool gpu_stream_take_ticket(struct ticket *ticket, struct board *board, struct channel *channel,
                            const struct call *call, uint64_t number, uint64_t after)
{
    struct node_coll coll = {.channel = board->mirror, .call = call};
    struct log_entry *entry = log_take(channel, number);

    if (!entry)
        return false;
    *ticket = (struct ticket){.channel = channel,
                              .board = board,
                              .number = number,
                              .flags = log_flags(channel, channel->rank),
                              .done = &log_flags(channel, 0)->done[channel->rank],
                              .entry = entry};
    bool written = write_offer(&coll, ticket, entry->offer);
    entry->record = record_of(call);
    entry->after = after;
    entry->bytes = gpu_offer_bytes(&coll);
    if (coll.gpu)
        gpu_release(&coll);
    if (!written) {
        atomic_store(&entry->key, 0);
        return false;
    }
    atomic_fetch_add(&board->entries, 1);
    /* While no queue looks at the flags, they are brought up to date, however long ago that was. */
    if (atomic_fetch_add(&board->tickets, 1) == 0) {
        atomic_store(&ticket->flags->ready, (uint32_t)number - 1);
        atomic_store(ticket->done, (uint32_t)(after ? after : number - 1));
    }
    return true;
}

/* Without MPS, a launch from another process than the last costs the GPU a switch of about 130 us.
 * Among ranks that call together, chance would decide who is last. Calls that follow others in
 * flight have drifted apart already, and keep their launcher. */
void gpu_stream_linger(const struct ticket *ticket)
{
    const struct channel *channel = ticket->channel;
    uint64_t last = ticket->board->last_launch;

    if (last == 0 || last != atomic_load(&gpu_slot(channel, 0)->launched) ||
        channel->node_rank->shm->file < 0 || !flag_has_reached(ticket->done, (uint32_t)last))
        return;
    double end = now() + LINGER_TIME;
    for (int rank = 0; rank < channel->size; rank++)
        while (rank != channel->rank &&
               atomic_load(&gpu_slot(channel, rank)->logged) < ticket->number && now() < end)
            cpu_relax();
}

void gpu_stream_publish(struct ticket *ticket)
{
    log_publish(ticket->channel, ticket->entry, ticket->number);
}

void gpu_stream_withdraw(struct ticket *ticket)
{
    atomic_store(&ticket->entry->key, 0);
    atomic_fetch_sub(&ticket->board->entries, 1);
}

void gpu_stream_return_ticket(struct ticket *ticket)
{
    free(ticket->reason);
    atomic_fetch_sub(&ticket->board->tickets, 1);
}

/* ---- The launch ---- */

/* Several ranks may see all entries at once, and one of them wins. */
static bool is_last_to_call(const struct ticket *ticket, const struct log_entry **entries)
{
    const struct channel *channel = ticket->channel;
    _Atomic uint64_t *launched = &gpu_slot(channel, 0)->launched;

    for (int rank = 0; rank < channel->size; rank++)
        if (!(entries[rank] = log_find(channel, rank, ticket->number)))
            return false;
    for (uint64_t seen = atomic_load(launched); seen < ticket->number;)
        if (atomic_compare_exchange_weak(launched, &seen, ticket->number))
            return true;
    return false;
}

/* After a failure peers reuse their entries, so only copies that were made before it are sound.
 * Calls that differ are not launched, and the stages report them. */
static bool copy_entries(const struct ticket *ticket, const struct log_entry **entries, char *room)
{
    const struct channel *channel = ticket->channel;
    size_t entry_bytes = log_entry_bytes(channel->node_rank->shm);
    bool equal = true;

    for (int rank = 0; rank < channel->size; rank++, room += entry_bytes) {
        entries[rank] = memcpy(room, entries[rank],
                               min_size(sizeof **entries + entries[rank]->bytes, entry_bytes));
        ticket->board->mirror->messages[rank] = entries[rank]->offer;
        equal &= records_equal(entries[rank]->record, entries[0]->record);
    }
    atomic_thread_fence(memory_order_seq_cst);
    return equal && channel_failure(channel) == TUTTI_OK;
}

/* CUDA maps no allocation while a freed one, that its owner had at the same address, is mapped. */
static bool resolve(struct node_coll *coll, int device)
{
    if (likely(gpu_resolve_alone(coll, device)))
        return true;
    if (coll->status != TUTTI_OK)
        return false;
    if (coll->gpu)
        gpu_release(coll);
    gpu_maps_sweep(coll->channel->node_rank);

    struct waiter waiter = {.oversubscribed = true};
    for (double end = now() + CLOSING_TIME;
         !quiescence_nothing_deferred() && waiter_pause(&waiter, 0) < end;)
        quiescence_run_deferred_early();
    return gpu_resolve_alone(coll, device);
}

static void queue_claim(struct ticket *ticket, const struct log_entry **entries,
                        struct signal_batch *batch)
{
    const struct channel *channel = ticket->channel;
    uint32_t number = (uint32_t)ticket->number;

    /* After so many calls without a launch, `written` could seem to have reached this one. */
    if (unlikely(number - atomic_load(&ticket->flags->written) > INT32_MAX / 2)) {
        atomic_store(&ticket->flags->writing, number - 1);
        atomic_store(&ticket->flags->written, number - 1);
    }
    atomic_store(&ticket->launches, true);
    for (int rank = 0; rank < channel->size; rank++) {
        if (rank != channel->rank)
            batch_wait(batch, &log_flags(channel, rank)->ready, number);
        if (entries[rank]->after) {
            atomic_store(&ticket->chained, true);
            batch_wait(batch, &log_flags(channel, 0)->done[rank], (uint32_t)entries[rank]->after);
        }
    }
    batch_store(batch, &ticket->flags->writing, number);
}

/* If the kernel could not be queued, no rank is told that it is done. */
static tutti_status queue_collective(struct node_coll *coll, struct ticket *ticket,
                                     const struct log_entry **entries, struct signal_batch *batch)
{
    const struct channel *channel = ticket->channel;
    struct stream_flags *first = log_flags(channel, 0);
    uint32_t number = (uint32_t)ticket->number;

    queue_claim(ticket, entries, batch);
    device_set_veto(batch_flush(batch), &first->veto);
    gpu_launch_alone(coll, batch->queue,
                     (struct device_stores){first->done, (size_t)channel->size, number});
    device_set_veto(batch->queue, NULL);

    tutti_status status = device_queue_status(batch->queue);
    batch_store(batch, &ticket->flags->written, number);
    return status;
}

bool gpu_stream_launch(struct ticket *ticket, const struct call *call, int device,
                       struct signal_batch *batch)
{
    const struct log_entry *entries[DEVICE_MAX_RANKS];
    struct node_coll coll = {.channel = ticket->board->mirror, .call = call};
    tutti_status status = TUTTI_OK;

    if (!is_last_to_call(ticket, entries))
        return false;
    ticket->board->last_launch = ticket->number;
    struct scratch *copies =
        scratch_take((size_t)coll.channel->size * log_entry_bytes(coll.channel->node_rank->shm));
    if (!copies)
        status = TUTTI_ERR_NO_MEMORY;
    else if (!copy_entries(ticket, entries, copies->data))
        status = TUTTI_OK;
    else if (resolve(&coll, device))
        status = queue_collective(&coll, ticket, entries, batch);
    else
        status = coll.status == TUTTI_OK ? TUTTI_ERR_UNSUPPORTED : coll.status;
    if (coll.gpu)
        gpu_release(&coll);
    scratch_give(copies);
    if (status != TUTTI_OK) {
        ticket->reason = strdup(error_text());
        atomic_store(&ticket->refusal, status);
    }
    return status == TUTTI_OK && atomic_load(&ticket->launches);
}

/* A group may have launched later calls since, and the flag must not fall. The host cannot store it
 * in the queue's place, since stores that are still queued would undo that. */
void gpu_stream_end_claim(const struct ticket *ticket, struct signal_batch *batch)
{
    if (!atomic_load(&ticket->launches))
        return;
    batch_store(batch, &ticket->flags->written, (uint32_t)ticket->board->last_launch);
    if (device_queue_status(batch_flush(batch)) != TUTTI_OK)
        atomic_fetch_or(&ticket->flags->veto, VETO_QUEUE_IS_LOST);
}
