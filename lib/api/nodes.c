/* Ranks form a node if they have the same kernel, host name and shared-memory file system, and can
 * actually open the same shared memory. All nodes use one chunk size, so that all ranks choose the
 * same paths. */
#include "api/nodes.h"

#include "base/error.h"
#include "base/planted.h"
#include "base/random.h"
#include "comm/agree.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

/* Staging buffers take at most this share of the file system's free space. The remainder is left to
 * slots and to MPI. */
#define STAGING_SHARE 0.25

struct placement {
    uint64_t key; /* equal within a node */
    uint64_t free_bytes;
    int rank, unused; /* the first is filled in by the receivers */
};

enum join_result { JOINED, NO_ROOM, NO_ACCESS, JOIN_FAILED };

struct node_setup {
    struct world *world;
    const struct bootstrap *bootstrap;
    struct placement *placements;
    int node_size, largest_node;
    size_t room; /* free bytes for each rank, on the node that has least */
    size_t chunk;
    bool named;
};

static struct placement place_self(const struct world *world, const struct process_info *self)
{
    int mapped_node = setting_number_for(&world->settings.node_map, self->job_rank);
    struct placement placement = {.key = self->kernel, .free_bytes = UINT64_MAX};
    struct statvfs space;
    struct stat info;

    for (const char *character = self->host; *character; character++)
        placement.key = hash_step(placement.key, (unsigned char)*character);
    placement.key = hash_step(placement.key, (uint64_t)mapped_node);
    if (stat(world->settings.shm_dir, &info) == 0)
        placement.key = hash_step(placement.key, info.st_dev);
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

static void assign_node_ranks(struct node_setup *setup)
{
    struct world *world = setup->world;
    struct placement *placements = setup->placements;

    qsort(placements, (size_t)world->size, sizeof *placements, compare_placements);
    setup->largest_node = 1;
    setup->room = SIZE_MAX;
    for (int first = 0, end = 0; first < world->size; first = end) {
        while (end < world->size && placements[end].key == placements[first].key)
            end++;
        for (int index = first; index < end; index++) {
            world->peers[placements[index].rank].node = placements[first].rank;
            world->peers[placements[index].rank].node_rank = index - first;
            if (placements[index].rank == world->rank)
                setup->node_size = end - first;
        }
        if (end - first > setup->largest_node)
            setup->largest_node = end - first;
        if (end - first > 1)
            setup->room =
                min_size(setup->room, placements[first].free_bytes / (size_t)(end - first));
    }
}

static bool shrink_chunk(struct node_setup *setup)
{
    size_t half = round_up(setup->chunk / 2, 4 * KIB);

    if (half == setup->chunk || half < (size_t)setup->largest_node * 2 * LINE_PAIR)
        return false;
    setup->chunk = half;
    return true;
}

static enum join_result join_result_of(tutti_status status)
{
    if (status == TUTTI_OK)
        return JOINED;
    return status == TUTTI_ERR_NO_MEMORY ? NO_ROOM : JOIN_FAILED;
}

static enum join_result join_shm(struct node_setup *setup, const struct shm_address *address)
{
    struct world *world = setup->world;
    const struct world_peer *self = &world->peers[world->rank];
    tutti_status status = TUTTI_OK;

