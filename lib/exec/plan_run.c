#include "exec/plan_run.h"

#include "base/error.h"
#include "comm/tuned.h"

tutti_status plan_run_start(struct plan_run *run)
{
    const struct plan *plan = run->plan;
    size_t transfers = 0, since_fence = 0, listed = 0;

    for (const struct step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (step->kind == STEP_FENCE)
            since_fence = 0;
        else if (step->kind == STEP_SEND || step->kind == STEP_RECV)
            transfers = max_size(transfers, ++since_fence);
        else if (step->kind != STEP_COPY)
            listed = max_size(listed, (size_t)step->count);
        run->node_steps += step->kind == STEP_NODE;
    }
    run->tables = scratch_take(transfers * sizeof(struct transfer) + listed * sizeof(struct view));
    if (!run->tables ||
        (plan->scratch_bytes > 0 && !(run->scratch = scratch_take(plan->scratch_bytes))))
        return TUTTI_ERR_NO_MEMORY;
    run->transfers = (struct transfer *)run->tables->data;
    run->listed = run->transfers + transfers;
    return TUTTI_OK;
}

void plan_run_release(struct plan_run *run)
{
    scratch_give(run->scratch);
    scratch_give(run->tables);
    run->scratch = run->tables = NULL;
}

struct view plan_run_view(const struct plan_run *run, const struct region *region)
{
    const struct buffer *buffer = region->area == AREA_INPUT ? &run->input : &run->output;

    if (region->bytes == 0)
        return host_view(NULL, 0);
    if (region->area == AREA_SCRATCH)
        return host_view(run->scratch->data + region->offset, region->bytes);
    const struct view *view = buffer->blocks ? &buffer->blocks[region->block] : &buffer->whole;
    if (likely(view->device == HOST || !run->reducer))
        return view_slice(view, region->offset, region->bytes);
    size_t growth = run->reducer->partial_bytes / run->reducer->element_bytes;
    return view_slice(view, region->offset / growth, region->bytes / growth);
}

tutti_status check_node_reads(const struct channel *channel)
{
    atomic_thread_fence(memory_order_acquire);
    if (likely(channel_failure(channel) == TUTTI_OK) || channel_reads_hold(channel))
        return TUTTI_OK;
    return fail(TUTTI_ERR_ABORTED, "a peer has given the call up");
}

static tutti_status advance_transfer(struct plan_run *run, struct transfer *transfer)
{
    size_t before = transfer->started + transfer->finished;
    tutti_status status = transfer_advance(transfer);

    run->activity += transfer->started + transfer->finished - before;
    run->has_received |= transfer->begun && !transfer->sending && transfer->route.link;
    if (!transfer->done)
        return status;
    run->open_transfers--;
    status = transfer->route.link ? TUTTI_OK : check_node_reads(run->comm->channel);
    if (status == TUTTI_OK && transfer->room > 0)
        status = plan_run_check_header(run, transfer->owner, transfer->view.bytes);
    return status;
}

static tutti_status start_transfer(struct plan_run *run, const struct step *step)
{
    const tutti_comm *comm = run->comm;
    struct transfer *transfer = &run->transfers[run->transfer_count++];
    bool sending = step->kind == STEP_SEND;

    if (sending && step->count > 0)
        plan_run_write_header(run, step);
    *transfer = (struct transfer){
        .owner = step,
        .room = sending ? 0 : step->from.bytes,
        .route = comm_route(comm, step->peer),
        .key = {.comm = comm->id,
                .sequence = comm->sequence,
                .segment = run->segment,
                .tag = (uint32_t)step->tag,
                .from = sending ? comm->team.rank : step->peer,
                .to = sending ? step->peer : comm->team.rank,
                .kind = P2P_COLLECTIVE},
        .signature = comm->channel->signature,
        .view = plan_run_view(run, sending ? &step->from : &step->to),
        .eager_bytes = world_eager_bytes(comm->world),
        .queue = run->queue,
        .sending = sending,
        .bypass = run->bypass && step->to.area == AREA_OUTPUT,
        .paced = run->paced,
    };
    run->open_transfers++;
    return advance_transfer(run, transfer);
}

static tutti_status reduce_regions(struct plan_run *run, const struct step *step)
{
    const void **inputs = run->listed;
    struct reduce_job job = {
        .inputs = inputs,
        .operands = step->count,
        .form = FROM_PARTIAL | TO_PARTIAL,
        .count = step->to.bytes / run->reducer->partial_bytes,
        .output = plan_run_view(run, &step->to).base,
    };

    for (int index = 0; index < step->count; index++)
        inputs[index] = plan_run_view(run, &run->plan->regions[step->first + index]).base;
    return job.count > 0 ? reduce(run->reducer, &job) : TUTTI_OK;
}

static tutti_status run_node_step(struct plan_run *run, const struct step *step, bool *finished)
{
    *finished = false;
    if (!run->in_node_coll) {
        if (!run->may_enter_node)
            return TUTTI_OK;
        plan_run_describe_node_step(run, step);
        node_coll_start(&run->coll, run->comm->channel, &run->node_call);
        run->in_node_coll = true;
    }
    *finished = node_coll_advance(&run->coll);
    if (!*finished)
        return run->coll.status;
    run->in_node_coll = run->may_enter_node = false;
    run->node_steps_done++;
    return check_node_reads(run->comm->channel);
}

static tutti_status copy_region(struct plan_run *run, const struct step *step, bool *finished)
{
    struct view to = plan_run_view(run, &step->to), from = plan_run_view(run, &step->from);

    if (likely(to.device == HOST && from.device == HOST))
        return view_copy(&to, &from);
    if (views_are_same(&to, &from))
        return TUTTI_OK;
    if (!run->in_copy)
        run->copy = (struct gpu_copy){.to = to, .from = from};
    *finished = gpu_copy_is_done(&run->copy);
    run->in_copy = !*finished;
    return gpu_copy_advance(&run->copy, run->queue);
}

static tutti_status run_step(struct plan_run *run, const struct step *step, bool *finished)
{
    *finished = true;
    switch (step->kind) {
    case STEP_SEND:
    case STEP_RECV:
        return start_transfer(run, step);
    case STEP_FENCE:
        *finished = run->open_transfers == 0;
        if (*finished)
            run->transfer_count = 0;
        return TUTTI_OK;
    case STEP_COPY:
        return copy_region(run, step, finished);
    case STEP_REDUCE:
        return reduce_regions(run, step);
    default:
        return run_node_step(run, step, finished);
    }
}

tutti_status plan_run_advance(struct plan_run *run, bool *done)
{
    tutti_status status = TUTTI_OK;
    bool finished = true;

    for (int index = 0; index < run->transfer_count && status == TUTTI_OK; index++)
        if (!run->transfers[index].done)
            status = advance_transfer(run, &run->transfers[index]);
    while (status == TUTTI_OK && finished && run->next_step < run->plan->step_count) {
        status = run_step(run, &run->plan->steps[run->next_step], &finished);
        run->next_step += finished;
        run->activity += finished;
    }
    *done =
        status == TUTTI_OK && run->next_step == run->plan->step_count && run->open_transfers == 0;
    return status;
}

bool plan_run_abandon(struct plan_run *run, bool force)
{
    bool quiet = true;

    if (run->in_node_coll)
        run->in_node_coll = !node_coll_abandon(&run->coll);
    for (int index = 0; index < run->transfer_count; index++)
        quiet &= transfer_abandon(&run->transfers[index], force);
    return quiet && !run->in_node_coll;
}
