/* Runs the verifier on every row of the table of algorithms. */
#include "plan/table.h"
#include "trial.h"

#include <criterion/criterion.h>
#include <criterion/parameterized.h>

enum { MOST_RANKS = 33 };

/* Empty; fewer units than ranks; uneven shares; a few rails; all rails; past the memory limit. */
static const size_t unit_counts[] = {0, 1, 5, 101, 20011, 262147, 2500009};

static bool is_rooted(enum collective collective)
{
    return collective_is(collective, FROM_ROOT | TO_ROOT);
}

/* Draws what the caller has not set. */
static void vary(struct trial *trial)
{
    static const int spreads[] = {1, 2, 2, 3, 3, 4, 4, 4, 5, 7, 8, 11, 16};
    unsigned seed = ++trial->seed;

    trial->spread = spreads[draw(seed, 1000, LENGTH_OF(spreads))];
    trial->in_place = (enum in_place)draw(seed, 1001, IN_PLACE_COUNT);
    trial->rank_order = draw(seed, 1002, 3) == 0;
    trial->unit = draw(seed, 1003, 2) ? 4 : 12;
    trial->machine = (enum kind_of_machine)draw(seed, 1013, MACHINE_KINDS);
}

/* Keeps to the sizes that the algorithm would be given. */
static void shrink_to_fit(struct trial *trial, const struct algorithm *algorithm)
{
    enum collective collective = trial->collective;
    bool reduces = collective_is(collective, REDUCES);
    bool counts_all = reduces ? collective_is(collective, SPLIT_INPUT)
                              : collective == ALLGATHER || collective == ALLGATHERV;
    struct shape shape = {collective, .rank_order = trial->rank_order,
                          .unit = reduces ? trial->unit : 1};
    struct team team;

    team_place(&team, trial);

    size_t limit =
        algorithm_segment_limit(algorithm, &team, &shape, reduces ? SIZE_MAX : MEMORY_LIMIT - 1);
    trial->units =
        min_size(trial->units, limit / shape.unit / (counts_all ? (size_t)team.size : 1));
    team_release(&team);
}

/* A hierarchical plan is never chosen for an order that it cannot keep. */
static bool may_be_chosen(const struct job *job)
{
    enum collective collective = job->shapes->collective;

    return job->flat || job->team.aligned || !collective_is(collective, REDUCES) ||
           !(job->shapes->rank_order || collective == SCAN || collective == EXSCAN);
}

static void try_row(struct trial trial, int row)
{
    const struct algorithm *algorithm = &algorithm_table[row][trial.flat];
    struct job job;

    shrink_to_fit(&trial, algorithm);
    job_init(&job, &trial);
    if (!may_be_chosen(&job)) {
        job_release(&job);
        trial.rank_order = false;
        job_init(&job, &trial);
    }
    if (may_be_chosen(&job))
        job_check(&job, algorithm, &trial);
    job_release(&job);
}

/* Rows that differ only in when they are chosen write the same plans. */
static bool repeats_a_row(int row)
{
    const struct algorithm *own = algorithm_table[row];

    for (int earlier = 0; earlier < row; earlier++) {
        const struct algorithm *other = algorithm_table[earlier];

        if (other->collective == own->collective && other->method == own->method &&
            other->rule.radix == own->rule.radix && other->rule.rail_bytes == own->rule.rail_bytes)
            return true;
    }
    return false;
}

static struct criterion_test_params distinct_rows(void)
{
    static int rows[2 * COLLECTIVE_COUNT * 8];
    size_t count = 0;

    for (int row = 0; row < algorithm_rows && count < LENGTH_OF(rows); row++)
        if (!repeats_a_row(row))
            rows[count++] = row;
    return cr_make_param_array(int, rows, count);
}

/* Every root gets a size, and every size a root. */
static void try_roots_and_sizes(struct trial *trial, int row)
{
    int sizes = LENGTH_OF(unit_counts);
    int first_size = (int)draw(trial->seed, 1011, (unsigned)sizes);
    int cases = is_rooted(trial->collective) && trial->size > sizes ? trial->size : sizes;

    for (int nth = 0; nth < cases; nth++) {
        vary(trial);
        trial->root = is_rooted(trial->collective) ? nth % trial->size : 0;
        trial->units = unit_counts[(nth + first_size) % sizes];
        try_row(*trial, row);
    }
}

