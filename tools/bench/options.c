/* Parses and checks tutti-bench's command line. */
#include "options.h"

#include "base/basics.h"
#include "base/setting_value.h"
#include "call.h"
#include "problem.h"

#include <getopt.h>
#include <math.h>
#include <string.h>
#include <strings.h>

enum {
    NO_METHOD = -1,
    METHOD_OPTION = 256,
    MEMORY = 512,
    NO_MPI,
    UNEVEN,
    IN_PLACE,
    STRIDED,
    OFFSETS,
    TUNE,
    CSV
};

void options_print_help(FILE *out)
{
    fputs(
        "usage: mpirun -n RANKS tutti-bench [OPTION]...\n"
        "Times Tutti beside the MPI underneath, and checks the results of both.\n\n"
        "  -c, --collectives LIST  MPI names in lower case, or all\n"
        "                          (default: allreduce,bcast,alltoall,barrier)\n"
        "  -s, --sizes LIST        bytes, or ranges FROM:TO[:FACTOR], such as 8,1K:256M:2\n"
        "                          (default: 16:16M:4; to 1M where each rank has a block)\n"
        "  -t, --type TYPE         float32 (default), float64, int32, int64 or uint8\n"
        "      --memory KIND       host (malloc; default), alloc-mem (MPI_Alloc_mem) or device\n"
        "      --offsets LIST      start each buffer at each of these bytes of a page in turn\n"
        "      --in-place          use MPI_IN_PLACE\n"
        "      --strided ROW:PITCH broadcast rows of ROW bytes that start PITCH apart\n"
        "      --one-by-one        time each call alone, on fresh input (default on the host)\n"
        "      --back-to-back      time a loop of calls (default on a device)\n"
        "      --write-read        time a loop that writes the input, calls, and reads the output\n"
        "      --step              time a loop with a device operation before each call\n"
        "      --overlap           time nonblocking calls, and how much computation hides\n"
        "      --uneven TIME       delay each rank by up to TIME, such as 50us, before a call\n"
        "  -b, --budget TIME       the time to spend on each size (default: 400ms)\n"
        "      --no-mpi            time Tutti alone\n"
        "      --csv               print CSV instead of a table\n"
        "      --tune[=FILE]       find the fastest algorithms, and write them to FILE\n"
        "                          (default: tutti-tuning.txt) for TUTTI_TUNING\n"
        "  -h, --help              print this text\n\n"
        "The status is 1 if a result of Tutti's is wrong or nothing could be measured, and 2\n"
        "for a bad option.\n",
        out);
}

const char *method_name(enum timing_method method)
{
    static const char *const names[] = {"one-by-one", "back-to-back", "step", "overlap",
                                        "write-read"};

    return names[method];
}

const char *memory_name(const struct options *options)
{
    if (options->on_device)
        return "device";
    return options->from_mpi ? "alloc-mem" : "host";
}

static bool add_collective(struct options *options, char *name)
{
    bool known = false;

    for (enum collective collective = 0; collective < COLLECTIVE_TABLE_ROWS; collective++) {
        int place = 0;

        if (collective_is_exchange(collective))
            continue;
        if (strcasecmp(name, "all") != 0 && strcasecmp(name, mpi_name(collective)) != 0 &&
            !(collective == BROADCAST && strcasecmp(name, "broadcast") == 0))
            continue;
        known = true;
        while (place < options->collective_count && options->collectives[place] != collective)
            place++;
        options->collectives[place] = collective;
        options->collective_count += place == options->collective_count;
    }
    return known || refuse("--collectives: '%s' is not a blocking collective; give names such as "
                           "allreduce, bcast or reduce_scatter_block, or all",
                           name);
}

static bool parse_size(const char *text, uint64_t *bytes)
{
    return (parse_bytes(text, bytes) && *bytes > 0) ||
           refuse("--sizes: '%s' is not a size above zero, such as 16, 64K or 256M", text);
}

