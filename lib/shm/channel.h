/* A communicator's ranks in one node, and the rounds in which they exchange messages.
 *
 * All ranks count rounds alike. In a round a rank may post one message, in its cell if it fits and
 * otherwise in a staging buffer. Cells rotate, so round r may be posted once all ranks have
 * consumed round r - CELLS, and no call needs a closing barrier. A rank posts round r only after it
 * has consumed round r - 2 and every earlier collective, so reading all ranks' messages usually
 * proves that. A rank whose recent messages were all for one reader, as in a reduce, needs to ask
 * only that reader.
 */
#ifndef TUTTI_SHM_CHANNEL_H
#define TUTTI_SHM_CHANNEL_H

#include "shm/node_rank.h"
#include "shm/reclaim.h"

enum { FIRST_ROUND = CELLS, NO_STAGING = -1, ALL_READERS = -1 };

/* A message lies in its cell, or starts at one of the STEPS of its round's chunk in a staging
 * buffer. */
enum { STEPS = 64, IN_CELL = 0 };

/* A flag holds the round, then the message's location, then its kind. A location is IN_CELL, or
 * else the step plus STEPS times one more than the staging buffer's index. */
enum {
    FLAG_ROUND_SHIFT = 11,
    FLAG_LOCATION_SHIFT = 3,
    FLAG_LOCATION_MASK = 255,
    FLAG_KIND_MASK = 7
};
_Static_assert((STAGING_BUFFERS + 1) * STEPS <= FLAG_LOCATION_MASK + 1,
               "a flag must hold every location");

enum message_kind {
    MESSAGE_DATA,
    MESSAGE_ADDRESSES, /* addresses, from which readers copy the data themselves */
    MESSAGE_REFUSAL,   /* the direct path that was requested cannot be taken */
    /* A rendezvous request asks for a path that needs no staging. It holds until its rank replaces
     * it with data. */
    RENDEZVOUS_WILLING,  /* its kernel can run the call, but it would rather use the host */
    RENDEZVOUS_CONNECTS, /* its kernel can, once the windows are connected, which it can do now */
    RENDEZVOUS_READY,    /* the windows are connected */
    RENDEZVOUS_LAUNCHED  /* and its kernel is running */
};

struct channel_peer {
    struct slot *slot;
    char *staging_buffers;
    int node_rank, slot_index, comm_rank;
    enum message_kind kind; /* of its last message that was collected */
};

struct channel {
    struct node_rank *node_rank;
    struct slot *own;
    int size, rank;
    size_t chunk;
    uint64_t signature; /* of all calls so far, so a disagreement never goes unseen for long */
    uint64_t round;     /* the next collective's first */
    uint64_t floor;     /* all ranks are known to have consumed this round */
    /* This rank's messages after round `last_for_others` were for `sole_reader` alone, which is
     * known to have consumed round `reader_floor`. */
    uint64_t last_for_others, reader_floor;
    int sole_reader;
    int staging, last_staging;
    bool awaits_staging;
    _Atomic uint64_t shm_bytes, cuda_bytes;
    _Atomic uint64_t exchanged_on_gpu;                      /* it may have several writers */
    void *_Atomic windows;                                  /* the ipc layer's, or NULL */
    void (*release_windows)(void *windows, bool is_unused); /* by all ranks */
    const void **messages; /* by rank: the last that were collected */
    int slot_index;
    struct channel *next_retired;
    struct reclaim_list to_reclaim;
    struct channel_peer peers[];
};

/* The caller adds every rank with channel_set_peer(). Returns NULL if there is no memory. */
struct channel *channel_create(struct node_rank *node_rank, int size, int rank, int slot_index);
tutti_status channel_set_peer(struct channel *channel, int rank, int comm_rank, int node_rank,
                              int slot_index);

/* Takes a staging buffer for the collective that starts at `channel->round`. Returns false if the
 * caller must try again. */
bool channel_acquire_staging(struct channel *channel);

uint64_t channel_lowest_consumed(const struct channel *channel);

/* Fails the channel for all of its ranks, unless it has failed before. One thread at a time. */
void channel_fail(struct channel *channel, tutti_status status, uint64_t spared, const char *text);

/* After it, every peer sees the failure, and none starts a kernel. */
void channel_spread_failure(const struct channel *channel);

/* Of a failed channel: the slot whose text and `spared` tell of the failure. */
const struct slot *channel_failure_origin(const struct channel *channel);

/* Tells peers that this rank takes back its own buffers and its staging buffers, though they may
 * not be read yet. */
void channel_revoke(const struct channel *channel);

/* Called after reading: whether what was read from peers is what they posted. */
bool channel_reads_hold(const struct channel *channel);

/* A live peer whose kernel may still write to this rank's buffers, or -1. */
int channel_writer(const struct channel *channel);

static inline tutti_status channel_failure(const struct channel *channel)
{
    return (tutti_status)(atomic_load_explicit(&channel->own->failure, memory_order_acquire) &
                          0xff);
}

