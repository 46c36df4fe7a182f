/* Prints what the model predicts, or fits it to measurements. */
#include "base/basics.h"
#include "compare.h"
#include "measured.h"
#include "script.h"

#include <string.h>

static void print_call(struct setting setting, void *machine)
{
    struct comparison comparison = compare_algorithms(machine, setting);

    printf("%10zu %-36s %12.1f", setting.bytes, comparison.chosen.algorithm,
           comparison.chosen.microseconds);
    if (comparison.best.microseconds < comparison.chosen.microseconds)
        printf("  %.2f times that of %s",
               comparison.chosen.microseconds / comparison.best.microseconds,
               comparison.best.algorithm);
    putchar('\n');
}

static void print_agreement(const struct samples *samples, const struct machine *machine)
{
    struct agreement agreement = samples_compare(samples, machine);

    printf("%d times: half are predicted within a factor of %.2f, and nine in ten within %.2f.\n"
           "Typically they are %.2f times the prediction; apart from that, %.2f and %.2f.\n"
           "The predicted winner takes %.2f times as long as the real one on average, and %.2f at "
           "worst.\n",
           samples->count, agreement.median_error, agreement.ninth_decile_error, agreement.slowness,
           agreement.median_spread, agreement.ninth_decile_spread, agreement.mean_loss,
           agreement.worst_loss);
}

static void check(int count, char **paths, bool fit)
{
    static struct samples samples;
    struct machine machine = machines[VETH];

    for (int index = 0; index < count; index++)
        samples_read(&samples, paths[index]);
    if (fit)
        samples_fit(&samples, &machine);
#define AS_LINE(field, meaning) printf("%-13s %7.3f us  %s\n", #field, machine.field, meaning);
    COSTS(AS_LINE)
#undef AS_LINE
    print_agreement(&samples, &machine);
}

int main(int argc, char **argv)
{
    if (argc > 2 && (strcmp(argv[1], "check") == 0 || strcmp(argv[1], "fit") == 0)) {
        check(argc - 2, argv + 2, strcmp(argv[1], "fit") == 0);
        return EXIT_SUCCESS;
    }
    long nodes = argc == 4 ? strtol(argv[2], NULL, 10) : 0,
         ranks = argc == 4 ? strtol(argv[3], NULL, 10) : 0;

    int kind = 0;

    while (argc == 4 && kind < MACHINE_COUNT && strcmp(argv[1], machines[kind].name) != 0)
        kind++;
    require(
        nodes >= 2 && ranks >= 1 && nodes <= 65536 / ranks && kind < MACHINE_COUNT,
        "usage: simulate veth|ethernet|gigabit|rdma NODES RANKS_PER_NODE, for up to 65536 ranks\n"
        "       simulate check|fit TUNING_FILE...");

    struct machine machine = machines[kind];
    printf("Simulated, not measured: %ld nodes of %ld ranks over %s\n%10s %-36s %12s\n", nodes,
           ranks, machine.name, "bytes", "the table's choice", "us");
    for_each_call((int)nodes, (int)ranks, print_call, &machine);
    return EXIT_SUCCESS;
}
