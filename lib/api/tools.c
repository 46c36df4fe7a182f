/* The private calls with which Tutti's own tools list features, check settings, and try out a
 * tuning. */
#include "comm/tuned.h"
#include "comm/tuning_file.h"
#include "engine/buffered.h"
#include "p2p/net.h"
#include "tutti_private.h"

#include <string.h>

void tutti_private_print_features(FILE *out)
{
    struct hardware hardware;

    hardware_probe(&hardware);
    fprintf(out, "vector unit: %s\n", simd_name());
    fprintf(out, "caches: %zu KiB of L2 a core, %zu KiB of L3 for %d cores\n",
            hardware.l2_bytes / KIB, hardware.l3_bytes / KIB, hardware.cores_per_l3);
#ifdef HAVE_JEMALLOC
    fputs("shared heap: built\n", out);
#else
    fputs("shared heap: not built, for want of jemalloc\n", out);
#endif
    net_print(out);
    device_load();
    device_print(out);
}

const char *tutti_private_describe_node(const tutti_comm *comm, struct tutti_private_node *node)
{
    const struct world *world = comm->world;
    struct hardware hardware;

    hardware_probe(&hardware);
    node->single_copy = world->node_ranks->tuning.single_copy != SWITCH_OFF;
    node->single_copy_switched_off = world->settings.single_copy == SWITCH_OFF;
    node->chunk = world->shm.chunk;
    node->best_chunk = world_best_chunk(world, hardware.l2_bytes, comm->team.largest_node);
    node->best_footprint = shm_footprint(world->shm.node_ranks, node->best_chunk);
    return world->settings.shm_dir;
}

const char *tutti_private_sharing_folder(const tutti_comm *comm)
{
    const struct world *world = comm->world;

    return world->untuned.zero_copy == SWITCH_OFF ? NULL : world->settings.shm_dir;
}

size_t tutti_private_memory_share(const tutti_comm *comm)
{
    return comm->world->memory_share ? comm->world->memory_share : SIZE_MAX;
}

tutti_status tutti_private_tune(tutti_comm *comm, const char *text)
{
    struct world *world = comm->world;
    struct tuning *tuning = NULL;
    tutti_status status = tuning_parse(text, strlen(text), "the trial", &tuning);

    if (status != TUTTI_OK)
        return status;
    buffered_flush();
    tuning->earlier = world->forced.tuning;
    world->forced.tuning = tuning;
    comm->team.scale = world_scale(world);
    executor_forget_plans(engine_of(comm)->executor);
    for (int node_rank = 0; node_rank < world->node_rank_count; node_rank++)
        world->node_ranks[node_rank].tuning = world_apply_tuning(world, world->untuned);
    return TUTTI_OK;
}

int tutti_private_nodes(const tutti_comm *comm)
{
    return comm->team.nodes;
}

tutti_status tutti_private_check_settings(FILE *out)
{
    struct settings settings;
    struct forced_algorithms forced;
    struct tuning *tuning = NULL;
    tutti_status status = settings_read_own(&settings, false);

    if (status == TUTTI_OK)
        status = world_apply_settings(&settings, &forced);
    if (status == TUTTI_OK && settings.tuning[0])
        status = tuning_load(settings.tuning, NULL, &tuning);
    if (tuning) {
        fputs("\nTuning:\n", out);
        tuning_print(tuning, out);
    }
    tuning_free(tuning);
    settings_release(&settings);
    return status;
}
