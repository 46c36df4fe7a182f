#include "ipc/windows.h"

#include "base/random.h"
#include "ipc/chunks.h"

#include <stdlib.h>
#include <string.h>

/* A rank's windows. The second replaces the first where some rank has refused that: there is no
 * peer access, it fails its test, it is turned off, or the GPU is full. The third has the words of
 * barriers, and no staging buffers. */
enum window_kind { GPU_WINDOW, HOST_WINDOW, BARRIER_WINDOW, WINDOW_KINDS };

enum { PAIR_STRIPES = 16, CHAIN_KINDS = 3 };

/* The room for packets. The first few communicators of a process get more. */
#define FEW_PACKETS (32 * KIB)
#define MANY_PACKETS MIB

/* Each of these two is one word of a slot, which is 0 until its release store publishes it. */
struct window_place {
    uint32_t offset;
    uint8_t is_set, chunk, staging_chunk, has_many_packets;
};

struct gpu_identity {
    uint32_t hash; /* of the GPU's UUID */
    uint8_t is_set, label, budget, has_mps;
};

struct window_slot {
    _Atomic uint64_t identity, places[WINDOW_KINDS];
    _Atomic uint64_t mapped[WINDOW_KINDS], refused[WINDOW_KINDS]; /* a bit for each local rank */
    struct launch_record launches;
};
_Static_assert(sizeof(struct window_slot) <= GPU_SLOT_WORDS * sizeof(uint64_t), "it must fit");

struct windows {
    int device;
    pthread_mutex_t lock; /* for connecting */
    device_flag *abort;
    struct own_memory *own[WINDOW_KINDS], *staging[WINDOW_KINDS];
    struct {
        char *window, *staging;
    } mapped[][WINDOW_KINDS]; /* by local rank; each is published by its bit in the slot */
};

static struct window_slot *slot_of(const struct channel *channel, int rank)
{
    return (struct window_slot *)channel->peers[rank].slot->gpu_area;
}

struct launch_record *windows_launch_record(const struct channel *channel, int rank)
{
    return &slot_of(channel, rank)->launches;
}

#define READ_WORD(value, word) memcpy(&(value), &(uint64_t){atomic_load(word)}, sizeof(uint64_t))

static void publish(_Atomic uint64_t *word, const void *value)
{
    uint64_t bits;

    memcpy(&bits, value, sizeof bits);
    atomic_store(word, bits);
}

static struct gpu_identity identity_of(const struct channel *channel, int rank)
{
    struct gpu_identity identity;

    READ_WORD(identity, &slot_of(channel, rank)->identity);
    return identity;
}

static struct window_place place_of(const struct channel *channel, int rank, enum window_kind kind)
{
    struct window_place place;

    READ_WORD(place, &slot_of(channel, rank)->places[kind]);
    return place;
}

static uint64_t members_of(const struct channel *channel, struct chain_id chain)
{
    if (chain.kind == CHAIN_COLLECTIVES)
        return UINT64_MAX >> (64 - channel->size);
    return (uint64_t)1 << channel->rank | (uint64_t)1 << chain.peer;
}

