#include "exec/segments.h"

#include "device/device_pool.h"

static bool is(const struct cutting *cutting, unsigned traits)
{
    return collective_is(cutting->call->collective, traits);
}

static size_t partial_bytes(const struct call *call, size_t bytes)
{
    if (!call->reducer || !call->reducer->finishes)
        return bytes;
    return bytes / call->element_bytes * call->reducer->partial_bytes;
}

void cutting_choose(struct cutting *cutting, size_t limit)
{
    const struct call *call = cutting->call;
    size_t largest = call_largest_block(call);
    size_t blocks = is(cutting, SPLIT_INPUT) ? (size_t)cutting->comm->team.size : 1;

    cutting->width = SIZE_MAX;
    cutting->count = 1;
    if ((!call->reducer && call->collective != BROADCAST) ||
        partial_bytes(call, largest) * blocks <= limit)
        return;
    size_t elements = max_size(1, limit / blocks / partial_bytes(call, call->element_bytes));
    cutting->width = whole_elements(elements * call->element_bytes, call->element_bytes);
    cutting->count = divide_up(largest, cutting->width);
}

static size_t planned_bytes(const struct piece *piece, const struct cutting *cutting, size_t bytes)
{
    return partial_bytes(cutting->call, piece_length(bytes, piece->offset, cutting->width));
}

/* `list` is NULL unless the blocks vary. */
static struct sizes sizes_of(const struct piece *piece, const struct cutting *cutting,
                             const struct buffer *buffer, size_t *list)
{
    if (!list)
        return (struct sizes){.each =
                                  planned_bytes(piece, cutting, call_largest_block(cutting->call))};
    if (!buffer->blocks)
        return (struct sizes){.each = planned_bytes(piece, cutting, buffer->whole.bytes)};
    for (int rank = 0; rank < cutting->comm->team.size; rank++)
        list[rank] = planned_bytes(piece, cutting, buffer->blocks[rank].bytes);
    return (struct sizes){.list = list};
}

static bool needs_shadow(const struct cutting *cutting, const struct buffer *buffer)
{
    return cutting->call->reducer &&
           (!view_is_plain(&buffer->whole) || cutting->call->reducer->finishes);
}

tutti_status piece_shape(struct piece *piece, const struct cutting *cutting, size_t offset)
{
    const struct call *call = cutting->call;
    size_t ranks = (size_t)cutting->comm->team.size;
    size_t *lists = NULL;

    piece->offset = offset;
    if (is(cutting, VARIES)) {
        piece->sizes = scratch_take(2 * ranks * sizeof *lists);
        if (!piece->sizes)
            return TUTTI_ERR_NO_MEMORY;
        lists = (size_t *)piece->sizes->data;
    }
    piece->shape = (struct shape){
        .collective = call->collective,
        .root = call->root,
        .in_place = call->in_place && !(call->reducer && is(cutting, SPLIT_INPUT)) &&
                    !needs_shadow(cutting, &call->input),
        .rank_order = call->reducer &&
                      (!call->reducer->commutative || cutting->comm->world->settings.reproducible),
        .unit = call->reducer ? call->reducer->partial_bytes : 1,
        .input = sizes_of(piece, cutting, &call->input, lists),
        .output = sizes_of(piece, cutting, &call->output, lists ? lists + ranks : NULL),
    };
    return TUTTI_OK;
}

static struct view piece_of(const struct piece *piece, const struct cutting *cutting,
                            const struct view *block)
{
    return view_slice(block, piece->offset,
                      piece_length(block->bytes, piece->offset, cutting->width));
}

/* Meanwhile this core can work on other segments. */
static tutti_status queue_copy(struct piece *piece, const struct view *view, char *shadow,
                               bool loading)
{
    tutti_status status = piece->queue ? TUTTI_OK : queue_take(view->device, &piece->queue);

    if (status == TUTTI_OK && loading)
        view_queue_read(piece->queue->queue, view, shadow);
    else if (status == TUTTI_OK)
        view_queue_write(piece->queue->queue, view, shadow);
    return status;
}

tutti_status piece_settle(struct piece *piece, bool *settled)
{
    *settled = !piece->queue;
    if (*settled)
        return TUTTI_OK;
    tutti_status status = device_poll(piece->queue->queue, settled);
    if (status != TUTTI_OK || *settled) {
        queue_give(piece->queue);
        piece->queue = NULL;
    }
    return status;
}

/* Changes packed elements to their partial form, or back. */
static tutti_status convert(const struct cutting *cutting, char *elements, size_t bytes,
                            char *shadow, bool loading)
{
    const struct call *call = cutting->call;
    const struct team *team = &cutting->comm->team;
    const void *input = loading ? elements : shadow;
    struct reduce_job job = {
        .inputs = &input,
        .operands = 1,
        .form = loading ? TO_PARTIAL : FROM_PARTIAL,
        .divisor = call_operands(call, team->rank, team->size),
        .count = bytes / call->element_bytes,
        .output = loading ? shadow : elements,
    };

    return reduce(call->reducer, &job);
}

static tutti_status load_part(struct piece *piece, const struct cutting *cutting,
                              const struct view *view, char *shadow)
{
    if (view->bytes > 0 && view->device != HOST && !cutting->call->reducer->finishes)
        return queue_copy(piece, view, shadow, true);
    if (view->bytes == 0 || !cutting->call->reducer->finishes)
        return view_read(view, 0, view->bytes, shadow);
    if (view_is_plain(view))
        return convert(cutting, view->base, view->bytes, shadow, true);

    struct scratch *packed = scratch_take(view->bytes);
    tutti_status status =
        packed ? view_read(view, 0, view->bytes, packed->data) : TUTTI_ERR_NO_MEMORY;
    if (status == TUTTI_OK)
        status = convert(cutting, packed->data, view->bytes, shadow, true);
    scratch_give(packed);
    return status;
}

