/* Tests the grouping of ranks by node, the names of algorithms, and which algorithm each call
 * gets. */
#include "plan/table.h"
#include "trial.h"
#include "tutti_private.h"

#include <criterion/criterion.h>
#include <string.h>

Test(team, numbers_nodes_by_their_lowest_ranks)
{
    const int node_ids[] = {7, 2, 7, 0, 2, 7};
    struct team team;

    cr_assert_eq(team_init(&team, 6, 4, node_ids, 8), TUTTI_OK);
    cr_assert(team.nodes == 3 && team.smallest_node == 1 && team.largest_node == 3);
    cr_assert(!team.in_blocks && !team.aligned);
    cr_assert_arr_eq(team.node_of, ((int[]){0, 1, 0, 2, 1, 0}), 6 * sizeof(int));
    cr_assert_arr_eq(team.local_of, ((int[]){0, 0, 1, 0, 1, 2}), 6 * sizeof(int));
    cr_assert_arr_eq(team.by_node, ((int[]){0, 2, 5, 1, 4, 3}), 6 * sizeof(int));
    cr_assert_arr_eq(team.node_start, ((int[]){0, 3, 5, 6}), 4 * sizeof(int));
    team_release(&team);
}

Test(team, refuses_a_node_id_out_of_range)
{
    struct team team;

    cr_assert_eq(team_init(&team, 2, 0, (int[]){0, 2}, 2), TUTTI_ERR_INVALID);
    cr_assert(strstr(tutti_last_error(), "rank 1"));
    team_release(&team);
}

/* Every way to cut up to 9 ranks into blocks. The verifier says whether the two trees are one. */
Test(team, is_aligned_exactly_when_the_two_orders_agree)
{
    for (int size = 1; size <= 9; size++)
        for (int cuts = 0; cuts < 1 << (size - 1); cuts++) {
            struct trial trial = {ALLREDUCE, size, .spread = 1, .units = 1};
            int node_ids[9];
            struct job job;

            for (int rank = 0; rank < size; rank++)
                node_ids[rank] = __builtin_popcount((unsigned)cuts & ((1U << rank) - 1));
            job_init(&job, &trial);
            team_release(&job.team);
            cr_assert_eq(team_init(&job.team, size, 0, node_ids, size), TUTTI_OK);
            job_check(&job, job_choose(&job, ""), &trial);
            for (int rank = 0; rank < size; rank++)
                job.shapes[rank].rank_order = true;
            cr_assert_eq(verify(&job), job.team.aligned ? FAULT_NONE : FAULT_ORDER);
            cr_assert_eq(job_choose(&job, "")->flat, !job.team.aligned);
            job_release(&job);
        }
}

Test(names, are_listed_once_and_force_their_own_collective)
{
    bool covered[COLLECTIVE_COUNT] = {false};

    for (int i = 0; tutti_private_algorithm(i); i++) {
        const char *name = tutti_private_algorithm(i);
        struct forced_algorithms forced;

        for (int earlier = 0; earlier < i; earlier++)
            cr_assert_str_neq(tutti_private_algorithm(earlier), name);
        cr_assert_eq(algorithms_parse(name, &forced), TUTTI_OK);
        for (enum collective id = 0; id < COLLECTIVE_COUNT; id++) {
            size_t length = strlen(collective_name(id));
            bool is_own = strncmp(name, collective_name(id), length) == 0 && name[length] == ':';

            cr_assert_eq(forced.of[id] != NULL, is_own, "%s", name);
            covered[id] |= is_own;
        }
    }
    for (enum collective id = 0; id < COLLECTIVE_COUNT; id++)
        cr_assert(covered[id], "%s has no algorithm", collective_name(id));
    cr_assert_null(tutti_private_algorithm(-1));
}

Test(names, ignore_case_spaces_and_empty_entries)
{
    struct forced_algorithms forced;

    cr_assert_eq(algorithms_parse(" AllReduce : DIRECT ,,\talltoall:bruck, ", &forced), TUTTI_OK);
    cr_assert_str_eq(algorithm_name(forced.of[ALLREDUCE]), "allreduce:direct");
    cr_assert_str_eq(algorithm_name(forced.of[ALLTOALL]), "alltoall:bruck");
    cr_assert_eq(algorithms_parse(NULL, &forced), TUTTI_OK);
    cr_assert_null(forced.of[ALLREDUCE]);
}

Test(names, that_are_wrong_get_their_collectives_good_ones)
{
    struct forced_algorithms forced = {0};

    cr_assert_eq(algorithms_parse("reduce:direct,allgather:ring", &forced), TUTTI_ERR_INVALID);
    cr_assert_str_eq(tutti_last_error(), "tutti: TUTTI_ALGORITHM: \"allgather:ring\" is not an "
                                         "algorithm; use one of allgather:full_exchange, "
                                         "allgather:bruck, allgather:direct");
    cr_assert_null(forced.of[REDUCE]);
}

Test(names, of_no_collective_are_told_where_the_good_ones_are)
{
    char text[300] = {0};
    struct forced_algorithms forced;

    memset(text, 'x', sizeof text - 1);
    cr_assert_eq(algorithms_parse(text, &forced), TUTTI_ERR_INVALID);
    cr_assert(strstr(tutti_last_error(), "tutti-info lists them"), "%s", tutti_last_error());
}

