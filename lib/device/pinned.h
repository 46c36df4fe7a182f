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

/* Returns NULL and sets the last error on failure. A request that is not `required` gets only a
 * share of the pool. A required one that finds no room there is pinned separately, and is unpinned
 * at the first quiescence after its use. */
struct pinned *pinned_take(int device, size_t bytes, bool required);

/* Accepts NULL. It makes no CUDA call while a stream may be blocked, as that call could block
 * too. */
void pinned_give(struct pinned *pinned);

/* Returns zeroed pages that stay pinned. Returns NULL and sets the last error on failure. */
void *pinned_map(int device, size_t bytes);

#endif
