#include "call/request.h"

#include "base/error.h"
#include "call/ranges.h"
#include "data/copy.h"

#define refuse(...) fail(TUTTI_ERR_INVALID, __VA_ARGS__)

/* No buffer is this large, and sums of a few such sizes cannot overflow. */
#define BYTE_LIMIT ((size_t)1 << 56)

struct request_check {
    enum collective collective;
    int rank, size;
    int input_blocks, output_blocks; /* if that side is split */
    bool lenient;
    struct view *free_views;
};

/* A compound literal would be built on the stack in parts and loaded whole. Such a load waits for
 * all earlier stores, those to a peer's cache lines included. */
static const struct buffer no_buffer = {.whole.device = HOST};

static bool fits(size_t count, size_t each, size_t *bytes)
{
    return !__builtin_mul_overflow(count, each, bytes) && *bytes <= BYTE_LIMIT;
}

static size_t magnitude(ptrdiff_t value)
{
    return value < 0 ? 0 - (size_t)value : (size_t)value;
}

/* The items at `displacement` bytes from `buffer`. Absolute addresses come with a NULL buffer. */
ALWAYS_INLINE tutti_status view_items(const struct request_check *context, const char *side,
                                      const void *buffer, ptrdiff_t displacement, size_t count,
                                      tutti_type handle, struct view *view)
{
    const struct type *type = type_of(handle);
    size_t bytes = 0, span = 0;

    *view = no_buffer.whole;
    if (count == 0)
        return TUTTI_OK;
    if (unlikely(!type))
        return refuse("the %s type is not a type", side);
    if (unlikely(!fits(count, type->size, &bytes) || !fits(count, magnitude(type->extent), &span)))
        return refuse("the %s count of %zu overflows", side, count);
    if (bytes == 0)
        return TUTTI_OK;
    if (unlikely(!buffer && type->data_start < HANDLE_LIMIT &&
                 !(collective_is(context->collective, TYPED) && displacement >= HANDLE_LIMIT)))
        return refuse("the %s buffer is NULL, with a count of %zu", side, count);

    bool one_run = type->dense || (count == 1 && type->solid);
    view->base =
        (char *)((uintptr_t)buffer + (uintptr_t)(displacement + (one_run ? type->data_start : 0)));
    view->type = one_run ? NULL : type;
    view->bytes = bytes;
    return TUTTI_OK;
}

/* The kinds of memory that one side of a call touches. Managed memory goes with any other. */
struct kinds {
    bool has_host;
    int device, other_device; /* or HOST */
};

static struct address_range note_kind(const void *address, void *context)
{
    struct kinds *kinds = context;
    struct memory memory;

    device_classify(address, &memory);
    if (!memory.on_device)
        kinds->has_host = true;
    else if (!memory.managed && kinds->device == HOST)
        kinds->device = memory.device;
    else if (!memory.managed && memory.device != kinds->device)
        kinds->other_device = memory.device;
    return memory.range;
}

/* For a side that reaches beyond the allocation or the page of its first byte. */
static __attribute__((noinline)) tutti_status
locate_every_part(const char *name, const struct view *views, int count, int *device)
{
    struct kinds kinds = {false, HOST, HOST};

    ranges_visit(views, count, note_kind, &kinds);
    if (kinds.device != HOST && kinds.has_host)
        return refuse("the %s buffer lies partly on GPU %d, and partly in host memory or outside "
                      "any allocation; use one call for each kind of memory",
                      name, kinds.device);
    if (kinds.other_device != HOST)
        return refuse("the %s buffer lies partly on GPU %d and partly on GPU %d; use one call for "
                      "each",
                      name, kinds.device, kinds.other_device);
    if (kinds.device != HOST || kinds.has_host)
        *device = kinds.device;
    return TUTTI_OK;
}

ALWAYS_INLINE bool all_within(struct address_range range, const struct view *views, int count)
{
    for (int index = 0; index < count; index++)
        if (views[index].bytes > 0 && !range_holds(range, view_bounds(&views[index])))
            return false;
    return true;
}

