/* Finds the best value of each global parameter, or knob, of a tuning file. It times the collective
 * that the knob affects, at sizes around the values. */
#include "base/basics.h"
#include "trial.h"
#include "tutti_private.h"

#include <math.h>
#include <string.h>

static const struct knob {
    const char *name;
    const char *setting; /* that overrides it */
    enum collective collective;
    bool between_nodes;
    size_t first, last, factor; /* its values */
    size_t smallest, largest;   /* the sizes that it affects */
} knobs[] = {
    {"fan_in", "TUTTI_FAN_IN", ALLREDUCE, false, 2, 64, 2, 0, 16},
    {"whole_allreduce_bytes", NULL, ALLREDUCE, false, KIB, 256 * KIB, 4, 256, 64 * KIB},
    {"whole_reduce_bytes", NULL, REDUCE, false, 4 * KIB, MIB, 4, 256, 256 * KIB},
    {"pull_move_bytes", "TUTTI_SINGLE_COPY", ALLTOALL, false, 2 * KIB, 2 * MIB, 4, 4 * KIB, MIB},
    {"pull_reduction_bytes", "TUTTI_SINGLE_COPY", ALLREDUCE, false, 8 * KIB, 8 * MIB, 4, 16 * KIB,
     4 * MIB},
    {"bypass_bytes", NULL, BROADCAST, false, 256 * KIB, 16 * MIB, 4, MIB, 16 * MIB},
    {"eager_bytes", NULL, ALLTOALL, true, 4 * KIB, MIB, 4, 16 * KIB, MIB},
    {"bundle_bytes", NULL, ALLTOALLV, true, 256, 64 * KIB, 4, KIB, 64 * KIB},
};

static bool is_affected(const struct tuner *tuner, const struct knob *knob, size_t bytes)
{
    return bytes >= knob->smallest && bytes <= knob->largest &&
           options_want(tuner->options, knob->collective, bytes);
}

static bool matters(const struct tuner *tuner, const struct knob *knob)
{
    const struct options *options = tuner->options;
    bool asked = false, affected = false;

    for (int c = 0; c < options->collective_count; c++)
        asked |= options->collectives[c] == knob->collective;
    for (int s = 0; s < options->size_count; s++)
        affected |= is_affected(tuner, knob, options->sizes[s]);
    return asked && affected && knob->between_nodes == (tuner->nodes > 1) &&
           !(knob->setting && tutti_private_setting(tuner->comm, knob->setting));
}

int count_knobs(const struct tuner *tuner)
{
    int count = 0;

    for (size_t index = 0; index < LENGTH_OF(knobs); index++)
        count += matters(tuner, &knobs[index]);
    return count;
}

/* The geometric mean of the times. */
static double try_line(const struct tuner *tuner, const struct knob *knob, const char *line)
{
    const struct options *options = tuner->options;
    double logs = 0;
    int count = 0;

    if (!trial_apply(tuner, line))
        return INFINITY;
    for (int s = 0; s < options->size_count; s++) {
        if (is_affected(tuner, knob, options->sizes[s])) {
            logs += log(trial_time(tuner, knob->collective, options->sizes[s]));
            count++;
        }
    }
    return exp(logs / count);
}

static void tune_knob(struct tuner *tuner, const struct knob *knob)
{
    char line[LINE_BYTES], best_line[LINE_BYTES] = "";
    double untuned = try_line(tuner, knob, ""), best = untuned / WORTHWHILE;

    fprintf(tuner->out, "\n# %s, on %s: default %.2f", knob->name, mpi_name(knob->collective),
            untuned * 1e6);
    for (size_t value = knob->first; value <= knob->last; value *= knob->factor) {
        snprintf(line, sizeof line, "%s = %s\n", knob->name, size_text(value).text);

        double time = try_line(tuner, knob, line);
        fprintf(tuner->out, "; %s %.2f", size_text(value).text, time * 1e6);
        if (time < best) {
            best = time;
            memcpy(best_line, line, sizeof line);
        }
    }
    fputc('\n', tuner->out);

    bool wins = best_line[0] != '\0';
    for (int repeat = 0; repeat < CONFIRMATIONS && wins; repeat++) {
        double tuned = try_line(tuner, knob, best_line);

        wins = tuned * WORTHWHILE < try_line(tuner, knob, "");
    }
    if (wins) {
        size_t used = strlen(tuner->knobs);

        fputs(best_line, tuner->out);
        snprintf(tuner->knobs + used, sizeof tuner->knobs - used, "%s", best_line);
    }
}

void tune_knobs(struct tuner *tuner)
{
    for (const struct knob *knob = knobs; knob < knobs + LENGTH_OF(knobs); knob++) {
        if (matters(tuner, knob)) {
            trial_announce(tuner, knob->name);
            tune_knob(tuner, knob);
        }
    }
}
