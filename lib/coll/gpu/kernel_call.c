/* Chooses how the kernel runs a call. All ranks must choose alike, so the choice looks only at what
 * all of them know. */
#include "coll/gpu/kernel_call.h"

#include "base/error.h"
#include "base/random.h"
#include "device/quiescence.h"

/* These count units. The pieces that a GPU's blocks have in their staging buffers should stay in
 * its L2 cache, and a piece below SHORTEST_PIECE would leave threads idle. */
enum { USUAL_PIECE = 4096, SHORTEST_PIECE = KERNEL_THREADS };

/* In one shot a rank reads this much more than in two before the additional step pays. */
#define ONE_SHOT_EXCESS (2 * MIB)

/* CUDA queues about a thousand jobs. The last launch runs all the steps that are left. */
enum { MOST_PHASES = 64 };

static bool is_on(const struct buffer *buffer, int device)
{
    for (int index = 0; buffer->blocks && index < buffer->block_count; index++)
        if (buffer->blocks[index].bytes > 0 && buffer->blocks[index].device != device)
            return false;
    return buffer->whole.bytes == 0 || buffer->whole.device == device;
}

bool kernel_can_run(const struct channel *channel, const struct call *call)
{
#define AS_TRUE(id, name, family) [TYPE_##id] = true,
    static const bool has_arithmetic[TYPE_PREDEFINED_COUNT] = {DEVICE_TYPES(AS_TRUE)};
#undef AS_TRUE
    int device = call->queue->device, owner = windows_device(channel);

    return channel->size <= DEVICE_MAX_RANKS && (owner < 0 || owner == device) &&
           (!call->reducer ||
            (call->reducer->op != OP_USER && has_arithmetic[call->reducer->basic])) &&
           is_on(&call->input, device) &&
           is_on(&call->output, call->form & TO_PARTIAL ? HOST : device);
}

static size_t floor_power(size_t value)
{
    return (size_t)1 << (63 - __builtin_clzll(max_size(value, 1)));
}

static size_t ceiling_power(size_t value)
{
    return floor_power(2 * max_size(value, 1) - 1);
}

static uint64_t first_ranks(int count)
{
    return count == 0 ? 0 : UINT64_MAX >> (64 - count);
}

/* Sets the ranks that need this rank's input, and those whose input it needs. */
static void set_peers(struct command *command, const struct call *call)
{
    int rank = command->team.rank, size = command->team.size;
    uint64_t all = first_ranks(size);

    if (collective_is_exchange(call->collective)) {
        command->targets = rank == 0 ? 2 : 0;
        command->sources = rank == 0 ? 0 : 1;
    } else if (collective_is(call->collective, FROM_ROOT)) {
        command->targets = rank != call->root              ? 0
                           : call->collective == BROADCAST ? all & ~((uint64_t)1 << rank)
                                                           : all;
        command->sources = call_has_output(call, rank) ? (uint64_t)1 << call->root : 0;
    } else if (collective_is(call->collective, TO_ROOT)) {
        command->targets = (uint64_t)1 << call->root;
        command->sources = rank == call->root ? all : 0;
    } else {
        bool scans = call->collective == SCAN || call->collective == EXSCAN;

        command->targets = scans ? all & ~first_ranks(rank + (call->collective == EXSCAN)) : all;
        command->sources = first_ranks(call_operands(call, rank, size));
    }
}

static struct gpu_side first_block(const struct command_queue *queue, const struct buffer *buffer,
                                   bool is_split, struct gpu_side *list,
                                   const struct gpu_side **blocks)
{
    struct view view =
        is_split && buffer->whole.bytes > 0 ? buffer_block(buffer, 0) : buffer->whole;

    for (int index = 0; buffer->blocks && index < buffer->block_count; index++)
        list[index] = command_queue_side(queue, &buffer->blocks[index]);
    *blocks = buffer->blocks ? list : NULL;
    return buffer->blocks ? (struct gpu_side){0} : command_queue_side(queue, &view);
}

static void set_sides(struct command *command, const struct call *call, const struct view *output)
{
    struct command_queue *queue = call->queue;
    bool splits_input = collective_is(call->collective, SPLIT_INPUT);
    bool splits_output = collective_is(call->collective, SPLIT_OUTPUT);

    command->options |= (splits_input ? SPLITS_INPUT : 0) | (splits_output ? SPLITS_OUTPUT : 0);
    command->input =
        first_block(queue, &call->input, splits_input, queue->sides, &command->input_blocks);
    command->output = first_block(queue, &call->output, splits_output,
                                  queue->sides + command->team.size, &command->output_blocks);
    if (output) {
        command->options |= GIVES_PARTIALS;
        command->output = command_queue_side(queue, output);
    } else if (call->collective == REDUCE_SCATTERV && call->in_place && command->team.rank > 0) {
        command->options |= MOVES_OUTPUT;
        command->input = command->output;
        command->output = queue->sides[command->team.rank];
    }
}

