/* Lays out a call's buffers, and works out what they should hold afterwards. */
#include "call.h"

#include "../device/test_memory.h"

#include <stdio.h>
#include <stdlib.h>

static bool is(const struct call *call, unsigned traits)
{
    return collective_is(call->trial.collective, traits);
}

static bool is_pairwise(const struct call *call)
{
    return call->trial.collective == SEND || call->trial.collective == RECV;
}

/* The elements in the block that goes from one rank to another. */
static size_t elements_between(const struct call *call, int from, int to)
{
    size_t count = call->trial.count;
    const size_t choices[] = {count, count, count + 1, count / 2, count / 3, 1, 0};

    if (!is(call, VARIES))
        return count * call->trial.grain;
    from = is(call, SPLIT_OUTPUT) ? from : 0;
    to = is(call, SPLIT_INPUT) ? to : 0;
    if (call->trial.counts)
        return call->trial.counts(from, to) * call->trial.grain;

    /* In place, two ranks exchange blocks of one size. */
    int key = call->trial.in_place && from < to ? to * MAX_RANKS + from : from * MAX_RANKS + to;
    return choices[mix(call->seed, (uint64_t)key) % LENGTH_OF(choices)] * call->trial.grain;
}

static size_t input_elements(const struct call *call, int block)
{
    return elements_between(call, call->rank, block);
}

static size_t output_elements(const struct call *call, int block)
{
    return elements_between(call, block, call->rank);
}

static struct value operand(const struct call *call, int from, int to, size_t index)
{
    uint64_t block = (uint64_t)from * MAX_RANKS + (uint64_t)(is(call, SPLIT_INPUT) ? to : 0);

    return make_operand(call->element, call->operation,
                        mix(call->seed + call->renewals, index << 16 | block));
}

static struct value result(const struct call *call, size_t index)
{
    enum collective collective = call->trial.collective;
    int count = collective == SCAN     ? call->rank + 1
                : collective == EXSCAN ? call->rank
                                       : call->size;
    struct value operands[MAX_RANKS];

    for (int from = 0; from < count; from++)
        operands[from] = operand(call, from, call->rank, index);
    return reduce_serially(call->element, call->operation, operands, call->nodes, count);
}

enum { REDUCED = -1 };

/* Writes what `from` gives `to`, or this rank's reduction, to a block of the side's image. */
static void paint(const struct call *call, const struct side *side, int block, int from, int to)
{
    unsigned char pattern[PERIOD * MAX_EXTENT];
    size_t count = elements_between(call, from, to);

    for (size_t i = 0; i < min_size(count, PERIOD); i++) {
        struct value value = from == REDUCED ? result(call, i) : operand(call, from, to, i);

        element_store(call->element, &value, pattern + i * call->element->extent);
    }
    shape_fill(&side->shapes[block], side->buffer.image + side->offsets[block], count, pattern);
}

static struct shape choose_shape(const struct call *call, uint64_t chance)
{
    static const enum shape_kind by_rank[] = {PLAIN, CONTIGUOUS, STRIDED};
    enum shape_kind kind = PLAIN;

    if (call->trial.shaping == SHAPED_BY_RANK)
        kind = by_rank[call->rank % 3];
    else if (call->trial.shaping == SHAPED_AT_RANDOM)
        kind = (enum shape_kind)(chance % SHAPE_KIND_COUNT);
    return shape_create(kind, call->element, call->trial.grain);
}

static struct buffer choose_buffer(const struct call *call, size_t bytes, uint64_t chance)
{
    const size_t misalignments[] = {0, 1, 7, call->element->extent, 3 * call->element->extent};
    enum memory_kind kind = call->trial.memory == MEMORY_OF_JOB ? job.memory : call->trial.memory;
    bool aligned = call->trial.aligned || call->seed >> 8 & 1;

    if (kind == MEMORY_MIXED)
        kind = (enum memory_kind)(MEMORY_HOST + draw(&chance, MEMORY_MIXED - MEMORY_HOST));
    return buffer_create(kind, bytes,
                         aligned ? 0 : misalignments[draw(&chance, LENGTH_OF(misalignments))]);
}

