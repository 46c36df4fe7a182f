/* Appends steps to a plan, merges adjacent copies, and gives the messages their tags. */
#include "plan/builder.h"

#include "base/error.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

static bool has_failed(const struct builder *b)
{
    return b->plan->status != TUTTI_OK;
}

static void run_out_of_memory(struct builder *b)
{
    b->plan->status = fail(TUTTI_ERR_NO_MEMORY, "no memory to plan %s among %d ranks",
                           collective_name(b->shape->collective), b->topo.size);
}

/* Returns the array, which is the old one if the plan has failed. */
static void *grow(struct builder *b, void *array, int *capacity, size_t element_bytes)
{
    size_t larger = max_size(2 * (size_t)*capacity, 16);
    void *grown = larger <= INT_MAX ? realloc(array, larger * element_bytes) : NULL;

    if (!grown) {
        run_out_of_memory(b);
        return array;
    }
    *capacity = (int)larger;
    return grown;
}

/* Ends the previous use of the workspace. Returns NULL if the plan has failed. */
static void *take_workspace(struct builder *b, size_t bytes)
{
    struct plan *plan = b->plan;

    if (!has_failed(b) && bytes > plan->workspace_bytes) {
        free(plan->workspace);
        plan->workspace = malloc(bytes);
        plan->workspace_bytes = plan->workspace ? bytes : 0;
        if (!plan->workspace)
            run_out_of_memory(b);
    }
    return has_failed(b) ? NULL : plan->workspace;
}

static void add_step(struct builder *b, struct step step)
{
    struct plan *plan = b->plan;

    if (plan->step_count == plan->step_capacity && !has_failed(b))
        plan->steps = grow(b, plan->steps, &plan->step_capacity, sizeof *plan->steps);
    if (!has_failed(b))
        plan->steps[plan->step_count++] = step;
}

void plan_list(struct builder *b, struct region region)
{
    struct plan *plan = b->plan;

    if (plan->region_count == plan->region_capacity && !has_failed(b))
        plan->regions = grow(b, plan->regions, &plan->region_capacity, sizeof *plan->regions);
    if (!has_failed(b))
        plan->regions[plan->region_count++] = region;
}

static void add_step_with_list(struct builder *b, struct step step)
{
    step.first = b->listed;
    step.count = b->plan->region_count - b->listed;
    b->listed = b->plan->region_count;
    add_step(b, step);
}

void plan_send(struct builder *b, int peer, struct region from)
{
    b->sends++;
    b->open_bytes += from.bytes;
    add_step(b, (struct step){.kind = STEP_SEND, .peer = peer, .from = from});
}

void plan_recv(struct builder *b, int peer, struct region to)
{
    b->receives++;
    b->open_bytes += to.bytes;
    add_step(b, (struct step){.kind = STEP_RECV, .peer = peer, .to = to});
}

void plan_header(struct builder *b, struct region space)
{
    if (has_failed(b))
        return;

    struct step message = b->plan->steps[--b->plan->step_count];
    if (message.kind == STEP_RECV)
        message.from = space;
    add_step_with_list(b, message);
}

void plan_fence(struct builder *b)
{
    if (b->sends + b->receives > 0)
        add_step(b, (struct step){.kind = STEP_FENCE});
    b->sends = b->receives = 0;
    b->open_bytes = 0;
}

void plan_pace(struct builder *b, size_t bytes)
{
    if ((b->sends >= WINDOW || b->receives >= WINDOW) && b->open_bytes + bytes >= MEMORY_LIMIT)
        plan_fence(b);
}

static bool starts_at(struct region region, struct region other, size_t offset)
{
    return region.area == other.area && region.block == other.block &&
           region.offset == other.offset + offset;
}

/* Lengthens the last step, if it is a copy that this one carries on. */
static bool extend_copy(struct plan *plan, struct region from, struct region to)
{
    if (plan->step_count == 0 || from.area == to.area)
        return false;

    struct step *last = &plan->steps[plan->step_count - 1];
    if (last->kind != STEP_COPY || !starts_at(from, last->from, last->from.bytes) ||
        !starts_at(to, last->to, last->to.bytes))
        return false;
    last->from.bytes += from.bytes;
    last->to.bytes += to.bytes;
    return true;
}

void plan_copy(struct builder *b, struct region from, struct region to)
{
    if (from.bytes != to.bytes && !has_failed(b))
        b->plan->status =
            fail(TUTTI_ERR_MISMATCH, "mismatch in %s: rank %d sends itself %zu B but expects %zu B",
                 collective_name(b->shape->collective), b->topo.rank, from.bytes, to.bytes);
    if (to.bytes > 0 && !starts_at(from, to, 0) && !extend_copy(b->plan, from, to))
        add_step(b, (struct step){.kind = STEP_COPY, .from = from, .to = to});
}

void plan_reduce(struct builder *b, struct region to)
{
    struct plan *plan = b->plan;

    if (has_failed(b))
        return;
    if (to.bytes > 0 && plan->region_count - b->listed > 1) {
        add_step_with_list(b, (struct step){.kind = STEP_REDUCE, .to = to});
        return;
    }
    plan->region_count = b->listed;
    plan_copy(b, plan->regions[b->listed], to);
}