/* The first of the views is not empty, unless all are. One run on the host is of one kind. */
ALWAYS_INLINE tutti_status locate(const char *name, struct buffer *buffer, const struct view *views,
                                  int count)
{
    struct memory memory;

    if (likely(!device_present) || views->bytes == 0)
        return TUTTI_OK;
    device_classify(start_of_data(views->base, views->type), &memory);
    if (memory.on_device) {
        buffer->whole.device = memory.device;
        buffer->allocation = memory.exportable ? memory.id : 0;
    } else if ((count == 1 && !views->type) || memory.range.end == UINTPTR_MAX) {
        return TUTTI_OK;
    }
    if (likely(all_within(memory.range, views, count)))
        return TUTTI_OK;
    return locate_every_part(name, views, count, &buffer->whole.device);
}

ALWAYS_INLINE tutti_status describe_even(const struct request_check *context, const char *name,
                                         const struct tutti_private_side *side, size_t blocks,
                                         struct buffer *buffer)
{
    size_t count = 0;

    if (unlikely(__builtin_mul_overflow(side->count, blocks, &count)))
        return refuse("the %s count of %zu overflows", name, side->count);
    tutti_status status =
        view_items(context, name, side->buffer, 0, count, side->type, &buffer->whole);
    buffer->block_bytes = blocks == 1 || buffer->whole.bytes == 0
                              ? buffer->whole.bytes
                              : side->count * type_of(side->type)->size;
    return status == TUTTI_OK ? locate(name, buffer, &buffer->whole, 1) : status;
}

static tutti_status view_block(const struct request_check *context, const char *name,
                               const struct tutti_private_side *side, int block, ptrdiff_t items,
                               struct view *view)
{
    bool typed = collective_is(context->collective, TYPED);
    tutti_type handle = typed ? side->types[block] : side->type;
    const struct type *type = type_of(handle);
    ptrdiff_t displacement = items;

    if (side->counts[block] > 0 && type &&
        ((!typed && __builtin_mul_overflow(items, type->extent, &displacement)) ||
         magnitude(displacement) > BYTE_LIMIT))
        return refuse("the %s displacement of %td overflows", name, items);
    tutti_status status =
        view_items(context, name, side->buffer, displacement, side->counts[block], handle, view);

    /* Plain blocks of a reduce-scatter are taken for one run, which padded items do not make. */
    if (context->collective == REDUCE_SCATTERV && view->bytes > 0 && !view->type && type &&
        !type->dense) {
        view->base = address_at(view->base, -type->data_start);
        view->type = type;
    }
    return status;
}

/* The common case: one predefined type, and numbers too small to overflow. False for any other.
 * A reduce-scatter has no displacements: its blocks follow one another. */
ALWAYS_INLINE bool view_plain_blocks(const struct request_check *context,
                                     const struct tutti_private_side *side, struct view *blocks,
                                     struct buffer *buffer)
{
    bool packed = context->collective == REDUCE_SCATTERV,
         typed = collective_is(context->collective, TYPED);
    const struct type *type = type_of(typed ? side->types[0] : side->type);
    size_t total = 0, largest = 0, unusual = 0;

    if (!type || !type->predefined || !type->dense || !side->buffer)
        return false;
    size_t size = type->size, unit = typed ? 1 : size;
    for (int block = 0; block < buffer->block_count; block++) {
        size_t count = side->counts[block], bytes = count * size;
        size_t place = packed ? 0 : (size_t)side->displacements[block];
        uintptr_t address = (uintptr_t)side->buffer + (packed ? total : place * unit);

        unusual |= (count | place) >> 31 | (typed && side->types[block] != side->types[0]);
        blocks[block] = no_buffer.whole;
        blocks[block].base = count > 0 ? (void *)address : NULL;
        blocks[block].bytes = bytes;
        total += bytes;
        largest = max_size(largest, bytes);
    }
    if (unusual || total > BYTE_LIMIT)
        return false;
    buffer->whole.bytes = total;
    buffer->block_bytes = largest;
    return true;
}

static tutti_status view_any_blocks(const struct request_check *context, const char *name,
                                    const struct tutti_private_side *side, struct view *blocks,
                                    struct buffer *buffer)
{
    bool packed = context->collective == REDUCE_SCATTERV;
    size_t items = 0;