ParameterizedTestParameters(algorithms, are_right_on_1_to_33_ranks)
{
    return distinct_rows();
}

ParameterizedTest(const int *row, algorithms, are_right_on_1_to_33_ranks)
{
    struct trial trial = {algorithm_table[*row]->collective, .seed = (unsigned)*row << 20};

    for (trial.size = 1; trial.size <= MOST_RANKS; trial.size++)
        for (trial.placement = BLOCK; trial.placement < PLACEMENT_COUNT; trial.placement++)
            for (int pass = 0; pass < 3; pass++) {
                trial.flat = pass == 0;
                try_roots_and_sizes(&trial, *row);
            }
}

ParameterizedTestParameters(algorithms, are_right_on_large_teams)
{
    return distinct_rows();
}

/* Plans that take time in the team's size get fewer ranks. One past a power of two is the worst
 * case of doubling and halving. */
ParameterizedTest(const int *row, algorithms, are_right_on_large_teams)
{
    const struct algorithm *algorithm = algorithm_table[*row];
    enum collective collective = algorithm->collective;
    bool is_dense = collective_is(collective, SPLIT_INPUT | SPLIT_OUTPUT) && !is_rooted(collective);
    int size = is_dense || algorithm->rule.few_peers || algorithm->method == &allreduce_direct ||
                       algorithm->method == &reduce_direct
                   ? 128
                   : 1024;
    const struct trial trials[] = {
        {.size = size, .placement = BLOCK, .spread = 8, .units = 70001},
        {.size = size + 1, .placement = BLOCK, .spread = 1, .units = 400009},
        {.size = size + 11, .placement = BLOCK, .spread = 1, .units = 7, .in_place = SOME_RANKS},
        {.size = size, .placement = UNEVEN, .spread = size / 10, .units = 30011, .seed = 1},
    };

    for (size_t i = 0; i < LENGTH_OF(trials); i++) {
        struct trial trial = trials[i];

        trial.collective = collective;
        trial.root = is_rooted(collective) ? trial.size - 1 - 37 * (int)i : 0;
        trial.unit = 4;
        try_row(trial, *row);
    }
}

Test(algorithms, that_move_every_pair_are_right_on_1024_ranks)
{
    const struct trial trials[] = {
        {ALLGATHER, 1024, .placement = ROUND_ROBIN, .spread = 60, .units = 8},
        {ALLTOALL, 1024, .placement = BLOCK, .spread = 4, .units = 8},
        {REDUCE_SCATTER, 1024, .placement = BLOCK, .spread = 12, .units = 100},
    };

    for (size_t i = 0; i < LENGTH_OF(trials); i++) {
        struct job job;

        job_init(&job, &trials[i]);
        job_check(&job, job_choose(&job, ""), &trials[i]);
        job_release(&job);
    }
}

/* As the executor does it: chosen for the whole call, and built for a segment or less. */
static void try_choice(struct trial trial, const char *setting)
{
    struct job job;

    job_init(&job, &trial);

    const struct algorithm *algorithm = job_choose(&job, setting);
    if (collective_is(trial.collective, REDUCES)) {
        job_release(&job);
        shrink_to_fit(&trial, algorithm);
        trial.units >>= draw(trial.seed, 1004, 3);
        job_init(&job, &trial);
    }
    job_check(&job, algorithm, &trial);
    job_release(&job);
}

Test(algorithms, as_chosen_or_forced_are_right_at_any_size)
{
    struct trial trial = {0};

    for (int nth = 0; nth < 200 * algorithm_rows; nth++) {
        const struct algorithm *row = algorithm_table[nth % algorithm_rows];

        vary(&trial);
        trial.collective = row->collective;
        trial.size = 1 + (int)draw(trial.seed, 1005, 20);
        trial.root = is_rooted(row->collective) ? (int)(trial.seed % (unsigned)trial.size) : 0;
        trial.placement = (enum placement)draw(trial.seed, 1006, PLACEMENT_COUNT);
        trial.units = ((size_t)1 << draw(trial.seed, 1007, 23)) + draw(trial.seed, 1008, 3) - 1;
        trial.flat = draw(trial.seed, 1009, 4) == 0;
        try_choice(trial, draw(trial.seed, 1010, 2) ? row->name : "");
    }
}
