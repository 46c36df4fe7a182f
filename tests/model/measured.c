/* Reads measured times, compares the model with them, and fits its costs to them. */
#include "measured.h"

#include "base/basics.h"
#include "base/setting_value.h"
#include "script.h"

#include <math.h>
#include <string.h>

/* `line` is like "# 64K: default (allreduce:direct) 180.5; direct 175.1; lane_bytes = 4K 190.0". */
static void read_times(struct samples *samples, struct setting setting, char *line)
{
    const char *size = strsep(&line, ":") + strlen("# ");
    const char *collective = line + strlen(" default (");
    int length = (int)strcspn(collective, ":");
    uint64_t bytes = 0;

    require(parse_bytes(size, &bytes), "a size does not parse");
    setting.bytes = bytes;
    for (char *item = strchr(line, ';'); item; item = strchr(item + 1, ';')) {
        int name_length = (int)strcspn(item + 2, " ");
        struct forced_algorithms forced;
        char name[80];

        snprintf(name, sizeof name, "%.*s:%.*s", length, collective, name_length, item + 2);
        if (algorithms_parse(name, &forced) != TUTTI_OK)
            continue; /* it is a parameter */
        setting.collective = 0;
        while (!forced.of[setting.collective])
            setting.collective++;
        setting.algorithm = algorithm_name(forced.of[setting.collective]);
        require(samples->count < MOST_SAMPLES, "there are too many samples");
        if (!collective_is(setting.collective, VARIES))
            samples->of[samples->count++] =
                (struct sample){setting, strtod(item + 2 + name_length, NULL)};
    }
}

void samples_read(struct samples *samples, const char *path)
{
    static const char heading[] = "# It was measured with ";
    FILE *file = fopen(path, "re");
    struct setting setting = {.bare = true};
    char line[1024], *rest = NULL;

    require(file != NULL, "a file of measurements cannot be opened");
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, heading, strlen(heading)) == 0) {
            int ranks = (int)strtol(line + strlen(heading), &rest, 10);

            setting.nodes = (int)strtol(rest + strcspn(rest, "0123456789"), NULL, 10);
            require(setting.nodes > 0 && ranks > 0 && ranks % setting.nodes == 0,
                    "the nodes were not equal");
            setting.node_ranks = ranks / setting.nodes;
        } else if (setting.nodes > 0 && strstr(line, ": default (")) {
            read_times(samples, setting, line);
        }
    }
    fclose(file);
}

static bool same_call(const struct setting *a, const struct setting *b)
{
    return a->collective == b->collective && a->bytes == b->bytes && a->nodes == b->nodes &&
           a->node_ranks == b->node_ranks;
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The factor within which that many tenths of the ratios lie around `centre`. */
static double error_at(int tenths, const double *ratios, int count, double centre)
{
    static double errors[MOST_SAMPLES];

    for (int index = 0; index < count; index++)
        errors[index] = exp(fabs(log(ratios[index] / centre)));
    qsort(errors, (size_t)count, sizeof *errors, compare_doubles);
    return errors[count * tenths / 10];
}

struct agreement samples_compare(const struct samples *samples, const struct machine *machine)
{
    static double ratios[MOST_SAMPLES];
    struct agreement agreement = {.worst_loss = 1};
    double favourite = INFINITY, favourites_time = 0, fastest = INFINITY, logs = 0;
    int calls = 0;

    require(samples->count > 0, "there are no times between nodes");
    for (int index = 0; index < samples->count; index++) {
        const struct sample *sample = &samples->of[index];
        double predicted = predict(machine, &sample->setting).microseconds;

        ratios[index] = sample->microseconds / predicted;
        fastest = fmin(fastest, sample->microseconds);
        if (predicted < favourite) {
            favourite = predicted;
            favourites_time = sample->microseconds;
        }
        if (index + 1 < samples->count && same_call(&sample->setting, &sample[1].setting))
            continue;
        agreement.worst_loss = fmax(agreement.worst_loss, favourites_time / fastest);
        logs += log(favourites_time / fastest);
        calls++;
        favourite = fastest = INFINITY;
    }
    qsort(ratios, (size_t)samples->count, sizeof *ratios, compare_doubles);
    agreement.slowness = ratios[samples->count / 2];
    agreement.median_error = error_at(5, ratios, samples->count, 1);
    agreement.ninth_decile_error = error_at(9, ratios, samples->count, 1);
    agreement.median_spread = error_at(5, ratios, samples->count, agreement.slowness);
    agreement.ninth_decile_spread = error_at(9, ratios, samples->count, agreement.slowness);
    agreement.mean_loss = exp(logs / calls);
    return agreement;
}

static double misfit(const struct samples *samples, const struct machine *machine)
{
    double sum = 0;

    for (const struct sample *sample = samples->of; sample < samples->of + samples->count; sample++)
        sum += pow(log(predict(machine, &sample->setting).microseconds / sample->microseconds), 2);
    return sum;
}

void samples_fit(const struct samples *samples, struct machine *machine)
{
#define AS_POINTER(field, meaning) &machine->field,
    double *costs[] = {COSTS(AS_POINTER)}, best = misfit(samples, machine);
#undef AS_POINTER

    for (int round = 0; round < 24; round++) {
        double factor = 1 + pow(0.85, round);

        for (size_t trial = 0; trial < 2 * LENGTH_OF(costs); trial++) {
            double *cost = costs[trial / 2], before = *cost;

            *cost *= trial % 2 ? factor : 1 / factor;
            double after = misfit(samples, machine);
            if (after < best)
                best = after;
            else
                *cost = before;
        }
    }
}
