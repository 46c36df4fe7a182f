#include "exec/segments.h"

static bool is(const struct segmentation *segmentation, unsigned traits)
{
    return collective_is(segmentation->call->collective, traits);
}

static size_t partial_bytes(const struct call *call, size_t bytes)
{
    if (!call->reducer || !call->reducer->finishes)
        return bytes;
    return bytes / call->element_bytes * call->reducer->partial_bytes;
}

void segmentation_choose(struct segmentation *segmentation, size_t limit)
{
    const struct call *call = segmentation->call;
    size_t largest = call_largest_block(call);
    size_t blocks = is(segmentation, SPLIT_INPUT) ? (size_t)segmentation->comm->team.size : 1;

    segmentation->width = SIZE_MAX;
    segmentation->count = 1;
    if ((!call->reducer && call->collective != BROADCAST) ||
        partial_bytes(call, largest) * blocks <= limit)
        return;
    size_t elements = max_size(1, limit / blocks / partial_bytes(call, call->element_bytes));
    segmentation->width = whole_elements(elements * call->element_bytes, call->element_bytes);
    segmentation->count = divide_up(largest, segmentation->width);
}

static size_t planned_bytes(const struct segment *segment, const struct segmentation *segmentation,
                            size_t bytes)
{
    return partial_bytes(segmentation->call,
                         piece_length(bytes, segment->offset, segmentation->width));
}

/* `list` is NULL unless the blocks vary. */
static struct sizes sizes_of(const struct segment *segment, const struct segmentation *segmentation,
                             const struct buffer *buffer, size_t *list)
{
    if (!list)
        return (struct sizes){
            .each = planned_bytes(segment, segmentation, call_largest_block(segmentation->call))};
    if (!buffer->blocks)
        return (struct sizes){.each = planned_bytes(segment, segmentation, buffer->whole.bytes)};
    for (int rank = 0; rank < segmentation->comm->team.size; rank++)
        list[rank] = planned_bytes(segment, segmentation, buffer->blocks[rank].bytes);
    return (struct sizes){.list = list};
}

static bool needs_bounce(const struct segmentation *segmentation, const struct buffer *buffer)
{
    return segmentation->call->reducer &&
           (!view_is_plain(&buffer->whole) || segmentation->call->reducer->finishes);
}

tutti_status segment_shape(struct segment *segment, const struct segmentation *segmentation,
                           size_t offset)
{
    const struct call *call = segmentation->call;
    size_t ranks = (size_t)segmentation->comm->team.size;
    size_t *lists = NULL;

    segment->offset = offset;
    if (is(segmentation, VARIES)) {
        segment->sizes = scratch_take(2 * ranks * sizeof *lists);
        if (!segment->sizes)
            return TUTTI_ERR_NO_MEMORY;
        lists = (size_t *)segment->sizes->data;
    }
    segment->shape = (struct shape){
        .collective = call->collective,
        .root = call->root,
        .in_place = call->in_place && !(call->reducer && is(segmentation, SPLIT_INPUT)) &&
                    !needs_bounce(segmentation, &call->input),
        .rank_order = call->reducer && (!call->reducer->commutative ||
                                        segmentation->comm->world->settings.reproducible),
        .unit = call->reducer ? call->reducer->partial_bytes : 1,
        .input = sizes_of(segment, segmentation, &call->input, lists),
        .output = sizes_of(segment, segmentation, &call->output, lists ? lists + ranks : NULL),
    };
    return TUTTI_OK;
}

static struct view piece_of(const struct segment *segment, const struct segmentation *segmentation,
                            const struct view *block)
{
    return view_slice(block, segment->offset,
                      piece_length(block->bytes, segment->offset, segmentation->width));
}

/* Copies between a GPU buffer and its bounce buffer go on while this core works on other segments.
 */
static tutti_status add_copy(struct segment *segment, const struct segmentation *segmentation,
                             const struct view *view, char *bounce, bool loading)
{
    const struct call *call = segmentation->call;
    const struct team *team = &segmentation->comm->team;
    size_t most = is(segmentation, SPLIT_INPUT) ? (size_t)team->size : 1;
    struct view host = host_view(bounce, partial_bytes(call, view->bytes));

    if (!segment->copies && !(segment->copies = scratch_take(most * sizeof(struct gpu_copy))))
        return TUTTI_ERR_NO_MEMORY;
    struct gpu_copy *copy = (struct gpu_copy *)segment->copies->data + segment->copy_count++;
    *copy = (struct gpu_copy){.to = loading ? host : *view,
                              .from = loading ? *view : host,
                              .converter = call->reducer->finishes ? call->reducer : NULL,
                              .divisor = call_operands(call, team->rank, team->size),
                              .scales = loading};
    return gpu_copy_advance(copy, call->queue);
}

