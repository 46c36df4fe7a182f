/* tutti-bench's command line. */
#ifndef TUTTI_BENCH_OPTIONS_H
#define TUTTI_BENCH_OPTIONS_H

#include "base/collective.h"
#include "pattern.h"

#include <stdio.h>

enum { MOST_SIZES = 64, MOST_OFFSETS = 64 };

enum timing_method {
    ONE_BY_ONE,   /* each call is timed alone, on fresh input */
    BACK_TO_BACK, /* a loop of calls is timed */
    STEP,         /* the same, with a device operation before each call */
    OVERLAP,      /* one by one and nonblocking: alone, and then beside computation */
    WRITE_READ,   /* a loop that writes the input, makes the call and reads the output is timed */
};

static inline bool method_is_one_by_one(enum timing_method method)
{
    return method == ONE_BY_ONE || method == OVERLAP;
}

struct options {
    enum collective collectives[COLLECTIVE_TABLE_ROWS];
    int collective_count;
    size_t sizes[MOST_SIZES]; /* in bytes; of one block, where a buffer has one for each rank */
    int size_count;
    size_t block_limit; /* sizes above it are left out where a buffer has a block for each rank */
    size_t offsets[MOST_OFFSETS]; /* in a page; each buffer takes each in turn */
    int offset_count;             /* 0 if the buffers stay where they were allocated */
    const struct element *element;
    size_t row, pitch; /* a broadcast's blocks and their stride, in bytes; 0 if it is one run */
    enum timing_method method;
    double budget;    /* seconds for one size, both sides together */
    double uneven;    /* the most that a rank is delayed, in seconds */
    const char *tune; /* the file to write, or NULL */
    bool on_device, from_mpi, in_place, skip_mpi, csv, help;
};

/* A failure leaves its message in `problem`. */
bool options_parse(struct options *options, int argc, char **argv);

void options_print_help(FILE *out);

/* Whether the options ask for `collective` at `bytes`. */
bool options_want(const struct options *options, enum collective collective, size_t bytes);

const char *method_name(enum timing_method method);

/* As --memory takes it. */
const char *memory_name(const struct options *options);

#endif