static bool add_sizes(struct options *options, char *range)
{
    const char *from = strsep(&range, ":"), *to = range ? strsep(&range, ":") : from;
    uint64_t size, last, factor = 4;

    if (!parse_size(from, &size) || !parse_size(to, &last))
        return false;
    if (range && (!parse_bytes(range, &factor) || factor < 2))
        return refuse("--sizes: the factor '%s' is not a number from 2 up", range);
    if (size > last)
        return refuse("--sizes: the range %s:%s runs backwards", from, to);
    do {
        if (options->size_count == MOST_SIZES)
            return refuse("--sizes: give %d sizes at most", MOST_SIZES);
        options->sizes[options->size_count++] = size;
    } while (!__builtin_mul_overflow(size, factor, &size) && size <= last);
    return true;
}

static bool add_offset(struct options *options, char *text)
{
    uint64_t offset = 0;

    if (!parse_bytes(text, &offset) || offset >= PAGE)
        return refuse("--offsets: '%s' is not a number of bytes from 0 to %d", text, PAGE - 1);
    if (options->offset_count == MOST_OFFSETS)
        return refuse("--offsets: give %d offsets at most", MOST_OFFSETS);
    options->offsets[options->offset_count++] = offset;
    return true;
}

static bool add_each(struct options *options, char *list, bool (*add)(struct options *, char *))
{
    while (list) {
        char *item = strsep(&list, ",");

        if (!add(options, item + strspn(item, " ")))
            return false;
    }
    return true;
}

static bool parse_time(const char *option, const char *text, double *seconds)
{
    union setting_value value;

    if (kind_DURATION.parse(text, &value) != TUTTI_OK || isinf(value.duration))
        return refuse("%s: '%s' is not a time above zero, such as 50us, 200ms or 2s", option, text);
    *seconds = value.duration;
    return true;
}

static bool parse_strided(struct options *options, char *text)
{
    const char *first = strsep(&text, ":");
    uint64_t row = 0, pitch = 0;

    if (!text || !parse_bytes(first, &row) || !parse_bytes(text, &pitch) || row == 0 ||
        pitch < row || pitch > KIB * MIB)
        return refuse(
            "--strided: write ROW:PITCH, such as 64:128, with a pitch from the row's size to 1G");
    options->row = row;
    options->pitch = pitch;
    return true;
}

static bool check_strided(const struct options *options)
{
    if (options->collective_count != 1 || options->collectives[0] != BROADCAST)
        return refuse("--strided needs --collectives bcast");
    if (options->row % options->element->bytes != 0)
        return refuse("--strided: a row of %zu bytes is not a whole number of %s", options->row,
                      options->element->name);
    for (int i = 0; i < options->size_count; i++)
        if (options->sizes[i] % options->row != 0)
            return refuse("--sizes: %zu bytes are not a whole number of rows", options->sizes[i]);
    return true;
}

static bool check_offsets(const struct options *options)
{
    if (options->on_device || options->row > 0 || options->tune)
        return refuse("--offsets cannot go with --memory device, --strided or --tune");
    for (int i = 0; i < options->offset_count; i++)
        if (options->offsets[i] % options->element->bytes != 0)
            return refuse("--offsets: %zu is not aligned for %s", options->offsets[i],
                          options->element->name);
    return true;
}

static bool take_option(struct options *options, int option, char *value, int *method)
{
    switch (option) {
    case 'c':
        return add_each(options, value, add_collective);
    case 's':
        return add_each(options, value, add_sizes);
    case 't':
        options->element = element_named(value);
        return options->element ||
               refuse("--type: '%s' is not float32, float64, int32, int64 or uint8", value);
    case 'b':
        return parse_time("--budget", value, &options->budget);
    case UNEVEN:
        return parse_time("--uneven", value, &options->uneven);
    case MEMORY:
        options->on_device = strcasecmp(value, "device") == 0;
        options->from_mpi = strcasecmp(value, "alloc-mem") == 0;
        return strcasecmp(value, memory_name(options)) == 0 ||
               refuse("--memory: '%s' is not host, alloc-mem or device", value);
    case OFFSETS:
        return add_each(options, value, add_offset);
    case IN_PLACE:
        return options->in_place = true;
    case STRIDED:
        return parse_strided(options, value);
    case NO_MPI:
        return options->skip_mpi = true;
    case TUNE:
        options->tune = value ? value : "tutti-tuning.txt";
        return options->tune[0] || refuse("--tune: the file's name is empty");
    case CSV:
        return options->csv = true;
    case 'h':
        return options->help = true;
    default:
        if (*method != NO_METHOD && *method != option - METHOD_OPTION)
            return refuse("give only one of --one-by-one, --back-to-back, --write-read, --step "
                          "and --overlap");
        *method = option - METHOD_OPTION;
        return true;
    }
}

