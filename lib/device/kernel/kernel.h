/* Tutti's one kernel: how its blocks take commands, stripes and staging buffers. */
#ifndef TUTTI_DEVICE_KERNEL_KERNEL_H
#define TUTTI_DEVICE_KERNEL_KERNEL_H

#include "device/kernel/protocol.h"

/* Unless it is told the alignment, nvcc reads each byte by itself. */
KERNEL_INLINE void load_command(struct thread_block *block, const struct command *command)
{
    block_sync();
    FOR_THREADS(word, sizeof *command / sizeof(uint64_t))
    memcpy((uint64_t *)&block->command + word,
           __builtin_assume_aligned(&OBJECT((const uint64_t *)command + word), sizeof(uint64_t)),
           sizeof(uint64_t));
    block_sync();
}

/* This wait ignores the abort word: the earlier call owns the chain's state until it finishes. */
KERNEL_INLINE void await_earlier_call(const struct thread_block *block)
{
    const struct command *command = &block->command;

    /* The host may end a call that it serves before the other blocks get here. */
    if (IS_PLAIN || !command->after || (command->kind == COMMAND_SERVE && block->index > 0))
        return;
    if (IS_FIRST_THREAD) {
        uint32_t value = command->after_distance + (has_option(block, IS_REPLAYED)
                                                        ? flag_load(&command->status->finished) + 1
                                                        : command->value);

        for (uint32_t spins = 0; (int32_t)(flag_acquire(command->after) - value) < 0;)
            spin_pause(++spins);
    }
    block_sync();
}

/* The first block waits for any buffer. Each other block tries only its own, and leaves if that is
 * taken. So the blocks that wait for late peers fill no more of the GPU than one call's would,
 * however many calls are in flight, and there is always room for the kernels of those peers. */
KERNEL_INLINE uint32_t take_staging(const struct thread_block *block, bool insists)
{
    const struct gpu_team *team = &block->command.team;
    uint32_t index = (team->first_staging + block->grid_index) % team->staging_count;

    for (uint32_t spins = 0; !flag_try_lock(&team->staging_taken[index]);) {
        if (!insists || !keep_waiting(block, &spins))
            return NO_STAGING_BUFFER;
        index = (index + team->staging_count - 1) % team->staging_count;
    }
    return index;
}

/* Call it once all threads are done with the buffer. */
KERNEL_INLINE void give_staging(const struct thread_block *block)
{
    if (IS_LAST_THREAD && block->staging != NO_STAGING_BUFFER)
        flag_unlock(&block->command.team.staging_taken[block->staging], 0);
}

/* Between two launches, a stripe's own flag remembers its staging buffer. */
KERNEL_INLINE bool run_phase(struct thread_block *block, uint32_t stripe)
{
    uint32_t rank = block->command.team.rank;

    block_sync();
    if (IS_FIRST_THREAD) {
        block->stripe = stripe;
        uint64_t flag = wide_load(flag_at(block, rank, rank));

        block->staging = block->command.first_step == 0 ? take_staging(block, true)
                         : flag != 0                    ? flag & STAGING_MASK
                                                        : NO_STAGING_BUFFER;
    }
    block_sync();
    if (block->staging == NO_STAGING_BUFFER)
        return block->command.first_step > 0 && !has_failed(block); /* a short stripe has ended */
    enum stripe_end end = run_staged(block);

    if (end == STRIPE_ABORTED)
        withdraw_flags(block);
    block_sync();
    if (end != STRIPE_PAUSED)
        give_staging(block);
    return end != STRIPE_ABORTED;
}

/* Blocks take stripes in rising order. So the ranks finish whatever blocks each has resident.
 * Returns false after an abort. */
KERNEL_INLINE bool claim_stripes(struct thread_block *block, struct host_words words)
{
    bool aborted = takes_staging(block) && block->staging == NO_STAGING_BUFFER && block->index == 0;

    while (block->stripe < block->command.stripes && !aborted) {
        if (block->command.kind == COMMAND_PACKETS)
            aborted = !run_packets(block, words);
        else if ((aborted = run_staged(block) == STRIPE_ABORTED))
            withdraw_flags(block);
        block_sync();
        if (IS_FIRST_THREAD && !aborted)
            block->stripe = block->next_stripe;
        block_sync();
    }
    return !aborted;
}

KERNEL_INLINE void copy_share(const struct thread_block *block)
{
    const struct command *command = &block->command;
    uint32_t width = LOADS_AT_ONCE * BLOCK_THREADS;
    size_t units = units_in(command->input.bytes, UNIT_BYTES);
    struct unit_form form = form_of(block, false);

    ROLLED for (size_t first = (size_t)block->index * width; first < units;
                first += (size_t)block->count * width)
        FOR_UNITS(width, unit_load(&command->input, first + i, form),
                  unit_store(&command->output, first + i, form, scaled(block, unit)))
}

