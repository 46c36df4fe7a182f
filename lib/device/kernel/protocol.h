/* The flag protocol by which the kernels of a node's ranks meet.
 *
 * A stripe runs in steps. In each it waits for its peers' flags of the step before, does its work,
 * and stores its own flag in every peer's window:
 *
 *   - The release store of a flag publishes what the block has written to its staging buffer, and
 *     says that the block has read all that the peers had published.
 *   - Every rank hears from every other in every call. So no rank is more than one call ahead, and
 *     two sets of flags, used in turn, are enough.
 *   - A rank clears what it has received before its call ends. So flags carry no call number, and
 *     the launch of a call never changes.
 *   - After a call has failed, the chain's later calls send nothing, since they wait for no peer.
 *   - Every wait looks at the abort word, which the host sets with a plain store.
 */
#ifndef TUTTI_DEVICE_KERNEL_PROTOCOL_H
#define TUTTI_DEVICE_KERNEL_PROTOCOL_H

#include "device/kernel/block.h"

/* A flag holds the call's signature, the step, and the index of the writer's staging buffer. */
enum { STEP_SHIFT = 12, STAGING_MASK = (1 << STEP_SHIFT) - 1, NO_STAGING_BUFFER = STAGING_MASK };
#ifndef STEP_MASK
#define STEP_MASK 0xfffffU /* tests make it small */
#endif

/* The fields of a chain's state, from the lowest: counts of the stripes that are taken, of the
 * blocks that have left and of failures; whether blocks may write; which set of flags is in use;
 * and the command's value. As they share a word, one relaxed addition tells a block all of them. A
 * failure stays from one launch to the next. */
enum {
    COUNT_MASK = (1 << 10) - 1,
    BLOCK_LEFT = 1 << 10,
    BLOCK_FAILED = 1 << 20,
    ANY_FAILED = COUNT_MASK * BLOCK_FAILED,
    MAY_WRITE = 1 << 30,
    PARITY_SHIFT = 31,
    VALUE_SHIFT = 32
};

KERNEL_INLINE device_wide_flag *flag_at(const struct thread_block *block, uint32_t owner,
                                        uint32_t writer)
{
    const struct gpu_team *team = &block->command.team;

    return block->peers[owner].flags +
           (block->parity * team->most_stripes + block->stripe) * team->size + writer;
}

KERNEL_INLINE struct gpu_staging *staging_at(const struct thread_block *block, uint32_t owner,
                                             uint32_t index)
{
    return (struct gpu_staging *)block->peers[owner].data + index;
}

/* Call it between two looks at a flag. Returns false once the call is aborted. */
KERNEL_INLINE bool keep_waiting(const struct thread_block *block, uint32_t *spins)
{
    spin_pause(++*spins);
    return !is_time_to_read_host(*spins) || flag_load(block->command.team.abort) == 0;
}

/* What one thread of a launch reads from the host. No other does, since a GPU takes a microsecond
 * for each read of a word there, and does them one after another. */
struct host_words {
    uint32_t finished, abort;
};

KERNEL_INLINE bool reads_host(const struct thread_block *block)
{
    return IS_LAST_THREAD && block->index == 0 && has_option(block, IS_ON_STREAM);
}

/* The thread stores `started` and then loads the abort word. The host stores that and then loads
 * `started`. So either this sees the abort, or the host waits for the kernel before a handle
 * reports the error. */
KERNEL_INLINE struct host_words read_host(const struct thread_block *block)
{
    const struct command *command = &block->command;
    struct host_words words = {command->value - 1, 0};

    if (!reads_host(block))
        return words;
    if (has_option(block, IS_REPLAYED))
        words.finished = flag_load(&command->status->finished);
    else
        flag_store(&command->status->started, command->value);
    if (has_option(block, HAS_HANDLE))
        fence_system();
    words.abort = flag_load(command->team.abort);
    return words;
}

/* Every launch says that it has started, even one that fails at once, or the host would not release
 * a stream that waits between two launches. */
KERNEL_INLINE void share_host_words(struct thread_block *block, struct host_words words)
{
    if (!reads_host(block))
        return;
    block->value = words.finished + 1;
    block->is_refused = words.abort != 0;
    if (block->count > 1)
        counter_add(&block->command.team.state->word,
                    (uint64_t)block->value << VALUE_SHIFT |
                        (words.abort ? BLOCK_FAILED : MAY_WRITE),
                    false);
    if (has_option(block, IS_REPLAYED))
        flag_store(&block->command.status->started, block->value);
}