#define FOR_MEMBERS(rank, members)                                                                 \
    for (uint64_t left_##rank = (members), rank = 0;                                               \
         left_##rank != 0 && (rank = __builtin_ctzll(left_##rank), true);                          \
         left_##rank &= left_##rank - 1)

static struct windows *windows_of(const struct channel *channel)
{
    return atomic_load_explicit(&channel->windows, memory_order_acquire);
}

int windows_device(const struct channel *channel)
{
    return windows_of(channel) ? windows_of(channel)->device : -1;
}

/* ---- The layout of a window: the states of its chains, their flags, and packets ---- */

static size_t chain_index(int size, struct chain_id chain)
{
    return chain.kind == CHAIN_COLLECTIVES
               ? 0
               : 1 + (size_t)(chain.kind == CHAIN_RECEIVES) * size + chain.peer;
}

static unsigned most_stripes(int size)
{
    return (unsigned)min_size(64, 1024 / (size_t)size);
}

static size_t flags_at(int size, size_t chain)
{
    size_t states = round_up((1 + 2 * (size_t)size) * sizeof(struct chain_state), LINE_PAIR);
    size_t collectives =
        round_up(2 * (size_t)most_stripes(size) * size * sizeof(uint64_t), LINE_PAIR);

    return chain == 0
               ? states
               : states + collectives + (chain - 1) * 2 * PAIR_STRIPES * 2 * sizeof(uint64_t);
}

static size_t packets_at(int size)
{
    return flags_at(size, 1 + 2 * (size_t)size);
}

/* The same chain, as its other rank sees it. */
static struct chain_id reverse(const struct channel *channel, struct chain_id chain)
{
    return (struct chain_id){chain.kind == CHAIN_COLLECTIVES ? CHAIN_COLLECTIVES
                             : chain.kind == CHAIN_SENDS     ? CHAIN_RECEIVES
                                                             : CHAIN_SENDS,
                             channel->rank};
}

/* ---- The state of a chain ---- */

static bool is_refused(const struct channel *channel, uint64_t members, enum window_kind kind)
{
    FOR_MEMBERS(rank, members)
    if (atomic_load(&slot_of(channel, (int)rank)->refused[kind]) & members)
        return true;
    return false;
}

static bool is_mapped(const struct channel *channel, uint64_t members, enum window_kind kind)
{
    FOR_MEMBERS(rank, members)
    if (~atomic_load(&slot_of(channel, (int)rank)->mapped[kind]) & members)
        return false;
    return true;
}

static enum window_kind kind_for(const struct channel *channel, uint64_t members)
{
    return is_refused(channel, members, GPU_WINDOW) ? HOST_WINDOW : GPU_WINDOW;
}

bool windows_take_turns(const struct channel *channel, struct chain_id chain)
{
    uint64_t members = channel->size <= DEVICE_MAX_RANKS && channel->node_rank->shm->file >= 0
                           ? members_of(channel, chain)
                           : 0;

    FOR_MEMBERS(rank, members)
    {
        struct gpu_identity own = identity_of(channel, (int)rank);

        FOR_MEMBERS(other, own.is_set && !own.has_mps ? members & ~((uint64_t)1 << rank) : 0)
        if (identity_of(channel, (int)other).is_set &&
            identity_of(channel, (int)other).hash == own.hash)
            return true;
    }
    return false;
}

/* A rank publishes its identity before it maps or refuses anything. */
enum windows_state windows_state(const struct channel *channel, struct chain_id chain)
{
    if (channel->size > DEVICE_MAX_RANKS || windows_cannot_meet(channel))
        return WINDOWS_FAILED;
    uint64_t members = members_of(channel, chain);
    enum window_kind kind = kind_for(channel, members);

    if (!is_mapped(channel, members, kind))
        return kind == HOST_WINDOW && is_refused(channel, members, kind) ? WINDOWS_FAILED
                                                                         : WINDOWS_PENDING;
    if (!windows_take_turns(channel, chain) || is_mapped(channel, members, BARRIER_WINDOW))
        return WINDOWS_READY;
    return is_refused(channel, members, BARRIER_WINDOW) ? WINDOWS_FAILED : WINDOWS_PENDING;
}

/* ---- Connecting ---- */

bool windows_share_one_gpu(const struct channel *channel)
{
    struct gpu_identity first = identity_of(channel, 0);

    for (int rank = 1; rank < channel->size; rank++)
        if (identity_of(channel, rank).hash != first.hash ||
            identity_of(channel, rank).label != first.label)
            return false;
    return true;
}

/* Without MPS, other processes take turns instead of sharing the multiprocessors. */
size_t windows_multiprocessors(const struct node_rank *node_rank, const struct device_facts *facts)
{
    size_t sharers = (size_t)node_rank->ranks_in_context;

    if (facts->has_mps)
        sharers = max_size(
            sharers, divide_up((size_t)node_rank->ranks_on_machine, (size_t)facts->visible_gpus));
    return max_size((size_t)facts->multiprocessors / sharers, 1);
}

/* The ranks of a GPU must be able to wait together, and leave a late one room for its own kernels.
 * Half of the most blocks fill the links of a GPU that a rank has to itself. */
unsigned windows_block_budget(const struct node_rank *node_rank, const struct device_facts *facts)
{
    enum { MOST_BLOCKS = 64 };
    size_t share = windows_multiprocessors(node_rank, facts);

    return (unsigned)min_size(share, share == (size_t)facts->multiprocessors ? MOST_BLOCKS / 2
                                                                             : MOST_BLOCKS);
}

static void release_windows(void *state, bool is_unused)
{
    struct windows *windows = state;

    for (int kind = 0; kind < WINDOW_KINDS; kind++) {
        if (is_unused || kind != GPU_WINDOW)
            chunks_give_window(windows->own[kind]);
        else
            free(windows->own[kind]);
    }
    pinned_give(windows->device, windows->abort, sizeof *windows->abort);
    pthread_mutex_destroy(&windows->lock);
    free(windows);
}

static void refuse_all(struct channel *channel, enum window_kind kind)
{
    atomic_store(&slot_of(channel, channel->rank)->refused[kind], UINT64_MAX);
}

static struct windows *open_windows(struct channel *channel, int device)
{
    static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
    struct window_slot *slot = slot_of(channel, channel->rank);
    struct device_facts facts;

    pthread_mutex_lock(&opening);
    struct windows *windows = windows_of(channel);
    if (!windows && atomic_load(&slot->refused[HOST_WINDOW]) == 0) {
        windows = calloc(1, sizeof *windows + (size_t)channel->size * sizeof *windows->mapped);
        if (windows && device_prepare(device, &facts) == TUTTI_OK &&
            (windows->abort = pinned_take(device, sizeof *windows->abort))) {
            uint64_t uuid[2];

            memcpy(uuid, &facts.uuid, sizeof uuid);
            windows->device = device;
            atomic_init(windows->abort, 0);
            pthread_mutex_init(&windows->lock, NULL);
            channel->release_windows = release_windows;
            atomic_store(&channel->windows, windows);
            publish(&slot->identity,
                    &(struct gpu_identity){
                        (uint32_t)(hash_step(hash_step(0, uuid[0]), uuid[1]) >> 16), true,
                        (uint8_t)channel->node_rank->gpu_label,
                        (uint8_t)windows_block_budget(channel->node_rank, &facts), facts.has_mps});
        } else {
            free(windows);
            windows = NULL;
            for (int kind = 0; kind < WINDOW_KINDS; kind++)
                refuse_all(channel, kind);
        }
    }
    pthread_mutex_unlock(&opening);
    return windows;
}

static bool take_own(struct channel *channel, struct windows *windows, enum window_kind kind)
{
    struct node_rank *node_rank = channel->node_rank;
    enum chunk_place place = kind == GPU_WINDOW ? ON_GPU : ON_HOST;
    size_t flags = packets_at(channel->size), bytes = round_up(flags + FEW_PACKETS, KIB);

    if (kind == BARRIER_WINDOW)
        bytes = round_up(2 * (size_t)CHAIN_KINDS * channel->size * sizeof(device_flag), LINE_PAIR);
    else if ((kind == GPU_WINDOW && !node_rank->tuning.gpu_peer) ||
             !(windows->staging[kind] = chunks_staging(node_rank, windows->device, place)))
        return false;
    windows->own[kind] =
        chunks_take_window(node_rank, windows->device, place, bytes,
                           kind == GPU_WINDOW ? round_up(flags + MANY_PACKETS, KIB) : bytes);
    return windows->own[kind];
}

static void publish_own(struct channel *channel, struct windows *windows, enum window_kind kind)
{
    struct own_memory *own = windows->own[kind], *staging = windows->staging[kind];
    struct window_place place = {.is_set = true, .has_many_packets = own->bytes > MANY_PACKETS};

    if (!memory_is_ready(own) || (staging && !memory_is_ready(staging)))
        return;
    int staging_chunk = staging ? chunks_publish(channel->node_rank, staging, &place.offset) : 0;
    int chunk = chunks_publish(channel->node_rank, own, &place.offset);
    place.chunk = (uint8_t)chunk;
    place.staging_chunk = (uint8_t)staging_chunk;
    if (chunk < 0 || staging_chunk < 0)
        refuse_all(channel, kind);
    else
        publish(&slot_of(channel, channel->rank)->places[kind], &place);
}

static void map_peer(struct channel *channel, struct windows *windows, enum window_kind kind,
                     int rank)
{
    struct window_slot *slot = slot_of(channel, channel->rank);
    struct window_place place = place_of(channel, rank, kind);
    struct gpu_identity own = identity_of(channel, channel->rank),
                        other = identity_of(channel, rank);
    bool tests = kind == GPU_WINDOW && (own.hash != other.hash || own.label != other.label);
    int owner = channel->peers[rank].node_rank;
    enum map_result result = !place.is_set ? MAP_PENDING : MAP_DONE;
    char *start = NULL;

    if (result == MAP_DONE && kind != BARRIER_WINDOW)
        result = chunks_map(channel->node_rank, windows->device, owner, place.staging_chunk, tests,
                            &windows->mapped[rank][kind].staging);
    if (result == MAP_DONE)
        result = chunks_map(channel->node_rank, windows->device, owner, place.chunk, false, &start);
    if (result == MAP_DONE)
        windows->mapped[rank][kind].window = start + place.offset;
    if (result != MAP_PENDING)
        atomic_fetch_or(&(result == MAP_DONE ? slot->mapped : slot->refused)[kind],
                        (uint64_t)1 << rank);
}

static void connect_kind(struct channel *channel, struct windows *windows, uint64_t members,
                         enum window_kind kind)
{
    struct window_slot *slot = slot_of(channel, channel->rank);

    if (is_refused(channel, members, kind))
        return;
    if (!windows->own[kind] && !take_own(channel, windows, kind))
        refuse_all(channel, kind);
    else if (!place_of(channel, channel->rank, kind).is_set)
        publish_own(channel, windows, kind);
    if (!place_of(channel, channel->rank, kind).is_set)
        return;
    FOR_MEMBERS(rank, members & ~atomic_load(&slot->mapped[kind]))
    map_peer(channel, windows, kind, (int)rank);
}

enum windows_state windows_connect(struct channel *channel, int device, struct chain_id chain)
{
    enum windows_state state = windows_state(channel, chain);
    struct windows *windows = state == WINDOWS_PENDING ? open_windows(channel, device) : NULL;

    if (!windows)
        return state == WINDOWS_PENDING ? windows_state(channel, chain) : state;
    uint64_t members = members_of(channel, chain);

    pthread_mutex_lock(&windows->lock);
    connect_kind(channel, windows, members, GPU_WINDOW);
    if (kind_for(channel, members) == HOST_WINDOW)
        connect_kind(channel, windows, members, HOST_WINDOW);
    if (windows_take_turns(channel, chain))
        connect_kind(channel, windows, members, BARRIER_WINDOW);
    pthread_mutex_unlock(&windows->lock);
    return windows_state(channel, chain);
}

/* ---- A chain that is ready ---- */

/* The first rank of a pair is its sender. */
struct chain_facts windows_team(const struct channel *channel, struct chain_id chain,
                                struct gpu_team *team, struct gpu_peer *peers)
{
    const struct windows *windows = windows_of(channel);
    uint64_t members = members_of(channel, chain);
    enum window_kind kind = kind_for(channel, members);
    bool is_pair = chain.kind != CHAIN_COLLECTIVES, has_many_packets = true;
    int size = channel->size;
    struct chain_facts facts = {is_pair ? PAIR_STRIPES : most_stripes(size),
                                windows_take_turns(channel, chain), kind == GPU_WINDOW};

    *team = (struct gpu_team){
        .size = (uint16_t)(is_pair ? 2 : size),
        .rank = (uint16_t)(is_pair ? chain.kind == CHAIN_RECEIVES : channel->rank),
        .most_stripes = (uint16_t)facts.stripes,
        .staging_count = (uint16_t)staging_count(kind == GPU_WINDOW ? ON_GPU : ON_HOST),
        .packets_at = (uint32_t)(packets_at(size) - flags_at(size, 0)),
        .state = (struct chain_state *)windows->own[kind]->start + chain_index(size, chain),
        .staging_taken = ((struct staging_header *)windows->staging[kind]->start)->taken,
        .abort = windows->abort,
    };
    if (team->size > INLINE_PEERS)
        team->more_peers = peers;
    else
        peers = team->peers;
    /* A call in phases keeps its staging buffers while it waits, so several must fit at once. */
    facts.stripes =
        (unsigned)min_size(facts.stripes, team->staging_count / (facts.takes_turns ? 3 : 2));
    for (int member = 0; member < team->size; member++) {
        int rank = !is_pair ? member : member == team->rank ? channel->rank : chain.peer;
        size_t index = chain_index(size, member == team->rank ? chain : reverse(channel, chain));

        peers[member] = (struct gpu_peer){
            .flags =
                (device_wide_flag *)(windows->mapped[rank][kind].window + flags_at(size, index)),
            .data =
                (char *)((struct staging_header *)windows->mapped[rank][kind].staging)->buffers};
        has_many_packets &= place_of(channel, rank, kind).has_many_packets;
        if (!facts.takes_turns)
            facts.stripes = (unsigned)min_size(
                facts.stripes, divide_up(identity_of(channel, rank).budget, is_pair ? 2 : 1));
    }
    if (!is_pair)
        team->packet_units =
            (uint32_t)((has_many_packets ? MANY_PACKETS : FEW_PACKETS) / 2 / size / PACKET_BYTES);
    if (channel->node_rank->shm->file < 0)
        team->first_staging =
            (uint32_t)channel->node_rank->index * identity_of(channel, channel->rank).budget;
    /* A send and a receive often overlap, so each has half of a collective's staging buffers. */
    if (chain.kind == CHAIN_RECEIVES)
        team->first_staging += facts.stripes;
    return facts;
}

/* A stream can only wait for a constant, so each word is reset after its use. A rank has two for
 * each chain and peer: whether the peer has arrived, and whether it has seen this rank's last
 * arrival. */
enum { HAS_ARRIVED, HAS_SEEN, ARRIVED = 1, SEEN = 0 };
#define UNSEEN UINT32_MAX

static device_flag *barrier_words(const struct channel *channel, int owner, int kind, int peer)
{
    return (device_flag *)windows_of(channel)->mapped[owner][BARRIER_WINDOW].window +
           2 * ((size_t)kind * channel->size + peer);
}

size_t windows_barrier(const struct channel *channel, struct chain_id chain,
                       struct device_signal *signals)
{
    size_t count = 0;

    for (int half = 0; half < 2; half++) {
        FOR_MEMBERS(peer, members_of(channel, chain) & ~((uint64_t)1 << channel->rank))
        {
            device_flag *own = barrier_words(channel, channel->rank, chain.kind, (int)peer);
            device_flag *other =
                barrier_words(channel, (int)peer, reverse(channel, chain).kind, channel->rank);
            int word = half == 0 ? HAS_SEEN : HAS_ARRIVED;

            signals[count++] = (struct device_signal){own + word, half == 0 ? SEEN : ARRIVED, true};
            signals[count++] = (struct device_signal){own + word, half == 0 ? UNSEEN : 0, false};
            signals[count++] =
                (struct device_signal){other + !word, half == 0 ? ARRIVED : SEEN, false};
        }
    }
    return count;
}

void windows_abort(const struct channel *channel)
{
    const struct windows *windows = windows_of(channel);

    if (!windows)
        return;
    atomic_store(windows->abort, 1);
    if (!(atomic_load(&slot_of(channel, channel->rank)->mapped[BARRIER_WINDOW]) >> channel->rank &
          1))
        return;
    for (int index = 0; index < CHAIN_KINDS * channel->size; index++) {
        device_flag *words = barrier_words(channel, channel->rank, 0, index);

        atomic_store(words + HAS_ARRIVED, ARRIVED);
        atomic_store(words + HAS_SEEN, SEEN);
    }
}
