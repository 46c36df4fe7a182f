/* Reductions worked out slowly, from the manual's words. It shares no rule with lib/data. */
#ifndef TUTTI_TESTS_DATA_ORACLE_H
#define TUTTI_TESTS_DATA_ORACLE_H

#include "data/reduce.h"

bool oracle_fits(int basic, int op);

/* Packed bytes of one element. */
size_t oracle_size(int basic);

/* Fills the inputs with values that tell one order from another, and with ties and extremes. */
void oracle_fill(uint64_t *random, int basic, char *const *inputs, int operands, size_t count);

/* The finished result, an average being over `operands`. */
void oracle_reduce(int basic, int op, char *const *inputs, int operands, size_t count,
                   char *output);

/* Converts an element of a real type to and from float32. */
float oracle_widen(int basic, const void *element);
void oracle_narrow(int basic, float value, void *element);

#endif