static bool fill_in_defaults(struct options *options, int method)
{
    char collectives[] = "allreduce,bcast,alltoall,barrier", sizes[] = "16:16M";
    char tunable[] =
        "allreduce,bcast,reduce,reduce_scatter_block,allgather,gather,scatter,alltoall,barrier";

    if (options->tune && (options->on_device || options->csv || method == OVERLAP))
        return refuse("--tune times blocking calls on host memory, and prints no table");
    if (options->budget == 0)
        options->budget = options->tune ? 0.05 : 0.4;
    if (options->collective_count == 0)
        add_each(options, options->tune ? tunable : collectives, add_collective);
    if (options->size_count == 0) {
        add_sizes(options, sizes);
        options->block_limit = MIB;
    }
    if (method == NO_METHOD)
        method = options->on_device && options->uneven == 0 ? BACK_TO_BACK : ONE_BY_ONE;
    options->method = method;

    if (method == STEP && !options->on_device)
        return refuse("--step needs --memory device");
    if (method != ONE_BY_ONE && options->uneven > 0)
        return refuse("--uneven times calls one by one, so it cannot go with --%s",
                      method_name(method));
    for (int i = 0; i < options->size_count; i++)
        if (options->sizes[i] % options->element->bytes != 0)
            return refuse("--sizes: %zu bytes are not a whole number of %s", options->sizes[i],
                          options->element->name);
    return (options->offset_count == 0 || check_offsets(options)) &&
           (options->row == 0 || check_strided(options));
}

bool options_parse(struct options *options, int argc, char **argv)
{
    static const struct option known[] = {
        {"collectives", required_argument, NULL, 'c'},
        {"sizes", required_argument, NULL, 's'},
        {"type", required_argument, NULL, 't'},
        {"budget", required_argument, NULL, 'b'},
        {"memory", required_argument, NULL, MEMORY},
        {"uneven", required_argument, NULL, UNEVEN},
        {"in-place", no_argument, NULL, IN_PLACE},
        {"strided", required_argument, NULL, STRIDED},
        {"offsets", required_argument, NULL, OFFSETS},
        {"one-by-one", no_argument, NULL, METHOD_OPTION + ONE_BY_ONE},
        {"back-to-back", no_argument, NULL, METHOD_OPTION + BACK_TO_BACK},
        {"write-read", no_argument, NULL, METHOD_OPTION + WRITE_READ},
        {"step", no_argument, NULL, METHOD_OPTION + STEP},
        {"overlap", no_argument, NULL, METHOD_OPTION + OVERLAP},
        {"no-mpi", no_argument, NULL, NO_MPI},
        {"tune", optional_argument, NULL, TUNE},
        {"csv", no_argument, NULL, CSV},
        {"help", no_argument, NULL, 'h'},
        {NULL, 0, NULL, 0},
    };
    int method = NO_METHOD;

    *options = (struct options){.block_limit = SIZE_MAX, .element = element_named("float32")};
    for (;;) {
        const char *word = argv[optind];
        int option = getopt_long(argc, argv, "+:c:s:t:b:h", known, NULL);

        if (option == -1 && optind == argc)
            return fill_in_defaults(options, method);
        if (option == ':')
            return refuse("%s needs a value", word);
        if (option == '?' || option == -1)
            return refuse("'%s' is not an option; --help lists them", word);
        if (option == TUNE && !optarg && optind < argc && argv[optind][0] != '-')
            optarg = argv[optind++];
        if (!take_option(options, option, optarg, &method))
            return false;
    }
}

bool options_want(const struct options *options, enum collective collective, size_t bytes)
{
    return bytes <= options->block_limit || !collective_is(collective, SPLIT_INPUT | SPLIT_OUTPUT);
}
