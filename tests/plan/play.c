/* Simulates all ranks' plans with as much blocking as the rules allow: a send completes only once
 * its receive has started, and a node step waits for all ranks of the node. Plans that keep the
 * rules have no races, so one schedule stands for all. */
#include "symbols.h"

#include <stdlib.h>
#include <string.h>

/* The state of one simulated rank. For a barrier it keeps the set of ranks that it knows to have
 * arrived. It learns of them at the fence after a receive, and from a node barrier, but never from
 * the completion of its own send. */
struct rank_state {
    int next;        /* its next step; past the last, it is at the closing fence */
    int window;      /* the first step after its last fence */
    int unmatched;   /* of its messages since */
    uint64_t *known; /* then what it will learn at the fence */
    uint64_t *told;  /* by step: what it knew when it started a send */
};

struct simulation {
    struct job *job;
    struct rank_state *states;
    struct memory *memories;
    struct memory *values; /* room for one step's operands, and then its result */
    size_t value_count;
    size_t words; /* in a set of ranks; 0 but for a barrier */
};

static void learn(const struct simulation *sim, uint64_t *known, const uint64_t *news)
{
    for (size_t i = 0; i < sim->words; i++)
        known[i] |= news[i];
}

static void reserve_values(struct simulation *sim, size_t count)
{
    if (count <= sim->value_count)
        return;
    sim->values = reallocate(sim->values, count, sizeof *sim->values);
    memset(sim->values + sim->value_count, 0, (count - sim->value_count) * sizeof *sim->values);
    sim->value_count = count;
}

static void load(struct simulation *sim, int rank, struct region region, struct memory *value)
{
    if (!memory_read(&sim->memories[rank], address_of(sim->job, rank, region), region.bytes, value))
        report(sim->job, FAULT_UNWRITTEN, rank, "reads bytes that nothing wrote, by step %d",
               sim->states[rank].next);
}

static void store(struct simulation *sim, int rank, struct region region,
                  const struct memory *value)
{
    memory_write(&sim->memories[rank], address_of(sim->job, rank, region), value);
}

static void store_reduced(struct simulation *sim, int rank, struct region region,
                          const struct memory *operands, int count)
{
    struct memory *result = &sim->values[sim->value_count - 1];

    if (sim->job->fault != FAULT_NONE)
        return;
    if (!values_reduce(operands, count, region.bytes, result))
        report(sim->job, FAULT_DATA, rank, "reduces elements from different places");
    store(sim, rank, region, result);
}

/* Writes a header, whose bytes stand for nothing that an output may hold. */
static void write_header(struct simulation *sim, int rank, const struct step *send)
{
    uint64_t start = address_of(sim->job, rank, send->from);

    memory_put(
        &sim->memories[rank],
        (struct run){.start = start, .end = start + (size_t)send->count * HEADER_ENTRY_BYTES});
}

static bool headers_agree(const struct plan *sender, const struct step *send,
                          const struct plan *receiver, const struct step *recv)
{
    bool agree = send->count == recv->count;

    for (int i = 0; i < send->count && agree; i++) {
        struct region sent = sender->regions[send->first + i];
        struct region expected = receiver->regions[recv->first + i];

        agree = sent.block == expected.block && sent.bytes == expected.bytes;
    }
    return agree;
}

static void deliver(struct simulation *sim, int sender, int send_index, int receiver,
                    int recv_index)
{
    const struct plan *plans = sim->job->plans;
    const struct step *send = &plans[sender].steps[send_index];
    const struct step *recv = &plans[receiver].steps[recv_index];
    struct region from = send->from, to = recv->to;

    if (!headers_agree(&plans[sender], send, &plans[receiver], recv))
        report(sim->job, FAULT_SIZE, receiver, "expects another header from rank %d", sender);
    if (from.bytes != to.bytes)
        report(sim->job, FAULT_SIZE, receiver, "expects %zu B, but rank %d sends %zu B", to.bytes,
               sender, from.bytes);
    load(sim, sender, from, sim->values);
    store(sim, receiver, to, sim->values);
    learn(sim, sim->states[receiver].known + sim->words,
          sim->states[sender].told + (size_t)send_index * sim->words);
    sim->states[sender].unmatched--;
    sim->states[receiver].unmatched--;
}

