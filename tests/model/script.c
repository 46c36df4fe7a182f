/* Builds all ranks' plans, and reduces them to the actions that the model times. */
#include "script.h"

#include "base/basics.h"
#include "plan/table.h"

static void require_ok(tutti_status status)
{
    require(status == TUTTI_OK, tutti_last_error());
}

static void add(struct script *script, struct action action)
{
    if (script->count == script->capacity) {
        script->capacity = 2 * script->capacity + 64;
        struct action *grown = realloc(script->actions, (size_t)script->capacity * sizeof action);
        require(grown != NULL, "out of memory");
        script->actions = grown;
    }
    script->actions[script->count++] = action;
}

static size_t bytes_touched(const struct plan *plan, const struct step *step)
{
    size_t bytes = step->kind == STEP_NODE ? step->from.bytes + step->to.bytes
                                           : max_size(step->from.bytes, step->to.bytes);

    for (int index = 0; index < step->count; index++)
        bytes += plan->regions[step->first + index].bytes;
    return bytes;
}

static void add_plan(struct script *script, const struct plan *plan)
{
    int start = script->count;

    for (const struct step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        enum step_kind kind = step->kind == STEP_REDUCE ? STEP_COPY : step->kind;
        float kib = (float)bytes_touched(plan, step) / KIB;

        if (kind == STEP_COPY && script->count > start &&
            script->actions[script->count - 1].kind == kind)
            script->actions[script->count - 1].kib += kib;
        else
            add(script, (struct action){kind, step->peer, step->tag, kib, -1});
    }
    add(script, (struct action){.kind = STEP_FENCE});
}

static void place(struct team *team, const struct setting *setting)
{
    int size = setting->nodes * setting->node_ranks;
    int *node_ids = calloc((size_t)size, sizeof *node_ids);

    require(node_ids != NULL, "out of memory");
    for (int rank = 0; rank < size; rank++)
        node_ids[rank] = rank / setting->node_ranks;
    require_ok(team_init(team, size, 0, node_ids, setting->nodes));
    free(node_ids);
}

/* Makes `shape` that of one segment, and returns how many there are. */
static double cut(struct shape *shape, const struct algorithm *algorithm, const struct team *team)
{
    size_t blocks = collective_is(shape->collective, SPLIT_INPUT) ? (size_t)team->size : 1;
    size_t whole = shape->input.each;
    size_t limit = algorithm_segment(algorithm, team, shape, 0) / blocks;

    if (whole <= limit ||
        (shape->collective != BROADCAST && !collective_is(shape->collective, REDUCES)))
        return 1;
    shape->input.each = shape->output.each = max_size(limit / shape->unit, 1) * shape->unit;
    return (double)whole / (double)shape->input.each;
}

void script_write(struct script *script, const struct setting *setting, struct scale scale)
{
    enum collective collective = setting->collective;
    struct shape shape = {collective, .unit = collective_is(collective, REDUCES) ? 4 : 1};
    struct forced_algorithms forced;
    struct plan plan = {0};
    struct team team;

    place(&team, setting);
    size_t blocks = collective == ALLGATHER || collective == REDUCE_SCATTER ? (size_t)team.size : 1;
    shape.input.each = shape.output.each = round_up(divide_up(setting->bytes, blocks), shape.unit);
    require_ok(algorithms_parse(setting->algorithm, &forced));
    team.scale = scale;

    struct algorithm row = *algorithm_choose(&team, &shape, &forced, false), *algorithm = &row;
    if (setting->bare)
        row.rule = (struct rule){0};
    *script = (struct script){.algorithm = algorithm_name(algorithm),
                              .segments = cut(&shape, algorithm, &team),
                              .ranks = setting->mirrored ? setting->node_ranks : team.size};
    script->starts = calloc((size_t)script->ranks + 1, sizeof *script->starts);
    require(script->starts != NULL, "out of memory");
    for (team.rank = 0; team.rank < script->ranks; team.rank++) {
        require_ok(plan_build(&plan, algorithm, &team, &shape));
        add_plan(script, &plan);
        script->starts[team.rank + 1] = script->count;
    }
    plan_release(&plan);
    team_release(&team);
}

void script_release(struct script *script)
{
    free(script->starts);
    free(script->actions);
}

struct action *script_receive(const struct script *script, int sender, const struct action *send)
{
    struct action *action = &script->actions[script->starts[send->peer]];
    const struct action *end = &script->actions[script->starts[send->peer + 1]];

    while (action < end &&
           (action->kind != STEP_RECV || action->peer != sender || action->tag != send->tag))
        action++;
    require(action < end, "a send has no receive");
    return action;
}
