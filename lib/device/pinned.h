/* Pinned memory for calls on streams. Unpinning waits for every stream, so it comes from one pool
 * of a fixed size, which stays until the process exits. */
#ifndef TUTTI_DEVICE_PINNED_H
#define TUTTI_DEVICE_PINNED_H

#include <stdbool.h>
#include <stddef.h>

struct pinned {
    char *data; /* aligned to 4 KiB */
    size_t bytes;
    int device;
    bool pooled;
};

/* NULL, with the error worded, on failure. What is not `vital` gets only a share of the pool. What
 * is, and finds no room there, is pinned apart, and unpinned at the next rest after its use. */
struct pinned *pinned_take(int device, size_t bytes, bool vital);

/* Takes NULL too. While rest is broken, it calls no device function. */
void pinned_give(struct pinned *pinned);

/* Zeroed pages that stay pinned. NULL, with the error worded, on failure. */
void *pinned_map(int device, size_t bytes);

#endif