    for (int block = 0; block < buffer->block_count; block++) {
        tutti_status status =
            view_block(context, name, side, block,
                       packed ? (ptrdiff_t)items : side->displacements[block], &blocks[block]);
        if (status != TUTTI_OK)
            return status;
        items += side->counts[block];
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a call that varies has views */
        buffer->whole.bytes += blocks[block].bytes;
        if (buffer->whole.bytes > BYTE_LIMIT)
            return refuse("the %s counts overflow", name);
        buffer->block_bytes = max_size(buffer->block_bytes, blocks[block].bytes);
        if (blocks[block].type)
            buffer->whole.type = blocks[block].type;
    }
    return TUTTI_OK;
}

ALWAYS_INLINE tutti_status describe_varying(struct request_check *context, const char *name,
                                            const struct tutti_private_side *side, int count,
                                            struct buffer *buffer)
{
    struct view *blocks = context->free_views;

    if (!side->counts || (context->collective != REDUCE_SCATTERV && !side->displacements) ||
        (collective_is(context->collective, TYPED) && !side->types))
        return refuse("an array that describes the %s buffer is NULL", name);
    context->free_views += count;
    buffer->blocks = blocks;
    buffer->block_count = count;
    tutti_status status = view_plain_blocks(context, side, blocks, buffer)
                              ? TUTTI_OK
                              : view_any_blocks(context, name, side, blocks, buffer);
    if (status != TUTTI_OK || buffer->whole.bytes == 0)
        return status;

    const struct view *first = blocks;
    while (first->bytes == 0)
        first++;
    buffer->whole.base = first->base;
    status = locate(name, buffer, first, count - (int)(first - blocks));
    for (int block = 0; buffer->whole.device != HOST && block < count; block++)
        blocks[block].device = buffer->whole.device;
    return status;
}

ALWAYS_INLINE tutti_status describe_side(struct request_check *context, const char *name,
                                         const struct tutti_private_side *side, bool split,
                                         int blocks, struct buffer *buffer)
{
    if (unlikely(side->buffer == TUTTI_IN_PLACE))
        return refuse("the %s buffer cannot be TUTTI_IN_PLACE here", name);
    if (split && collective_is(context->collective, VARIES))
        return describe_varying(context, name, side, blocks, buffer);
    return describe_even(context, name, side, split ? (size_t)blocks : 1, buffer);
}

static struct buffer own_block_of(const struct buffer *buffer, int rank)
{
    struct view block = buffer_block(buffer, rank);

    if (block.bytes == 0)
        block = host_view(NULL, 0);
    return (struct buffer){
        .whole = block, .block_bytes = block.bytes, .allocation = buffer->allocation};
}

/* A reduce-scatter cuts its vector by definition, so it runs as an allreduce on a copy. */
static void keep_vector_whole(struct description *description)
{
    struct call *call = &description->call;

    if (collective_is(call->collective, SPLIT_INPUT)) {
        call->bounces = true;
        return;
    }
    reducer_keep_whole(&description->reducer, call->input.whole.bytes);
    call->element_bytes = call->input.whole.bytes;
}

ALWAYS_INLINE tutti_status describe_reduction(struct request_check *context,
                                              const struct request *request,
                                              struct description *description)
{
    struct call *call = &description->call;
    struct tutti_private_side send = request->send, recv = request->recv;
    const struct type *type = type_of(recv.type);

    if (unlikely(!type))
        return refuse("the type is not a type");
    if (unlikely(reducer_init(&description->reducer, type, request->op) != TUTTI_OK))
        return TUTTI_ERR_INVALID;
    call->reducer = &description->reducer;
    call->element_bytes = description->reducer.element_bytes;

    call->in_place = send.buffer == TUTTI_IN_PLACE &&
                     (context->collective != REDUCE || context->rank == call->root);
    if (call->in_place)
        send.buffer = recv.buffer;
    if (context->collective == REDUCE_SCATTER)
        call->in_place |= request->into_own_block;
    tutti_status status =
        describe_side(context, "send", &send, collective_is(context->collective, SPLIT_INPUT),
                      context->input_blocks, &call->input);
    if (unlikely(reducer_wants_whole(call->reducer, call->input.whole.bytes)))
        keep_vector_whole(description);
    if (unlikely(call->reducer->scale != NULL) && call->input.whole.device == HOST &&
        call->input.whole.bytes > 0) {
        if (call->reducer->scale->on_device)
            return refuse("the op's scalar is in GPU memory, so the send buffer must be too");
        call->bounces = true;
    }
    if (status != TUTTI_OK || !call_has_output(call, context->rank))
        return status;
    if (context->collective == REDUCE_SCATTERV)
        recv.count = send.counts[context->rank];
    return describe_side(context, "receive", &recv, false, 1, &call->output);
}

