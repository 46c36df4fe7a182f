/* Host memory for temporaries, cached so that a repeated call allocates nothing. */
#ifndef TUTTI_DEVICE_SCRATCH_H
#define TUTTI_DEVICE_SCRATCH_H

#include "tutti.h"

struct scratch {
    char *data; /* aligned to a cache line */
    struct scratch *next;
    int size_class;
};

/* Returns NULL and sets the last error if there is no memory. */
struct scratch *scratch_take(size_t bytes);

/* Accepts NULL. */
void scratch_give(struct scratch *scratch);

/* Frees what is cached. */
void scratch_trim(void);

#endif
