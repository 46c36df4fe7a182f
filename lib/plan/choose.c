/* Chooses the algorithm for a call, and builds its plan. */
#include "plan/leaders.h"
#include "plan/table.h"
#include "plan/tuning.h"

#include <string.h>

#define AS_ROW(collective, name, symbol, ...)                                                      \
    {{collective, false, true, name, &(symbol), {__VA_ARGS__}},                                    \
     {collective, true, true, name, &(symbol), {__VA_ARGS__}}},
const struct algorithm algorithm_table[][2] = {ALGORITHMS(AS_ROW)};
const int algorithm_rows = LENGTH_OF(algorithm_table);

static bool needs_rank_order(const struct shape *shape)
{
    return collective_is(shape->collective, REDUCES) &&
           (shape->rank_order || shape->collective == SCAN || shape->collective == EXSCAN);
}

static struct topology topology_of(const struct team *team, const struct shape *shape, bool flat)
{
    int rank = team->rank;
    bool by_messages = flat && !team->aligned && collective_is(shape->collective, REDUCES) &&
                       !needs_rank_order(shape);
    struct topology topo = {.team = flat && !by_messages ? NULL : team,
                            .by_messages = by_messages,
                            .size = team->size,
                            .rank = rank};

    topo.nodes = topo.team ? team->nodes : team->size;
    topo.node = node_of(&topo, rank);
    topo.locals = node_size(&topo, topo.node);
    topo.local = local_of(&topo, rank);
    topo.smallest_node = topo.team ? team->smallest_node : 1;
    topo.largest_node = topo.team ? team->largest_node : 1;
    return topo;
}

/* Returns the size of a call as rules and footprints count it, or 0 if the ranks do not all know
 * it. */
static size_t call_bytes(const struct shape *shape, int ranks)
{
    enum collective collective = shape->collective;
    bool reduces = collective_is(collective, REDUCES);
    const struct sizes *sizes = reduces ? &shape->input : &shape->output;
    size_t total = 0;

    if (collective == BARRIER || collective_is(collective, PRIVATE_SIZES))
        return 0;
    if (collective == ALLGATHER || collective == REDUCE_SCATTER)
        return sizes->each * (size_t)ranks;
    if (!collective_is(collective, VARIES))
        return sizes->each;
    for (int rank = 0; rank < ranks; rank++)
        total += block_bytes(sizes, rank);
    return total;
}

/* Scales a size in a rule to a machine on which `unit` has the value `here`. It rounds up, because
 * 0 would mean that the rule leaves the size out. */
static size_t scaled(const struct algorithm *algorithm, size_t bytes, size_t unit, size_t here)
{
    return algorithm->in_units ? divide_up(bytes * here, unit) : bytes;
}

static size_t usual_segment(const struct algorithm *algorithm, const struct scale *scale)
{
    size_t bytes = algorithm->rule.segment_bytes;

    return bytes ? scaled(algorithm, bytes, CACHE, scale->cache_bytes)
                 : SEGMENT * scale->cache_bytes / CACHE;
}

/* A call, as all ranks see it. */
struct choice_input {
    struct topology topo;
    const struct scale *scale;
    const struct shape *shape;
    size_t bytes;
};

static struct builder builder_for(const struct algorithm *algorithm,
                                  const struct choice_input *call)
{
    const struct rule *rule = &algorithm->rule;
    size_t message = call->scale->message_bytes;

    return (struct builder){
        .shape = call->shape,
        .topo = call->topo,
        .scale = call->scale,
        .radix = rule->radix ? rule->radix : 2,
        .rail_bytes =
            rule->rail_bytes ? scaled(algorithm, rule->rail_bytes, MESSAGE, message) : message};
}

/* Returns the size of the largest call that needs at most `scratch_bytes`. */
static size_t bytes_limit(const struct algorithm *algorithm, const struct choice_input *call,
                          size_t scratch_bytes)
{
    const struct method *method = algorithm->method;
    struct builder b = builder_for(algorithm, call);
    struct footprint footprint = method->scratch_for ? method->scratch_for(&b) : method->scratch;
    size_t slack = footprint.units * call->shape->unit;

    if (footprint.copies == 0)
        return SIZE_MAX;
    return scratch_bytes > slack ? (scratch_bytes - slack) / footprint.copies : 0;
}

