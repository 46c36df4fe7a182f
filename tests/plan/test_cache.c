/* Tests the executor's cache of plans: when it builds a new one, and what it keeps. */
#include "exec/plan_cache.h"
#include "trial.h"

#include <criterion/criterion.h>

static struct plan_cache cache;

static void release_cache(void)
{
    plan_cache_release(&cache);
}

TestSuite(cache, .fini = release_cache);

/* Building resets the mark that the last use has left. */
static bool is_built(const struct algorithm *algorithm, const struct team *team,
                     const struct shape *shape)
{
    struct cached_plan *entry = NULL;

    cr_assert_eq(plan_cache_take(&cache, algorithm, team, shape, &entry), TUTTI_OK);
    bool built = entry->plan.scratch_bytes != SIZE_MAX;
    entry->plan.scratch_bytes = SIZE_MAX;
    plan_cache_give(entry);
    return built;
}

Test(cache, tells_calls_apart_by_all_that_a_plan_depends_on)
{
    size_t input[] = {4, 4, 4, 4}, output[] = {4, 4, 4, 4},
           node_counts[] = {4, 4, 4, 4, 4, 4, 4, 4};
    struct shape shape = {ALLTOALLV,
                          .unit = 1,
                          .input.list = input,
                          .output.list = output,
                          .node_counts = node_counts,
                          .node_counts_length = 8};
    size_t *const sizes[] = {&input[3],   &output[3],        &node_counts[6],
                             &shape.unit, &shape.input.each, &shape.output.each};
    bool *const flags[] = {&shape.in_place, &shape.rank_order};
    struct team team;

    team_place(&team, &(struct trial){.size = 4, .spread = 2});
    const struct algorithm *algorithm = algorithm_choose(&team, &shape, NULL, false);
    cr_expect(is_built(algorithm, &team, &shape) && !is_built(algorithm, &team, &shape));
    for (size_t i = 0; i < LENGTH_OF(sizes); i++) {
        ++*sizes[i];
        cr_expect(is_built(algorithm, &team, &shape), "size %zu", i);
    }
    for (size_t i = 0; i < LENGTH_OF(flags); i++) {
        *flags[i] = true;
        cr_expect(is_built(algorithm, &team, &shape), "flag %zu", i);
    }
    shape.root++;
    cr_expect(is_built(algorithm, &team, &shape) && !is_built(algorithm, &team, &shape));
    plan_cache_forget(&cache);
    cr_expect(is_built(algorithm, &team, &shape));
    cr_expect(is_built(algorithm_choose(&team, &shape, NULL, true), &team, &shape));
    team_release(&team);
}

Test(cache, holds_little_on_65536_ranks_and_keeps_its_short_plans)
{
    struct shape barrier = {BARRIER, .unit = 1};
    struct team team;
    size_t held = 0;

    team_place(&team, &(struct trial){.size = 65536, .spread = 32});
    const struct algorithm *algorithm = algorithm_choose(&team, &barrier, NULL, false);
    cr_expect(is_built(algorithm, &team, &barrier));
    for (size_t bytes = 64 * KIB; bytes < 64 * KIB + 2 * CACHED_PLANS; bytes++) {
        struct shape shape = {ALLTOALL, .unit = 1, .input.each = bytes, .output.each = bytes};

        cr_expect(is_built(algorithm_choose(&team, &shape, NULL, false), &team, &shape));
    }
    for (int index = 0; index < CACHED_PLANS; index++)
        held += (size_t)cache.entries[index].plan.step_capacity * sizeof(struct step);
    cr_expect_leq(held, 4 * MIB, "it holds %zu B", held);
    cr_expect_not(is_built(algorithm, &team, &barrier));
    team_release(&team);
}