static void start_message(struct simulation *sim, int rank, const struct step *step)
{
    struct rank_state *self = &sim->states[rank];
    const struct rank_state *peer = &sim->states[step->peer];
    enum step_kind wanted = step->kind == STEP_SEND ? STEP_RECV : STEP_SEND;

    if (step->kind == STEP_SEND && step->count > 0)
        write_header(sim, rank, step);
    self->unmatched++;
    learn(sim, self->told + (size_t)self->next * sim->words, self->known);
    for (int i = peer->window; i < peer->next; i++) {
        const struct step *other = &sim->job->plans[step->peer].steps[i];

        if (other->peer != rank || other->kind != wanted || other->tag != step->tag)
            continue;
        if (step->kind == STEP_SEND)
            deliver(sim, rank, self->next, step->peer, i);
        else
            deliver(sim, step->peer, i, rank, self->next);
        return;
    }
}

/* NULL at the closing fence and past it. */
static const struct step *next_step(const struct simulation *sim, int rank)
{
    const struct plan *plan = &sim->job->plans[rank];
    int next = sim->states[rank].next;

    return next < plan->step_count ? &plan->steps[next] : NULL;
}

/* Loads what `giver` has for `taker` into `value`. Both are local ranks. */
static void load_node_block(struct simulation *sim, const int *ranks, int locals, int giver,
                            int taker, struct memory *value)
{
    const struct plan *plans = sim->job->plans;
    struct region from = node_input(&plans[ranks[giver]], next_step(sim, ranks[giver]), taker);
    struct region to =
        node_output(&plans[ranks[taker]], next_step(sim, ranks[taker]), giver, locals);

    if (from.bytes != to.bytes)
        report(sim->job, FAULT_SIZE, ranks[taker], "expects %zu B, but rank %d gives %zu B",
               to.bytes, ranks[giver], from.bytes);
    load(sim, ranks[giver], from, value);
}

static void store_node_blocks(struct simulation *sim, int rank, int locals,
                              const struct memory *values)
{
    const struct plan *plan = &sim->job->plans[rank];
    const struct step *step = next_step(sim, rank);
    int self = sim->job->team.local_of[rank];

    if (step->collective == SCAN || step->collective == EXSCAN)
        store_reduced(sim, rank, step->to, values, self + (step->collective == SCAN));
    else if (collective_is(step->collective, REDUCES))
        store_reduced(sim, rank, step->to, values, locals);
    else
        for (int giver = 0; giver < locals; giver++)
            if (gives(step->collective, giver == step->peer))
                store(sim, rank, node_output(plan, step, giver, locals), &values[giver]);
}

/* All is read before anything is written, as a step may be in place. */
static void move_within_node(struct simulation *sim, const int *ranks, int locals,
                             const struct step *step)
{
    size_t row = (size_t)locals;

    reserve_values(sim, row * row + 1);
    for (int taker = 0; taker < locals; taker++)
        for (int giver = 0; giver < locals; giver++)
            if (takes(step->collective, taker == step->peer, taker == 0) &&
                gives(step->collective, giver == step->peer))
                load_node_block(sim, ranks, locals, giver, taker,
                                &sim->values[(size_t)taker * row + (size_t)giver]);
    for (int taker = 0; taker < locals; taker++)
        if (takes(step->collective, taker == step->peer, taker == 0))
            store_node_blocks(sim, ranks[taker], locals, &sim->values[(size_t)taker * row]);
}

static bool is_in_place(const struct simulation *sim, int rank, int locals, int peer)
{
    const struct job *job = sim->job;
    const struct step *step = next_step(sim, rank);

    return address_of(job, rank, node_input(&job->plans[rank], step, peer)) ==
           address_of(job, rank, node_output(&job->plans[rank], step, peer, locals));
}

/* An alltoall's blocks are in place on all ranks at once, or on none. */
static bool agree_on_place(const struct simulation *sim, const int *ranks, int locals)
{
    bool seen[2] = {false, false};

    for (int local = 0; local < locals; local++)
        for (int peer = 0; peer < locals; peer++) {
            const struct plan *plan = &sim->job->plans[ranks[local]];
            const struct step *step = next_step(sim, ranks[local]);

            if (node_input(plan, step, peer).bytes > 0 &&
                node_output(plan, step, peer, locals).bytes > 0)
                seen[is_in_place(sim, ranks[local], locals, peer)] = true;
        }
    return !(seen[0] && seen[1]);
}

static void check_agreement(struct simulation *sim, const int *ranks, int locals,
                            const struct step *step)
{
    enum collective collective = step->collective;

    for (int local = 0; local < locals; local++) {
        const struct step *other = next_step(sim, ranks[local]);

        if (other->collective != collective || other->peer != step->peer ||
            (!collective_is(collective, VARIES) && other->to.bytes != step->to.bytes))
            report(sim->job, FAULT_NODE, ranks[local], "takes another node step than its node");
    }
    if (sim->job->fault == FAULT_NONE && collective_is(collective, SPLIT_INPUT) &&
        collective_is(collective, SPLIT_OUTPUT) && !agree_on_place(sim, ranks, locals))
        report(sim->job, FAULT_NODE, ranks[0], "its node's alltoall is only partly in place");
}

