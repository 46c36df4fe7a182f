#include "comm/freed_comms.h"

#include <string.h>

enum { RING_ENTRIES = 256 };

static struct {
    spinlock lock;
    size_t count; /* of all entries ever added */
    struct freed_comm ring[RING_ENTRIES];
} recent;

void freed_comms_add(const tutti_comm *comm)
{
    if (comm->team.nodes == 1)
        return; /* all peers read its slot, which lasts as long as they need it */
    struct freed_comm freed = {
        .id = comm->id, .rank = comm->team.rank, .failure = channel_failure(comm->channel)};

    history_read(comm->channel->own, &freed.history);
    if (freed.failure != TUTTI_OK) {
        const struct slot *origin = channel_failure_origin(comm->channel);

        freed.spared = atomic_load(&origin->spared);
        memcpy(freed.failure_text, origin->failure_text, FAILURE_BYTES);
    }
    spin_lock(&recent.lock);
    recent.ring[recent.count++ % RING_ENTRIES] = freed;
    spin_unlock(&recent.lock);
}

bool freed_comms_find(const tutti_id *id, int rank, struct freed_comm *freed)
{
    bool found = false;

    spin_lock(&recent.lock);
    for (size_t index = 0; index < min_size(recent.count, RING_ENTRIES) && !found; index++) {
        const struct freed_comm *entry = &recent.ring[index];

        found = entry->rank == rank && memcmp(&entry->id, id, sizeof *id) == 0;
        if (found)
            *freed = *entry;
    }
    spin_unlock(&recent.lock);
    return found;
}