static struct scratch *take_shadow(const struct buffer *buffer, size_t bytes, struct view *view)
{
    struct scratch *shadow = scratch_take(bytes);

    if (shadow && buffer->whole.device != HOST)
        scratch_pin(shadow, buffer->whole.device);
    if (shadow)
        *view = host_view(shadow->data, bytes);
    return shadow;
}

static tutti_status load_input(struct piece *piece, const struct cutting *cutting,
                               struct view *view)
{
    const struct call *call = cutting->call;
    int blocks = is(cutting, SPLIT_INPUT) ? cutting->comm->team.size : 1;
    tutti_status status = TUTTI_OK;
    size_t bytes = 0;

    for (int block = 0; block < blocks; block++)
        bytes += planned_bytes(piece, cutting, call_input_for(call, block).bytes);
    piece->input_shadow = take_shadow(&call->input, bytes, view);
    if (!piece->input_shadow)
        return TUTTI_ERR_NO_MEMORY;
    char *shadow = view->base;
    for (int block = 0; block < blocks && status == TUTTI_OK; block++) {
        struct view whole = call_input_for(call, block), part = piece_of(piece, cutting, &whole);

        status = load_part(piece, cutting, &part, shadow);
        shadow += partial_bytes(call, part.bytes);
    }
    return status;
}

/* Says where the pieces of the input's blocks lie: in a shadow if there is one, or in the buffer.
 */
static tutti_status list_blocks(struct piece *piece, const struct cutting *cutting,
                                struct buffer *input)
{
    int ranks = cutting->comm->team.size;
    size_t offset = 0;

    piece->blocks = scratch_take((size_t)ranks * sizeof(struct view));
    if (!piece->blocks)
        return TUTTI_ERR_NO_MEMORY;
    struct view *blocks = (struct view *)piece->blocks->data;
    for (int rank = 0; rank < ranks; offset += blocks[rank++].bytes) {
        struct view whole = call_input_for(cutting->call, rank);

        blocks[rank] = piece->input_shadow ? view_slice(&input->whole, offset,
                                                        planned_bytes(piece, cutting, whole.bytes))
                                           : piece_of(piece, cutting, &whole);
    }
    input->blocks = blocks;
    return TUTTI_OK;
}

tutti_status piece_load(struct piece *piece, const struct cutting *cutting, struct pass *pass)
{
    const struct call *call = cutting->call;
    bool roots_broadcast = call->collective == BROADCAST && call->root == cutting->comm->team.rank;

    pass->input = call->input;
    pass->output = roots_broadcast ? call->input : call->output;
    if (call->reducer || call->collective == BROADCAST)
        pass->output.whole = piece_of(piece, cutting, &pass->output.whole);
    if (!call->reducer)
        return TUTTI_OK;

    pass->input.blocks = NULL;
    if (needs_shadow(cutting, &call->output) && pass->output.whole.bytes > 0) {
        piece->output_shadow = take_shadow(
            &call->output, partial_bytes(call, pass->output.whole.bytes), &pass->output.whole);
        if (!piece->output_shadow)
            return TUTTI_ERR_NO_MEMORY;
    }
    bool by_blocks = pass->plan->by_blocks;
    tutti_status status = TUTTI_OK;
    if (needs_shadow(cutting, &call->input) ||
        (is(cutting, SPLIT_INPUT) && (call->in_place || (cutting->count > 1 && !by_blocks))))
        status = load_input(piece, cutting, &pass->input.whole);
    else
        pass->input.whole = piece_of(piece, cutting, &call->input.whole);
    return status == TUTTI_OK && by_blocks ? list_blocks(piece, cutting, &pass->input) : status;
}

/* The unpacker may take `*packed` over. */
static tutti_status deliver(const struct piece *piece, struct cutting *cutting, size_t bytes,
                            struct scratch **packed)
{
    return unpacker_write(&cutting->unpacker, &cutting->comm->channel->seat->unpack,
                          &cutting->call->output.whole,
                          (struct landing){piece->offset, bytes, (*packed)->data, packed});
}

tutti_status piece_store(struct piece *piece, struct cutting *cutting)
{
    if (!piece->output_shadow)
        return TUTTI_OK;
    struct view part = piece_of(piece, cutting, &cutting->call->output.whole);
    if (!cutting->call->reducer->finishes && part.device != HOST && !part.type)
        return queue_copy(piece, &part, piece->output_shadow->data, false);
    if (!cutting->call->reducer->finishes)
        return deliver(piece, cutting, part.bytes, &piece->output_shadow);
    if (view_is_plain(&part))
        return convert(cutting, part.base, part.bytes, piece->output_shadow->data, false);

    struct scratch *packed = scratch_take(part.bytes);
    tutti_status status =
        packed ? convert(cutting, packed->data, part.bytes, piece->output_shadow->data, false)
               : TUTTI_ERR_NO_MEMORY;
    if (status == TUTTI_OK)
        status = deliver(piece, cutting, part.bytes, &packed);
    scratch_give(packed);
    return status;
}

void piece_release(struct piece *piece)
{
    if (piece->queue)
        queue_finish(piece->queue);
    piece->queue = NULL;
    scratch_give(piece->sizes);
    scratch_give(piece->blocks);
    scratch_give(piece->input_shadow);
    scratch_give(piece->output_shadow);
    piece->sizes = piece->blocks = piece->input_shadow = piece->output_shadow = NULL;
}