static uint32_t sign(const struct command *command, const struct call *call, size_t largest)
{
    const struct buffer *listed = call->input.blocks ? &call->input : &call->output;
    uint64_t hash =
        hash_step(largest, (uint64_t)call->collective << 16 | command->basic << 8 | command->op);

    if (collective_is_exchange(call->collective))
        return 1;
    if (collective_is(call->collective, FROM_ROOT | TO_ROOT))
        hash = hash_step(hash, (uint64_t)call->root);
    if (collective_is(call->collective, VARIES) && !(command->options & CHECKS_SIZES))
        for (int block = 0; block < listed->block_count; block++)
            hash = hash_step(hash, listed->blocks[block].bytes);
    return (uint32_t)(hash >> 32) | 1;
}

static void choose_pieces(struct command *command, const struct call *call,
                          struct chain_facts facts, size_t units)
{
    size_t size = command->team.size;
    bool is_private = collective_is(call->collective, PRIVATE_SIZES);
    bool has_slices = call->collective == ALLREDUCE || call->collective == REDUCE ||
                      call->collective == BROADCAST;

    if (!is_private && units <= command->team.packet_units) {
        command->kind = COMMAND_PACKETS;
        command->width =
            (uint32_t)min_size(floor_power(PACKETS_IN_BLOCK / size), ceiling_power(units));
        command->stripes = (uint32_t)divide_up(units, command->width);
        return;
    }
    bool two_shots = has_slices && !facts.takes_turns && !(call->form & TO_PARTIAL) && size > 2 &&
                     units * UNIT_BYTES * (size - 2) > ONE_SHOT_EXCESS;
    size_t slots = two_shots || command->options & SPLITS_INPUT ? size : 1;
    size_t share = divide_up(units, facts.stripes * (two_shots ? size : 1));
    size_t widest = floor_power(USUAL_PIECE / slots),
           narrowest = floor_power(SHORTEST_PIECE / slots);

    /* Where ranks take turns, each step costs them a switch, so pieces are as large as can be. */
    if (facts.takes_turns) {
        narrowest = widest;
        widest = floor_power(STAGING_UNITS / slots);
        widest /= is_private || share > widest ? 2 : 1;
    }
    command->kind = two_shots ? COMMAND_TWO_SHOT : COMMAND_ONE_SHOT;
    command->width =
        (uint32_t)(is_private ? widest
                              : min_size(max_size(ceiling_power(share), narrowest), widest));
    command->stripes =
        (uint32_t)(is_private
                       ? min_size(facts.stripes, facts.takes_turns ? 16 : SIZE_MAX)
                       : min_size(facts.stripes,
                                  divide_up(units, command->width * (two_shots ? size : 1))));
    if (two_shots) {
        command->targets = call_has_input(call, command->team.rank) ? first_ranks((int)size) : 0;
        command->sources = call->reducer ? first_ranks((int)size) : (uint64_t)1 << call->root;
    }
}

void kernel_call_describe(struct kernel_call *kernel, const struct channel *channel,
                          const struct call *call, struct chain_id chain, const struct view *output)
{
    struct command_queue *queue = call->queue;
    const struct reducer *reducer = call->reducer;
    struct command *command = &kernel->command;
    bool is_private = collective_is(call->collective, PRIVATE_SIZES);
    size_t largest = reducer ? call->input.block_bytes : call_largest_block(call);

    *kernel = (struct kernel_call){
        .command = {.unit_bytes =
                        reducer && UNIT_BYTES % reducer->element_bytes != 0 ? 12 : UNIT_BYTES,
                    .basic = (uint8_t)(reducer ? reducer->basic : TYPE_MIXED),
                    .op = (uint8_t)(reducer ? reducer->op : OP_USER),
                    .options = IS_AWAITED |
                               (is_private || chain.kind != CHAIN_COLLECTIVES ? CHECKS_SIZES : 0),
                    .value = ++queue->value,
                    .status = queue->status},
        .chain = chain,
        .phases = 1};
    struct chain_facts facts = windows_team(channel, chain, &command->team, queue->peers);

    command->units = divide_up(largest, command->unit_bytes);
    command->signature = sign(command, call, is_private ? 0 : largest);
    command_queue_set_scale(queue, command);
    set_peers(command, call);
    set_sides(command, call, output);
    choose_pieces(command, call, facts, command->units);
    kernel->is_on_gpu = facts.is_on_gpu;
    kernel->blocks = (unsigned)min_size(command->stripes, facts.stripes);
    if (!facts.takes_turns)
        return;
    size_t pieces =
        is_private ? 1 : divide_up(command->units, (size_t)command->stripes * command->width);
    command->options |= IS_PHASED;
    kernel->phases = (unsigned)min_size(command_steps(command->kind, pieces), MOST_PHASES);
}

