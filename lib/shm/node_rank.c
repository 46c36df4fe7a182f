#include "shm/node_rank.h"

#include "base/error.h"
#include "shm/channel.h"
#include "shm/edge_ring.h"
#include "shm/exposed.h"

#include <stdlib.h>
#include <string.h>

static void mark_free(struct node_rank *node_rank, int index)
{
    node_rank->slots_used[index / 64] &= ~((uint64_t)1 << index % 64);
}

static bool abandoned(const struct channel *channel)
{
    return atomic_load_explicit(&channel->own->released, memory_order_acquire) ==
           (uint32_t)channel->size;
}

static void free_channel(struct channel *channel)
{
    if (channel->windows)
        channel->release_windows(channel->windows, abandoned(channel));
    free(channel);
}

static void collect_retired(struct node_rank *node_rank)
{
    for (struct channel **link = &node_rank->retired; *link;) {
        struct channel *channel = *link;

        if (!abandoned(channel)) {
            link = &channel->next_retired;
            continue;
        }
        *link = channel->next_retired;
        for (int staging = 0; staging < STAGING_BUFFERS; staging++)
            if (atomic_load(&node_rank->staging_buffers[staging].owner) == channel)
                atomic_store(&node_rank->staging_buffers[staging].owner, NULL);
        for (int ring = 0; ring < node_rank->rings_reserved; ring++)
            if (node_rank->ring_owners[ring] == channel)
                node_rank->ring_owners[ring] = NULL;
        mark_free(node_rank, channel->slot_index);
        free_channel(channel);
    }
}

static tutti_status find_slot(struct node_rank *node_rank, int *index)
{
    size_t word = 0;

    collect_retired(node_rank);
    while (word < LENGTH_OF(node_rank->slots_used) && node_rank->slots_used[word] == UINT64_MAX)
        word++;
    if (word == LENGTH_OF(node_rank->slots_used))
        return fail(TUTTI_ERR_NO_MEMORY, "a rank can hold %d communicators at most", SLOT_LIMIT);

    *index = (int)word * 64 + __builtin_ctzll(~node_rank->slots_used[word]);
    if (*index == node_rank->slots_reserved) {
        tutti_status status = shm_reserve_slot(node_rank->shm, node_rank->index, *index);
        if (status != TUTTI_OK)
            return status;
        node_rank->slots_reserved++;
    }
    node_rank->slots_used[word] |= (uint64_t)1 << *index % 64;
    return TUTTI_OK;
}

tutti_status node_rank_take_slot(struct node_rank *node_rank, int *index)
{
    spin_lock(&node_rank->lock);
    tutti_status status = find_slot(node_rank, index);
    spin_unlock(&node_rank->lock);
    if (status != TUTTI_OK)
        return status;

    /* The exchange that makes the communicator publishes these stores. */
    struct slot *slot = shm_slot(node_rank->shm, node_rank->index, *index);
    atomic_store_explicit(&slot->consumed, FIRST_ROUND - 1, memory_order_relaxed);
    atomic_store_explicit(&slot->staging_state, 0, memory_order_relaxed);
    atomic_store_explicit(&slot->wanted, 0, memory_order_relaxed);
    atomic_store_explicit(&slot->position, 1, memory_order_relaxed);
    atomic_store_explicit(&slot->closed, false, memory_order_relaxed);
    atomic_store_explicit(&slot->failure, 0, memory_order_relaxed);
    atomic_store_explicit(&slot->spared, 0, memory_order_relaxed);
    atomic_store_explicit(&slot->revoked, false, memory_order_relaxed);
    atomic_store_explicit(&slot->warned, 0, memory_order_relaxed);
    atomic_store_explicit(&slot->released, 0, memory_order_relaxed);
    atomic_store_explicit(&slot->writing, 0, memory_order_relaxed);
    slot->creator = (uintptr_t)pthread_self();
    for (int word = 0; word < GPU_SLOT_WORDS; word++)
        atomic_store_explicit(&slot->gpu_area[word], 0, memory_order_relaxed);
    for (int cell = 0; cell < CELLS; cell++)
        for (int line = 0; line < CELL_LINES; line++)
            atomic_store_explicit(&((struct line *)&slot->cells[cell])[line].flag, 0,
                                  memory_order_relaxed);
    atomic_thread_fence(memory_order_release);
    return TUTTI_OK;
}

