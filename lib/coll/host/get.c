/* Reads a buffer that a peer has lent. The system may refuse process_vm_readv at any time: for
 * device or secret mappings, or once a process has changed its credentials. The reader then asks
 * for the bytes in its slot, and the lender, who waits for its readers anyway, copies them through
 * the reader's inbox. The other ranks take no part, and their rounds stay as they are. */
#include "p2p/fifo.h"
#include "coll/node_coll.h"

/* A request holds the token of the reader's flight, and below it the lender's rank. */
enum { TOKEN_SHIFT = 16, LENDER_MASK = (1 << TOKEN_SHIFT) - 1 };

static struct flight *flight_with(struct stage *stage, int rank, void *data, size_t bytes)
{
    const struct channel *channel = stage->channel;
    struct route route = {.seat = channel->seat, .peer_seat = channel->peers[rank].seat};
    struct flight *flight = flight_create(&route, 0);

    if (!flight) {
        stage->status = TUTTI_ERR_NO_MEMORY;
        return NULL;
    }
    flight->data = data;
    flight->bytes = bytes;
    return flight;
}

/* True once the flight is over, and then it is gone. */
static bool has_landed(struct flight **flight)
{
    mail_progress();
    if (atomic_load(&(*flight)->state) == FLYING)
        return false;
    flight_destroy(*flight);
    *flight = NULL;
    return true;
}

bool stage_pull(struct stage *stage, int rank, void *to, uint64_t from, size_t bytes)
{
    const struct channel *channel = stage->channel;

    if (unlikely(stage->incoming != NULL))
        return has_landed(&stage->incoming);
    if (likely(segment_pull(channel->seat->segment, channel->peers[rank].seat, to, from, bytes)))
        return true;
    stage->incoming = flight_with(stage, rank, to, bytes);
    if (!stage->incoming)
        return false;
    mail_lock();
    inbox_expect(stage->incoming);
    mail_unlock();
    channel->own->wanted_address = from;
    channel->own->wanted_bytes = bytes;
    atomic_store_explicit(&channel->own->wanted, stage->incoming->token << TOKEN_SHIFT | rank,
                          memory_order_release);
    return false;
}

/* A request does not change until its lender has cleared it. */
void stage_supply(struct stage *stage)
{
    struct channel *channel = stage->channel;

    if (stage->outgoing && !has_landed(&stage->outgoing))
        return;
    for (int rank = 0; rank < channel->size; rank++) {
        struct channel_peer *peer = &channel->peers[rank];
        uint64_t wanted = atomic_load_explicit(&peer->slot->wanted, memory_order_acquire);

        if (wanted == 0 || (int)(wanted & LENDER_MASK) != channel->rank)
            continue;
        stage->outgoing = flight_with(stage, rank, (void *)(uintptr_t)peer->slot->wanted_address,
                                      peer->slot->wanted_bytes);
        if (!stage->outgoing)
            return;
        atomic_store(&peer->slot->wanted, 0);
        stage->outgoing->peer_token = wanted >> TOKEN_SHIFT;
        mail_lock();
        inbox_supply(stage->outgoing);
        mail_unlock();
        return;
    }
}

static void cancel(struct flight **flight)
{
    if (*flight) {
        mail_cancel(*flight);
        flight_destroy(*flight);
    }
    *flight = NULL;
}

void stage_end_pulls(struct stage *stage)
{
    cancel(&stage->incoming);
    cancel(&stage->outgoing);
}
