/* At each size, tries a collective's algorithms, and then the best one's parameters one by one. */
#include "base/basics.h"
#include "job.h"
#include "trial.h"
#include "tutti_private.h"

#include <math.h>
#include <string.h>

enum { MOST_ALGORITHMS = 16, VALUES = 3 };

/* An algorithm that is this much slower on a large message is not tried on larger ones. */
#define PRUNING_FACTOR 2.5
#define LARGE_BYTES (64 * KIB)

static const struct parameter {
    const char *name;
    size_t values[VALUES];
} parameters[] = {
    {"radix", {2, 4, 8}},
    {"lane_bytes", {4 * KIB, 16 * KIB, 128 * KIB}},
    {"segment_bytes", {128 * KIB, 512 * KIB, 2 * MIB}},
};

struct candidate {
    char line[LINE_BYTES];
    double seconds;
};

struct search {
    struct tuner *tuner;
    enum collective collective;
    const char *names[MOST_ALGORITHMS]; /* NULL where one has been dropped */
    int count;
    size_t bytes;
    struct candidate best;
};

static int list_algorithms(enum collective collective, const char *names[MOST_ALGORITHMS])
{
    size_t length = strlen(collective_name(collective));
    const char *name;
    int count = 0;

    for (int index = 0; (name = tutti_private_algorithm(index)) && count < MOST_ALGORITHMS; index++)
        if (strncmp(name, collective_name(collective), length) == 0 && name[length] == ':')
            names[count++] = name;
    return count;
}

bool has_choice(const struct tuner *tuner, enum collective collective)
{
    const char *names[MOST_ALGORITHMS];

    /* A row cannot depend on sizes that the ranks do not all know. The knob bundle_bytes covers
     * those calls. */
    return tuner->nodes > 1 && !collective_is(collective, PRIVATE_SIZES) &&
           list_algorithms(collective, names) > 1;
}

/* What a row calls the size of a call whose blocks are of `bytes`. */
static size_t row_bytes(enum collective collective, size_t bytes)
{
    bool counts_all = collective == ALLGATHER || collective == ALLGATHERV ||
                      collective == REDUCE_SCATTER || collective == REDUCE_SCATTERV;

    return counts_all ? bytes * (size_t)job.size : bytes;
}

/* Infinite if the line is not valid, or its algorithm cannot serve the call. */
static double try_line(const struct search *search, const char *line)
{
    if (!trial_apply(search->tuner, line))
        return INFINITY;

    double seconds = trial_time(search->tuner, search->collective, search->bytes);
    const char *path = tutti_comm_last_path(search->tuner->comm);
    return !line[0] || strncmp(line, path, strlen(path)) == 0 ? seconds : INFINITY;
}

/* It replaces the best so far if it is faster by `margin`. */
static double compete(struct search *search, struct candidate candidate, const char *label,
                      double margin)
{
    candidate.seconds = try_line(search, candidate.line);
    if (isfinite(candidate.seconds))
        fprintf(search->tuner->out, "; %s %.1f", label, candidate.seconds * 1e6);
    if (candidate.seconds * margin < search->best.seconds)
        search->best = candidate;
    return candidate.seconds;
}

static void try_algorithms(struct search *search)
{
    double seconds[MOST_ALGORITHMS] = {0};

    search->best.seconds = INFINITY;
    for (int index = 0; index < search->count; index++) {
        const char *name = search->names[index];
        struct candidate candidate;

        if (!name)
            continue;
        snprintf(candidate.line, LINE_BYTES, "%s", name);
        seconds[index] = compete(search, candidate, strchr(name, ':') + 1, 1);
    }
    for (int index = 0; index < search->count; index++)
        if (row_bytes(search->collective, search->bytes) >= LARGE_BYTES &&
            seconds[index] > PRUNING_FACTOR * search->best.seconds)
            search->names[index] = NULL;
}

static void try_parameter(struct search *search, const struct parameter *parameter)
{
    const struct candidate base = search->best;
    bool is_size = strstr(parameter->name, "_bytes") != NULL;

    for (const size_t *value = parameter->values; value < parameter->values + VALUES; value++) {
        struct candidate candidate = base;
        size_t used = strlen(base.line);

        if (is_size ? *value >= row_bytes(search->collective, search->bytes)
                    : *value >= 2 * (size_t)search->tuner->nodes)
            continue;
        snprintf(candidate.line + used, LINE_BYTES - used, ", %s = %s", parameter->name,
                 size_text(*value).text);
        compete(search, candidate, candidate.line + used + strlen(", "), WORTHWHILE);
    }
}

/* The row covers the sizes that are nearer to this one than to its neighbours. */
static void write_row(const struct search *search)
{
    const struct options *options = search->tuner->options;
    size_t bytes = search->bytes, below = 0, above = 4 * bytes;
    FILE *out = search->tuner->out;
    int nodes = search->tuner->nodes;

    for (const size_t *size = options->sizes; size < options->sizes + options->size_count; size++) {
        if (*size < bytes)
            below = max_size(below, *size);
        else if (*size > bytes)
            above = min_size(above, *size);
    }
    size_t least = (size_t)sqrt((double)max_size(below, bytes / 4) * (double)bytes);
    size_t most = (size_t)sqrt((double)above * (double)bytes);

    fprintf(out, "%s, min_nodes = %d, max_nodes = %d", search->best.line, nodes, nodes);
    if (bytes > 0)
        fprintf(out, ", min_bytes = %s, max_bytes = %s",
                size_text(row_bytes(search->collective, least)).text,
                size_text(row_bytes(search->collective, most)).text);
    fputc('\n', out);
}

static void tune_size(struct search *search)
{
    double untuned = try_line(search, "");
    const char *path = tutti_comm_last_path(search->tuner->comm);

    fprintf(search->tuner->out, "# %s: default (%s) %.1f",
            size_text(row_bytes(search->collective, search->bytes)).text, path, untuned * 1e6);
    try_algorithms(search);
    for (size_t index = 0; index < LENGTH_OF(parameters) && isfinite(search->best.seconds); index++)
        try_parameter(search, &parameters[index]);
    fputc('\n', search->tuner->out);

    bool wins = search->best.seconds * WORTHWHILE < untuned;
    for (int repeat = 0; repeat < CONFIRMATIONS && wins; repeat++) {
        double tuned = try_line(search, search->best.line);

        wins = tuned * WORTHWHILE < try_line(search, "");
    }
    if (wins)
        write_row(search);
}

void tune_collective(struct tuner *tuner, enum collective collective)
{
    const struct options *options = tuner->options;
    struct search search = {.tuner = tuner, .collective = collective};

    trial_announce(tuner, mpi_name(collective));
    search.count = list_algorithms(collective, search.names);
    fprintf(tuner->out, "\n# %s\n", collective_name(collective));
    for (int s = 0; s < (collective == BARRIER ? 1 : options->size_count); s++) {
        search.bytes = collective == BARRIER ? 0 : options->sizes[s];
        if (options_want(options, collective, search.bytes))
            tune_size(&search);
    }
}
