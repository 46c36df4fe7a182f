#include "preset.h"

#include "device/pools.h"
#include "engine/engine_comm.h"
#include "p2p/fifo.h"
#include "p2p/link.h"

#include <assert.h>
#include <limits.h>

static void preset_comm(tutti_comm *comm, uint64_t start)
{
    struct channel *channel = comm->channel;

    comm->sequence = channel->round = start;
    channel->own->position = 2 * start + 1;
    channel->own->consumed = channel->floor = start - 1;
    for (int i = 0; i < 2 * comm->team.size; i++)
        engine_of(comm)->exchanges[i] = start;
    for (int staging = 0; staging < STAGING_BUFFERS; staging++)
        channel->node_rank->staging_buffers[staging].policy.copies = UINT_MAX - 1;
}

/* Both ends of a link add the same, as it may have credit on its way. */
static void preset_p2p(const tutti_comm *comm, uint64_t start, uint64_t link_step)
{
    struct fifo_ring *ring = fifo_ring_of(comm->channel->node_rank->control);

    p2p_lock();
    assert(ring->head == ring->tail);
    ring->head = ring->tail = start;
    for (int rank = 0; rank < comm->team.size; rank++) {
        struct link *link = comm_peer(comm, rank)->link;

        if (link) {
            link->sent += link_step;
            link->freed += link_step;
            link->taken += link_step;
            link->reported += link_step;
        }
    }
    p2p_unlock();
}

void preset_counters(tutti_comm *comm, uint64_t start, uint64_t link_step)
{
    preset_comm(comm, start);
    preset_p2p(comm, start, link_step);
}

void preset_statuses(int device, uint32_t start)
{
    struct command_status *statuses[64]; /* those that were used last are used next */

    for (size_t i = 0; i < LENGTH_OF(statuses); i++) {
        statuses[i] = status_take(device);
        assert(statuses[i]);
        statuses[i]->finished = start;
    }
    for (size_t i = 0; i < LENGTH_OF(statuses); i++)
        status_give(device, statuses[i]);
}

uint64_t calls_made(const tutti_comm *comm)
{
    return comm->sequence;
}