void node_rank_give_slot(struct node_rank *node_rank, int index)
{
    spin_lock(&node_rank->lock);
    mark_free(node_rank, index);
    spin_unlock(&node_rank->lock);
}

static struct edge_ring *find_ring(struct node_rank *node_rank, int *index)
{
    collect_retired(node_rank);
    *index = 0;
    while (*index < node_rank->rings_reserved && node_rank->ring_owners[*index])
        ++*index;
    if (*index == node_rank->rings_reserved) {
        if (*index == RING_LIMIT || !shm_reserve_ring(node_rank->shm, node_rank->index, *index))
            return NULL;
        node_rank->rings_reserved++;
    }
    return shm_map_ring(node_rank->shm, node_rank->index, *index);
}

struct edge_ring *node_rank_take_ring(struct node_rank *node_rank, const struct channel *channel,
                                      int *index)
{
    spin_lock(&node_rank->lock);
    struct edge_ring *ring = find_ring(node_rank, index);
    if (ring) {
        node_rank->ring_owners[*index] = channel;
        edge_ring_clear(ring);
    }
    spin_unlock(&node_rank->lock);
    return ring;
}

void node_rank_retire(struct node_rank *node_rank, struct channel *channel)
{
    atomic_store_explicit(&channel->own->closed, true, memory_order_release);
    spin_lock(&node_rank->lock);
    for (int rank = 0; rank < channel->size; rank++)
        atomic_fetch_add_explicit(&channel->peers[rank].slot->released, 1, memory_order_release);
    channel->next_retired = node_rank->retired;
    node_rank->retired = channel;
    spin_unlock(&node_rank->lock);
}

/* Readers look for `revoked` only once their own slot has failed, and the rank that is spreading
 * the failure may have stopped halfway. */
static bool has_failed_everywhere(const struct channel *channel)
{
    for (int rank = 0; rank < channel->size; rank++)
        if (atomic_load(&channel->peers[rank].slot->failure) == 0)
            return false;
    return true;
}

/* A peer's slot is reused only after all ranks have retired the channel, so whatever a reused one
 * says, it is safe to believe. */
static bool drained(const struct staging_buffer *staging)
{
    const struct channel *owner = atomic_load(&staging->owner);

    if (!owner || abandoned(owner) || channel_lowest_consumed(owner) >= staging->last_round)
        return true;
    if (!has_failed_everywhere(owner))
        return false;
    /* A rank that still reads the buffer finds this when it is done, and so reports no success. */
    atomic_store(&owner->own->revoked, true);
    atomic_thread_fence(memory_order_seq_cst);
    return true;
}

bool node_rank_take_staging(struct node_rank *node_rank, int index, struct channel *channel)
{
    struct staging_buffer *staging = &node_rank->staging_buffers[index];

    if (!spin_try(&staging->busy))
        return false;
    if (likely(atomic_load_explicit(&staging->owner, memory_order_relaxed) == channel))
        return true;

    spin_lock(&node_rank->lock);
    bool taken = drained(staging);
    if (taken)
        atomic_store(&staging->owner, channel);
    spin_unlock(&node_rank->lock);
    if (!taken)
        spin_unlock(&staging->busy);
    return taken;
}

void node_rank_give_staging(struct node_rank *node_rank, int staging, uint64_t last_round)
{
    node_rank->staging_buffers[staging].last_round = last_round;
    spin_unlock(&node_rank->staging_buffers[staging].busy);
}

void node_rank_release(struct node_rank *node_rank)
{
    atomic_store(&node_rank->control->left, true);
    exposed_unmap_all(node_rank);
    while (node_rank->retired) {
        struct channel *channel = node_rank->retired;

        node_rank->retired = channel->next_retired;
        free_channel(channel);
    }
}