KERNEL_INLINE void run_mapped(struct thread_block *block)
{
    const struct command *command = &block->command;
    size_t own = has_option(block, SPLITS_INPUT) ? command->team.rank * command->units : 0;
    size_t end = command->first_unit + command->units;

    FOR_THREADS(peer, command->team.size)
    block->sources[peer] = (const struct data_unit *)block->peers[peer].data;
    block_sync();
    ROLLED for (size_t first = command->first_unit + (size_t)block->index * command->width;
                first < end; first += (size_t)block->count * command->width)
    {
        if (has_option(block, WRITES_TO_PEERS))
            reduce_piece(block, form_of(block, false), first, first,
                         smaller(command->width, end - first), NULL);
        else
            deliver_piece(block, form_of(block, false), own + first, first);
    }
}

/* In place, the result of an uneven reduce-scatter replaces the rank's own block, since its true
 * place holds input that other stripes may not have read yet. One block then moves it there. */
KERNEL_OUTLINE void move_output_down(struct thread_block *block)
{
    struct command *command = &block->command;
    struct unit_form form = form_of(block, false);

    ROLLED for (size_t first = 0; side_has(&command->output, first, form);
                first += PACKETS_IN_BLOCK)
    {
        FOR_THREADS(i, PACKETS_IN_BLOCK)
        block->received[i] = unit_load(&command->output, first + i, form);
        block_sync();
        FOR_THREADS(i, PACKETS_IN_BLOCK)
        unit_store(&command->input, first + i, form, block->received[i]);
    }
    block_sync();
}

KERNEL_INLINE bool is_last_block(const struct thread_block *block)
{
    return (block->state / BLOCK_LEFT & COUNT_MASK) == block->count;
}

/* The last block to get here resets the chain's state, and tells the host. Where it matters, the
 * addition's acquire and release order every block's writes before that. */
KERNEL_INLINE void finish_command(struct thread_block *block, bool succeeded)
{
    const struct command *command = &block->command;
    bool ends_call = !has_option(block, IS_PHASED) || command->last_step == UINT32_MAX;

    block_sync();
    let_next_kernel_start();
    if (takes_staging(block))
        give_staging(block);
    uint64_t own = BLOCK_LEFT | (succeeded && !has_failed(block) ? 0 : BLOCK_FAILED);
    if (IS_FIRST_THREAD)
        block->state =
            own + (block->count == 1 ? (uint64_t)block->value << VALUE_SHIFT
                                     : counter_add(&command->team.state->word, own,
                                                   has_option(block, IS_AWAITED | MOVES_OUTPUT)));
    if (has_option(block, MOVES_OUTPUT) && ends_call &&
        block_any(IS_FIRST_THREAD && is_last_block(block) && !(block->state & ANY_FAILED)))
        move_output_down(block);
    if (!IS_FIRST_THREAD || !is_last_block(block))
        return;
    bool failed = block->state & ANY_FAILED;
    uint64_t parity = block->parity ^ (ends_call && command->kind != COMMAND_MAPPED);
    uint32_t value =
        has_option(block, IS_REPLAYED) ? (uint32_t)(block->state >> VALUE_SHIFT) : command->value;

    wide_store(&command->team.state->word, parity << PARITY_SHIFT | (failed ? BLOCK_FAILED : 0));
    if (failed)
        flag_store(&command->status->failed, value);
    if (ends_call && (failed || has_option(block, IS_AWAITED)))
        flag_release(&command->status->finished, value);
    else if (ends_call)
        flag_store(&command->status->finished, value);
}

/* The slow reads are spread over threads of different warps. The other blocks must hear from the
 * host before this one waits for a staging buffer, since they may hold them all. */
