/* Ranks form a node if they have one kernel, host name and shared-memory file system, and can
 * really open one segment. All nodes use one chunk size, so that all ranks choose paths alike. */
#include "api/nodes.h"

#include "base/error.h"
#include "base/planted.h"
#include "base/random.h"
#include "comm/agree.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* Staging leaves the rest of the file system's free space to slots, and to MPI. */
#define STAGING_SHARE 0.25

struct placement {
    uint64_t key; /* equal within a node */
    uint64_t free_bytes;
    int rank, unused;
};

enum seating { JOINED, NO_ROOM, NO_ACCESS, BROKEN };

struct forming {
    struct world *world;
    const struct bootstrap *bootstrap;
    struct placement *placements;
    int node_size, largest_node;
    size_t room; /* for one seat, on the node that has least */
    size_t chunk;
    bool named;
};

static struct placement place_self(const struct world *world, const struct process_info *self)
{
    const struct setting_numbers *map = &world->settings.node_map;
    struct placement placement = {
        .key = self->kernel, .free_bytes = UINT64_MAX, .rank = world->rank};
    struct statvfs space;
    struct stat facts;

    for (const char *letter = self->host; *letter; letter++)
        placement.key = hash_step(placement.key, (unsigned char)*letter);
    if (stat(world->settings.shm_dir, &facts) == 0)
        placement.key = hash_step(placement.key, facts.st_dev);
    if (map->count > 0)
        placement.key =
            hash_step(placement.key, (uint64_t)map->values[self->job_rank % map->count]);
    if (statvfs(world->settings.shm_dir, &space) == 0 && space.f_blocks > 0)
        placement.free_bytes = (uint64_t)space.f_bavail * space.f_frsize;
    return placement;
}

static int compare_placements(const void *left, const void *right)
{
    const struct placement *a = left, *b = right;

    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return a->rank - b->rank;
}

static void assign_node_ranks(struct forming *forming)
{
    struct world *world = forming->world;
    struct placement *placements = forming->placements;

    qsort(placements, (size_t)world->size, sizeof *placements, compare_placements);
    forming->largest_node = 1;
    forming->room = SIZE_MAX;
    for (int first = 0, end = 0; first < world->size; first = end) {
        while (end < world->size && placements[end].key == placements[first].key)
            end++;
        for (int index = first; index < end; index++) {
            world->peers[placements[index].rank].node = placements[first].rank;
            world->peers[placements[index].rank].node_rank = index - first;
            if (placements[index].rank == world->rank)
                forming->node_size = end - first;
        }
        if (end - first > forming->largest_node)
            forming->largest_node = end - first;
        if (end - first > 1)
            forming->room =
                min_size(forming->room, placements[first].free_bytes / (size_t)(end - first));
    }
}

static bool shrink_chunk(struct forming *forming)
{
    size_t half = round_up(forming->chunk / 2, 4 * KIB);

    if (half == forming->chunk || half < (size_t)forming->largest_node * 2 * LINE_PAIR)
        return false;
    forming->chunk = half;
    return true;
}

static enum seating seating_of(tutti_status status)
{
    if (status == TUTTI_OK)
        return JOINED;
    return status == TUTTI_ERR_NO_MEMORY ? NO_ROOM : BROKEN;
}

static enum seating join_shm(struct forming *forming, const struct shm_address *address)
{
    struct world *world = forming->world;
    const struct world_peer *self = &world->peers[world->rank];
    tutti_status status = TUTTI_OK;

    if (FAULT_AT("segment", self->job_rank))
        return seating_of(fail(TUTTI_ERR_SYSTEM, "a planted fault fails this rank's segment"));
    if (self->node_rank > 0) {
        if (address->nonce == 0)
            return JOINED; /* the first rank has failed, and says why */
        if (FAULT_AT("attach", self->job_rank))
            return NO_ACCESS;
        status = shm_attach(&world->shm, forming->node_size, forming->chunk,
                            world->settings.shm_dir, address);
        if (status == TUTTI_ERR_SYSTEM)
            return NO_ACCESS;
    }
    if (status == TUTTI_OK)
        status = shm_join(&world->shm, self->node_rank, process_id());
    return seating_of(status);
}

