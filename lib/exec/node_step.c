/* Turns a plan's node step into a call for a node collective. */
#include "exec/plan_run.h"

static uint64_t allocation_of(const struct plan_run *run, const struct region *region)
{
    if (region->area == AREA_SCRATCH)
        return 0;
    return region->area == AREA_INPUT ? run->input.allocation : run->output.allocation;
}

static struct buffer single_side(const struct plan_run *run, const struct region *region)
{
    struct view view = plan_run_view(run, region);

    return (struct buffer){
        .whole = view, .block_bytes = view.bytes, .allocation = allocation_of(run, region)};
}

static struct buffer listed_side(struct plan_run *run, const struct region *regions,
                                 struct view *views)
{
    struct buffer buffer = {
        .whole = host_view(NULL, 0), .blocks = views, .block_count = run->comm->channel->size};
    const struct region *first = NULL;

    for (int local = 0; local < run->comm->channel->size; local++) {
        const struct region *region = &regions[local];

        views[local] = plan_run_view(run, region);
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a split side has its regions */
        if (region->bytes == 0)
            continue;
        if (!first) {
            first = region;
            buffer.whole.base = views[local].base;
            buffer.allocation = allocation_of(run, region);
        }
        /* Peers that get a reduction's input directly need its blocks to be contiguous. */
        run->node_call.scattered |=
            region->area != first->area ||
            (run->node_call.reducer && views[local].base != buffer.whole.base + buffer.whole.bytes);
        if (views[local].device != HOST)
            buffer.whole.device = views[local].device;
        if (views[local].type)
            buffer.whole.type = views[local].type;
        buffer.whole.bytes += views[local].bytes;
        buffer.block_bytes = max_size(buffer.block_bytes, views[local].bytes);
    }
    return buffer;
}

static bool shares_blocks(const struct call *call, int size, int self)
{
    for (int local = 0; call->input.blocks && call->output.blocks && local < size; local++)
        if (local != self && call->input.blocks[local].bytes > 0 &&
            views_are_same(&call->input.blocks[local], &call->output.blocks[local]))
            return true;
    return false;
}

void plan_run_describe_node_step(struct plan_run *run, const struct step *step)
{
    const struct channel *channel = run->comm->channel;
    const struct region *regions = step->count > 0 ? &run->plan->regions[step->first] : NULL;
    struct call *call = &run->node_call;
    struct view *views = run->listed;
    struct buffer empty = {.whole = host_view(NULL, 0)};

    *call = (struct call){.collective = step->collective,
                          .root = step->peer,
                          .queue = run->queue,
                          .element_bytes = 1};
    call->input = call->output = empty;
    if (step->collective == BARRIER)
        return;
    if (collective_is(step->collective, REDUCES)) {
        call->reducer = run->reducer;
        call->form = FROM_PARTIAL | TO_PARTIAL;
        call->element_bytes = run->reducer->partial_bytes;
    }
    if (call_has_input(call, channel->rank) && collective_is(step->collective, SPLIT_INPUT)) {
        call->input = listed_side(run, regions, views);
        regions += channel->size;
        views += channel->size;
    } else if (call_has_input(call, channel->rank)) {
        call->input = single_side(run, step->collective == BROADCAST ? &step->to : &step->from);
    }
    if (call_has_output(call, channel->rank))
        call->output = collective_is(step->collective, SPLIT_OUTPUT)
                           ? listed_side(run, regions, views)
                           : single_side(run, &step->to);
    call->in_place = shares_blocks(call, channel->size, channel->rank);
}
