/* Applies and times one candidate tuning. The searches of tune_knobs.c and tune_rows.c share
 * this. */
#ifndef TUTTI_BENCH_TRIAL_H
#define TUTTI_BENCH_TRIAL_H

#include "call.h"
#include "options.h"
#include "tutti.h"

enum { LINE_BYTES = 160 };

/* A change must be this much faster than the default to be worth a line in the file. The fastest of
 * many candidates has been lucky, so it must win again in each of several more comparisons. */
#define WORTHWHILE 1.05
enum { CONFIRMATIONS = 3 };

struct tuner {
    struct bench_call *call;
    const struct options *options;
    tutti_comm *comm;
    int nodes;
    FILE *out;                  /* the file's text so far */
    char knobs[8 * LINE_BYTES]; /* the lines that every trial starts with */
    int step, steps;
};

/* Puts the knobs and `line` in force. False if the line is not valid. */
bool trial_apply(const struct tuner *tuner, const char *line);

/* Collective. The seconds for one call, which are equal on all ranks. */
double trial_time(const struct tuner *tuner, enum collective collective, size_t bytes);

void trial_announce(struct tuner *tuner, const char *subject);

/* As a tuning file has it: "512", "64K". */
struct size_text {
    char text[24];
};
struct size_text size_text(size_t bytes);

/* Each is a step of the progress. */
int count_knobs(const struct tuner *tuner);
void tune_knobs(struct tuner *tuner);
bool has_choice(const struct tuner *tuner, enum collective collective);
void tune_collective(struct tuner *tuner, enum collective collective);

#endif