static bool try_node_step(struct simulation *sim, int rank, const struct step *step)
{
    const struct team *team = &sim->job->team;
    const int *ranks = team->by_node + team->node_start[team->node_of[rank]];
    int locals = team_node_size(team, team->node_of[rank]);

    for (int local = locals - 1; local >= 0; local--) {
        const struct step *other = next_step(sim, ranks[local]);

        if (!other || other->kind != STEP_NODE)
            return false;
    }
    check_agreement(sim, ranks, locals, step);
    if (sim->job->fault == FAULT_NONE)
        move_within_node(sim, ranks, locals, step);
    for (int local = 0; local < locals; local++) {
        struct rank_state *state = &sim->states[ranks[local]];

        for (int other = 0; other < locals && step->collective == BARRIER; other++)
            learn(sim, state->known, sim->states[ranks[other]].known);
        state->next++;
    }
    return true;
}

/* Whether the rank could take its next step. */
static bool try_step(struct simulation *sim, int rank)
{
    const struct plan *plan = &sim->job->plans[rank];
    const struct step *step = next_step(sim, rank);
    struct rank_state *state = &sim->states[rank];

    if (!step || step->kind == STEP_FENCE) {
        if (state->unmatched > 0 || state->next > plan->step_count)
            return false;
        learn(sim, state->known, state->known + sim->words);
        state->window = state->next + 1;
    } else if (step->kind == STEP_NODE) {
        return try_node_step(sim, rank, step);
    } else if (step->kind == STEP_COPY) {
        load(sim, rank, step->from, sim->values);
        store(sim, rank, step->to, sim->values);
    } else if (step->kind == STEP_REDUCE) {
        reserve_values(sim, (size_t)step->count + 1);
        for (int i = 0; i < step->count; i++)
            load(sim, rank, plan->regions[step->first + i], &sim->values[i]);
        store_reduced(sim, rank, step->to, sim->values, step->count);
    } else {
        start_message(sim, rank, step);
    }
    state->next++;
    return true;
}

static void check_ending(struct simulation *sim)
{
    struct job *job = sim->job;

    for (int rank = 0; rank < job->team.size; rank++)
        if (sim->states[rank].next <= job->plans[rank].step_count)
            report(job, FAULT_DEADLOCK, rank, "is stuck at step %d", sim->states[rank].next);
    for (int rank = 0; rank < job->team.size && sim->words > 0; rank++)
        for (int other = 0; other < job->team.size; other++)
            if (!(sim->states[rank].known[other / 64] >> (other % 64) & 1))
                report(job, FAULT_EARLY, rank, "may leave before rank %d has come", other);
    check_outputs(job, sim->memories);
}

static void simulation_init(struct simulation *sim, struct job *job)
{
    size_t size = (size_t)job->team.size;

    *sim = (struct simulation){.job = job};
    sim->words = job->shapes->collective == BARRIER ? divide_up(size, 64) : 0;
    sim->states = allocate(size, sizeof *sim->states);
    sim->memories = allocate(size, sizeof *sim->memories);
    reserve_values(sim, 1);
    for (int rank = 0; rank < job->team.size; rank++) {
        struct rank_state *state = &sim->states[rank];
        size_t sets = 2 + (size_t)job->plans[rank].step_count;

        state->known = allocate(sets * sim->words, sizeof *state->known);
        state->told = state->known + 2 * sim->words;
        if (sim->words > 0)
            state->known[rank / 64] = (uint64_t)1 << (rank % 64);
        fill_inputs(job, rank, &sim->memories[rank]);
    }
}

static void simulation_release(struct simulation *sim)
{
    for (int rank = 0; rank < sim->job->team.size; rank++) {
        free(sim->states[rank].known);
        free(sim->memories[rank].runs);
    }
    for (size_t i = 0; i < sim->value_count; i++)
        free(sim->values[i].runs);
    free(sim->values);
    free(sim->memories);
    free(sim->states);
}

void play(struct job *job)
{
    struct simulation sim;

    simulation_init(&sim, job);
    for (bool advanced = true; advanced;) {
        advanced = false;
        for (int rank = 0; rank < job->team.size; rank++)
            while (job->fault == FAULT_NONE && try_step(&sim, rank))
                advanced = true;
    }
    if (job->fault == FAULT_NONE)
        check_ending(&sim);
    simulation_release(&sim);
}
