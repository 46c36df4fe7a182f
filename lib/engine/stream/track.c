#include "engine/stream/track.h"

#include "base/error.h"

#include <stdlib.h>

/* It guards the spares, every communicator's list, and `users`. */
static spinlock lock;
static struct track *spares;

static int key_of(const struct call *call)
{
    return call->collective < COLLECTIVE_COUNT ? 0
                                               : 1 + 2 * call->root + (call->collective == RECV);
}

static struct track **find(struct track **link, int key, int device)
{
    while (*link && ((*link)->key != key || (*link)->device != device))
        link = &(*link)->next;
    return link;
}

tutti_status track_take_loose(int device, struct track **taken)
{
    spin_lock(&lock);
    struct track **spare = find(&spares, 0, device), *track = *spare;
    if (track)
        *spare = track->next;
    spin_unlock(&lock);

    if (!track && !(track = calloc(1, sizeof *track)))
        return fail(TUTTI_ERR_NO_MEMORY, "no memory for a stream on GPU %d", device);
    struct device_queue *queue = track->batch.queue;
    tutti_status status = queue ? TUTTI_OK : device_queue_create(device, &queue);
    if (status != TUTTI_OK) {
        free(track);
        return status;
    }
    *track = (struct track){.users = 1, .device = device, .batch.queue = queue};
    *taken = track;
    return TUTTI_OK;
}

tutti_status track_take(tutti_comm *comm, const struct call *call, int device, struct track **taken)
{
    spin_lock(&lock);
    if ((*taken = *find(&engine_of(comm)->tracks, key_of(call), device)))
        (*taken)->users++;
    spin_unlock(&lock);
    if (*taken)
        return TUTTI_OK;

    tutti_status status = track_take_loose(device, taken);
    if (status != TUTTI_OK)
        return status;
    spin_lock(&lock);
    (*taken)->key = key_of(call);
    (*taken)->next = engine_of(comm)->tracks;
    engine_of(comm)->tracks = *taken;
    spin_unlock(&lock);
    return TUTTI_OK;
}

void track_give(tutti_comm *comm, struct track *track)
{
    struct shadow_memory *shadows[LENGTH_OF(track->shadows)] = {0};

    spin_lock(&lock);
    if (--track->users == 0) {
        memcpy(shadows, track->shadows, sizeof shadows);
        if (comm)
            *find(&engine_of(comm)->tracks, track->key, track->device) = track->next;
        track->key = 0;
        track->next = spares;
        spares = track;
    }
    spin_unlock(&lock);
    for (size_t index = 0; index < LENGTH_OF(shadows); index++)
        shadow_memory_release(shadows[index]);
}

/* An operation's pack is queued behind the unpacks of all that are closed, so it may reuse their
 * room. */
struct shadow_memory *track_shadow(struct track *track, enum shadow_place place, size_t bytes,
                                   size_t *offset)
{
    bool on_device = place == SHADOW_ON_DEVICE;
    struct shadow_memory **current = &track->shadows[on_device];
    size_t *used = &track->shadow_used[on_device];

    if (!*current || *used + bytes > (*current)->bytes) {
        struct shadow_memory *fresh = shadow_memory_create(place, track->device, bytes);

        if (!fresh)
            return NULL;
        shadow_memory_release(*current);
        *current = fresh;
        *used = 0;
    }
    *offset = *used;
    *used += bytes;
    return shadow_memory_retain(*current);
}

void track_close(struct track *track, struct device_signal end)
{
    track->end = end;
    if (--track->open > 0)
        return;
    track->last_ticket = 0;
    memset(track->shadow_used, 0, sizeof track->shadow_used);
}
