#include "comm/tuned.h"

#include "comm/buffered.h"
#include "comm/comm.h"
#include "comm/tuning_file.h"
#include "exec/executor.h"
#include "tutti_private.h"

#include <string.h>

tutti_status world_load_tuning(struct world *world, const struct bootstrap *bootstrap)
{
    const char *path = world->settings.tuning;

    return path[0] ? tuning_load(path, bootstrap, &world->forced.tuning) : TUTTI_OK;
}

#define AS_OVERRIDE(field, least, most)                                                            \
    if (tuning && tuning->field > 0)                                                               \
        tuned.field = (__typeof__(tuned.field))tuning->field;

struct scale world_scale(const struct world *world)
{
    const struct tuning *tuning = world->forced.tuning;
    struct scale tuned = world->scale;

    if (tuning && tuning->message_bytes > 0)
        tuned.message_bytes = tuning->message_bytes;
    if (tuning && tuning->bundle_bytes > 0)
        tuned.aggregate_bytes = tuning->bundle_bytes;
    return tuned;
}

struct node_tuning world_tuned(const struct world *world, struct node_tuning untuned)
{
    const struct tuning *tuning = world->forced.tuning;
    struct node_tuning tuned = untuned;

    NODE_KNOBS(AS_OVERRIDE)
    if (world->settings.fan_in > 0)
        tuned.fan_in = untuned.fan_in;
    return tuned;
}

size_t world_eager_bytes(const struct world *world)
{
    return world->forced.tuning ? world->forced.tuning->eager_bytes : 0;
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
    executor_forget_plans(comm->executor);
    for (int seat = 0; seat < world->seat_count; seat++)
        world->seats[seat].tuning = world_tuned(world, world->untuned);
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
