#include "coll/gpu/gpu_stream_log.h"

enum { FLAGGED_SLOTS = NODE_RANK_FLAG_BYTES / sizeof(struct stream_flags), SLOT_SPREAD = 97 };

#define KEY_OF_UNPUBLISHED UINT64_MAX

static size_t slot_index_of(const struct channel *channel, int rank)
{
    return (size_t)channel->peers[rank].slot_index;
}

static size_t flags_bytes(const struct shm *shm)
{
    size_t ranks = min_size((size_t)shm->node_ranks, DEVICE_MAX_RANKS);

    return round_up(offsetof(struct stream_flags, done) + ranks * sizeof(device_flag), CACHE_LINE);
}

struct stream_flags *log_flags(const struct channel *channel, int rank)
{
    const struct shm *shm = channel->node_rank->shm;

    return (struct stream_flags *)(shm_flags(shm, channel->peers[rank].node_rank) +
                                   slot_index_of(channel, rank) * flags_bytes(shm));
}

bool log_open(const struct channel *channel, int device)
{
    for (int rank = 0; rank < channel->size; rank++)
        if (slot_index_of(channel, rank) >=
            NODE_RANK_FLAG_BYTES / flags_bytes(channel->node_rank->shm))
            return false;
    return shm_open_stream_area(channel->node_rank->shm, channel->node_rank->index, device);
}

size_t log_entry_bytes(const struct shm *shm)
{
    return shm_log_bytes(shm) / LOG_ENTRIES;
}

static uint64_t key_of(const struct channel *channel, int rank, uint64_t number)
{
    return number * FLAGGED_SLOTS + slot_index_of(channel, rank);
}

/* A call's entry is the first that was free from its own place on, and so usually just there. */
static struct log_entry *entry_at(const struct channel *channel, int rank, uint64_t key,
                                  size_t probe)
{
    const struct shm *shm = channel->node_rank->shm;
    size_t index = (key / FLAGGED_SLOTS + key % FLAGGED_SLOTS * SLOT_SPREAD + probe) % LOG_ENTRIES;

    return (struct log_entry *)(shm_log(shm, channel->peers[rank].node_rank) +
                                index * log_entry_bytes(shm));
}

struct log_entry *log_take(const struct channel *channel, uint64_t number)
{
    uint64_t key = key_of(channel, channel->rank, number);

    for (size_t probe = 0; probe < LOG_ENTRIES; probe++) {
        struct log_entry *entry = entry_at(channel, channel->rank, key, probe);
        uint64_t none = 0;

        if (atomic_compare_exchange_strong(&entry->key, &none, KEY_OF_UNPUBLISHED))
            return entry;
    }
    return NULL;
}

/* Every rank publishes and then looks, all sequentially consistent, so the last sees all. */
void log_publish(const struct channel *channel, struct log_entry *entry, uint64_t number)
{
    atomic_store(&entry->key, key_of(channel, channel->rank, number));
    atomic_store(&gpu_slot(channel, channel->rank)->logged, number);
}

const struct log_entry *log_find(const struct channel *channel, int rank, uint64_t number)
{
    uint64_t key = key_of(channel, rank, number);

    if (atomic_load(&gpu_slot(channel, rank)->logged) < number)
        return NULL;
    for (size_t probe = 0; probe < LOG_ENTRIES; probe++) {
        const struct log_entry *entry = entry_at(channel, rank, key, probe);

        if (atomic_load(&entry->key) == key)
            return entry;
    }
    return NULL;
}