ALWAYS_INLINE tutti_status describe_move(struct request_check *context,
                                         const struct request *request, struct call *call)
{
    bool split_input = collective_is(context->collective, SPLIT_INPUT);
    bool split_output = collective_is(context->collective, SPLIT_OUTPUT);
    bool has_input = call_has_input(call, context->rank) && context->collective != RECV;
    bool has_output = call_has_output(call, context->rank) && context->collective != SEND;
    tutti_status status = TUTTI_OK;

    call->in_place = has_input && has_output &&
                     (split_output ? request->send.buffer : request->recv.buffer) == TUTTI_IN_PLACE;
    if (has_input && !(call->in_place && split_output))
        status = describe_side(context, "send", &request->send, split_input, context->input_blocks,
                               &call->input);
    if (status == TUTTI_OK && has_output && !(call->in_place && !split_output))
        status = describe_side(context, "receive", &request->recv, split_output,
                               context->output_blocks, &call->output);
    if (status != TUTTI_OK || !has_input || !has_output)
        return status;

    if (call->in_place && split_output)
        call->input = split_input ? call->output : own_block_of(&call->output, context->rank);
    else if (call->in_place)
        call->output = own_block_of(&call->input, context->rank);
    size_t sent = call_input_for(call, context->rank).bytes;
    size_t expected = call_output_from(call, context->rank).bytes;
    if (likely(sent == expected))
        return TUTTI_OK;
    if (!context->lenient)
        return refuse("it sends itself %zu bytes, but expects %zu", sent, expected);
    if (sent > 0 || !collective_is(context->collective, TO_ROOT))
        return fail(TUTTI_ERR_MISMATCH, SIZE_MISMATCH_FORMAT, context->rank, sent, context->rank,
                    expected);
    /* A gather's root that gives nothing keeps its block where it is. */
    call->in_place = true;
    call->input = own_block_of(&call->output, context->rank);
    return TUTTI_OK;
}

/* Layouts may interleave without overlapping. A lenient call takes that for an overlap, which costs
 * it a copy. Any other call would be refused, so it counts only what is certain. */
ALWAYS_INLINE bool views_overlap(const struct view *a, const struct view *b, bool lenient)
{
    if (a->bytes == 0 || b->bytes == 0)
        return false;
    if (likely(!a->type && !b->type))
        return (uintptr_t)a->base < (uintptr_t)b->base + b->bytes &&
               (uintptr_t)b->base < (uintptr_t)a->base + a->bytes;
    if (!lenient)
        return views_are_same(a, b);

    struct address_range first = view_bounds(a), second = view_bounds(b);
    return first.start < second.end && second.start < first.end;
}

static struct view span_of(const struct view *blocks, int size)
{
    uintptr_t start = UINTPTR_MAX, end = 0;

    for (const struct view *block = blocks; block < blocks + size; block++) {
        if (block->bytes > 0) {
            start = min_size(start, view_bounds(block).start);
            end = max_size(end, view_bounds(block).end);
        }
    }
    return host_view((void *)start, end > start ? end - start : 0);
}

/* Interleaved sides take a comparison of all pairs, so with many ranks only some are compared. */
static bool blocks_overlap(const struct buffer *inputs, const struct buffer *outputs, bool lenient)
{
    enum { MOST_SHIFTS = 64 };
    int size = outputs->block_count;
    struct view input = span_of(inputs->blocks, inputs->block_count);
    struct view output = span_of(outputs->blocks, size);

    if (likely(!views_overlap(&input, &output, lenient)))
        return false;
    for (int shift = 0; shift < size && shift < MOST_SHIFTS; shift++)
        for (int block = 0; block < inputs->block_count; block++)
            if (views_overlap(&inputs->blocks[block], &outputs->blocks[(block + shift) % size],
                              lenient))
                return true;
    return lenient && size > MOST_SHIFTS;
}

