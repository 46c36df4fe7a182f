/* Symbolic memory for the verifier. It records where each run of bytes came from and holds no data,
 * so a large buffer costs no more than a small one. */
#ifndef TESTS_PLAN_SYMBOLS_H
#define TESTS_PLAN_SYMBOLS_H

#include "verifier.h"

/* Both are 64-bit hashes: of the operands' tree, and of the operands in any order. */
struct symbol {
    uint64_t tree, operands;
};

struct symbol symbol_of_rank(int rank);

/* T(0, count). It overwrites the operands. */
struct symbol symbol_reduce(struct symbol *operands, int count);

/* The byte at address `a` is the symbol applied to the inputs' bytes at `a + shift`. */
struct run {
    uint64_t start, end, shift;
    struct symbol symbol;
};

/* Sorted runs that do not overlap. A value is a memory with no gaps that starts at 0. */
struct memory {
    struct run *runs;
    int count, capacity;
};

void memory_put(struct memory *memory, struct run run);
void memory_write(struct memory *memory, uint64_t address, const struct memory *value);

/* False if some bytes were never written. */
bool memory_read(const struct memory *memory, uint64_t address, size_t bytes, struct memory *value);

/* T(0, count) of values of `bytes`. False if they come from different places in the inputs. */
bool values_reduce(const struct memory *values, int count, size_t bytes, struct memory *result);

/* The serial statement of each collective. */
void fill_inputs(const struct job *job, int rank, struct memory *memory);
void check_outputs(struct job *job, const struct memory *memories);

#endif
