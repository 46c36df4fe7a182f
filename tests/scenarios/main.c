/* Runs the named scenarios in one MPI job, and prints a line for each. */
#include "oracle.h"
#include "suites.h"

#include "../device/test_memory.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { EXIT_USAGE = 2, EXIT_SKIPPED = 77, MAX_CHOSEN = 256 };

static const char usage[] =
    "usage: scenarios [OPTION]... SUITE_OR_SCENARIO...\n"
    "  --list         print the suites and their scenarios\n"
    "  --devices      print the number of GPUs\n"
    "  --memory KIND  host (default), device, pool, vmm, managed, mixed or tutti\n"
    "  --streams WHEN calls go on a stream: never (default), always or by-chance\n"
    "  --shared N     N percent of the host buffers lie in shared pages (default 0)\n"
    "  --limit KIB    the largest block of a sweep (default 256)\n"
    "  --sample N     run one in N of the calls and rounds; repeats multiply\n"
    "  --rounds N     the length of random sequences and repeats (default 200)\n"
    "  --seconds N    the length of a soak (default 1)\n"
    "  --seed N       other data, alignments and random choices\n"
    "  --choice N     force each collective's algorithm number N, in the scenario that does\n"
    "  --expect TEXT  the path or the error, for the scenarios that ask\n";

_Noreturn static void refuse(const char *what, const char *text)
{
    fprintf(stderr, "scenarios: %s: %s\n%s", what, text, usage);
    exit(EXIT_USAGE);
}

_Noreturn static void list(void)
{
    for (const struct suite *suite = suites; suite->name; suite++)
        for (const struct scenario *scenario = suite->scenarios; scenario->name; scenario++)
            printf("%-12s %s\n", suite->name, scenario->name);
    exit(EXIT_SUCCESS);
}

static unsigned parse_number(const char *text, unsigned least)
{
    char *end;
    unsigned long number = strtoul(text, &end, 10);

    if (end == text || *end || number < least || number > INT32_MAX)
        refuse("not a fit number", text);
    return (unsigned)number;
}

static enum memory_kind parse_memory(const char *text)
{
    for (enum memory_kind kind = MEMORY_HOST; kind < MEMORY_KIND_COUNT; kind++)
        if (strcmp(text, memory_names[kind]) == 0)
            return kind;
    refuse("no such kind of memory", text);
}

static enum streaming parse_streaming(const char *text)
{
    static const char *const names[] = {"never", "always", "by-chance"};

    for (size_t index = 0; index < LENGTH_OF(names); index++)
        if (strcmp(text, names[index]) == 0)
            return (enum streaming)(STREAMS_NEVER + index);
    refuse("no such use of streams", text);
}

static void parse_option(int letter, const char *text)
{
    switch (letter) {
    case 'l':
        list();
    case 'd':
        printf("%d\n", test_memory_device_count());
        exit(EXIT_SUCCESS);
    case 'm':
        job.memory = parse_memory(text);
        break;
    case 'q':
        job.streams = parse_streaming(text);
        break;
    case 'p':
        job.shared_percent = parse_number(text, 0);
        break;
    case 'k':
        job.limit = parse_number(text, 1) * KIB;
        break;
    case 'n':
        job.sample *= parse_number(text, 1);
        break;
    case 'r':
        job.rounds = parse_number(text, 1);
        break;
    case 't':
        job.seconds = parse_number(text, 1);
        break;
    case 'c':
        job.choice = parse_number(text, 0);
        break;
    case 's':
        job.seed = parse_number(text, 0);
        break;
    case 'e':
        job.expected = text;
        break;
    default:
        refuse("bad option", "see above");
    }
}

static void parse_options(int argc, char **argv)
{
    static const struct option options[] = {{"list", no_argument, NULL, 'l'},
                                            {"devices", no_argument, NULL, 'd'},
                                            {"memory", required_argument, NULL, 'm'},
                                            {"limit", required_argument, NULL, 'k'},
                                            {"sample", required_argument, NULL, 'n'},
                                            {"rounds", required_argument, NULL, 'r'},
                                            {"seed", required_argument, NULL, 's'},
                                            {"expect", required_argument, NULL, 'e'},
                                            {"choice", required_argument, NULL, 'c'},
                                            {"seconds", required_argument, NULL, 't'},
                                            {"streams", required_argument, NULL, 'q'},
                                            {"shared", required_argument, NULL, 'p'},
                                            {NULL, 0, NULL, 0}};

    job = (struct job){.memory = MEMORY_HOST,
                       .streams = STREAMS_NEVER,
                       .limit = 256 * KIB,
                       .sample = 1,
                       .rounds = 200,
                       .seconds = 1};
    for (int letter; (letter = getopt_long(argc, argv, "", options, NULL)) != -1;)
        parse_option(letter, optarg);
    job.rounds = (unsigned)max_size(job.rounds / job.sample, 8);
    if (optind == argc)
        refuse("nothing to run", "name a suite or a scenario");
}

static size_t choose(const char *name, const struct scenario **chosen, size_t count)
{
    size_t before = count;

    for (const struct suite *suite = suites; suite->name; suite++)
        for (const struct scenario *scenario = suite->scenarios; scenario->name; scenario++)
            if (strcmp(name, suite->name) == 0 || strcmp(name, scenario->name) == 0) {
                if (count == MAX_CHOSEN)
                    refuse("too many scenarios", name);
                chosen[count++] = scenario;
            }
    if (count == before)
        refuse("no such suite or scenario", name);
    return count;
}

static void join_job(void)
{
    int threads;

    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &threads);
    MPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &job.size);
    if (job.size > MAX_RANKS)
        give_up("the scenarios take %d ranks at most", MAX_RANKS);
    job.reproducible = !on_all_ranks(!setting_is("TUTTI_REPRODUCIBLE", "1"));
    elements_create();
    operations_create();
}

int main(int argc, char **argv)
{
    const struct scenario *chosen[MAX_CHOSEN];
    size_t count = 0;
    int verdicts[FAILED + 1] = {0};

    parse_options(argc, argv);
    for (int i = optind; i < argc; i++)
        count = choose(argv[i], chosen, count);
    join_job();
    for (size_t i = 0; i < count; i++)
        verdicts[run_scenario(chosen[i])]++;
    operations_release();
    elements_release();
    if (speaks())
        printf("scenarios: %d passed, %d skipped, %d failed\n", verdicts[PASSED], verdicts[SKIPPED],
               verdicts[FAILED]);
    fflush(stdout);

    int status = verdicts[FAILED] ? EXIT_FAILURE : verdicts[PASSED] ? EXIT_SUCCESS : EXIT_SKIPPED;
    if (!job_is_whole()) {
        meet();
        _exit(status);
    }
    MPI_Finalize();
    return status;
}
