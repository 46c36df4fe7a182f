/* Builds the team, the shapes and the plans of one test call. */
#include "trial.h"

#include "plan/tuning.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

/* A passing cr_assert costs a message to the runner, which is too much for these loops. */
static void require_ok(tutti_status status)
{
    if (status != TUTTI_OK)
        cr_assert_fail("%s", tutti_last_error());
}

unsigned draw(unsigned seed, unsigned index, unsigned limit)
{
    uint64_t bits = ((uint64_t)seed << 32 | index) * 0x9e3779b97f4a7c15U;

    bits = (bits ^ (bits >> 32)) * 0xd6e8feb86659fd93U;
    return (unsigned)(bits >> 32) % limit;
}

/* Uneven nodes hold consecutive ranks if the seed is even, and scattered ones if it is odd. */
static int node_id_of(const struct trial *trial, int rank, int previous)
{
    if (trial->placement == BLOCK)
        return rank / trial->spread;
    if (trial->placement == ROUND_ROBIN)
        return rank % trial->spread;
    if (trial->seed % 2)
        return (int)draw(trial->seed, (unsigned)rank, (unsigned)trial->spread);
    return previous +
           ((int)draw(trial->seed, (unsigned)rank, (unsigned)trial->size) < trial->spread);
}

void team_place(struct team *team, const struct trial *trial)
{
    int *node_ids = allocate((size_t)trial->size, sizeof *node_ids);

    for (int rank = 0; rank < trial->size; rank++)
        node_ids[rank] = node_id_of(trial, rank, rank > 0 ? node_ids[rank - 1] : 0);
    require_ok(team_init(team, trial->size, 0, node_ids, trial->size + trial->spread));
    if (trial->machine == SMALL_MACHINE)
        team->scale = scale_of(true, 1000, MIB);
    if (trial->machine == RDMA_MACHINE)
        team->scale = scale_of(false, 0, CACHE);
#define AS_EXTREME(field, least, most)                                                             \
    extreme.field = trial->machine == LEAST_UNITS ? (least) : (most);
    if (trial->machine >= LEAST_UNITS) {
        struct tuning extreme;

        SCALE_KNOBS(AS_EXTREME)
        team->scale.message_bytes = extreme.message_bytes;
        team->scale.aggregate_bytes = extreme.bundle_bytes;
    }
#undef AS_EXTREME
    free(node_ids);
}

static size_t unit_of(const struct trial *trial)
{
    if (!collective_is(trial->collective, REDUCES))
        return 1;
    return trial->unit ? trial->unit : 4;
}

/* The bytes that `from` gives `to`. Where they vary, a quarter are empty and a quarter full. */
static size_t pair_bytes(const struct trial *trial, int from, int to)
{
    enum collective collective = trial->collective;
    unsigned giver = collective_is(collective, SPLIT_OUTPUT) ? (unsigned)from : 0;
    unsigned taker = collective_is(collective, SPLIT_INPUT) ? (unsigned)to : 0;
    /* In place, two ranks swap equal blocks. */
    unsigned pair =
        trial->in_place == NO_RANK ? giver << 16 | taker : (giver + taker) << 16 | (giver ^ taker);
    unsigned eighths = draw(trial->seed + 1, pair, 14);

    if (!collective_is(collective, VARIES) || eighths > 10)
        return trial->units * unit_of(trial);
    return divide_up(trial->units * (eighths > 3 ? eighths - 3 : 0), 8) * unit_of(trial);
}

static bool is_in_place(const struct trial *trial, int rank)
{
    enum collective collective = trial->collective;

    if (trial->in_place == NO_RANK || collective == BARRIER || collective == BROADCAST)
        return false;
    if (collective_is(collective, SPLIT_INPUT) && !collective_is(collective, FROM_ROOT))
        return !collective_is(collective, REDUCES);
    if (collective_is(collective, FROM_ROOT | TO_ROOT))
        return rank == trial->root;
    return trial->in_place == EVERY_RANK || draw(trial->seed + 2, (unsigned)rank, 2);
}

/* A shape holds only what its rank would know. */
static struct shape shape_of(const struct trial *trial, int rank, size_t *lists)
{
    enum collective collective = trial->collective;
    struct shape shape = {collective, trial->root, is_in_place(trial, rank), trial->rank_order,
                          .unit = unit_of(trial)};
    bool varies = collective_is(collective, VARIES);
    bool has_lists = rank == trial->root || !collective_is(collective, FROM_ROOT | TO_ROOT);
    size_t *input = lists;
    size_t *output = lists + trial->size;