tutti_status segment_poll(struct segment *segment, const struct segmentation *segmentation,
                          bool *idle)
{
    tutti_status status = TUTTI_OK;

    *idle = true;
    for (int index = 0; index < segment->copy_count && status == TUTTI_OK; index++) {
        struct gpu_copy *copy = (struct gpu_copy *)segment->copies->data + index;

        status = gpu_copy_advance(copy, segmentation->call->queue);
        *idle &= status == TUTTI_OK && gpu_copy_is_done(copy);
    }
    if (*idle)
        segment->copy_count = 0;
    return status;
}

/* Converts packed elements to their partial form, or back. */
static tutti_status convert(const struct segmentation *segmentation, char *elements, size_t bytes,
                            char *bounce, bool loading)
{
    const struct call *call = segmentation->call;
    const struct team *team = &segmentation->comm->team;
    const void *input = loading ? elements : bounce;
    struct reduce_job job = {
        .inputs = &input,
        .operands = 1,
        .form = loading ? TO_PARTIAL : FROM_PARTIAL,
        .divisor = call_operands(call, team->rank, team->size),
        .count = bytes / call->element_bytes,
        .output = loading ? bounce : elements,
    };

    return reduce(call->reducer, &job);
}

static tutti_status load_part(struct segment *segment, const struct segmentation *segmentation,
                              const struct view *view, char *bounce)
{
    if (view->bytes > 0 && view->device != HOST)
        return add_copy(segment, segmentation, view, bounce, true);
    if (view->bytes == 0 || !segmentation->call->reducer->finishes) {
        view_read(view, 0, view->bytes, bounce);
        return TUTTI_OK;
    }
    if (view_is_plain(view))
        return convert(segmentation, view->base, view->bytes, bounce, true);

    struct scratch *packed = scratch_take(view->bytes);
    if (!packed)
        return TUTTI_ERR_NO_MEMORY;
    view_read(view, 0, view->bytes, packed->data);
    tutti_status status = convert(segmentation, packed->data, view->bytes, bounce, true);
    scratch_give(packed);
    return status;
}

static struct scratch *take_bounce(size_t bytes, struct view *view)
{
    struct scratch *bounce = scratch_take(bytes);

    if (bounce)
        *view = host_view(bounce->data, bytes);
    return bounce;
}

static tutti_status load_input(struct segment *segment, const struct segmentation *segmentation,
                               struct view *view)
{
    const struct call *call = segmentation->call;
    int blocks = is(segmentation, SPLIT_INPUT) ? segmentation->comm->team.size : 1;
    tutti_status status = TUTTI_OK;
    size_t bytes = 0;

    for (int block = 0; block < blocks; block++)
        bytes += planned_bytes(segment, segmentation, call_input_for(call, block).bytes);
    segment->input_bounce = take_bounce(bytes, view);
    if (!segment->input_bounce)
        return TUTTI_ERR_NO_MEMORY;
    char *bounce = view->base;
    for (int block = 0; block < blocks && status == TUTTI_OK; block++) {
        struct view whole = call_input_for(call, block),
                    part = piece_of(segment, segmentation, &whole);

        status = load_part(segment, segmentation, &part, bounce);
        bounce += partial_bytes(call, part.bytes);
    }
    return status;
}

/* Lists where the pieces of the input's blocks are: in the bounce buffer if there is one, and
 * otherwise in the input. */
static tutti_status list_blocks(struct segment *segment, const struct segmentation *segmentation,
                                struct buffer *input)
{
    int ranks = segmentation->comm->team.size;
    size_t offset = 0;

