/* tutti-info prints what was built, what this machine has, and every setting. Only --check starts
 * MPI. */
#include "check.h"
#include "mpi_version.h"
#include "pmpi/choices.h"
#include "tutti_private.h"

#include <limits.h>

enum { WIDTH = 80 };

static const char usage[] =
    "usage: tutti-info [OPTION]\n"
    "Prints versions, what was built and what this machine has, and every setting.\n\n"
    "  --check       under mpirun: test the site, and show its nodes, the paths that\n"
    "                collectives take, and what holds speed back\n"
    "  --algorithms  only the rules that choose an algorithm between nodes\n"
    "  --version     only Tutti's version\n"
    "  --markdown    only the settings, as the manual's table\n"
    "  --help        this text\n";

static void print_algorithms(void)
{
    int column = WIDTH;

    fputs("\nAlgorithms, for TUTTI_ALGORITHM:", stdout);
    for (int index = 0; tutti_private_algorithm(index); index++) {
        const char *name = tutti_private_algorithm(index);

        if (column + strlen(name) >= WIDTH)
            column = printf("\n ") - 1;
        column += printf(" %s", name);
    }
    putchar('\n');
}

static tutti_status print_everything(void)
{
    printf("Tutti %s\nMPI: %s\n", tutti_version(), mpi_version());
    tutti_private_print_features(stdout);
    print_algorithms();
    puts("\nSettings:");
    fflush(stdout);

    tutti_status status = tutti_private_print_settings(stdout, false);
    return status == TUTTI_OK ? tutti_private_check_settings(stdout) : status;
}

static tutti_status check_interposer_settings(void)
{
    char disable[PATH_MAX], report[PATH_MAX];
    struct choices choices;

    return choices_parse(tutti_private_own_setting("TUTTI_DISABLE", disable, sizeof disable),
                         tutti_private_own_setting("TUTTI_REPORT", report, sizeof report),
                         &choices);
}

int main(int argc, char **argv)
{
    const char *option = argc == 2 ? argv[1] : "";
    tutti_status status = TUTTI_OK;

    if (argc == 1) {
        if ((status = check_interposer_settings()) == TUTTI_OK)
            status = print_everything();
    } else if (strcmp(option, "--check") == 0) {
        check_site();
    } else if (strcmp(option, "--algorithms") == 0) {
        tutti_private_print_rules(stdout);
    } else if (strcmp(option, "--version") == 0) {
        puts(tutti_version());
    } else if (strcmp(option, "--markdown") == 0) {
        status = tutti_private_print_settings(stdout, true);
    } else if (strcmp(option, "--help") == 0 || strcmp(option, "-h") == 0) {
        fputs(usage, stdout);
    } else {
        fprintf(stderr, "tutti: '%s' is not expected here\n%s", argv[argc - 1], usage);
        return 2;
    }
    if (status != TUTTI_OK) {
        fprintf(stderr, "%s\n", tutti_last_error());
        return 1;
    }
    if (fflush(stdout) != 0 || ferror(stdout)) {
        perror("tutti: cannot write the output");
        return 1;
    }
    return 0;
}