void plan_combine(struct builder *b, struct region ours, struct region theirs, bool ours_first,
                  struct region to)
{
    plan_list(b, ours_first ? ours : theirs);
    plan_list(b, ours_first ? theirs : ours);
    plan_reduce(b, to);
}

/* A collective of one rank is a copy. */
static void copy_alone(struct builder *b, const struct step *step)
{
    struct plan *plan = b->plan;
    struct region from = step->from;
    struct region to = step->to;

    if (step->collective == BARRIER || step->collective == BROADCAST)
        return;
    if (collective_is(step->collective, SPLIT_INPUT))
        from = plan->regions[b->listed];
    if (collective_is(step->collective, SPLIT_OUTPUT))
        to = plan->regions[plan->region_count - 1];
    plan->region_count = b->listed;
    plan_copy(b, from, to);
}

/* The forms with equal blocks are faster. Only in these two does every rank see all sizes. */
static enum collective simplest_form(const struct builder *b, enum collective collective)
{
    const struct plan *plan = b->plan;

    if (collective != ALLGATHERV && collective != REDUCE_SCATTERV)
        return collective;
    for (int i = b->listed + 1; i < plan->region_count; i++)
        if (plan->regions[i].bytes != plan->regions[b->listed].bytes)
            return collective;
    return collective == ALLGATHERV ? ALLGATHER : REDUCE_SCATTER;
}

void plan_node(struct builder *b, enum collective collective, int root, struct region from,
               struct region to)
{
    if (has_failed(b))
        return;

    struct step step = {STEP_NODE, simplest_form(b, collective), root, .from = from, .to = to};
    if (b->topo.locals == 1) {
        copy_alone(b, &step);
        return;
    }
    if (step.collective == ALLTOALL)
        step.from.bytes = b->plan->regions[b->listed].bytes;
    if (!collective_is(step.collective, VARIES))
        step.from.bytes = step.to.bytes = max_size(step.from.bytes, step.to.bytes);
    add_step_with_list(b, step);
}

/* A reduce-scatter's blocks lie in rank order. The other collectives stage theirs sorted by
 * node. */
static void sum_block_sizes(struct builder *b, const size_t *sizes)
{
    bool by_rank = collective_is(b->shape->collective, REDUCES);
    size_t *offsets = take_workspace(b, (b->items + 1) * sizeof *offsets);

    if (!offsets)
        return;
    offsets[0] = 0;
    for (int i = 0; i < b->topo.size; i++)
        offsets[i + 1] = offsets[i] + sizes[by_rank ? i : rank_at(&b->topo, i)];
    b->item_offsets = offsets;
}

void builder_start(struct builder *b)
{
    const struct shape *shape = b->shape;
    enum collective collective = shape->collective;
    bool by_output = collective == BROADCAST || collective_is(collective, SPLIT_OUTPUT);
    const struct sizes *sizes = by_output ? &shape->output : &shape->input;

    b->plan->collective = collective;
    b->plan->by_blocks = false;
    b->plan->step_count = b->plan->region_count = 0;
    b->plan->scratch_bytes = 0;
    b->plan->status = TUTTI_OK;
    if (!collective_is(collective, SPLIT_INPUT | SPLIT_OUTPUT)) {
        b->item_bytes = max_size(shape->unit, 1);
        b->items = sizes->each / b->item_bytes;
        return;
    }
    b->items = (size_t)b->topo.size;
    b->item_bytes = sizes->each;
    if (sizes->list && !collective_is(collective, PRIVATE_SIZES))
        sum_block_sizes(b, sizes->list);
}

/* Counts messages in a hash table, as an array by rank would take time in the team's size. */
static void number_messages(struct builder *b)
{
    struct plan *plan = b->plan;
    struct message_counts {
        int peer, sends, receives;
    } * counts;
    int peers = min_int(plan->step_count, b->topo.size);
    int bits = 33 - __builtin_clz((unsigned)peers | 1U);
    size_t slots = (size_t)1 << bits;

    counts = take_workspace(b, slots * sizeof *counts);
    if (!counts)
        return;
    memset(counts, 0, slots * sizeof *counts);
    for (int i = 0; i < plan->step_count; i++) {
        struct step *step = &plan->steps[i];

        if (step->kind != STEP_SEND && step->kind != STEP_RECV)
            continue;

        size_t slot = ((uint64_t)step->peer * 0x9e3779b97f4a7c15U) >> (64 - bits);
        while (counts[slot].sends + counts[slot].receives > 0 && counts[slot].peer != step->peer)
            slot = (slot + 1) & (slots - 1);
        counts[slot].peer = step->peer;
        step->tag = step->kind == STEP_SEND ? counts[slot].sends++ : counts[slot].receives++;
    }
}

tutti_status builder_finish(struct builder *b)
{
    struct plan *plan = b->plan;

    if (plan->step_count > 0 && plan->steps[plan->step_count - 1].kind == STEP_FENCE)
        plan->step_count--;
    number_messages(b);
    return plan->status;
}

void plan_release(struct plan *plan)
{
    free(plan->steps);
    free(plan->regions);
    free(plan->workspace);
    *plan = (struct plan){0};
}
