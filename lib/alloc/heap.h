/* The allocator's books: slabs of device memory, cut into blocks that split and merge. Nothing here
 * locks or calls the device. */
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
    struct block *previous, *next; /* in its bin while it is cached; else the ledger's */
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
    size_t slabs;    /* kept by the owner, who counts those that it has removed too */
    uint64_t filled; /* a bit for each bin */
    struct block *bins[HEAP_BINS];
};

/* A live block of exactly `bytes`, a multiple of BLOCK_UNIT; or NULL. */
struct block *heap_take(struct heap *heap, size_t bytes);

/* Caches the block, merged with its neighbours. */
void heap_give(struct block *block);

/* The block of any heap that holds the address, or NULL. */
struct block *heap_find(const void *address);

/* The addresses around one that no block holds, from one slab to the next. */
void heap_find_gap(const void *address, uintptr_t *start, uintptr_t *end);

/* For every block of every heap. */
void heap_visit(void (*visit)(struct block *block, void *context), void *context);

/* Caches new memory. False if there is no host memory for the books. */
bool heap_add_slab(struct heap *heap, void *start, size_t bytes, bool was_shared);

/* Takes the device's wholly cached slabs out of the books. The caller frees each struct. */
struct heap_slab *heap_remove_unused_slabs(int device);

#endif