Test(names, may_not_contradict_each_other)
{
    struct forced_algorithms forced;

    cr_assert_eq(algorithms_parse("gather:direct,gather:direct", &forced), TUTTI_OK);
    cr_assert_eq(algorithms_parse("gather:direct,gather:knomial", &forced), TUTTI_ERR_INVALID);
    cr_assert(strstr(tutti_last_error(), "both gather:direct and gather:knomial"));
}

static const struct algorithm *chosen(struct trial trial, const char *setting)
{
    struct job job;

    job_init(&job, &trial);

    const struct algorithm *algorithm = job_choose(&job, setting);
    job_release(&job);
    return algorithm;
}

Test(choice, takes_a_forced_algorithm)
{
    for (int row = 0; row < algorithm_rows; row++) {
        const struct algorithm *forced = algorithm_table[row];
        struct trial trial = {forced->collective, 6, .spread = 2, .units = 100};

        cr_assert_str_eq(chosen(trial, forced->name)->name, forced->name);
        cr_assert_not(chosen(trial, forced->name)->flat);
        trial.spread = 6;
        cr_assert(chosen(trial, forced->name)->flat, "one node has only its ranks to run it on");
    }
}

Test(choice, passes_over_a_forced_algorithm_that_would_stage_too_much)
{
    struct trial trial = {ALLGATHER, 4, .spread = 2, .units = MIB - 1};

    cr_assert_str_eq(chosen(trial, "allgather:bruck")->name, "allgather:bruck");
    trial.units++;
    cr_assert_str_eq(chosen(trial, "allgather:bruck")->name, "allgather:direct");
}

Test(choice, reaches_every_row_unforced)
{
    static const int sizes[] = {2, 3, 4, 6, 16, 64};

    for (int row = 0; row < algorithm_rows; row++) {
        bool reached = false;

        for (size_t i = 0; i < LENGTH_OF(sizes); i++)
            for (int spread = 1; spread <= 8; spread *= 2)
                for (size_t units = 1; units < 64 * MIB && !reached; units *= 2) {
                    struct trial trial = {algorithm_table[row]->collective, sizes[i] * spread,
                                          .spread = spread, .units = units};

                    reached = chosen(trial, "") == algorithm_table[row];
                    trial.machine = RDMA_MACHINE;
                    reached |= chosen(trial, "") == algorithm_table[row];
                }
        cr_expect(reached, "row %d, %s, is never chosen", row, algorithm_table[row]->name);
    }
}

Test(scale, follows_the_link_and_the_caches)
{
    cr_expect_eq(scale_of(true, 0, CACHE).message_bytes, MESSAGE);
    cr_expect_eq(scale_of(true, 10000, CACHE).message_bytes, MESSAGE);
    cr_expect_eq(scale_of(true, 1000, CACHE).message_bytes, 4 * KIB);
    cr_expect_eq(scale_of(true, 400000, CACHE).message_bytes, 64 * KIB, "a core is the limit");
    cr_expect_eq(scale_of(true, 0, 4608 * KIB).cache_bytes, 4 * MIB);
    cr_expect_eq(scale_of(true, 0, 0).cache_bytes, 2 * MIB);
    cr_expect_eq(scale_of(true, 0, 400 * MIB).cache_bytes, CACHE);
}

Test(choice, saves_bytes_sooner_on_a_slow_link)
{
    struct trial trial = {ALLREDUCE, 16, .spread = 4, .units = 16 * KIB};

    cr_expect_str_eq(chosen(trial, "")->name, "allreduce:recursive_doubling");
    trial.machine = SMALL_MACHINE;
    cr_expect_str_eq(chosen(trial, "")->name, "allreduce:direct");
}

Test(choice, keeps_a_limit_that_a_small_unit_takes_below_a_byte)
{
    struct trial trial = {ALLTOALL, 8, .spread = 1, .units = 64 * KIB, .machine = LEAST_UNITS};

    cr_expect_str_eq(chosen(trial, "")->name, "alltoall:pairwise");
}

Test(choice, cuts_smaller_segments_for_smaller_caches)
{
    struct trial trial = {ALLREDUCE, 16, .spread = 4, .units = 4 * MIB};

    for (trial.machine = USUAL_MACHINE; trial.machine <= SMALL_MACHINE; trial.machine++) {
        struct job job;

        job_init(&job, &trial);
        cr_expect_eq(algorithm_segment(job_choose(&job, ""), &job.team, job.shapes, 0),
                     trial.machine == USUAL_MACHINE ? MIB : 256 * KIB);
        job_release(&job);
    }
}

Test(building, names_a_rank_whose_own_block_has_two_sizes)
{
    struct trial trial = {ALLTOALL, 2, .spread = 1, .units = 8};
    struct job job;

    job_init(&job, &trial);
    job.shapes->output.each = 4;
    cr_assert_eq(plan_build(job.plans, chosen(trial, "alltoall:pairwise"), &job.team, job.shapes),
                 TUTTI_ERR_MISMATCH);
    cr_assert(strstr(tutti_last_error(), "rank 0 sends itself 8 B but expects 4 B"));
    job_release(&job);
}
