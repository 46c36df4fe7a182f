/* The data that ranks give, and the serial oracle for what they get.
 *
 * All data is one table of small whole numbers, repeated, so sums are exact in any order. Each rank
 * and each call starts at its own place in it, which shows up stale and misplaced results, and
 * makes writing and checking a buffer about as cheap as copying it.
 */
#ifndef TUTTI_BENCH_PATTERN_H
#define TUTTI_BENCH_PATTERN_H

#include <mpi.h>
#include <stddef.h>
#include <stdint.h>

enum { PERIOD = 4099 }; /* a prime, so that no chunk size is a multiple of it */

struct element {
    const char *name;
    size_t bytes;
    MPI_Datatype type;
    void (*store)(void *items, size_t index, int value);
    double (*load)(const void *items, size_t index);
};

/* NULL if there is none. */
const struct element *element_named(const char *name);

struct pattern {
    const struct element *element;
    _Alignas(uint64_t) char items[PERIOD * sizeof(uint64_t)];
};

/* Makes the sum of the data of ranks 0 to `ranks` - 1. */
void pattern_init(struct pattern *pattern, const struct element *element, int ranks);

/* How far the data of `rank` is ahead of rank 0's. */
size_t pattern_offset(int rank);

void pattern_write(const struct pattern *pattern, size_t start, void *items, size_t count);

/* The index of the first item that pattern_write() would not have written, or `count`. */
size_t pattern_compare(const struct pattern *pattern, size_t start, const void *items,
                       size_t count);

/* Well-mixed bits, the same on every rank. */
static inline uint64_t scramble(uint64_t seed)
{
    seed = (seed + 1) * UINT64_C(0x9e3779b97f4a7c15);
    seed = (seed ^ seed >> 32) * UINT64_C(0xd6e8feb86659fd93);
    return seed ^ seed >> 32;
}

#endif
