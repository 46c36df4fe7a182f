/* Exposes a buffer, and reads one that a peer has exposed. The system may refuse process_vm_readv
 * at any time: for device or secret mappings, or once a process has changed its credentials. The
 * reader then writes a request into its slot, and the buffer's owner, which waits for its readers
 * anyway, sends the bytes through the reader's FIFO. The other ranks take no part, and their rounds
 * stay as they are. */
#include "coll/node_coll.h"
#include "p2p/fifo.h"
#include "shm/exposed.h"
#include "shm/thresholds.h"

/* A request holds the token of the reader's fragment, and in its low bits the owner's local
 * rank. */
enum { TOKEN_SHIFT = 16, OWNER_MASK = (1 << TOKEN_SHIFT) - 1 };

bool node_coll_wants_zero_copy(const struct node_coll *coll)
{
    const struct call *call = coll->call;
    size_t bytes = call->input.block_bytes;

    if (coll->channel->node_rank->tuning.zero_copy == SWITCH_ON)
        return bytes > SMALL_BLOCK;
    if (collective_is(call->collective, FROM_ROOT | TO_ROOT) || call->collective == SCAN ||
        call->collective == EXSCAN)
        return bytes >= ZERO_COPY_ONE_WAY_BYTES;
    return bytes >= ZERO_COPY_BYTES && call->input.whole.bytes >= ZERO_COPY_INPUT_BYTES;
}

uint64_t node_coll_address_of(const struct node_coll *coll, const void *start)
{
    return (uintptr_t)start | (coll->exposure == ZERO_COPY ? IN_SHARED_PAGES : 0);
}

void node_coll_post_addresses(struct node_coll *coll, size_t round, size_t bytes)
{
    coll->exposed = true;
    coll->path = coll->exposure == ZERO_COPY ? "zero-copy" : "single-copy";
    node_coll_post(coll, round, bytes, MESSAGE_ADDRESSES);
}

const char *node_coll_map(struct node_coll *coll, int rank, uint64_t address, size_t bytes)
{
    const struct channel *channel = coll->channel;
    const char *mapped =
        exposed_map(channel->node_rank, channel->peers[rank].node_rank, address, bytes);

    if (mapped)
        coll->path = "zero-copy";
    return mapped;
}

static struct fragment *create_fragment(struct node_coll *coll, int rank, void *data, size_t bytes)
{
    const struct channel *channel = coll->channel;
    struct route route = {.node_rank = channel->node_rank,
                          .peer_node_rank = channel->peers[rank].node_rank};
    struct fragment *fragment = fragment_create(&route, 0);

    if (!fragment) {
        coll->status = TUTTI_ERR_NO_MEMORY;
        return NULL;
    }
    fragment->data = data;
    fragment->bytes = bytes;
    return fragment;
}

/* Returns true once the fragment is no longer active, and then destroys it. */
static bool is_done(struct fragment **fragment)
{
    p2p_progress();
    if (atomic_load(&(*fragment)->state) == FRAGMENT_ACTIVE)
        return false;
    fragment_destroy(*fragment);
    *fragment = NULL;
    return true;
}

bool node_coll_get(struct node_coll *coll, int rank, void *to, uint64_t from, size_t bytes)
{
    const struct channel *channel = coll->channel;

    if (unlikely(coll->incoming != NULL))
        return is_done(&coll->incoming);
    coll->path = "single-copy";
    if (likely(exposed_get(channel->node_rank, channel->peers[rank].node_rank, to, from, bytes)))
        return true;
    coll->incoming = create_fragment(coll, rank, to, bytes);
    if (!coll->incoming)
        return false;
    p2p_lock();
    fifo_expect(coll->incoming);
    p2p_unlock();
    channel->own->wanted_address = from & ~IN_SHARED_PAGES;
    channel->own->wanted_bytes = bytes;
    atomic_store_explicit(&channel->own->wanted, coll->incoming->token << TOKEN_SHIFT | rank,
                          memory_order_release);
    return false;
}

/* A request does not change until the buffer's owner has cleared it. */
void node_coll_supply(struct node_coll *coll)
{
    struct channel *channel = coll->channel;

    if (coll->outgoing && !is_done(&coll->outgoing))
        return;
    for (int rank = 0; rank < channel->size; rank++) {
        struct channel_peer *peer = &channel->peers[rank];
        uint64_t wanted = atomic_load_explicit(&peer->slot->wanted, memory_order_acquire);

        if (wanted == 0 || (int)(wanted & OWNER_MASK) != channel->rank)
            continue;
        coll->outgoing = create_fragment(coll, rank, (void *)(uintptr_t)peer->slot->wanted_address,
                                         peer->slot->wanted_bytes);
        if (!coll->outgoing)
            return;
        atomic_store(&peer->slot->wanted, 0);
        coll->outgoing->peer_token = wanted >> TOKEN_SHIFT;
        p2p_lock();
        fifo_supply(coll->outgoing);
        p2p_unlock();
        return;
    }
}

static void cancel(struct fragment **fragment)
{
    if (*fragment) {
        p2p_cancel(*fragment);
        fragment_destroy(*fragment);
    }
    *fragment = NULL;
}

void node_coll_end_gets(struct node_coll *coll)
{
    cancel(&coll->incoming);
    cancel(&coll->outgoing);
    scratch_give(coll->pieces);
    coll->pieces = NULL;
}
