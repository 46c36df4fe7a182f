/* Divides slabs of device memory into blocks that split and merge. Nothing here locks or calls
 * CUDA. */
#ifndef TUTTI_ALLOC_HEAP_H
#define TUTTI_ALLOC_HEAP_H

#include "base/basics.h"

#include <stdbool.h>

enum { BLOCK_UNIT = 512, HEAP_BINS = 64 };

/* Small blocks have slabs of their own, so that they cannot keep a large one from merging. */
#define SMALL_BLOCK_LIMIT MIB

enum block_state {
    BLOCK_CACHED,
    BLOCK_LIVE,
    BLOCK_PENDING /* freed, but something still holds it */
};

struct block {
    char *start;
    size_t bytes;
    struct heap_slab *slab;
    enum block_state state;
    int holds;                     /* operations and recorded streams that are not done with it */
    struct stream_use *uses;       /* of a live one: the streams that were recorded */
    struct block *previous, *next; /* in its bin while cached; else for the block cache's use */
};

struct heap_slab {
    char *start;
    size_t bytes;
    struct heap *heap;
    bool was_shared; /* peers may have mapped it */
    size_t count, capacity;
    struct block **blocks;  /* by rising address, with no gaps */
    struct heap_slab *next; /* for whoever has removed it */
};

/* The cached blocks of one stream, small or large. Bin b has sizes from 2^b up to 2^(b + 1). */
struct heap {
    uint64_t stream_id;
    int device;
    size_t slabs;    /* counted by the block cache, removed ones included */
    uint64_t filled; /* a bit for each bin */
    struct block *bins[HEAP_BINS];
};

/* Returns a live block of exactly `bytes`, which is a multiple of BLOCK_UNIT, or NULL. */
struct block *heap_take(struct heap *heap, size_t bytes);

/* Caches the block, merged with its neighbours. */
void heap_give(struct block *block);

/* Returns the block that contains the address, whichever heap has it, or NULL. */
struct block *heap_find(const void *address);

/* Gives the gap between slabs that contains the address, which must be in no block. */
void heap_find_gap(const void *address, uintptr_t *start, uintptr_t *end);

/* Calls `visit` for every block of every heap. */
void heap_visit(void (*visit)(struct block *block, void *context), void *context);

/* Caches new memory. Returns false if there is no host memory to keep track of it. */
bool heap_add_slab(struct heap *heap, void *start, size_t bytes, bool was_shared);

/* Removes the device's wholly cached slabs, and returns them as a list. The caller frees each
 * struct. */
struct heap_slab *heap_remove_unused_slabs(int device);

#endif
