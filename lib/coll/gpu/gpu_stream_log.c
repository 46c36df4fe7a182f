#include "coll/gpu/gpu_stream_log.h"

enum { FLAGGED_SLOTS = SEAT_FLAG_BYTES / sizeof(struct stream_flags), SLOT_SPREAD = 97 };

#define KEY_OF_UNPUBLISHED UINT64_MAX

static size_t slot_index_of(const struct channel *channel, int rank)
{
    return (size_t)channel->peers[rank].slot_index;
}

static size_t flags_bytes(const struct segment *segment)
{
    size_t ranks = min_size((size_t)segment->seats, DEVICE_MAX_RANKS);

    return round_up(offsetof(struct stream_flags, done) + ranks * sizeof(device_flag), CACHE_LINE);
}

struct stream_flags *log_flags(const struct channel *channel, int rank)
{
    const struct segment *segment = channel->seat->segment;

    return (struct stream_flags *)(segment_flags(segment, channel->peers[rank].seat) +
                                   slot_index_of(channel, rank) * flags_bytes(segment));
}

bool log_open(const struct channel *channel, int device)
{
    for (int rank = 0; rank < channel->size; rank++)
        if (slot_index_of(channel, rank) >= SEAT_FLAG_BYTES / flags_bytes(channel->seat->segment))
            return false;
    return segment_open_annex(channel->seat->segment, channel->seat->index, device);
}

size_t log_entry_bytes(const struct segment *segment)
{
    return segment_log_bytes(segment) / LOG_ENTRIES;
}

static uint64_t key_of(const struct channel *channel, int rank, uint64_t number)
{
    return number * FLAGGED_SLOTS + slot_index_of(channel, rank);
}

/* A call's entry is the first that was free from its own place on, and so usually just there. */
static struct log_entry *entry_at(const struct channel *channel, int rank, uint64_t key,
                                  size_t probe)
{
    const struct segment *segment = channel->seat->segment;
    size_t index = (key / FLAGGED_SLOTS + key % FLAGGED_SLOTS * SLOT_SPREAD + probe) % LOG_ENTRIES;

    return (struct log_entry *)(segment_log(segment, channel->peers[rank].seat) +
                                index * log_entry_bytes(segment));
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