static void lay_out(const struct call *call, struct side *side, bool split,
                    size_t (*elements)(const struct call *, int))
{
    bool typed = call->trial.collective == ALLTOALLW;
    bool displaced = split && is(call, VARIES) && !is(call, REDUCES);
    /* A reduction has one type for both sides. */
    uint64_t own = mix(call->seed, (uint64_t)call->rank), chance = mix(own, side == &call->send);
    bool backwards = displaced && draw(&chance, 2);
    size_t end = 0;

    side->blocks = split ? call->size : 1;
    side->no_arrays = false;
    for (int step = 0; step < side->blocks; step++) {
        int block = backwards ? side->blocks - 1 - step : step;
        struct shape *shape = &side->shapes[block];

        if (step == 0 || typed)
            *shape = choose_shape(call, is(call, REDUCES) ? own : mix(chance, (uint64_t)block));
        else
            *shape = side->shapes[backwards ? block + 1 : block - 1];
        side->types[block] = shape->type;
        side->counts[block] = elements(call, block) / shape->grain;
        side->offsets[block] = end + (displaced ? draw(&chance, 2) * shape->extent : 0);
        end = side->offsets[block] + side->counts[block] * shape->extent;
    }
    /* Displacements count from block 0, and so are negative if the blocks run backwards. */
    for (int block = 0; block < side->blocks; block++)
        side->displacements[block] = (ptrdiff_t)(side->offsets[block] - side->offsets[0]) /
                                     (typed ? 1 : (ptrdiff_t)side->shapes[0].extent);
    side->count = side->counts[0];
    side->type = side->types[0];
    side->buffer = choose_buffer(call, end, chance);
    side->pointer = end > 0 || draw(&chance, 2) ? side->buffer.data + side->offsets[0] : NULL;
}

static bool has_input(const struct call *call)
{
    return call->trial.collective != BARRIER && call->trial.collective != RECV &&
           (!is(call, FROM_ROOT) || call->rank == call->trial.root);
}

static bool has_output(const struct call *call)
{
    return call->trial.collective != BARRIER && call->trial.collective != SEND &&
           (!is(call, TO_ROOT) || call->rank == call->trial.root);
}

static bool is_in_place(const struct call *call)
{
    return (call->trial.in_place || call->trial.collective == BROADCAST) && has_input(call) &&
           has_output(call);
}

/* The arguments that MPI calls insignificant stay zero and NULL. */
static void create_buffers(struct call *call)
{
    bool in_place = is_in_place(call), scatters = is(call, SPLIT_INPUT) && is(call, FROM_ROOT);
    struct side *holder = in_place && !scatters ? &call->recv : &call->send;

    call->send.no_arrays = call->recv.no_arrays = true;
    if (has_input(call) && holder == &call->send)
        lay_out(call, &call->send, is(call, SPLIT_INPUT), input_elements);
    if (in_place && is(call, REDUCES))
        lay_out(call, &call->recv, is(call, SPLIT_INPUT), input_elements);
    else if (has_output(call) && !(in_place && scatters))
        lay_out(call, &call->recv, is(call, SPLIT_OUTPUT), output_elements);
    if (in_place)
        (scatters ? &call->recv : &call->send)->pointer = TUTTI_IN_PLACE;
}

static void store_input(const struct call *call)
{
    const struct side *holder = call->send.blocks ? &call->send : &call->recv;

    if (has_input(call) && is(call, SPLIT_INPUT))
        for (int to = 0; to < call->size; to++)
            paint(call, holder, to, call->rank, to);
    else if (has_input(call))
        paint(call, holder, is_in_place(call) && is(call, SPLIT_OUTPUT) ? call->rank : 0,
              call->rank, 0);
    buffer_store(&call->send.buffer);
    buffer_store(&call->recv.buffer);
}

uint64_t trial_seed(const struct trial *trial, const tutti_comm *comm)
{
    bool pairwise = trial->collective == SEND || trial->collective == RECV;
    uint64_t seed = mix(mix(job.seed, trial->salt), (uint64_t)tutti_comm_size(comm));
    const char *names[] = {trial->type, trial->op};

    for (size_t i = 0; i < LENGTH_OF(names); i++)
        for (const char *letter = names[i]; letter && *letter; letter++)
            seed = mix(seed, (uint64_t)*letter);
    if (!pairwise)
        seed = mix(mix(seed, trial->collective), (uint64_t)trial->root * 2 + trial->nonblocking);
    return mix(mix(mix(seed, trial->count), trial->grain), trial->in_place);
}

