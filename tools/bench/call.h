/* One collective at one size, with its input and its expected result. It can run on either side of
 * the comparison: Tutti or MPI. */
#ifndef TUTTI_BENCH_CALL_H
#define TUTTI_BENCH_CALL_H

#include "base/collective.h"
#include "buffer.h"
#include "pattern.h"

enum bench_side { SIDE_TUTTI, SIDE_MPI, SIDE_COUNT };

struct bench_call {
    /* The caller fills these in once. */
    const struct element *element;
    bool in_place, nonblocking;
    struct bench_buffer send, recv;

    enum collective collective;
    MPI_Comm comm; /* the grid for a neighbourhood collective, and otherwise MPI_COMM_WORLD */
    int count;     /* the items of one block */
    void *input, *output;  /* as MPI takes them */
    int *counts, *offsets; /* by block, for the calls whose blocks may differ */
    MPI_Aint *byte_offsets;
    MPI_Datatype *types;
    MPI_Datatype rows; /* all of a broadcast whose buffer has gaps */
    struct pattern data, sum;
    uint64_t compute[SIDE_COUNT]; /* steps between a nonblocking call and its wait */
    size_t stamp;                 /* changes with each new input */
};

/* Its name in MPI, in lower case and without the prefix. */
const char *mpi_name(enum collective collective);

/* The blocks that a rank's input and output hold at most. */
size_t input_blocks(enum collective collective);
size_t output_blocks(enum collective collective);

/* Allocates the arrays. A failure leaves its message in `problem`. */
bool call_init(struct bench_call *call);

/* Whether the call fits in MPI's counts and displacements, which are ints. */
bool call_fits(const struct bench_call *call, enum collective collective, size_t bytes);

void call_describe(struct bench_call *call, enum collective collective, size_t bytes);

void call_run(const struct bench_call *call, enum bench_side side);

/* Writes input that differs from the last. */
void call_write_input(struct bench_call *call);

/* Reads the output and compares it with the expected one. A difference leaves its message in
 * `problem`. */
bool call_check_output(const struct bench_call *call);

#endif