/* Whether the staging buffer that it last used is still its own, so that channel_acquire_staging()
 * will not wait. */
static inline bool channel_has_staging(const struct channel *channel)
{
    return atomic_load_explicit(&channel->node_rank->staging_buffers[channel->last_staging].owner,
                                memory_order_relaxed) == channel;
}

static inline void channel_publish_staging(struct channel *channel, bool has_staging)
{
    atomic_store_explicit(&channel->own->staging_state, 2 * channel->round + has_staging,
                          memory_order_release);
}

static inline void channel_consume(struct channel *channel, uint64_t round)
{
    atomic_store_explicit(&channel->own->consumed, round, memory_order_release);
}

static inline bool channel_all_consumed(struct channel *channel, uint64_t round)
{
    if (likely(channel->floor >= round))
        return true;
    channel->floor = max_size(channel->floor, channel_lowest_consumed(channel));
    return channel->floor >= round;
}

static inline char *channel_place(const struct channel *channel, int rank, uint64_t round,
                                  size_t location)
{
    const struct channel_peer *peer = &channel->peers[rank];

    if (location == IN_CELL)
        return peer->slot->cells[round % CELLS].payload;
    return peer->staging_buffers +
           ((location / STEPS - 1) * CELLS + round % CELLS) * channel->chunk +
           location % STEPS * (channel->chunk / STEPS);
}

/* Where this rank's message of `bytes` goes. */
size_t channel_location_in_staging(const struct channel *channel, uint64_t round, size_t bytes);

static inline size_t channel_location(const struct channel *channel, uint64_t round, size_t bytes)
{
    return bytes <= CELL_PAYLOAD ? IN_CELL : channel_location_in_staging(channel, round, bytes);
}

/* Whether the older message in the place of `round` is known to have been read. */
static inline bool channel_is_known_free(const struct channel *channel, uint64_t round)
{
    /* A rank with no peers has the largest floor that there is. */
    return channel->floor >= round - CELLS ||
           (channel->floor >= channel->last_for_others && channel->reader_floor + CELLS >= round);
}

/* The same, after asking the ranks that may still have to read it. */
bool channel_is_free(struct channel *channel, uint64_t round);

/* Notes that a message of `round` from `rank` has arrived as the first of its collective. */
static inline void channel_saw_first(struct channel *channel, int rank, uint64_t round)
{
    if (rank == channel->sole_reader)
        channel->reader_floor = round - 1;
}

/* Where to write this rank's message for `reader` or for ALL_READERS, or NULL while an older one
 * there is unread. */
static inline char *channel_claim(struct channel *channel, uint64_t round, size_t bytes, int reader)
{
    if (unlikely(!channel_is_known_free(channel, round)) && !channel_is_free(channel, round))
        return NULL;
    if (reader == ALL_READERS || reader != channel->sole_reader) {
        channel->last_for_others =
            max_size(channel->last_for_others, round - (reader != ALL_READERS));
        channel->sole_reader = reader;
        channel->reader_floor = 0;
    }
    char *place =
        channel_place(channel, channel->rank, round, channel_location(channel, round, bytes));

    /* A cell's later lines are taken first. Otherwise those who poll would take the flag's line
     * back while the rest of the message is under way, and it would have to be fetched twice. */
    if (bytes <= CELL_PAYLOAD)
        for (size_t at = CACHE_LINE - offsetof(struct cell, payload); at < bytes; at += CACHE_LINE)
            *(volatile char *)(place + at) = 0;
    return place;
}

/* Starts to fetch the lines that a next message of `bytes` would be written to. It saves that
 * message a round trip. */
void channel_expect(const struct channel *channel, size_t bytes);

/* `bytes` is what was claimed. */
static inline void channel_post(struct channel *channel, uint64_t round, size_t bytes,
                                enum message_kind kind)
{
    struct cell *cell = &channel->own->cells[round % CELLS];
    uint64_t location = channel_location(channel, round, bytes);

    atomic_store_explicit(&cell->signature, channel->signature, memory_order_relaxed);
    atomic_store_explicit(&cell->flag,
                          round << FLAG_ROUND_SHIFT | location << FLAG_LOCATION_SHIFT | kind,
                          memory_order_release);
}

/* The flag of data that lies in its cell. */
static inline uint64_t channel_data_flag(uint64_t round)
{
    return round << FLAG_ROUND_SHIFT | MESSAGE_DATA;
}

static inline uint64_t channel_flag(const struct channel *channel, int rank, uint64_t round)
{
    return atomic_load_explicit(&channel->peers[rank].slot->cells[round % CELLS].flag,
                                memory_order_acquire);
}

/* For counters that have one writer at a time. */
static inline void count_bytes(_Atomic uint64_t *counter, size_t bytes)
{
    atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + bytes,
                          memory_order_relaxed);
}

#endif
