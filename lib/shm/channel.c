#include "shm/channel.h"

#include "shm/thresholds.h"

#include <stdio.h>
#include <stdlib.h>

enum { RESERVED_STAGING = STAGING_BUFFERS - 1, FAILURE_RANK_SHIFT = 8 };

struct channel *channel_create(struct node_rank *node_rank, int size, int rank, int slot_index)
{
    struct channel *channel =
        calloc(1, sizeof *channel + (size_t)size * (sizeof *channel->peers + sizeof(void *)));

    if (!channel)
        return NULL;
    channel->node_rank = node_rank;
    channel->own = shm_slot(node_rank->shm, node_rank->index, slot_index);
    channel->size = size;
    channel->rank = rank;
    channel->chunk = node_rank->shm->chunk;
    channel->round = FIRST_ROUND;
    channel->floor = FIRST_ROUND - 1;
    channel->sole_reader = ALL_READERS;
    channel->staging = NO_STAGING;
    channel->last_staging = slot_index % RESERVED_STAGING;
    channel->messages = (const void **)&channel->peers[size];
    channel->slot_index = slot_index;
    return channel;
}

tutti_status channel_set_peer(struct channel *channel, int rank, int comm_rank, int node_rank,
                              int slot_index)
{
    tutti_status status = shm_map_slot(channel->node_rank->shm, slot_index);

    if (status != TUTTI_OK)
        return status;
    channel->peers[rank] = (struct channel_peer){
        .slot = shm_slot(channel->node_rank->shm, node_rank, slot_index),
        .staging_buffers = shm_staging_buffers(channel->node_rank->shm, node_rank),
        .node_rank = node_rank,
        .slot_index = slot_index,
        .comm_rank = comm_rank,
    };
    return TUTTI_OK;
}

/* The reserved buffer is given out only once every rank has arrived, so a late peer cannot hold it,
 * and only once all lower node ranks have what they need, so waits for it never form a cycle. */
static bool may_take_reserved_staging(const struct channel *channel)
{
    for (int rank = 0; rank < channel->size; rank++) {
        const struct channel_peer *peer = &channel->peers[rank];
        uint64_t needed = 2 * channel->round + (peer->node_rank < channel->node_rank->index);

        if (atomic_load_explicit(&peer->slot->staging_state, memory_order_acquire) < needed)
            return false;
    }
    return true;
}

/* Lines that a reader still has in its L2 cache can take twice as long to write, so two ranks'
 * messages take turns at all parts of their chunks. More ranks gain as often as they lose. */
static bool messages_rotate(const struct channel *channel)
{
    return channel->size == 2;
}

/* Otherwise each of hundreds of calls would pay for new pages, on both sides. */
static void touch_staging(const struct channel *channel)
{
    struct staging_buffer *staging = &channel->node_rank->staging_buffers[channel->staging];
    const volatile char *start = channel->peers[channel->rank].staging_buffers +
                                 (size_t)channel->staging * CELLS * channel->chunk;

    for (size_t at = 0; !staging->touched && at < CELLS * channel->chunk; at += 4 * KIB)
        (void)start[at];
    staging->touched = true;
}

/* When many communicators compete for staging buffers, each rank would otherwise have to search its
 * own for the few that a peer is ready to run. */
static void leave_hints(const struct channel *channel)
{
    const struct node_rank *own = channel->node_rank;
    int hint = (own->index * STAGING_BUFFERS + channel->staging) % STAGING_HINTS;

    for (const struct channel_peer *peer = channel->peers; peer < channel->peers + channel->size;
         peer++)
        atomic_store_explicit(&shm_control_block(own->shm, peer->node_rank)->staging_hints[hint],
                              (uint16_t)(peer->slot_index + 1), memory_order_relaxed);
}

/* The other buffers are given out at once, which saves a round. Nobody has to wait for one. */
static int take_staging(struct channel *channel)
{
    for (int attempt = 0; attempt < RESERVED_STAGING; attempt++) {
        int staging = (channel->last_staging + attempt) % RESERVED_STAGING;

        if (node_rank_take_staging(channel->node_rank, staging, channel))
            return channel->last_staging = staging;
    }
    channel_publish_staging(channel, false);
    return may_take_reserved_staging(channel) &&
                   node_rank_take_staging(channel->node_rank, RESERVED_STAGING, channel)
               ? RESERVED_STAGING
               : NO_STAGING;
}

