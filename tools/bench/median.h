/* Finds the median of a list of times. */
#ifndef TUTTI_BENCH_MEDIAN_H
#define TUTTI_BENCH_MEDIAN_H

#include <stdlib.h>

static inline int compare_times(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* It sorts the values. */
static inline double median(double *values, int count)
{
    qsort(values, count, sizeof *values, compare_times);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

#endif
