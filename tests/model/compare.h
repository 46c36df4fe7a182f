/* Compares the table's choice with the algorithm that the model finds fastest. */
#ifndef TESTS_MODEL_COMPARE_H
#define TESTS_MODEL_COMPARE_H

#include "model.h"

struct comparison {
    struct prediction chosen, best;
};

/* The setting's `algorithm` and `mirrored` are ignored. */
struct comparison compare_algorithms(const struct machine *machine, struct setting setting);

/* Calls `visit` with each collective that has a choice, at sizes from small to large. */
void for_each_call(int nodes, int node_ranks, void (*visit)(struct setting setting, void *context),
                   void *context);

#endif
