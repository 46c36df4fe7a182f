#include "comm/tuned.h"

#include "comm/tuning_file.h"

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

struct node_tuning world_apply_tuning(const struct world *world, struct node_tuning untuned)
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
