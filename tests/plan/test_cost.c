/* Tests what the chosen plans cost, counted in steps, messages and bytes. */
#include "trial.h"

#include <criterion/criterion.h>
#include <string.h>

/* Of the ranks at both ends and around the middle, where trees are widest. */
static int most_steps(struct trial trial)
{
    const int middle = trial.size / 2;
    const int ranks[] = {0, trial.spread, middle - 1, middle, trial.size - 2, trial.size - 1};
    struct job job;
    size_t most = 0;

    job_init(&job, &trial);

    const struct algorithm *algorithm = algorithm_choose(&job.team, job.shapes, NULL, trial.flat);
    for (size_t i = 0; i < LENGTH_OF(ranks); i++) {
        job.team.rank = ranks[i];
        cr_assert_eq(plan_build(job.plans, algorithm, &job.team, job.shapes), TUTTI_OK);
        most = max_size(most, (size_t)job.plans->step_count);
    }
    job_release(&job);
    return (int)most;
}

/* From 2^6 nodes to 2^13, a logarithm little more than doubles, and anything linear grows 128-fold.
 */
Test(cost, in_steps_grows_with_the_logarithm_of_the_nodes)
{
    static const enum collective collectives[] = {BARRIER, BROADCAST, ALLREDUCE, REDUCE, SCAN};

    for (size_t i = 0; i < LENGTH_OF(collectives); i++)
        for (int variant = 0; variant < 8; variant++) {
            int extra_rank = variant & 1;
            struct trial trial = {collectives[i], 512 + extra_rank, .spread = 8,
                                  .units = variant & 2 ? MIB : 1, .flat = variant & 4};
            int few = most_steps(trial);

            trial.size = 65536 + extra_rank;

            int many = most_steps(trial);
            cr_expect(few < many && many <= 3 * few, "%s, variant %d: %d steps, then %d",
                      collective_name(collectives[i]), variant, few, many);
        }
}

struct traffic {
    size_t messages, bytes;
    size_t within_nodes; /* messages */
};

static struct traffic traffic_of(struct trial trial)
{
    struct traffic traffic = {0};
    struct job job;

    job_init(&job, &trial);
    job_build(&job, job_choose(&job, ""));
    for (int rank = 0; rank < trial.size; rank++)
        for (int i = 0; i < job.plans[rank].step_count; i++) {
            const struct step *step = &job.plans[rank].steps[i];

            if (step->kind != STEP_SEND)
                continue;
            traffic.messages++;
            traffic.bytes += step->from.bytes;
            traffic.within_nodes += job.team.node_of[step->peer] == job.team.node_of[rank];
        }
    job_release(&job);
    return traffic;
}

/* Counts the traffic on four nodes of four ranks, placed round-robin. */
static struct traffic traffic_on_16(enum collective collective, size_t units)
{
    return traffic_of((struct trial){collective, 16, 5, ROUND_ROBIN, .spread = 4, .units = units});
}

Test(cost, of_small_calls_is_counted_in_nodes_and_not_ranks)
{
    static const size_t messages[COLLECTIVE_COUNT] = {
        [BARRIER] = 12,   [BROADCAST] = 3,   [ALLREDUCE] = 12, [REDUCE] = 3,  [REDUCE_SCATTER] = 12,
        [ALLGATHER] = 12, [ALLGATHERV] = 12, [GATHER] = 3,     [SCATTER] = 3, [ALLTOALL] = 12,
    };

    for (enum collective id = 0; id < COLLECTIVE_COUNT; id++)
        if (messages[id])
            cr_expect_eq(traffic_on_16(id, 2).messages, messages[id], "%s", collective_name(id));
}

Test(cost, of_large_calls_is_the_fewest_bytes_between_nodes)
{
    cr_expect_eq(traffic_on_16(BROADCAST, MIB).bytes, 3 * MIB);
    cr_expect_eq(traffic_on_16(REDUCE, MIB / 16).bytes, 3 * MIB / 4);
    /* A quarter more, so that the root's node receives less. */
    cr_expect_eq(traffic_on_16(REDUCE, MIB / 4).bytes, 15 * MIB / 4);
    cr_expect_eq(traffic_on_16(ALLREDUCE, MIB / 4).bytes, 2 * 3 * MIB);
    cr_expect_eq(traffic_on_16(REDUCE_SCATTER, MIB / 4 / 16).bytes, 3 * MIB);
    cr_expect_eq(traffic_on_16(ALLGATHER, MIB).bytes, 16 * 3 * MIB);
    cr_expect_eq(traffic_on_16(ALLTOALL, MIB).bytes, 16 * 12 * MIB);
}

Test(cost, includes_no_message_within_a_node)
{
    for (enum collective id = 0; id < COLLECTIVE_COUNT; id++)
        for (size_t units = 1; units <= MIB; units *= 32) {
            struct trial trial = {id, 16, 5, BLOCK, .spread = 4, .units = units};

            cr_expect_eq(traffic_of(trial).within_nodes, 0, "%s", collective_name(id));
        }
}

Test(cost, of_private_sizes_is_one_aggregate_for_each_node_even_if_it_is_empty)
{
    for (size_t units = 0; units <= KIB; units += KIB) {
        cr_expect_eq(traffic_on_16(GATHERV, units).messages, 3);
        cr_expect_eq(traffic_on_16(SCATTERV, units).messages, 3);
        cr_expect_eq(traffic_on_16(ALLTOALLV, units).messages, 16 * 3);
    }
}

Test(cost, of_building_again_is_no_memory)
{
    for (enum collective id = 0; id < COLLECTIVE_COUNT; id++) {
        struct trial trial = {id, 33, .spread = 4, .units = 10000};
        struct job job;

        job_init(&job, &trial);
        job_build(&job, job_choose(&job, ""));

        struct plan first = job.plans[0];
        job_check(&job, job.algorithm, &trial);
        cr_expect(first.steps == job.plans->steps && first.regions == job.plans->regions &&
                  first.workspace == job.plans->workspace &&
                  first.step_capacity == job.plans->step_capacity &&
                  first.region_capacity == job.plans->region_capacity);
        job_release(&job);
    }
}
