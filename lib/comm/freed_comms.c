#include "comm/freed_comms.h"

#include <string.h>

enum { REMEMBERED = 256 };

static struct {
    spinlock lock;
    size_t count; /* of all time */
    struct freed_comm ring[REMEMBERED];
} departed;

void freed_comms_add(const tutti_comm *comm)
{
    if (comm->team.nodes == 1)
        return; /* its slot outlasts every peer's questions */
    struct freed_comm freed = {
        .id = comm->id, .rank = comm->team.rank, .failure = channel_failure(comm->channel)};

    history_read(comm->channel->own, &freed.history);
    if (freed.failure != TUTTI_OK) {
        const struct slot *origin = channel_failure_origin(comm->channel);

        freed.spared = atomic_load(&origin->spared);
        memcpy(freed.failure_text, origin->failure_text, FAILURE_BYTES);
    }
    spin_lock(&departed.lock);
    departed.ring[departed.count++ % REMEMBERED] = freed;
    spin_unlock(&departed.lock);
}

bool freed_comms_find(const tutti_id *id, int rank, struct freed_comm *freed)
{
    bool found = false;

    spin_lock(&departed.lock);
    for (size_t index = 0; index < min_size(departed.count, REMEMBERED) && !found; index++) {
        const struct freed_comm *entry = &departed.ring[index];

        found = entry->rank == rank && memcmp(&entry->id, id, sizeof *id) == 0;
        if (found)
            *freed = *entry;
    }
    spin_unlock(&departed.lock);
    return found;
}
