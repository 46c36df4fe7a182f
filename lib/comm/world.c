#include "comm/world.h"

#include "base/error.h"
#include "base/planted.h"
#include "base/random.h"
#include "comm/tuned.h"
#include "data/reduce.h"
#include "device/device.h"
#include "device/quiescence.h"
#include "ipc/chunks.h"
#include "ipc/gpu_maps.h"
#include "p2p/fifo.h"
#include "plan/tuning.h"
#include "shm/thresholds.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

tutti_status world_allocate(int size, int rank, struct world **created)
{
    struct world *world = calloc(1, sizeof *world + (size_t)size * sizeof *world->peers);

    if (!world)
        return fail(TUTTI_ERR_NO_MEMORY, "no memory to describe %d ranks", size);
    world->references = 1;
    world->size = size;
    world->rank = rank;
    world->ranks_on_machine = size;
    world->peers = (struct world_peer *)(world + 1);
    world->shm.file = -1;
    world->scale = USUAL_SCALE;
    settings_init(&world->settings);
    device_load();
    *created = world;
    return TUTTI_OK;
}

void world_set_gpus(struct world *world, const int *gpus)
{
    int count = world->node_rank_count;

    for (int first = 0; first < count; first++) {
        int repeats = 0;

        for (int other = first; other < count; other++)
            repeats += gpus[other] == gpus[first];
        if (repeats > world->most_on_a_gpu)
            world->most_on_a_gpu = repeats;
    }
    for (int index = 0; index < count; index++)
        world->node_ranks[index].ranks_in_context = world->most_on_a_gpu;
}

bool world_spans_nodes(const struct world *world)
{
    int rank = 0;

    while (rank < world->size && world->peers[rank].node == 0)
        rank++;
    return rank < world->size;
}

void world_retain(struct world *world)
{
    atomic_fetch_add(&world->references, 1);
}

static void destroy(void *context)
{
    struct world *world = context;

    for (int index = 0; index < world->node_rank_count; index++) {
        p2p_lock();
        fifo_close(&world->fifos[index]);
        p2p_unlock();
        gpu_maps_release(&world->node_ranks[index]);
        node_rank_release(&world->node_ranks[index]);
        chunks_release(&world->node_ranks[index]);
    }
    shm_close(&world->shm);
    settings_release(&world->settings);
    tuning_free(world->forced.tuning);
    free(world->no_network);
    free(world->left_to_mpi);
    free(world->node_ranks);
    free(world->fifos);
    free(world);
}

void world_release(struct world *world)
{
    if (world && atomic_fetch_sub(&world->references, 1) == 1)
        quiescence_defer(destroy, world);
}

void world_keep(struct kept_world *kept, struct world *world)
{
    struct world *dropped = NULL;

    spin_lock(&kept->lock);
    if (!world || !kept->world || world->size >= kept->world->size) {
        dropped = kept->world;
        kept->world = world;
        if (world)
            world_retain(world);
    }
    spin_unlock(&kept->lock);
    world_release(dropped);
}

struct world *world_take_kept(struct kept_world *kept)
{
    spin_lock(&kept->lock);
    struct world *world = kept->world;
    if (world)
        world_retain(world);
    spin_unlock(&kept->lock);
    return world;
}

static tutti_status check_folder(const char *setting, const char *folder)
{
    struct stat info;

    if (stat(folder, &info) == 0 && !S_ISDIR(info.st_mode))
        errno = ENOTDIR;
    else if (access(folder, W_OK | X_OK) == 0)
        return TUTTI_OK;
    return fail(TUTTI_ERR_INVALID, "%s is %s, where no file can be made: %s", setting, folder,
                strerror(errno));
}

tutti_status world_apply_settings(const struct settings *settings, struct forced_algorithms *forced)
{
    tutti_status status = simd_limit(settings->simd);

    if (status == TUTTI_OK && settings->given[SETTING_SHM_DIR])
        status = check_folder("TUTTI_SHM_DIR", settings->shm_dir);
    if (status == TUTTI_OK && settings->flight_recorder[0])
        status = check_folder("TUTTI_FLIGHT_RECORDER", settings->flight_recorder);
    return status == TUTTI_OK ? algorithms_parse(settings->algorithm, forced) : status;
}

/* The chunks of a staging buffer, and the data that passes through them, should stay in the L2
 * cache. Each chunk needs room for a few cache lines for every rank of a node. */
size_t world_best_chunk(const struct world *world, size_t l2_bytes, int largest_node)
{
    size_t chunk = world->settings.chunk;

    if (chunk == 0)
        chunk = (size_t)highest_bit((int)min_size(max_size(l2_bytes / 4, 64 * KIB), 256 * KIB));
    return round_up(max_size(chunk, (size_t)largest_node * 2 * LINE_PAIR), 4 * KIB);
}

