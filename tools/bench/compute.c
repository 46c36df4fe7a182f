/* A loop of arithmetic that stands in for a program's computation, and its calibration. */
#include "compute.h"

#include "base/basics.h"

#include <math.h>

enum { TRIALS = 15, TRIAL_STEPS = 200000 };

static volatile uint64_t result;

void compute(uint64_t steps)
{
    uint64_t value = result;

    for (uint64_t step = 0; step < steps; step++)
        value = (value ^ value >> 7) * 0x9e3779b97f4a7c15U + step;
    result = value;
}

uint64_t compute_steps(double seconds)
{
    double quickest = INFINITY;

    for (int trial = 0; trial < TRIALS; trial++) {
        double start = now();

        compute(TRIAL_STEPS);
        quickest = fmin(quickest, now() - start);
    }
    return (uint64_t)(seconds / quickest * TRIAL_STEPS);
}
