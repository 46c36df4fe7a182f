/* Finds Tutti's state for an MPI handle, with no lock and no MPI call.
 *
 * Any threads may use a map at once. It relies on MPI's rule that nobody uses a handle while it is
 * freed: a slot that holds the reader's key cannot change under the reader. */
#ifndef TUTTI_PMPI_HANDLE_MAP_H
#define TUTTI_PMPI_HANDLE_MAP_H

#include "base/basics.h"

#include <stdatomic.h>
#include <stdbool.h>

/* Handles are pointers or ints. No handle's complement is 0, which marks an empty slot. */
#define KEY_OF(handle) (~(uintptr_t)(handle))

enum { BUCKET_SLOTS = 3, BUCKET_BITS = 10 };

/* The release store of a key publishes its value. Chained buckets stay until the map is drained. */
struct bucket {
    _Alignas(CACHE_LINE) _Atomic uintptr_t keys[BUCKET_SLOTS];
    void *values[BUCKET_SLOTS];
    struct bucket *_Atomic next;
};

struct handle_map {
    struct bucket buckets[1 << BUCKET_BITS];
};

static inline struct bucket *handle_map_bucket(struct handle_map *map, uintptr_t key)
{
    return &map->buckets[(uint64_t)key * 0x9e3779b97f4a7c15U >> (64 - BUCKET_BITS)];
}

/* Returns NULL if the key is not there. */
static inline void *handle_map_find(struct handle_map *map, uintptr_t key)
{
    struct bucket *bucket = handle_map_bucket(map, key);

    do {
#pragma GCC unroll 3
        for (int slot = 0; slot < BUCKET_SLOTS; slot++)
            if (atomic_load_explicit(&bucket->keys[slot], memory_order_acquire) == key)
                return bucket->values[slot];
        bucket = atomic_load_explicit(&bucket->next, memory_order_acquire);
    } while (bucket);
    return NULL;
}

/* The key must not be there yet. Returns false without memory. */
bool handle_map_insert(struct handle_map *map, uintptr_t key, void *value);

/* Returns the value that the key had, or NULL. */
void *handle_map_remove(struct handle_map *map, uintptr_t key);

/* Empties the map, handing each value to `release` if there is one. No other thread may use it. */
void handle_map_drain(struct handle_map *map, void (*release)(void *value));

#endif