/* The executor cuts a reduction into segments that fit in scratch. Other calls must fit whole. */
static bool can_serve(const struct algorithm *algorithm, const struct choice_input *call)
{
    const struct topology *topo = &call->topo;

    if (algorithm->method->exchanges_counts)
        return (size_t)topo->largest_node * (size_t)counts_per_rank(call->shape, topo->size) <=
               MEMORY_LIMIT / 4 / sizeof(size_t);
    return collective_is(algorithm->collective, REDUCES) ||
           call->bytes <= bytes_limit(algorithm, call, MEMORY_LIMIT - 1);
}

static bool has_few_peers(const struct topology *topo)
{
    int levels = __builtin_ctz((unsigned)highest_bit(topo->nodes));

    return topo->nodes - 1 <= (levels > 3 ? levels - 1 : 2) * topo->smallest_node;
}

static bool fits_nodes(const struct rule *rule, const struct choice_input *call)
{
    int nodes = call->topo.nodes;

    if (nodes < rule->min_nodes || (rule->max_nodes && nodes > rule->max_nodes))
        return false;
    if ((rule->not_power_of_two && nodes == lowest_bit(nodes)) ||
        (call->topo.largest_node == 1 ? rule->multi_rank_nodes : rule->single_rank_nodes))
        return false;
    if (rule->peers_divided && rounds_per_leader(&call->topo) >= nodes - 1)
        return false;
    return (!rule->few_peers || has_few_peers(&call->topo)) &&
           (!rule->over_tcp || call->scale->over_tcp);
}

/* Halving takes twice the rounds, but sends only 2 (n - 1) / n of the data in all. Where n is not a
 * power of two, some node sends all of the data in one more round. */
static bool whole_rounds_pay(const struct choice_input *call)
{
    int nodes = call->topo.nodes, lower = highest_bit(nodes);
    double rounds = __builtin_ctz((unsigned)lower);
    double extra = rounds + (nodes > lower ? 2 : 0) - 2.0 * (nodes - 1) / nodes;

    return (double)call->bytes * extra <= rounds * (double)call->scale->message_bytes;
}

/* Whether the size, taken `times` times, is within a limit that may be left out. */
static bool is_within(const struct choice_input *call, size_t times, size_t limit)
{
    return limit == 0 || times == 0 || call->bytes <= limit / times;
}

static bool fits_size(const struct algorithm *algorithm, const struct choice_input *call)
{
    const struct rule *rule = &algorithm->rule;
    const struct scale *scale = call->scale;
    size_t message = scale->message_bytes, segment = usual_segment(algorithm, scale);
    size_t nodes = (size_t)call->topo.nodes, largest = (size_t)call->topo.largest_node;

    if (call->bytes < scaled(algorithm, rule->min_bytes, MESSAGE, message) ||
        call->bytes < (size_t)rule->min_segments * segment ||
        !is_within(call, 1, scaled(algorithm, rule->max_bytes, MESSAGE, message)) ||
        !is_within(call, nodes - 1, scaled(algorithm, rule->max_fanout_bytes, MESSAGE, message)))
        return false;
    if (!is_within(
            call, 1,
            scaled(algorithm, rule->max_aggregated_bytes, AGGREGATE, scale->aggregate_bytes)) ||
        !is_within(
            call, largest * largest,
            scaled(algorithm, rule->max_node_block_bytes, AGGREGATE, scale->aggregate_bytes)))
        return false;
    if ((rule->whole_rounds && !whole_rounds_pay(call)) ||
        (rule->large_shares &&
         min_size(call->bytes, segment) < message * nodes * (size_t)call->topo.smallest_node))
        return false;
    return !rule->max_scratch || call->bytes <= bytes_limit(algorithm, call,
                                                            scaled(algorithm, rule->max_scratch,
                                                                   CACHE, scale->cache_bytes));
}

