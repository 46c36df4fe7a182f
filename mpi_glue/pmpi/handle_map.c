#include "handle_map.h"

#include <stdlib.h>
#include <string.h>

enum { EMPTY = 0, CLAIMED = 1 };

static struct bucket *next_bucket(struct bucket *bucket)
{
    struct bucket *next = atomic_load(&bucket->next);

    if (next)
        return next;

    struct bucket *added = aligned_alloc(CACHE_LINE, sizeof *added);
    if (!added)
        return NULL;
    memset(added, 0, sizeof *added);
    if (atomic_compare_exchange_strong(&bucket->next, &next, added))
        return added;
    free(added);
    return next;
}

bool handle_map_insert(struct handle_map *map, uintptr_t key, void *value)
{
    for (struct bucket *bucket = handle_map_bucket(map, key); bucket; bucket = next_bucket(bucket))
        for (int slot = 0; slot < BUCKET_SLOTS; slot++) {
            uintptr_t found = atomic_load_explicit(&bucket->keys[slot], memory_order_relaxed);

            if (found != EMPTY ||
                !atomic_compare_exchange_strong(&bucket->keys[slot], &found, CLAIMED))
                continue;
            bucket->values[slot] = value;
            atomic_store_explicit(&bucket->keys[slot], key, memory_order_release);
            return true;
        }
    return false;
}

static void *take(struct bucket *bucket, int slot)
{
    void *value = bucket->values[slot];

    atomic_store_explicit(&bucket->keys[slot], EMPTY, memory_order_release);
    return value;
}

void *handle_map_remove(struct handle_map *map, uintptr_t key)
{
    for (struct bucket *bucket = handle_map_bucket(map, key); bucket; bucket = bucket->next)
        for (int slot = 0; slot < BUCKET_SLOTS; slot++)
            if (bucket->keys[slot] == key)
                return take(bucket, slot);
    return NULL;
}

static void drain_chain(struct bucket *bucket, void (*release)(void *value))
{
    struct bucket *next = bucket->next;

    for (int slot = 0; slot < BUCKET_SLOTS; slot++)
        if (bucket->keys[slot] != EMPTY) {
            void *value = take(bucket, slot);

            if (release)
                release(value);
        }
    if (next) {
        drain_chain(next, release);
        bucket->next = NULL;
        free(next);
    }
}

void handle_map_drain(struct handle_map *map, void (*release)(void *value))
{
    for (size_t i = 0; i < LENGTH_OF(map->buckets); i++)
        drain_chain(&map->buckets[i], release);
}