/* One thread runs this before its block first writes to the output. A GPU starts a launch's blocks
 * in order, so the first is running. */
KERNEL_INLINE bool may_write(const struct thread_block *block)
{
    uint64_t word = MAY_WRITE;

    for (uint32_t spins = 0; block->index > 0 && has_option(block, IS_ON_STREAM);
         spin_pause(++spins))
        if ((word = wide_load(&block->command.team.state->word)) & (MAY_WRITE | ANY_FAILED))
            break;
    return !has_failed(block) && (word & ANY_FAILED) == 0;
}

/* Whether the block keeps one staging buffer for the whole command. Packets need none, but take
 * them to bound the blocks that wait. See take_staging(). */
KERNEL_INLINE bool takes_staging(const struct thread_block *block)
{
    int kind = block->command.kind;

    return (kind == COMMAND_ONE_SHOT || kind == COMMAND_TWO_SHOT ||
            (kind == COMMAND_PACKETS && block->count > 1)) &&
           !has_option(block, IS_PHASED);
}

KERNEL_INLINE uint32_t next_stripe(const struct thread_block *block, bool is_first)
{
    if (!takes_staging(block))
        return is_first ? block->index : block->stripe + block->count;
    if (block->staging == NO_STAGING_BUFFER)
        return UINT32_MAX;
    if (block->command.stripes == 1)
        return is_first && block->index == 0 ? 0 : UINT32_MAX;
    return (uint32_t)counter_add(&block->command.team.state->word, 1, false) & COUNT_MASK;
}

/* Call it before a stripe's last wait, which the claim then overlaps. */
KERNEL_INLINE void claim_next_stripe(struct thread_block *block)
{
    if (THIS_THREAD == BLOCK_THREADS / 2)
        block->next_stripe = next_stripe(block, false);
}

/* ---- Small data: each 4 bytes travel with the signature, in one atomic 8-byte word ---- */

KERNEL_INLINE device_wide_flag *packet_at(const struct thread_block *block, uint32_t owner,
                                          uint32_t writer, size_t index)
{
    const struct gpu_team *team = &block->command.team;

    return (device_wide_flag *)((char *)block->peers[owner].flags + team->packets_at) +
           ((block->parity * team->size + writer) * (size_t)team->packet_units + index) *
               (PACKET_BYTES / sizeof(uint64_t));
}

/* The first unit always travels, so that every rank hears from every other. */
KERNEL_INLINE bool travels(const struct thread_block *block, const struct gpu_side *side,
                           size_t index)
{
    return index == 0 || side_has(side, index, form_of(block, true));
}

KERNEL_INLINE void send_packet(const struct thread_block *block, uint32_t peer, size_t index,
                               struct data_unit unit)
{
    device_wide_flag *packet = packet_at(block, peer, block->command.team.rank, index);
    uint64_t flag = (uint64_t)block->command.signature << 32;

    pair_store(packet, flag | unit.words[0], flag | unit.words[1]);
    pair_store(packet + 2, flag | unit.words[2], flag | unit.words[3]);
}

KERNEL_INLINE bool receive_packet(const struct thread_block *block, uint32_t peer, size_t index,
                                  struct data_unit *unit)
{
    device_wide_flag *packet = packet_at(block, block->command.team.rank, peer, index);
    uint64_t words[4];

    for (uint32_t spins = 0;;) {
        uint64_t differs = 0;

        pair_load(packet, words);
        pair_load(packet + 2, words + 2);
        UNROLLED for (int i = 0; i < 4; i++) differs |= words[i] >> 32 ^ block->command.signature;
        if (differs == 0)
            break;
        if (!keep_waiting(block, &spins))
            return false;
    }
    UNROLLED for (int i = 0; i < 4; i++) unit->words[i] = (uint32_t)words[i];
    pair_store(packet, 0, 0);
    pair_store(packet + 2, 0, 0);
    return true;
}

KERNEL_INLINE bool runs_step(const struct thread_block *block, size_t step)
{
    return !has_option(block, IS_PHASED) ||
           (step >= block->command.first_step && step <= block->command.last_step);
}

