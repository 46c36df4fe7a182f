/* Lets a rank take part in a reduction without staging its input. In each round it posts the
 * input's address in place of the data, and its readers reduce straight from there, or get their
 * piece first. Each rank chooses for itself, and the rounds and the order stay as they are. */
#include "coll/host/reduction.h"
#include "shm/exposed.h"
#include "shm/thresholds.h"

void choose_to_expose_input(struct node_coll *coll, bool is_sliced)
{
    const struct call *call = coll->call;
    const struct view *input = &call->input.whole;
    const struct node_tuning *tuning = &coll->channel->node_rank->tuning;
    size_t bytes = call_largest_block(call);

    /* In place, only the sliced algorithm waits for a piece's readers before it overwrites it. */
    if (bytes <= SMALL_BLOCK || call->scattered || !reads_own_input(call) ||
        (!is_sliced && (call->in_place || input->base == call->output.whole.base)))
        return;
    /* Some users' ops write to both operands, and a peer's mapping is read-only. */
    if (call->reducer->op != OP_USER && node_coll_wants_zero_copy(coll) &&
        exposed_is_shared(coll->channel->node_rank, input->base, input->bytes))
        coll->exposure = ZERO_COPY;
    else if ((call->collective == ALLREDUCE || collective_is(call->collective, SPLIT_INPUT)) &&
             (tuning->single_copy == SWITCH_AUTO ? bytes >= tuning->pull_reduction_bytes
                                                 : tuning->single_copy == SWITCH_ON))
        coll->exposure = SINGLE_COPY;
}

bool post_input_address(struct node_coll *coll, size_t round)
{
    uint64_t address = node_coll_address_of(coll, coll->call->input.whole.base);
    char *message = node_coll_claim(coll, round, sizeof address);

    if (!message)
        return false;
    memcpy(message, &address, sizeof address);
    node_coll_post_addresses(coll, round, sizeof address);
    return true;
}

static uint64_t address_from(const struct channel *channel, int rank)
{
    uint64_t address = 0;

    memcpy(&address, channel->messages[rank], sizeof address);
    return address;
}

static bool has_exposed(const struct channel *channel, int rank)
{
    return rank != channel->rank && channel->peers[rank].kind == MESSAGE_ADDRESSES;
}

static char *piece_from(struct node_coll *coll, int rank)
{
    if (!coll->pieces)
        coll->pieces = scratch_take(coll->width * (size_t)coll->channel->size);
    if (!coll->pieces)
        coll->status = TUTTI_ERR_NO_MEMORY;
    return coll->pieces ? coll->pieces->data + rank * coll->width : NULL;
}

bool locate_operands(struct node_coll *coll, size_t in_message, size_t in_input, size_t bytes)
{
    struct channel *channel = coll->channel;
    int operands = call_operands(coll->call, channel->rank, channel->size);

    for (; coll->source < operands; coll->source++) {
        int rank = coll->source;

        if (!has_exposed(channel, rank))
            continue;
        uint64_t address = address_from(channel, rank) + in_input;
        if (!coll->incoming && node_coll_map(coll, rank, address, bytes))
            continue;
        char *piece = piece_from(coll, rank);
        if (!piece || !node_coll_get(coll, rank, piece, address, bytes))
            return false;
    }
    coll->source = 0;
    for (int rank = 0; rank < operands; rank++) {
        if (has_exposed(channel, rank)) {
            const char *mapped =
                node_coll_map(coll, rank, address_from(channel, rank) + in_input, bytes);

            channel->messages[rank] = mapped ? mapped : piece_from(coll, rank);
        } else if (rank != channel->rank) {
            channel->messages[rank] = (const char *)channel->messages[rank] + in_message;
        }
    }
    return true;
}
