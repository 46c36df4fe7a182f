#include "shm/node_rank.h"

#include "base/error.h"
#include "shm/channel.h"

#include <stdlib.h>
#include <string.h>

static void mark_free(struct seat *seat, int index)
{
    seat->slots_used[index / 64] &= ~((uint64_t)1 << index % 64);
}

static bool abandoned(const struct channel *channel)
{
    return atomic_load_explicit(&channel->own->released, memory_order_acquire) ==
           (uint32_t)channel->size;
}

static void collect_retired(struct seat *seat)
{
    for (struct channel **link = &seat->retired; *link;) {
        struct channel *channel = *link;

        if (!abandoned(channel)) {
            link = &channel->next_retired;
            continue;
        }
        *link = channel->next_retired;
        for (int lane = 0; lane < LANES; lane++)
            if (atomic_load(&seat->lanes[lane].owner) == channel)
                atomic_store(&seat->lanes[lane].owner, NULL);
        mark_free(seat, channel->slot_index);
        free(channel);
    }
}

static tutti_status find_slot(struct seat *seat, int *index)
{
    size_t word = 0;

    collect_retired(seat);
    while (word < LENGTH_OF(seat->slots_used) && seat->slots_used[word] == UINT64_MAX)
        word++;
    if (word == LENGTH_OF(seat->slots_used))
        return fail(TUTTI_ERR_NO_MEMORY, "a rank can hold %d communicators at most", SLOT_LIMIT);

    *index = (int)word * 64 + __builtin_ctzll(~seat->slots_used[word]);
    if (*index == seat->slots_reserved) {
        tutti_status status = segment_reserve_slot(seat->segment, seat->index, *index);
        if (status != TUTTI_OK)
            return status;
        seat->slots_reserved++;
    }
    seat->slots_used[word] |= (uint64_t)1 << *index % 64;
    return TUTTI_OK;
}

tutti_status seat_take_slot(struct seat *seat, int *index)
{
    spin_lock(&seat->lock);
    tutti_status status = find_slot(seat, index);
    spin_unlock(&seat->lock);
    if (status != TUTTI_OK)
        return status;

    /* The exchange that makes the communicator publishes these stores. */
    struct slot *slot = segment_slot(seat->segment, seat->index, *index);
    atomic_store_explicit(&slot->consumed, FIRST_ROUND - 1, memory_order_relaxed);
    atomic_store_explicit(&slot->standing, 0, memory_order_relaxed);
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

void seat_give_slot(struct seat *seat, int index)
{
    spin_lock(&seat->lock);
    mark_free(seat, index);
    spin_unlock(&seat->lock);
}

void seat_retire(struct seat *seat, struct channel *channel)
{
    atomic_store_explicit(&channel->own->closed, true, memory_order_release);
    spin_lock(&seat->lock);
    for (int rank = 0; rank < channel->size; rank++)
        atomic_fetch_add_explicit(&channel->peers[rank].slot->released, 1, memory_order_release);
    channel->next_retired = seat->retired;
    seat->retired = channel;
    spin_unlock(&seat->lock);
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
static bool drained(const struct lane *lane)
{
    const struct channel *owner = atomic_load(&lane->owner);

    if (!owner || abandoned(owner) || channel_lowest_consumed(owner) >= lane->last_round)
        return true;
    if (!has_failed_everywhere(owner))
        return false;
    /* A rank that still reads the lane finds this when it is done, and so reports no success. */
    atomic_store(&owner->own->revoked, true);
    atomic_thread_fence(memory_order_seq_cst);
    return true;
}

bool seat_take_lane(struct seat *seat, int index, struct channel *channel)
{
    struct lane *lane = &seat->lanes[index];

    if (!spin_try(&lane->busy))
        return false;
    if (likely(atomic_load_explicit(&lane->owner, memory_order_relaxed) == channel))
        return true;

    spin_lock(&seat->lock);
    bool taken = drained(lane);
    if (taken)
        atomic_store(&lane->owner, channel);
    spin_unlock(&seat->lock);
    if (!taken)
        spin_unlock(&lane->busy);
    return taken;
}

void seat_give_lane(struct seat *seat, int lane, uint64_t last_round)
{
    seat->lanes[lane].last_round = last_round;
    spin_unlock(&seat->lanes[lane].busy);
}

void seat_release(struct seat *seat)
{
    atomic_store(&seat->desk->left, true);
    while (seat->retired) {
        struct channel *channel = seat->retired;

        seat->retired = channel->next_retired;
        free(channel);
    }
}