    for (int peer = 0; peer < trial->size && varies && has_lists; peer++) {
        input[peer] = pair_bytes(trial, rank, peer);
        output[peer] = pair_bytes(trial, peer, rank);
    }
    if (!varies || !collective_is(collective, SPLIT_INPUT))
        shape.input.each = pair_bytes(trial, rank, trial->root);
    else if (has_lists)
        shape.input.list = input;
    if (!varies || !collective_is(collective, SPLIT_OUTPUT))
        shape.output.each = pair_bytes(trial, trial->root, rank);
    else if (has_lists)
        shape.output.list = output;
    return shape;
}

/* Does the count exchange that each rank's algorithm asks for. */
static void exchange_counts(struct job *job)
{
    struct team team = job->team;

    for (team.rank = 0; team.rank < team.size; team.rank++) {
        struct count_exchange_args exchange =
            algorithm_count_exchange(job->algorithm, &team, &job->shapes[team.rank]);
        int node = team.node_of[team.rank], local = team.local_of[team.rank];
        size_t width = (size_t)exchange.counts_per_rank;
        size_t senders = exchange.root < 0 ? (size_t)team_node_size(&team, node) : 1;

        if (width == 0)
            continue;
        if (!job->node_counts[node])
            job->node_counts[node] = allocate(senders * width, sizeof(size_t));
        if (exchange.root < 0 || exchange.root == local)
            memcpy(job->node_counts[node] + (exchange.root < 0 ? (size_t)local * width : 0),
                   exchange.counts, width * sizeof(size_t));
        job->shapes[team.rank].node_counts = job->node_counts[node];
    }
}

void job_init(struct job *job, const struct trial *trial)
{
    size_t size = (size_t)trial->size;
    size_t row = collective_is(trial->collective, VARIES) ? 2 * size : 0;

    *job = (struct job){.flat = trial->flat};
    team_place(&job->team, trial);
    job->shapes = allocate(size, sizeof *job->shapes);
    job->plans = allocate(size, sizeof *job->plans);
    job->sizes = allocate(size * row + size, sizeof *job->sizes);
    job->node_counts = (size_t **)allocate(size, sizeof *job->node_counts);
    for (int rank = 0; rank < trial->size; rank++) {
        job->shapes[rank] = shape_of(trial, rank, job->sizes + (size_t)rank * row);
    }
}

void job_release(struct job *job)
{
    for (int rank = 0; rank < job->team.size; rank++) {
        plan_release(&job->plans[rank]);
        free(job->node_counts[rank]);
    }
    free(job->shapes);
    free(job->plans);
    free(job->sizes);
    free((void *)job->node_counts);
    team_release(&job->team);
}

const struct algorithm *job_choose(struct job *job, const char *setting)
{
    struct forced_algorithms forced;
    struct team team = job->team;

    require_ok(algorithms_parse(setting, &forced));

    const struct algorithm *chosen = algorithm_choose(&team, job->shapes, &forced, job->flat);
    for (team.rank = 1; team.rank < team.size; team.rank++)
        if (algorithm_choose(&team, &job->shapes[team.rank], &forced, job->flat) != chosen)
            cr_assert_fail("only rank %d does not choose %s", team.rank, algorithm_name(chosen));
    return chosen;
}

void job_build(struct job *job, const struct algorithm *algorithm)
{
    struct team team = job->team;

    job->algorithm = algorithm;
    exchange_counts(job);
    for (team.rank = 0; team.rank < team.size; team.rank++)
        require_ok(plan_build(&job->plans[team.rank], algorithm, &team, &job->shapes[team.rank]));
}

void job_check(struct job *job, const struct algorithm *algorithm, const struct trial *trial)
{
    job_build(job, algorithm);
    if (verify(job) != FAULT_NONE)
        cr_assert_fail("%s: %s, in {.size = %d, .root = %d, .placement = %d, .spread = %d, "
                       ".in_place = %d, .rank_order = %d, .flat = %d, .unit = %zu, .units = %zu, "
                       ".seed = %u, .machine = %d}",
                       algorithm_name(algorithm), job->text, trial->size, trial->root,
                       trial->placement, trial->spread, trial->in_place, trial->rank_order,
                       trial->flat, trial->unit, trial->units, trial->seed, trial->machine);
}