bool channel_acquire_staging(struct channel *channel)
{
    bool has_waited = channel->awaits_staging;

    channel->staging = take_staging(channel);
    channel->awaits_staging = channel->staging == NO_STAGING;
    if (channel->awaits_staging)
        return false;
    if (messages_rotate(channel))
        touch_staging(channel);
    if (unlikely(has_waited))
        leave_hints(channel);
    return true;
}

/* The shortest messages keep one location, since channel_expect() prefetches it. */
size_t channel_location_in_staging(const struct channel *channel, uint64_t round, size_t bytes)
{
    size_t first = ((size_t)channel->staging + 1) * STEPS;

    if (bytes < FILL_BYTES || !messages_rotate(channel))
        return first;
    size_t steps = divide_up(bytes, channel->chunk / STEPS);
    return first + round / CELLS % (STEPS / steps) * steps;
}

void channel_expect(const struct channel *channel, size_t bytes)
{
    bool fits = bytes <= CELL_PAYLOAD;

    /* Among many ranks, one that polls would take a lone line back before it is written. */
    if (!channel_is_known_free(channel, channel->round) ||
        (channel->size > FEW_RANKS && bytes <= LINE_PAYLOAD))
        return;
    fetch_for_writing(&channel->own->cells[channel->round % CELLS],
                      offsetof(struct cell, payload) + (fits ? bytes : 0));
    if (!fits && bytes < FILL_BYTES)
        fetch_for_writing(channel_place(channel, channel->rank, channel->round,
                                        channel_location(channel, channel->round, bytes)),
                          bytes);
}

uint64_t channel_lowest_consumed(const struct channel *channel)
{
    uint64_t lowest = UINT64_MAX;

    for (int rank = 0; rank < channel->size; rank++) {
        uint64_t consumed =
            atomic_load_explicit(&channel->peers[rank].slot->consumed, memory_order_acquire);

        if (rank != channel->rank && consumed < lowest)
            lowest = consumed;
    }
    return lowest;
}

bool channel_is_free(struct channel *channel, uint64_t round)
{
    if (channel->sole_reader != ALL_READERS && channel->floor >= channel->last_for_others)
        channel->reader_floor = atomic_load_explicit(
            &channel->peers[channel->sole_reader].slot->consumed, memory_order_acquire);
    else
        channel_all_consumed(channel, round - CELLS);
    return channel_is_known_free(channel, round);
}

static void set_failure(struct slot *slot, uint32_t failure)
{
    uint32_t none = 0;

    atomic_compare_exchange_strong(&slot->failure, &none, failure);
}

void channel_fail(struct channel *channel, tutti_status status, uint64_t spared, const char *text)
{
    if (channel_failure(channel) == TUTTI_OK) {
        snprintf(channel->own->failure_text, FAILURE_BYTES, "%s", text);
        atomic_store(&channel->own->spared, spared);
        set_failure(channel->own, (uint32_t)channel->rank << FAILURE_RANK_SHIFT | status);
    }
    channel_spread_failure(channel);
}

void channel_spread_failure(const struct channel *channel)
{
    uint32_t failure = atomic_load(&channel->own->failure);

    for (int rank = 0; rank < channel->size; rank++)
        set_failure(channel->peers[rank].slot, failure);
}

const struct slot *channel_failure_origin(const struct channel *channel)
{
    return channel->peers[atomic_load(&channel->own->failure) >> FAILURE_RANK_SHIFT].slot;
}

void channel_revoke(const struct channel *channel)
{
    channel_spread_failure(channel);
    atomic_store(&channel->own->revoked, true);
    atomic_thread_fence(memory_order_seq_cst);
}

bool channel_reads_hold(const struct channel *channel)
{
    for (int rank = 0; rank < channel->size; rank++)
        if (rank != channel->rank && atomic_load(&channel->peers[rank].slot->revoked))
            return false;
    return true;
}

/* A writer sets `writing` and then looks for a failure; a failing rank spreads the failure and
 * then looks here. Both are sequentially consistent, so at least one sees the other. */
int channel_writer(const struct channel *channel)
{
    for (int rank = 0; rank < channel->size; rank++) {
        const struct channel_peer *peer = &channel->peers[rank];

        if (rank != channel->rank && atomic_load(&peer->slot->writing) != 0 &&
            shm_alive(channel->node_rank->shm, peer->node_rank))
            return rank;
    }
    return -1;
}
