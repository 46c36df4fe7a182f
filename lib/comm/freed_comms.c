#include "comm/freed_comms.h"

#include <string.h>

enum { REMEMBERED = 256 };

static struct {
    spinlock lock;
    size_t count; /* of all time */
    struct departure ring[REMEMBERED];
} departed;

void departed_remember(const tutti_comm *comm)
{
    if (comm->team.nodes == 1)
        return; /* its slot outlasts every peer's questions */
    struct departure departure = {
        .id = comm->id, .rank = comm->team.rank, .failure = channel_failure(comm->channel)};

    history_read(comm->channel->own, &departure.history);
    if (departure.failure != TUTTI_OK) {
        const struct slot *origin = channel_failure_origin(comm->channel);

        departure.spared = atomic_load(&origin->spared);
        memcpy(departure.failure_text, origin->failure_text, FAILURE_BYTES);
    }
    spin_lock(&departed.lock);
    departed.ring[departed.count++ % REMEMBERED] = departure;
    spin_unlock(&departed.lock);
}

bool departed_recall(const tutti_id *id, int rank, struct departure *departure)
{
    bool found = false;

    spin_lock(&departed.lock);
    for (size_t index = 0; index < min_size(departed.count, REMEMBERED) && !found; index++) {
        const struct departure *entry = &departed.ring[index];

        found = entry->rank == rank && memcmp(&entry->id, id, sizeof *id) == 0;
        if (found)
            *departure = *entry;
    }
    spin_unlock(&departed.lock);
    return found;
}