/* A thread moves one packet each way. The words from the host arrive in the meantime. */
KERNEL_INLINE bool run_packets(struct thread_block *block, struct host_words words)
{
    const struct command *command = &block->command;
    uint32_t size = command->team.size, width = command->width;
    struct piece_shape to =
        shape_of(block->inputs, (size_t)block->stripe * width, size, width, false);
    struct unit_form form = form_of(block, true);
    bool aborted = block->follows_failure;

    FOR_THREADS(i, runs_step(block, 0) && !aborted ? size * width : 0)
    {
        if (travels(block, SIDE(to, i), INDEX(to, i)))
            send_packet(block, SLOT(to, i), INDEX(to, i),
                        scaled(block, unit_load(SIDE(to, i), INDEX(to, i), form)));
    }
    if (block->stripe == 0 && !takes_staging(block))
        share_host_words(block, words);
    claim_next_stripe(block);
    if (!runs_step(block, 1))
        return !aborted;
    FOR_THREADS(peer, size) block->sources[peer] = block->received + peer * width;
    FOR_THREADS(i, size * width)
    {
        if (!aborted && travels(block, &block->outputs[SLOT(to, i)], INDEX(to, i)))
            aborted = !receive_packet(block, SLOT(to, i), INDEX(to, i), &block->received[i]);
    }
    if (block_any(aborted || (IS_LAST_THREAD && !may_write(block))))
        return false;
    deliver_piece(block, form, 0, to.first);
    return true;
}

/* ---- Large data: it passes through staging buffers, a piece in each step ---- */

/* A stripe's last flag publishes no data. A peer may see it in place of the one before, whose
 * release it continues, since one thread stores both. */
KERNEL_INLINE void post_flags(const struct thread_block *block, size_t step, bool is_last)
{
    uint64_t flag = (uint64_t)block->command.signature << 32 | (step & STEP_MASK) << STEP_SHIFT |
                    block->staging;

    block_sync();
    FOR_THREADS(peer, block->command.team.size)
    {
        if (is_last)
            wide_release_loads(flag_at(block, peer, block->command.team.rank), flag);
        else
            wide_release(flag_at(block, peer, block->command.team.rank), flag);
    }
}

/* A peer may have posted the next step already. */
KERNEL_INLINE bool await_flags(struct thread_block *block, size_t step, bool checks_abort)
{
    bool aborted = has_failed(block) || (checks_abort && IS_LAST_THREAD && !may_write(block));

    FOR_THREADS(peer, block->command.team.size)
    {
        const device_wide_flag *at = flag_at(block, block->command.team.rank, peer);
        uint64_t flag = wide_acquire(at);

        for (uint32_t spins = 0; !aborted && (flag >> 32 != block->command.signature ||
                                              (((flag >> STEP_SHIFT) - step) & STEP_MASK) > 1);
             flag = wide_acquire(at))
            aborted = !keep_waiting(block, &spins);
        block->sources[peer] =
            (const struct data_unit *)staging_at(block, peer, flag & STAGING_MASK)->units;
    }
    return !block_any(aborted);
}

/* After an abort the staging buffer is reused, though peers may still read it. They look at this
 * rank's flag after their last read, so they then fail too. */
KERNEL_INLINE void withdraw_flags(const struct thread_block *block)
{
    FOR_THREADS(peer, block->command.team.size)
    {
        wide_store(flag_at(block, peer, block->command.team.rank), 0);
        fence_system();
    }
}

KERNEL_INLINE void publish_sizes(const struct thread_block *block)
{
    struct gpu_staging *own = staging_at(block, block->command.team.rank, block->staging);

    FOR_THREADS(peer, block->command.team.size)
    OBJECT(&own->sizes[peer]) = block->inputs[peer].bytes;
    if (IS_FIRST_THREAD)
        OBJECT(&own->largest) = block->command.units;
}

/* Finds the largest block of any rank. A size that differs is left for the host to report. */
KERNEL_INLINE bool check_sizes(struct thread_block *block, size_t *units)
{
    struct command_status *status = block->command.status;
    uint32_t size = block->command.team.size, rank = block->command.team.rank, spins = 0;
    bool differs = false;

    FOR_THREADS(peer, size)
    {
        const struct gpu_staging *staging = (const struct gpu_staging *)block->sources[peer];

        block->peer_units[peer] = OBJECT(&staging->largest);
        differs |= OBJECT(&staging->sizes[rank]) != block->outputs[peer].bytes;
    }
    differs = block_any(differs);
    ROLLED for (uint32_t peer = 0; peer < size; peer++) *units =
        block->peer_units[peer] > *units ? block->peer_units[peer] : *units;
    ROLLED for (uint32_t peer = 0; differs && IS_FIRST_THREAD && peer < size; peer++)
    {
        uint64_t sent = OBJECT(&((const struct gpu_staging *)block->sources[peer])->sizes[rank]);

        if (sent == block->outputs[peer].bytes)
            continue;
        wide_store(&status->sent, sent);
        wide_store(&status->expected, block->outputs[peer].bytes);
        flag_release(&status->mismatched, peer + 1);
        break;
    }
    if (IS_FIRST_THREAD)
        OBJECT(&staging_at(block, rank, block->staging)->largest_of_all) = *units;
    while (differs && IS_FIRST_THREAD && keep_waiting(block, &spins))
        ;
    return !differs;
}