static bool fits(const struct algorithm *algorithm, const struct choice_input *call)
{
    return fits_nodes(&algorithm->rule, call) && fits_size(algorithm, call) &&
           can_serve(algorithm, call);
}

/* Returns the collective's first row that fits, or else its last. If `name` is given, only rows of
 * that name count. */
static const struct algorithm *find_row(const struct choice_input *call, const char *name,
                                        bool flat)
{
    const struct algorithm *last = NULL;

    for (int row = 0; row < algorithm_rows; row++) {
        const struct algorithm *algorithm = &algorithm_table[row][flat];

        if (algorithm->collective != call->shape->collective ||
            (name && strcmp(name, algorithm->name) != 0))
            continue;
        last = algorithm;
        if (fits(algorithm, call))
            break;
    }
    return last;
}

const struct algorithm *algorithm_choose(const struct team *team, const struct shape *shape,
                                         const struct forced_algorithms *forced, bool flat)
{
    const struct algorithm *wanted = forced ? forced->of[shape->collective] : NULL;

    /* In a single node, node steps would leave a forced algorithm nothing to do. */
    flat = flat || (needs_rank_order(shape) && !team->aligned) || (wanted && team->nodes == 1);

    struct choice_input call = {topology_of(team, shape, flat), &team->scale, shape,
                                call_bytes(shape, team->size)};
    if (wanted)
        wanted = find_row(&call, wanted->name, flat);
    if (wanted && can_serve(wanted, &call))
        return wanted;
    /* A file's rows were measured with node steps. */
    const struct tuning *tuning = forced && !flat ? forced->tuning : NULL;
    for (int row = 0; tuning && row < tuning->row_count; row++)
        if (tuning->rows[row].collective == shape->collective && fits(&tuning->rows[row], &call))
            return &tuning->rows[row];
    return find_row(&call, NULL, flat);
}

struct count_exchange_args algorithm_count_exchange(const struct algorithm *algorithm,
                                                    const struct team *team,
                                                    const struct shape *shape)
{
    int node = team->node_of[team->rank];

    if (!algorithm->method->exchanges_counts || algorithm->flat || team_node_size(team, node) == 1)
        return (struct count_exchange_args){0};
    if (collective_is(shape->collective, FROM_ROOT | TO_ROOT) && node == team->node_of[shape->root])
        return (struct count_exchange_args){team->size, team->local_of[shape->root],
                                            shape->collective == GATHERV ? shape->output.list
                                                                         : shape->input.list};
    return (struct count_exchange_args){counts_per_rank(shape, team->size), -1, own_counts(shape)};
}

size_t algorithm_segment_limit(const struct algorithm *algorithm, const struct team *team,
                               const struct shape *shape, size_t scratch_bytes)
{
    struct choice_input call = {topology_of(team, shape, algorithm->flat), &team->scale, shape, 0};
    size_t unit = max_size(shape->unit, 1);

    /* A reduce-scatter starts all its last messages at once, and its footprint covers them. */
    if (collective_is(shape->collective, SPLIT_INPUT) && team->size > WINDOW)
        scratch_bytes = min_size(scratch_bytes, MEMORY_LIMIT - 1);
    return max_size(bytes_limit(algorithm, &call, scratch_bytes) / unit, 1) * unit;
}

size_t algorithm_segment(const struct algorithm *algorithm, const struct team *team,
                         const struct shape *shape, size_t wanted)
{
    size_t bytes = wanted ? wanted : usual_segment(algorithm, &team->scale);

    if (!collective_is(shape->collective, REDUCES))
        return bytes;
    return min_size(bytes,
                    algorithm_segment_limit(algorithm, team, shape, 2 * max_size(SEGMENT, bytes)));
}

tutti_status plan_build(struct plan *plan, const struct algorithm *algorithm,
                        const struct team *team, const struct shape *shape)
{
    struct choice_input call = {topology_of(team, shape, algorithm->flat), &team->scale, shape, 0};
    struct builder b = builder_for(algorithm, &call);

    b.plan = plan;
    builder_start(&b);
    if (plan->status == TUTTI_OK)
        algorithm->method->build(&b);
    return builder_finish(&b);
}