KERNEL_INLINE void prepare_block(struct thread_block *block, struct host_words words)
{
    struct command *command = &block->command;
    const struct gpu_team *team = &command->team;

    if (IS_LAST_THREAD) {
        block->value = 0;
        block->is_refused = false;
        if (command->kind != COMMAND_PACKETS || takes_staging(block))
            share_host_words(block, words);
    }
    FOR_THREADS(peer, team->size)
    {
        block->peers[peer] = team->more_peers ? OBJECT(team->more_peers + peer) : team->peers[peer];
        block->inputs[peer] = side_for(block, peer, true);
        block->outputs[peer] = side_for(block, peer, false);
    }
    if (THIS_THREAD == BLOCK_THREADS / 4) {
        command->input.vectors = side_block(command->input, 0, command->unit_bytes).vectors;
        command->output.vectors = side_block(command->output, 0, command->unit_bytes).vectors;
        if (has_option(block, SCALES_INPUT))
            load_factors(block);
    }
    if (THIS_THREAD == BLOCK_THREADS / 2) {
        block->staging =
            takes_staging(block) ? take_staging(block, block->index == 0) : NO_STAGING_BUFFER;
        block->stripe = next_stripe(block, true);
    }
    if (THIS_THREAD == 3 * BLOCK_THREADS / 4 && command->kind != COMMAND_COPY) {
        uint64_t word = wide_load(&team->state->word);

        block->parity = word >> PARITY_SHIFT & 1;
        block->follows_failure = word & ANY_FAILED;
    }
    block_sync();
}

KERNEL_INLINE void run_command(struct thread_block *block)
{
    const struct command *command = &block->command;
    bool succeeded = true;

    struct host_words words = read_host(block);

    prepare_block(block, words);
    if (!IS_PLAIN && command->kind == COMMAND_COPY) {
        copy_share(block);
        return;
    }
    if (command->kind == COMMAND_MAPPED) {
        run_mapped(block);
    } else if (has_option(block, IS_PHASED) && command->kind != COMMAND_PACKETS) {
        ROLLED for (uint32_t stripe = block->index; stripe < command->stripes;
                    stripe += block->count) succeeded &= run_phase(block, stripe);
    } else {
        succeeded = claim_stripes(block, words);
    }
    finish_command(block, succeeded);
}

/* Where a block is in its list of commands, and in the proxy queue that it serves. */
struct block_position {
    uint32_t next;
    struct proxy_ring *ring; /* or NULL */
    uint32_t options, taken; /* of the command that serves it; commands that are done */
};

/* Loads the queue's next command. Returns false if the block is to leave instead. */
KERNEL_INLINE bool take_from_ring(struct thread_block *block, const struct block_position *at,
                                  bool pauses)
{
    bool is_empty = false;

    for (uint32_t spins = 0; IS_FIRST_THREAD;) {
        is_empty = flag_acquire(&at->ring->posted) == at->taken;
        if (!is_empty || pauses)
            break;
        spin_pause(++spins);
    }
    if (IS_FIRST_THREAD && (at->options & DELAYS_BLOCKS))
        delay_at_random();
    if (block_any(is_empty))
        return false;
    load_command(block, &at->ring->commands[at->taken % PROXY_COMMANDS]);
    return !pauses || block->command.kind != COMMAND_STOP;
}

KERNEL_INLINE void enter_ring(const struct thread_block *block, struct block_position *at)
{
    at->ring = block->command.ring;
    at->options = block->command.options;
    at->taken = flag_load(&at->ring->taken[block->index]);
    if (IS_FIRST_THREAD && block->index == 0 && (at->options & ANNOUNCES_ITSELF))
        flag_release(&at->ring->entered, 1);
}

/* The body of the kernel, for block `index` of `count`. */
KERNEL_INLINE void run_block(struct thread_block *block, const struct launch *launch,
                             uint32_t index, uint32_t count)
{
    struct launch_part part = {0, count, 1, &launch->command};
    struct block_position at = {0, NULL, 0, 0};

    /* Each part has a block at least, so few steps back find this block's. */
    for (uint32_t guess = IS_PLAIN ? 0 : smaller(index + 1, launch->part_count); guess > 0;) {
        part = OBJECT(launch->parts + --guess);
        if (part.first_block <= index)
            break;
    }
    if (IS_FIRST_THREAD) {
        block->index = index - part.first_block;
        block->count = part.blocks;
        block->grid_index = index;
    }
    while (at.ring || at.next < part.count) {
        if (!at.ring) {
            load_command(block, &part.commands[at.next++]);
            await_earlier_kernel();
            await_earlier_call(block);
        } else if (!take_from_ring(block, &at, launch->pauses)) {
            return;
        }
        int kind = block->command.kind;
        if (!IS_PLAIN && kind == COMMAND_SERVE) {
            enter_ring(block, &at);
            continue;
        }
        if (IS_PLAIN || kind != COMMAND_STOP)
            run_command(block);
        if (!at.ring)
            continue;
        block_sync();
        at.taken++;
        if (IS_FIRST_THREAD)
            flag_release(&at.ring->taken[block->index], at.taken);
        if (kind == COMMAND_STOP)
            at.ring = NULL;
    }
}

#endif
