/* Finds, splits and merges the blocks of a heap, and finds the block that has an address. */
#include "alloc/heap.h"

#include <stdlib.h>
#include <string.h>

/* A search for the best fit looks at this many blocks that fit, at most. */
enum { CANDIDATES = 8 };

static struct {
    size_t count, capacity;
    struct heap_slab **slabs; /* by rising address */
    struct block *spare_blocks;
} registry;

/* ---- Sorted lists. Blocks and slabs both begin with their address. ---- */

/* Returns how many of the items start at or below the address. */
static size_t count_up_to(const void *list, size_t count, const void *address)
{
    size_t low = 0;

    while (low < count) {
        size_t middle = (low + count) / 2;
        char *const *start = NULL;

        memcpy(&start, (const char *)list + middle * sizeof start, sizeof start);
        if ((uintptr_t)*start <= (uintptr_t)address)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

/* Returns the list with room for one more item, or NULL. */
static void *with_room(void *list, size_t count, size_t *capacity)
{
    size_t wanted = 2 * count + 4;

    if (count < *capacity)
        return list;
    list = realloc(list, wanted * sizeof(void *));
    if (list)
        *capacity = wanted;
    return list;
}

static void move_tail(void *list, size_t count, size_t from, size_t to)
{
    if (from < count)
        memmove((void **)list + to, (void **)list + from, (count - from) * sizeof(void *));
}

static size_t index_of(const struct block *block)
{
    return count_up_to(block->slab->blocks, block->slab->count, block->start) - 1;
}

struct block *heap_find(const void *address)
{
    size_t below = count_up_to(registry.slabs, registry.count, address);
    const struct heap_slab *slab = below > 0 ? registry.slabs[below - 1] : NULL;

    if (!slab || (uintptr_t)address - (uintptr_t)slab->start >= slab->bytes)
        return NULL;
    return slab->blocks[count_up_to(slab->blocks, slab->count, address) - 1];
}

void heap_find_gap(const void *address, uintptr_t *start, uintptr_t *end)
{
    size_t below = count_up_to(registry.slabs, registry.count, address);

    *start = below > 0
                 ? (uintptr_t)registry.slabs[below - 1]->start + registry.slabs[below - 1]->bytes
                 : 0;
    *end = below < registry.count ? (uintptr_t)registry.slabs[below]->start : UINTPTR_MAX;
}

void heap_visit(void (*visit)(struct block *block, void *context), void *context)
{
    for (size_t slab = 0; slab < registry.count; slab++)
        for (size_t index = 0; index < registry.slabs[slab]->count; index++)
            visit(registry.slabs[slab]->blocks[index], context);
}

/* ---- Bins ---- */

static int bin_of(size_t bytes)
{
    return HEAP_BINS - 1 - __builtin_clzll(bytes);
}

static void cache(struct block *block)
{
    struct heap *heap = block->slab->heap;
    int bin = bin_of(block->bytes);

    block->state = BLOCK_CACHED;
    block->previous = NULL;
    block->next = heap->bins[bin];
    if (block->next)
        block->next->previous = block;
    heap->bins[bin] = block;
    heap->filled |= (uint64_t)1 << bin;
}

static void uncache(struct block *block)
{
    struct heap *heap = block->slab->heap;
    int bin = bin_of(block->bytes);

    *(block->previous ? &block->previous->next : &heap->bins[bin]) = block->next;
    if (block->next)
        block->next->previous = block->previous;
    if (!heap->bins[bin])
        heap->filled &= ~((uint64_t)1 << bin);
}

static struct block *best_in(struct block *block, size_t bytes)
{
    struct block *best = NULL;

    for (int seen = 0; block && seen < CANDIDATES; block = block->next) {
        if (block->bytes == bytes)
            return block;
        seen += block->bytes > bytes;
        if (block->bytes > bytes && (!best || block->bytes < best->bytes))
            best = block;
    }
    return best;
}

/* ---- Blocks ---- */

/* Inserts a cached block at `index` of the slab. */
static bool add_block(struct heap_slab *slab, size_t index, char *start, size_t bytes)
{
    struct block **blocks = with_room(slab->blocks, slab->count, &slab->capacity);
    struct block *block = registry.spare_blocks;

    if (!blocks)
        return false;
    slab->blocks = blocks;
    if (block)
        registry.spare_blocks = block->next;
    else if (!(block = malloc(sizeof *block)))
        return false;
    *block = (struct block){.start = start, .bytes = bytes, .slab = slab};
    move_tail(blocks, slab->count++, index, index + 1);
    blocks[index] = block;
    cache(block);
    return true;
}

static void remove_block(struct heap_slab *slab, size_t index)
{
    slab->blocks[index]->next = registry.spare_blocks;
    registry.spare_blocks = slab->blocks[index];
    move_tail(slab->blocks, slab->count--, index + 1, index);
}

struct block *heap_take(struct heap *heap, size_t bytes)
{
    int bin = bin_of(bytes);
    uint64_t larger = heap->filled >> bin >> 1;
    struct block *block = best_in(heap->bins[bin], bytes);

    if (!block && larger)
        block = best_in(heap->bins[bin + 1 + __builtin_ctzll(larger)], bytes);
    if (!block || (block->bytes > bytes && !add_block(block->slab, index_of(block) + 1,
                                                      block->start + bytes, block->bytes - bytes)))
        return NULL;
    uncache(block);
    block->bytes = bytes;
    block->state = BLOCK_LIVE;
    return block;
}

void heap_give(struct block *block)
{
    struct heap_slab *slab = block->slab;
    size_t index = index_of(block);

    if (index + 1 < slab->count && slab->blocks[index + 1]->state == BLOCK_CACHED) {
        uncache(slab->blocks[index + 1]);
        block->bytes += slab->blocks[index + 1]->bytes;
        remove_block(slab, index + 1);
    }
    if (index > 0 && slab->blocks[index - 1]->state == BLOCK_CACHED) {
        uncache(slab->blocks[index - 1]);
        slab->blocks[index - 1]->bytes += block->bytes;
        remove_block(slab, index);
        block = slab->blocks[index - 1];
    }
    cache(block);
}

/* ---- Slabs ---- */

bool heap_add_slab(struct heap *heap, void *start, size_t bytes, bool was_shared)
{
    struct heap_slab **slabs = with_room(registry.slabs, registry.count, &registry.capacity);
    struct heap_slab *slab = slabs ? malloc(sizeof *slab) : NULL;

    if (slabs)
        registry.slabs = slabs;
    if (!slab)
        return false;
    *slab =
        (struct heap_slab){.start = start, .bytes = bytes, .heap = heap, .was_shared = was_shared};
    if (!add_block(slab, 0, start, bytes)) {
        free(slab->blocks);
        free(slab);
        return false;
    }
    size_t index = count_up_to(slabs, registry.count, start);
    move_tail(slabs, registry.count++, index, index + 1);
    slabs[index] = slab;
    return true;
}

struct heap_slab *heap_remove_unused_slabs(int device)
{
    struct heap_slab *removed = NULL;
    size_t kept = 0;

    for (size_t index = 0; index < registry.count; index++) {
        struct heap_slab *slab = registry.slabs[index];

        if (slab->heap->device != device || slab->count > 1 ||
            slab->blocks[0]->state != BLOCK_CACHED) {
            registry.slabs[kept++] = slab;
            continue;
        }
        uncache(slab->blocks[0]);
        remove_block(slab, 0);
        free(slab->blocks);
        slab->blocks = NULL;
        slab->next = removed;
        removed = slab;
    }
    registry.count = kept;
    return removed;
}
