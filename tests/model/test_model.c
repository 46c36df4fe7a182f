/* Tests the model against simple calculations and against measurements, and the table of algorithms
 * against the model. */
#include "base/basics.h"
#include "compare.h"
#include "measured.h"

#include <criterion/criterion.h>
#include <stdio.h>

Test(model, charges_a_latency_for_each_round)
{
    const struct machine machine = {.eager_bytes = MIB, .latency = 10};
    struct setting setting = {ALLREDUCE, 64, 4, 16, .algorithm = "allreduce:recursive_doubling"};

    cr_expect_float_eq(predict(&machine, &setting).microseconds, 60, 0.01);
    setting.algorithm = "allreduce:full_exchange";
    cr_expect_float_eq(predict(&machine, &setting).microseconds, 10, 0.01);
}

/* Each of a node's four ranks sends a MiB to each of twelve others. */
Test(model, shares_a_link_among_a_nodes_ranks)
{
    const struct machine machine = {.eager_bytes = MIB, .wire_rate = 1};
    struct setting setting = {ALLTOALL, 4, 4, MIB, "alltoall:pairwise", .mirrored = true};

    cr_expect_float_eq(predict(&machine, &setting).microseconds, 48 * 1024, 1);
    setting.mirrored = false;
    cr_expect_geq(predict(&machine, &setting).microseconds, 48 * 1024);
}

Test(model, agrees_with_the_measured_runs)
{
    static struct samples samples;

    samples_read(&samples, MEASURED "/4x4.txt");
    samples_read(&samples, MEASURED "/4x4-8M.txt");
    cr_assert_gt(samples.count, 150);

    struct agreement agreement = samples_compare(&samples, &machines[VETH]);
    cr_expect_lt(agreement.median_error, 1.3);
    cr_expect_lt(agreement.ninth_decile_error, 2);
    cr_expect_lt(agreement.mean_loss, 1.15);
}

/* The host was up to twice as slow in some of these as in the runs that gave the costs. */
Test(model, ranks_the_algorithms_on_shapes_that_it_was_not_fitted_to)
{
    static const char *const shapes[] = {"2x8", "3x4", "8x2", "16x1"};
    static struct samples samples;
    char path[sizeof MEASURED + 32];

    for (size_t i = 0; i < LENGTH_OF(shapes); i++) {
        samples.count = 0;
        for (int blocks = 0; blocks < 2; blocks++) {
            snprintf(path, sizeof path, "%s/%s%s.txt", MEASURED, shapes[i],
                     blocks ? "-blocks" : "");
            samples_read(&samples, path);
        }
        cr_assert_gt(samples.count, 100);

        struct agreement agreement = samples_compare(&samples, &machines[VETH]);
        cr_expect_lt(agreement.median_spread, 1.3, "%s", shapes[i]);
        cr_expect_lt(agreement.mean_loss, 1.15, "%s", shapes[i]);
    }
}

static void expect_a_fair_choice(struct setting setting, void *context)
{
    const struct machine *machine = context;
    struct comparison comparison = compare_algorithms(machine, setting);

    cr_expect_lt(comparison.chosen.microseconds, 2 * comparison.best.microseconds,
                 "%s for %zu B on %d nodes over %s, where %s is faster",
                 comparison.chosen.algorithm, setting.bytes, setting.nodes, machine->name,
                 comparison.best.algorithm);
}

Test(table, chooses_within_twice_the_best_modelled_time)
{
    for (int kind = 0; kind < MACHINE_COUNT; kind++) {
        struct machine machine = machines[kind];

        for_each_call(4, 4, expect_a_fair_choice, &machine);
        for_each_call(16, 8, expect_a_fair_choice, &machine);
    }
}