void kernel_call_set_phase(struct kernel_call *kernel, unsigned phase)
{
    kernel->command.first_step = phase;
    kernel->command.last_step = phase + 1 == kernel->phases ? UINT32_MAX : phase;
}

static bool pass_barrier(struct kernel_call *kernel, const struct channel *channel)
{
    struct device_signal signals[MOST_BARRIER_SIGNALS];
    size_t count = windows_barrier(channel, kernel->chain, signals);

    for (; kernel->signals_run < count; kernel->signals_run++) {
        const struct device_signal *signal = &signals[kernel->signals_run];

        if (!signal->waits)
            atomic_store(signal->flag, signal->value);
        else if (!flag_has_reached(signal->flag, signal->value))
            return false;
    }
    return true;
}

static tutti_status start_phase(struct kernel_call *kernel, struct command_queue *queue,
                                unsigned phase)
{
    bool started = false;

    if (!kernel->may_block && !queue->proxy && kernel->command.kind != COMMAND_MAPPED) {
        quiescence_leave();
        kernel->may_block = true;
    }
    kernel_call_set_phase(kernel, phase);
    tutti_status status = command_queue_start(queue, &kernel->command, kernel->blocks, &started);
    if (started) {
        kernel->started = phase + 1;
        kernel->signals_run = 0;
    }
    return status;
}

static bool end_section(struct kernel_call *kernel)
{
    if (kernel->may_block)
        quiescence_return();
    kernel->may_block = false;
    return true;
}

static tutti_status report_mismatch(const struct kernel_call *kernel, const struct channel *channel,
                                    const struct command_status *status, int sender)
{
    if (kernel->chain.kind != CHAIN_COLLECTIVES)
        sender = kernel->chain.peer;
    return fail(TUTTI_ERR_MISMATCH, SIZE_MISMATCH_FORMAT, channel->peers[sender].comm_rank,
                (size_t)atomic_load(&status->sent), channel->peers[channel->rank].comm_rank,
                (size_t)atomic_load(&status->expected));
}

/* A kernel fails only after an abort, and so after its channel has. */
tutti_status kernel_call_advance(struct kernel_call *kernel, const struct channel *channel,
                                 struct command_queue *queue, bool *done)
{
    const struct command_status *status = queue->status;

    *done = false;
    if (!queue->is_launched && kernel->started < kernel->phases &&
        (kernel->started == 0 || (command_queue_is_idle(queue) && pass_barrier(kernel, channel))))
        return start_phase(kernel, queue, kernel->started);
    if (flag_has_reached(&status->finished, queue->value)) {
        end_section(kernel);
        *done = atomic_load_explicit(&status->failed, memory_order_relaxed) != queue->value;
        return *done ? TUTTI_OK : fail(TUTTI_ERR_ABORTED, "its kernel was aborted");
    }
    uint32_t sender = atomic_load_explicit(&status->mismatched, memory_order_acquire);
    return likely(sender == 0) ? TUTTI_OK
                               : report_mismatch(kernel, channel, status, (int)sender - 1);
}

/* The last phase gives the staging buffers back. */
bool kernel_call_abandon(struct kernel_call *kernel, const struct channel *channel,
                         struct command_queue *queue)
{
    windows_abort(channel);
    if (queue->is_launched || kernel->started == 0 || atomic_load(&queue->is_lost))
        return end_section(kernel);
    if (kernel->started < kernel->phases) {
        kernel->phases = kernel->started + 1;
        if (command_queue_is_idle(queue) && start_phase(kernel, queue, kernel->started) != TUTTI_OK)
            kernel->started = 0;
        return false;
    }
    return flag_has_reached(&queue->status->finished, queue->value) && end_section(kernel);
}