    segment->blocks = scratch_take((size_t)ranks * sizeof(struct view));
    if (!segment->blocks)
        return TUTTI_ERR_NO_MEMORY;
    struct view *blocks = (struct view *)segment->blocks->data;
    for (int rank = 0; rank < ranks; offset += blocks[rank++].bytes) {
        struct view whole = call_input_for(segmentation->call, rank);

        blocks[rank] = segment->input_bounce
                           ? view_slice(&input->whole, offset,
                                        planned_bytes(segment, segmentation, whole.bytes))
                           : piece_of(segment, segmentation, &whole);
    }
    input->blocks = blocks;
    input->block_count = ranks;
    return TUTTI_OK;
}

static bool lists_input(const struct plan *plan, const struct step *step)
{
    for (int index = 0; index < step->count; index++)
        if (plan->regions[step->first + index].area == AREA_INPUT &&
            plan->regions[step->first + index].bytes > 0)
            return true;
    return false;
}

static bool input_stays_on_gpu(const struct segmentation *segmentation, const struct plan *plan)
{
    const struct buffer *input = &segmentation->call->input;

    if (input->whole.device == HOST ||
        (is(segmentation, SPLIT_INPUT) && !plan->by_blocks &&
         (segmentation->count > 1 || (input->blocks && input->whole.type))))
        return false;
    for (const struct step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        if (step->kind != STEP_FENCE &&
            !(step->kind == STEP_NODE && collective_is(step->collective, REDUCES)) &&
            ((step->from.area == AREA_INPUT && step->from.bytes > 0) || lists_input(plan, step)))
            return false;
    return true;
}

tutti_status segment_load(struct segment *segment, const struct segmentation *segmentation,
                          struct plan_run *run)
{
    const struct call *call = segmentation->call;
    bool roots_broadcast =
        call->collective == BROADCAST && call->root == segmentation->comm->team.rank;

    run->input = call->input;
    run->output = roots_broadcast ? call->input : call->output;
    if (call->reducer || call->collective == BROADCAST)
        run->output.whole = piece_of(segment, segmentation, &run->output.whole);
    if (!call->reducer)
        return TUTTI_OK;

    run->input.blocks = NULL;
    run->input.block_count = 0;
    if (needs_bounce(segmentation, &call->output) && run->output.whole.bytes > 0) {
        segment->output_bounce =
            take_bounce(partial_bytes(call, run->output.whole.bytes), &run->output.whole);
        if (!segment->output_bounce)
            return TUTTI_ERR_NO_MEMORY;
    }
    bool by_blocks = run->plan->by_blocks;
    tutti_status status = TUTTI_OK;
    if (!input_stays_on_gpu(segmentation, run->plan) &&
        (needs_bounce(segmentation, &call->input) ||
         (is(segmentation, SPLIT_INPUT) &&
          (call->in_place || (segmentation->count > 1 && !by_blocks)))))
        status = load_input(segment, segmentation, &run->input.whole);
    else
        run->input.whole = piece_of(segment, segmentation, &call->input.whole);
    return status == TUTTI_OK && by_blocks ? list_blocks(segment, segmentation, &run->input)
                                           : status;
}

tutti_status segment_store(struct segment *segment, const struct segmentation *segmentation)
{
    if (!segment->output_bounce)
        return TUTTI_OK;
    struct view part = piece_of(segment, segmentation, &segmentation->call->output.whole);
    char *bounce = segment->output_bounce->data;

    if (part.device != HOST)
        return add_copy(segment, segmentation, &part, bounce, false);
    if (!segmentation->call->reducer->finishes) {
        view_write(&part, 0, part.bytes, bounce);
        return TUTTI_OK;
    }
    if (view_is_plain(&part))
        return convert(segmentation, part.base, part.bytes, bounce, false);

    struct scratch *packed = scratch_take(part.bytes);
    tutti_status status = packed ? convert(segmentation, packed->data, part.bytes, bounce, false)
                                 : TUTTI_ERR_NO_MEMORY;
    if (status == TUTTI_OK)
        view_write(&part, 0, part.bytes, packed->data);
    scratch_give(packed);
    return status;
}

void segment_release(struct segment *segment)
{
    scratch_give(segment->copies);
    segment->copies = NULL;
    segment->copy_count = 0;
    scratch_give(segment->sizes);
    scratch_give(segment->blocks);
    scratch_give(segment->input_bounce);
    scratch_give(segment->output_bounce);
    segment->sizes = segment->blocks = segment->input_bounce = segment->output_bounce = NULL;
}
