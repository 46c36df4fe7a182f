#include "exec/plan_run.h"

#include "base/error.h"
#include "comm/tuned.h"

tutti_status pass_start(struct pass *pass)
{
    const struct plan *plan = pass->plan;
    size_t transfers = 0, since_fence = 0, listed = 0;

    for (const struct step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (step->kind == STEP_FENCE)
            since_fence = 0;
        else if (step->kind == STEP_SEND || step->kind == STEP_RECV)
            transfers = max_size(transfers, ++since_fence);
        else if (step->kind != STEP_COPY)
            listed = max_size(listed, (size_t)step->count);
        pass->node_steps += step->kind == STEP_NODE;
    }
    pass->tables = scratch_take(transfers * sizeof(struct transfer) + listed * sizeof(struct view));
    if (!pass->tables ||
        (plan->scratch_bytes > 0 && !(pass->scratch = scratch_take(plan->scratch_bytes))))
        return TUTTI_ERR_NO_MEMORY;
    pass->transfers = (struct transfer *)pass->tables->data;
    pass->listed = pass->transfers + transfers;
    return TUTTI_OK;
}

void pass_release(struct pass *pass)
{
    scratch_give(pass->scratch);
    scratch_give(pass->tables);
    pass->scratch = pass->tables = NULL;
}

struct view pass_view(const struct pass *pass, const struct region *region)
{
    const struct buffer *buffer = region->area == AREA_INPUT ? &pass->input : &pass->output;

    if (region->bytes == 0)
        return host_view(NULL, 0);
    if (region->area == AREA_SCRATCH)
        return host_view(pass->scratch->data + region->offset, region->bytes);
    return view_slice(buffer->blocks ? &buffer->blocks[region->block] : &buffer->whole,
                      region->offset, region->bytes);
}

tutti_status check_node_reads(const struct channel *channel)
{
    atomic_thread_fence(memory_order_acquire);
    if (likely(channel_failure(channel) == TUTTI_OK) || channel_reads_hold(channel))
        return TUTTI_OK;
    return fail(TUTTI_ERR_ABORTED, "a peer has given the call up");
}

static tutti_status advance_transfer(struct pass *pass, struct transfer *transfer)
{
    size_t before = transfer->started + transfer->finished;
    tutti_status status = transfer_advance(transfer);

    pass->activity += transfer->started + transfer->finished - before;
    pass->heard |= transfer->begun && !transfer->sending && transfer->route.link;
    if (!transfer->done)
        return status;
    pass->open_transfers--;
    status = transfer->route.link ? TUTTI_OK : check_node_reads(pass->comm->channel);
    if (status == TUTTI_OK && transfer->room > 0)
        status = pass_check_label(pass, transfer->owner, transfer->view.bytes);
    return status;
}

static tutti_status start_transfer(struct pass *pass, const struct step *step)
{
    const tutti_comm *comm = pass->comm;
    struct transfer *transfer = &pass->transfers[pass->transfer_count++];
    bool sending = step->kind == STEP_SEND;

    if (sending && step->count > 0)
        pass_write_label(pass, step);
    *transfer = (struct transfer){
        .owner = step,
        .room = sending ? 0 : step->from.bytes,
        .route = comm_route(comm, step->peer),
        .key = {.comm = comm->id,
                .sequence = comm->sequence,
                .segment = pass->segment,
                .tag = (uint32_t)step->tag,
                .from = sending ? comm->team.rank : step->peer,
                .to = sending ? step->peer : comm->team.rank,
                .channel = MAIL_COLLECTIVE},
        .signature = comm->channel->signature,
        .view = pass_view(pass, sending ? &step->from : &step->to),
        .eager_bytes = world_eager_bytes(comm->world),
        .recalled = &comm->recalled,
        .sending = sending,
        .bypass = pass->bypass && step->to.area == AREA_OUTPUT,
        .paced = pass->paced,
    };
    pass->open_transfers++;
    return advance_transfer(pass, transfer);
}

static tutti_status reduce_regions(struct pass *pass, const struct step *step)
{
    const void **inputs = pass->listed;
    struct reduce_job job = {
        .inputs = inputs,
        .operands = step->count,
        .form = FROM_PARTIAL | TO_PARTIAL,
        .count = step->to.bytes / pass->reducer->partial_bytes,
        .output = pass_view(pass, &step->to).base,
    };

    for (int index = 0; index < step->count; index++)
        inputs[index] = pass_view(pass, &pass->plan->regions[step->first + index]).base;
    return job.count > 0 ? reduce(pass->reducer, &job) : TUTTI_OK;
}

static tutti_status run_node_step(struct pass *pass, const struct step *step, bool *over)
{
    *over = false;
    if (!pass->in_stage) {
        if (!pass->may_enter_node)
            return TUTTI_OK;
        pass_describe_node_step(pass, step);
        stage_start(&pass->stage, pass->comm->channel, &pass->node_call);
        pass->in_stage = true;
    }
    *over = stage_advance(&pass->stage);
    if (!*over)
        return pass->stage.status;
    pass->in_stage = pass->may_enter_node = false;
    pass->node_steps_done++;
    return check_node_reads(pass->comm->channel);
}

static tutti_status run_step(struct pass *pass, const struct step *step, bool *over)
{
    *over = true;
    switch (step->kind) {
    case STEP_SEND:
    case STEP_RECV:
        return start_transfer(pass, step);
    case STEP_FENCE:
        *over = pass->open_transfers == 0;
        if (*over)
            pass->transfer_count = 0;
        return TUTTI_OK;
    case STEP_COPY: {
        struct view to = pass_view(pass, &step->to), from = pass_view(pass, &step->from);

        return view_copy(&to, &from);
    }
    case STEP_REDUCE:
        return reduce_regions(pass, step);
    default:
        return run_node_step(pass, step, over);
    }
}

tutti_status pass_advance(struct pass *pass, bool *done)
{
    tutti_status status = TUTTI_OK;
    bool over = true;

    for (int index = 0; index < pass->transfer_count && status == TUTTI_OK; index++)
        if (!pass->transfers[index].done)
            status = advance_transfer(pass, &pass->transfers[index]);
    while (status == TUTTI_OK && over && pass->next_step < pass->plan->step_count) {
        status = run_step(pass, &pass->plan->steps[pass->next_step], &over);
        pass->next_step += over;
        pass->activity += over;
    }
    *done = status == TUTTI_OK && pass->next_step == pass->plan->step_count &&
            pass->open_transfers == 0;
    return status;
}

bool pass_abandon(struct pass *pass, bool force)
{
    bool quiet = true;

    if (pass->in_stage)
        pass->in_stage = !stage_abandon(&pass->stage);
    for (int index = 0; index < pass->transfer_count; index++)
        quiet &= transfer_abandon(&pass->transfers[index], force);
    return quiet && !pass->in_stage;
}