ALWAYS_INLINE bool sides_overlap(const struct call *call, bool lenient)
{
    const struct buffer *input = &call->input, *output = &call->output;

    if (likely(!input->blocks && !output->blocks))
        return views_overlap(&input->whole, &output->whole, lenient);
    if (input->blocks && output->blocks)
        return blocks_overlap(input, output, lenient);

    const struct buffer *split = input->blocks ? input : output;
    const struct view *other = input->blocks ? &output->whole : &input->whole;
    for (int block = 0; block < split->block_count; block++)
        if (views_overlap(&split->blocks[block], other, lenient))
            return true;
    return false;
}

/* A halo exchange often has both sides in one array, in layouts that interleave. So only an overlap
 * that is certain costs a copy. */
ALWAYS_INLINE tutti_status describe_neighbors(struct request_check *context,
                                              const struct request *request, struct call *call)
{
    bool split = collective_is(context->collective, SPLIT_INPUT);
    tutti_status status = TUTTI_OK;

    if (context->input_blocks > 0)
        status = describe_side(context, "send", &request->send, split, context->input_blocks,
                               &call->input);
    if (status == TUTTI_OK && context->output_blocks > 0)
        status = describe_side(context, "receive", &request->recv, true, context->output_blocks,
                               &call->output);
    call->bounces = status == TUTTI_OK && sides_overlap(call, false);
    return status;
}

ALWAYS_INLINE tutti_status describe(struct request_check *context, const struct request *request,
                                    struct description *description)
{
    struct call *call = &description->call;
    bool exchanges = collective_is_exchange(context->collective);

    if (unlikely((exchanges || collective_is(context->collective, FROM_ROOT | TO_ROOT)) &&
                 (call->root < 0 || call->root >= context->size)))
        return refuse("the %s is %d, but the ranks are 0 to %d", exchanges ? "peer" : "root",
                      call->root, context->size - 1);
    if (context->collective == BARRIER)
        return TUTTI_OK;
    if (collective_is(context->collective, NEIGHBORS))
        return describe_neighbors(context, request, call);
    tutti_status status = collective_is(context->collective, REDUCES)
                              ? describe_reduction(context, request, description)
                              : describe_move(context, request, call);
    if (likely(status != TUTTI_OK || call->in_place || !sides_overlap(call, context->lenient)))
        return status;
    call->bounces = true;
    return context->lenient ? TUTTI_OK
                            : refuse("the send and receive buffers overlap; use TUTTI_IN_PLACE");
}

ALWAYS_INLINE tutti_status describe_as(enum collective collective, const struct request *request,
                                       int rank, int size, bool lenient,
                                       struct description *description)
{
    bool neighbors = collective_is(collective, NEIGHBORS);
    struct request_check context = {.collective = collective,
                                    .rank = rank,
                                    .size = size,
                                    .input_blocks = neighbors ? request->outdegree : size,
                                    .output_blocks = neighbors ? request->indegree : size,
                                    .lenient = lenient};
    size_t views = (size_t)context.input_blocks + (size_t)context.output_blocks;
    struct call *call = &description->call;

    call->collective = collective;
    call->root = request->root;
    call->in_place = call->bounces = call->scattered = false;
    call->input = no_buffer;
    call->output = no_buffer;
    call->queue = NULL;
    call->reducer = NULL;
    call->form = 0;
    call->element_bytes = 1;
    description->blocks = NULL;
    context.free_views = description->room;
    if (collective_is(collective, VARIES) && (!description->room || views > DESCRIPTION_ROOM)) {
        description->blocks = scratch_take(views * sizeof(struct view));
        if (!description->blocks)
            return TUTTI_ERR_NO_MEMORY;
        context.free_views = (struct view *)description->blocks->data;
    }
    tutti_status status = describe(&context, request, description);
    if (unlikely(status != TUTTI_OK)) {
        scratch_give(description->blocks);
        description->blocks = NULL;
    }
    return status;
}

/* A copy for each collective lets the compiler drop most of the branches. */
tutti_status request_describe(const struct request *request, int rank, int size, bool lenient,
                              struct description *description)
{
    switch (request->collective) {
#define AS_CASE(id, name, traits)                                                                  \
    case id:                                                                                       \
        return describe_as(id, request, rank, size, lenient, description);
        COLLECTIVES(AS_CASE)
#undef AS_CASE
    default:
        __builtin_unreachable();
    }
}