struct node_tuning world_default_tuning(const struct world *world, const struct hardware *hardware,
                                        bool oversubscribed, bool can_get)
{
    const struct settings *settings = &world->settings;
    size_t neighbours = max_size((size_t)hardware->cores_per_l3, 1);
    size_t l1_bytes = (size_t)highest_bit((int)min_size(hardware->l1_bytes, MIB));
    size_t fan_in = settings->fan_in > 0 ? (size_t)settings->fan_in : max_size(neighbours, 8);

    /* Without a core of its own, a rank waits for the scheduler at every level of the tree. */
    if (settings->fan_in == 0)
        fan_in = oversubscribed ? 64 : min_size(fan_in, 32);
    return (struct node_tuning){
        .single_copy = can_get ? settings->single_copy : SWITCH_OFF,
        .zero_copy =
            world->shm.file >= 0 && !world->shm.is_named ? settings->zero_copy : SWITCH_OFF,
        .fan_in = highest_bit((int)min_size(fan_in, KIB)),
        /* The input and the staging buffers also use part of a rank's share of the caches. */
        .bypass_bytes = hardware_cache_share(hardware) / 4,
        .whole_allreduce_bytes = WHOLE_ALLREDUCE_BYTES(l1_bytes),
        .whole_reduce_bytes = WHOLE_REDUCE_BYTES(l1_bytes),
        .pull_move_bytes = PULL_MOVE_BYTES(l1_bytes),
        .pull_reduction_bytes = PULL_REDUCTION_BYTES,
        .oversubscribed =
            settings->yield == SWITCH_AUTO ? oversubscribed : settings->yield == SWITCH_ON,
        .gpu_ipc = settings->gpu_ipc,
        .gpu_direct = settings->gpu_direct,
        .gpu_peer = settings->gpu_peer,
    };
}

tutti_status world_open_node_ranks(struct world *world, int count, const struct node_tuning *tuning)
{
    tutti_status status = TUTTI_OK;

    world->untuned = *tuning;
    world->node_ranks = calloc((size_t)count, sizeof *world->node_ranks);
    world->fifos = calloc((size_t)count, sizeof *world->fifos);
    if (!world->node_ranks || !world->fifos)
        return fail(TUTTI_ERR_NO_MEMORY, "no memory for the state of %d ranks", count);
    for (; world->node_rank_count < count && status == TUTTI_OK; world->node_rank_count++) {
        const struct world_peer *peer = &world->peers[world->rank + world->node_rank_count];
        struct node_rank *node_rank = &world->node_ranks[world->node_rank_count];

        node_rank->peer_mappings =
            calloc((size_t)world->shm.node_ranks, sizeof *node_rank->peer_mappings);
        if (!node_rank->peer_mappings)
            return fail(TUTTI_ERR_NO_MEMORY, "no memory for the state of %d ranks", count);
        node_rank->shm = &world->shm;
        node_rank->index = peer->node_rank;
        node_rank->control = shm_control_block(node_rank->shm, node_rank->index);
        node_rank->tuning = world_apply_tuning(world, *tuning);
        node_rank->gpu_label = setting_number_for(&world->settings.gpu_map, peer->job_rank);
        node_rank->import_fault = FAULT_AT("gpu_import", peer->job_rank);
        node_rank->flag_fault = FAULT_AT("unpack_flag", peer->job_rank);
        node_rank->delay_fault = node_rank->flag_fault || FAULT_AT("unpack_delay", peer->job_rank);
        node_rank->proxy_blocks =
            setting_number_for(&world->settings.unpack_blocks, peer->job_rank);
        node_rank->ranks_on_machine = world->ranks_on_machine;
        node_rank->ranks_in_context = count;
        node_rank->slots_reserved = 1;
        p2p_lock();
        status = fifo_open(&world->fifos[world->node_rank_count], node_rank->control);
        p2p_unlock();
    }
    return status;
}

static tutti_status read_own_settings(struct world *world)
{
    tutti_status status = settings_read_own(&world->settings, true);

    return status == TUTTI_OK ? world_apply_settings(&world->settings, &world->forced) : status;
}

static tutti_status set_up_in_process(struct world *world)
{
    struct hardware hardware;

    hardware_probe(&hardware);
    tutti_status status = shm_create_private(
        &world->shm, world->size, world_best_chunk(world, hardware.l2_bytes, world->size));
    for (int rank = 0; rank < world->size && status == TUTTI_OK; rank++) {
        struct world_peer *peer = &world->peers[rank];

        *peer = (struct world_peer){.node_rank = rank, .pid = getpid(), .job_rank = rank};
        gethostname(peer->host, sizeof peer->host - 1);
        status = shm_join(&world->shm, rank, process_id());
    }
    if (status != TUTTI_OK)
        return status;
    struct node_tuning tuning =
        world_default_tuning(world, &hardware, hardware_is_oversubscribed(&hardware, world->size),
                             shm_can_get(&world->shm, 0));
    return world_open_node_ranks(world, world->size, &tuning);
}

tutti_status world_in_process(int size, struct world **created)
{
    struct world *world = NULL;
    tutti_status status = world_allocate(size, 0, &world);

    if (status == TUTTI_OK)
        status = read_own_settings(world);
    if (status == TUTTI_OK)
        status = world_load_tuning(world, NULL);
    if (status == TUTTI_OK)
        status = set_up_in_process(world);
    if (status != TUTTI_OK) {
        world_release(world);
        return status;
    }
    world->id = random_word();
    *created = world;
    return TUTTI_OK;
}