/* The staging buffer has two parts that pieces use in turn, or three for two shots. In one step a
 * block fills one part, while it and its peers read the others. */
KERNEL_INLINE void do_step(const struct thread_block *block, size_t step, size_t pieces,
                           size_t units)
{
    const struct command *command = &block->command;
    bool two_shots = command->kind == COMMAND_TWO_SHOT, is_split = has_option(block, SPLITS_INPUT);
    uint32_t width = command->width, slots = two_shots || is_split ? command->team.size : 1;
    uint32_t own_slot = slots > 1 ? command->team.rank * width : 0;
    size_t advance = two_shots ? slots * width : width;
    struct unit_form form = form_of(block, false);
    struct data_unit *own =
        (struct data_unit *)staging_at(block, command->team.rank, block->staging)->units;

#define PART(piece)                                                                                \
    ((two_shots ? (uint32_t)(piece) % 3 : (uint32_t)(piece) % 2) * (size_t)slots * width)
#define FIRST(piece) (((piece)*command->stripes + block->stripe) * advance)
    if (step < pieces && command->targets != 0)
        pack_piece(block,
                   shape_of(is_split ? block->inputs : &command->input, FIRST(step), slots, width,
                            !is_split),
                   own + PART(step));
    if (step - 1 < pieces && !two_shots)
        deliver_piece(block, form, PART(step - 1) + own_slot, FIRST(step - 1));
    if (step - 1 < pieces && two_shots && FIRST(step - 1) + own_slot < units)
        reduce_piece(block, form, PART(step - 1) + own_slot, FIRST(step - 1) + own_slot,
                     smaller(width, units - FIRST(step - 1) - own_slot),
                     own + PART(step - 1) + own_slot);
    if (step - 2 < pieces && two_shots && command->output.bytes > 0)
        unpack_piece(block, shape_of(&command->output, FIRST(step - 2), slots, width, true), form,
                     PART(step - 2), 0);
#undef FIRST
#undef PART
}

/* A stripe has at least one piece, though it may be empty. */
KERNEL_INLINE size_t count_pieces(const struct thread_block *block, size_t units)
{
    const struct command *command = &block->command;
    size_t advance = command->width * (command->kind == COMMAND_TWO_SHOT ? command->team.size : 1);
    size_t first = block->stripe * advance, round = command->stripes * advance;

    return units <= first + round ? 1 : (units - first + round - 1) / round;
}

enum stripe_end { STRIPE_DONE, STRIPE_PAUSED, STRIPE_ABORTED };

KERNEL_INLINE enum stripe_end run_staged(struct thread_block *block)
{
    const struct command *command = &block->command;
    size_t first = has_option(block, IS_PHASED) ? command->first_step : 0, units = command->units;

    if (first == 0 && has_failed(block))
        return STRIPE_ABORTED;
    if (first == 0 && has_option(block, CHECKS_SIZES))
        publish_sizes(block);
    if (first > 1 && has_option(block, CHECKS_SIZES))
        units = OBJECT(&staging_at(block, command->team.rank, block->staging)->largest_of_all);
    size_t pieces = count_pieces(block, units);
    ROLLED for (size_t step = first; runs_step(block, step); step++)
    {
        bool is_last = step + 1 == command_steps(command->kind, pieces);

        if (is_last)
            claim_next_stripe(block);
        if (step > 0 && !await_flags(block, step - 1, step == first || step == 1))
            return STRIPE_ABORTED;
        if (step == 1 && has_option(block, CHECKS_SIZES)) {
            if (!check_sizes(block, &units))
                return STRIPE_ABORTED;
            pieces = count_pieces(block, units);
        }
        if (is_last) {
            FOR_THREADS(peer, command->team.size)
            wide_store(flag_at(block, command->team.rank, peer), 0);
            return STRIPE_DONE;
        }
        do_step(block, step, pieces, units);
        post_flags(block, step, step + 2 == command_steps(command->kind, pieces));
    }
    return STRIPE_PAUSED;
}

#endif