/* On success, `outcomes` is a new array of every rank's enum seating. */
static tutti_status try_seating(struct forming *forming, void **outcomes)
{
    struct world *world = forming->world;
    const struct world_peer *self = &world->peers[world->rank];
    struct shm_address address = {0}, offered = {0};
    enum seating seating = JOINED;
    void *addresses = NULL;

    if (forming->node_size == 1)
        seating = seating_of(shm_create_private(&world->shm, 1, forming->chunk));
    else if (self->node_rank == 0)
        seating = seating_of(shm_create(&world->shm, forming->node_size, forming->chunk,
                                        world->settings.shm_dir, forming->named, &address));
    if (seating == JOINED)
        offered = address;
    tutti_status status =
        agree_and_gather(forming->bootstrap, TUTTI_OK, &offered, sizeof offered, &addresses);
    if (status == TUTTI_OK) {
        if (seating == JOINED)
            seating = join_shm(forming, (const struct shm_address *)addresses + self->node);
        status =
            agree_and_gather(forming->bootstrap, seating == BROKEN ? TUTTI_ERR_SYSTEM : TUTTI_OK,
                             &seating, sizeof seating, outcomes);
    }
    shm_remove_name(world->settings.shm_dir, &address);
    free(addresses);
    return status;
}

/* Changes one thing for the next attempt, or fails if nothing is left to change. */
static tutti_status adapt(struct forming *forming, const enum seating *outcomes, bool *settled)
{
    const struct world *world = forming->world;
    bool no_access = false;

    *settled = false;
    for (int rank = 0; rank < world->size; rank++) {
        no_access |= outcomes[rank] == NO_ACCESS;
        if (outcomes[rank] != NO_ROOM)
            continue;
        if (shrink_chunk(forming))
            return TUTTI_OK;
        return fail(
            TUTTI_ERR_NO_MEMORY,
            "rank %d cannot reserve its shared memory: %d ranks need at least %zu bytes free "
            "in %s (TUTTI_SHM_DIR) on host %s",
            rank, forming->largest_node, shm_footprint(forming->largest_node, forming->chunk),
            world->settings.shm_dir, world->peers[rank].host);
    }
    *settled = !no_access;
    /* Ranks that cannot open even a named segment try to form a node of their own. */
    for (int index = 0; index < world->size && forming->named; index++)
        if (outcomes[forming->placements[index].rank] == NO_ACCESS)
            forming->placements[index].key = hash_step(forming->placements[index].key, 1);
    forming->named |= no_access;
    return TUTTI_OK;
}

tutti_status nodes_form(struct world *world, const struct bootstrap *bootstrap,
                        const struct process_info *all)
{
    struct forming forming = {.world = world, .bootstrap = bootstrap};
    struct placement own = place_self(world, &all[world->rank]);
    void *placements = NULL;
    tutti_status status = agree_and_gather(bootstrap, TUTTI_OK, &own, sizeof own, &placements);
    bool settled = false;

    if (status != TUTTI_OK)
        return status;
    forming.placements = placements;
    assign_node_ranks(&forming);
    forming.chunk = world_best_chunk(world, all[0].hardware.l2_bytes, forming.largest_node);
    while ((double)shm_footprint(1, forming.chunk) > STAGING_SHARE * (double)forming.room &&
           shrink_chunk(&forming))
        ;
    while (status == TUTTI_OK && !settled) {
        void *outcomes = NULL;

        shm_close(&world->shm);
        assign_node_ranks(&forming);
        status = try_seating(&forming, &outcomes);
        if (status == TUTTI_OK)
            status = adapt(&forming, outcomes, &settled);
        free(outcomes);
    }
    free(placements);
    /* A folder that the user has named and that does not serve is a bad setting. */
    return status != TUTTI_OK && world->settings.given[SETTING_SHM_DIR] ? TUTTI_ERR_INVALID
                                                                        : status;
}