static void describe(struct call *call)
{
    const struct trial *trial = &call->trial;

    snprintf(call->description, sizeof call->description,
             "%s(%zu x %zu %s%s%s, %s %d%s%s%s) as rank %d of %d",
             collective_name(trial->collective), trial->count, trial->grain, call->element->name,
             is(call, REDUCES) ? ", " : "", is(call, REDUCES) ? call->operation->name : "",
             is_pairwise(call) ? "peer" : "root", trial->root, trial->in_place ? ", in place" : "",
             trial->nonblocking ? ", nonblocking" : "",
             trial->shaping == ALL_PLAIN ? "" : ", shaped", call->rank, call->size);
}

static void choose_stream(struct call *call)
{
    enum streaming streams = call->trial.streams ? call->trial.streams : job.streams;

    call->stream = TUTTI_NO_STREAM;
    if (streams == STREAMS_NEVER ||
        (streams == STREAMS_BY_CHANCE && mix(call->seed, ~(uint64_t)call->rank) % 2))
        return;
    call->stream = own_stream();
    buffer_withhold(&call->send.buffer);
    buffer_withhold(&call->recv.buffer);
}

struct call *call_prepare(struct trial trial, tutti_comm *comm)
{
    struct call *call = allocate(sizeof *call);

    call->seed = trial_seed(&trial, comm);
    trial.grain = max_size(trial.grain, 1);
    call->trial = trial;
    call->element = element_named(trial.type ? trial.type : "float32");
    call->operation = operation_named(trial.op ? trial.op : "sum");
    call->op = call->operation->op;
    call->root = trial.root;
    call->comm = comm;
    call->rank = tutti_comm_rank(comm);
    call->size = tutti_comm_size(comm);
    if (!job.reproducible && call->operation->rule != COMPOSE && trial.collective != SCAN &&
        trial.collective != EXSCAN)
        for (int rank = 0; rank < call->size; rank++)
            call->nodes[rank] = tutti_comm_node(comm, rank);
    describe(call);
    create_buffers(call);
    store_input(call);
    choose_stream(call);
    return call;
}

static void free_types(const struct call *call, struct side *side)
{
    for (int block = 0; block < (call->trial.collective == ALLTOALLW ? side->blocks : 1); block++)
        shape_release(&side->shapes[block]);
}

void call_free_types(struct call *call)
{
    free_types(call, &call->send);
    free_types(call, &call->recv);
}

void call_expect_untouched(const struct call *call)
{
    buffer_check(&call->send.buffer, "send buffer", call->description);
    buffer_check(&call->recv.buffer, "receive buffer", call->description);
}

static void paint_result(struct call *call)
{
    struct side *side = &call->recv;
    const struct shape *shape = &side->shapes[0];

    if (!side->buffer.data || (call->trial.collective == EXSCAN && call->rank == 0))
        return;
    if (is(call, SPLIT_OUTPUT))
        for (int from = 0; from < call->size; from++)
            paint(call, side, from, from, call->rank);
    else
        paint(call, side, 0, is(call, REDUCES) ? REDUCED : call->trial.root, call->rank);
    /* A reduce-scatter in place may leave anything behind its result. */
    if (is(call, REDUCES))
        side->buffer.ignored_from = output_elements(call, 0) / shape->grain * shape->extent;
}

void call_await_stream(const struct call *call)
{
    if (call->stream == TUTTI_NO_STREAM)
        return;
    buffer_queue_snapshot(&call->recv.buffer, call->stream);
    buffer_queue_snapshot(&call->send.buffer, call->stream);
    test_stream_synchronize(call->stream);
}

void call_check(struct call *call)
{
    call_await_stream(call);
    paint_result(call);
    call_expect_untouched(call);
}

void call_renew(struct call *call)
{
    call->renewals++;
    store_input(call);
    buffer_withhold(&call->send.buffer);
    buffer_withhold(&call->recv.buffer);
}

void call_finish(struct call *call)
{
    call_check(call);
    call_release(call);
}

void call_release(struct call *call)
{
    call_free_types(call);
    buffer_release(&call->send.buffer);
    buffer_release(&call->recv.buffer);
    free(call);
}