    if (FAULT_AT("shm", self->job_rank))
        return join_result_of(
            fail(TUTTI_ERR_SYSTEM, "a planted fault fails this rank's shared memory"));
    if (self->node_rank > 0) {
        if (address->nonce == 0)
            return JOINED; /* the first rank has failed, and says why */
        if (FAULT_AT("attach", self->job_rank))
            return NO_ACCESS;
        status = shm_attach(&world->shm, setup->node_size, setup->chunk, world->settings.shm_dir,
                            address);
        if (status == TUTTI_ERR_SYSTEM)
            return NO_ACCESS;
    }
    for (int extra = 0; extra <= setup->bootstrap->extra_ranks && status == TUTTI_OK; extra++)
        status = shm_join(&world->shm, self->node_rank + extra, process_id());
    return join_result_of(status);
}

/* On success, `outcomes` is a new array of every rank's enum join_result. */
static tutti_status try_joining(struct node_setup *setup, void **outcomes)
{
    struct world *world = setup->world;
    const struct world_peer *self = &world->peers[world->rank];
    struct shm_address address = {0}, published = {0};
    enum join_result result = JOINED;
    void *addresses = NULL;

    if (setup->node_size == 1 + setup->bootstrap->extra_ranks)
        result = join_result_of(shm_create_private(&world->shm, setup->node_size, setup->chunk));
    else if (self->node_rank == 0)
        result = join_result_of(shm_create(&world->shm, setup->node_size, setup->chunk,
                                           world->settings.shm_dir, setup->named, &address));
    if (result == JOINED)
        published = address;
    tutti_status status =
        agree_and_gather(setup->bootstrap, TUTTI_OK, &published, sizeof published, &addresses);
    if (status == TUTTI_OK) {
        if (result == JOINED)
            result = join_shm(setup, (const struct shm_address *)addresses + self->node);
        status =
            agree_and_gather(setup->bootstrap, result == JOIN_FAILED ? TUTTI_ERR_SYSTEM : TUTTI_OK,
                             &result, sizeof result, outcomes);
    }
    shm_remove_name(world->settings.shm_dir, &address);
    free(addresses);
    return status;
}

/* Changes one thing for the next attempt, or fails if nothing is left to change. */
static tutti_status plan_retry(struct node_setup *setup, const enum join_result *outcomes,
                               bool *done)
{
    const struct world *world = setup->world;
    bool no_access = false;

    *done = false;
    for (int rank = 0; rank < world->size; rank++) {
        no_access |= outcomes[rank] == NO_ACCESS;
        if (outcomes[rank] != NO_ROOM)
            continue;
        if (shrink_chunk(setup))
            return TUTTI_OK;
        return fail(
            TUTTI_ERR_NO_MEMORY,
            "rank %d cannot reserve its shared memory: %d ranks need at least %zu bytes free "
            "in %s (TUTTI_SHM_DIR) on host %s",
            rank, setup->largest_node, shm_footprint(setup->largest_node, setup->chunk),
            world->settings.shm_dir, world->peers[rank].host);
    }
    *done = !no_access;
    /* Ranks that cannot open even a named shared-memory file try to form a node of their own. */
    for (int index = 0; index < world->size && setup->named; index++)
        if (outcomes[setup->placements[index].rank] == NO_ACCESS)
            setup->placements[index].key = hash_step(setup->placements[index].key, 1);
    setup->named |= no_access;
    return TUTTI_OK;
}

tutti_status nodes_form(struct world *world, const struct bootstrap *bootstrap,
                        const struct process_info *all)
{
    struct node_setup setup = {.world = world, .bootstrap = bootstrap};
    struct placement own = place_self(world, &all[world->rank]);
    void *placements = NULL;
    tutti_status status = agree_and_gather(bootstrap, TUTTI_OK, &own, sizeof own, &placements);
    bool done = false;

    if (status != TUTTI_OK)
        return status;
    setup.placements = placements;
    for (int rank = 0; rank < world->size; rank++)
        setup.placements[rank].rank = rank;
    assign_node_ranks(&setup);
    setup.chunk = world_best_chunk(world, all[0].hardware.l2_bytes, setup.largest_node);
    while ((double)shm_footprint(1, setup.chunk) > STAGING_SHARE * (double)setup.room &&
           shrink_chunk(&setup))
        ;
    while (status == TUTTI_OK && !done) {
        void *outcomes = NULL;

        shm_close(&world->shm);
        assign_node_ranks(&setup);
        status = try_joining(&setup, &outcomes);
        if (status == TUTTI_OK)
            status = plan_retry(&setup, outcomes, &done);
        free(outcomes);
    }
    free(placements);
    /* If the user chose the folder, the failure counts as an invalid setting. */
    return status != TUTTI_OK && world->settings.given[SETTING_SHM_DIR] ? TUTTI_ERR_INVALID
                                                                        : status;
}
