/* What a block knows while it runs a command, and how it moves and reduces one piece. */
#ifndef TUTTI_DEVICE_KERNEL_BLOCK_H
#define TUTTI_DEVICE_KERNEL_BLOCK_H

#include "device/kernel/arithmetic.h"

enum { LOADS_AT_ONCE = 4 };

/* It lies in the block's shared memory. */
struct thread_block {
    struct command command;
    uint32_t index, count; /* this block among those that run the command */
    uint32_t grid_index;
    uint32_t value, parity;
    uint32_t stripe, next_stripe, staging;
    bool follows_failure, is_refused; /* by an earlier launch; by the abort word, in block 0 */
    uint64_t state;                   /* the chain's, once this block has left */
    uint64_t peer_units[DEVICE_MAX_RANKS];
    struct data_unit factors;
    struct gpu_peer peers[DEVICE_MAX_RANKS];
    /* By peer: the part of the input that it gets, the part of the output that it gives or adds to,
     * and where its data for this rank is. */
    struct gpu_side inputs[DEVICE_MAX_RANKS], outputs[DEVICE_MAX_RANKS];
    const struct data_unit *sources[DEVICE_MAX_RANKS];
    struct data_unit received[PACKETS_IN_BLOCK];
};

KERNEL_INLINE bool has_option(const struct thread_block *block, uint32_t option)
{
    return (block->command.options & option & (IS_PLAIN ? PLAIN_OPTIONS : UINT32_MAX)) != 0;
}

KERNEL_INLINE bool has_failed(const struct thread_block *block)
{
    return block->follows_failure || block->is_refused;
}

KERNEL_INLINE struct unit_form form_of(const struct thread_block *block, bool is_for_packets)
{
    struct unit_form form = {IS_PLAIN ? (uint32_t)UNIT_BYTES : block->command.unit_bytes,
                             IS_PLAIN && !is_for_packets};

    return form;
}

KERNEL_INLINE size_t units_in(size_t bytes, uint32_t unit_bytes)
{
    return unit_bytes == UNIT_BYTES ? (bytes + UNIT_BYTES - 1) / UNIT_BYTES : (bytes + 11) / 12;
}

KERNEL_INLINE struct gpu_side side_for(const struct thread_block *block, uint32_t peer,
                                       bool is_input)
{
    const struct command *command = &block->command;
    const struct gpu_side *blocks = IS_PLAIN   ? NULL
                                    : is_input ? command->input_blocks
                                               : command->output_blocks;
    bool is_split = !blocks && has_option(block, is_input ? SPLITS_INPUT : SPLITS_OUTPUT);
    struct gpu_side side = is_input ? command->input : command->output;

    if (blocks)
        side = OBJECT(blocks + peer);
    if (((is_input ? command->targets : command->sources) >> peer & 1) == 0)
        side.bytes = 0;
    return side_block(side, is_split ? peer : 0, command->unit_bytes);
}

KERNEL_OUTLINE void load_factors(struct thread_block *block)
{
    const struct command *command = &block->command;
    uint32_t bytes = 0;

#define AS_BYTES(id, name, family)                                                                 \
    bytes = command->basic == TYPE_##id ? sizeof(name##_element) : bytes;
    DEVICE_TYPES(AS_BYTES)
#undef AS_BYTES
    ROLLED for (uint32_t at = 0; at < UNIT_BYTES && bytes > 0; at++)((char *)&block->factors)[at] =
        command->scalar ? OBJECT(command->scalar + at % bytes)
                        : (char)(command->scalar_bits >> at % bytes * 8);
}

KERNEL_INLINE struct data_unit scaled(const struct thread_block *block, struct data_unit unit)
{
    return has_option(block, SCALES_INPUT) ? scale_unit(block->command.basic, unit, block->factors)
                                           : unit;
}

/* Runs LOAD for several of the `count` values of `i` before it runs STORE for any, so that the
 * loads overlap. LOAD gives a unit, which STORE finds in `unit`. */
#define FOR_UNITS(count, LOAD, STORE)                                                              \
    ROLLED for (uint32_t start = THIS_THREAD; start < (count);                                     \
                start += LOADS_AT_ONCE * BLOCK_THREADS)                                            \
    {                                                                                              \
        struct data_unit loaded[LOADS_AT_ONCE];                                                    \
        UNROLLED for (uint32_t k = 0, i = start; k < LOADS_AT_ONCE; k++, i += BLOCK_THREADS)       \
            loaded[k] = i < (count) ? (LOAD) : unit_of(0, 0);                                      \
        UNROLLED for (uint32_t k = 0, i = start; k < LOADS_AT_ONCE; k++, i += BLOCK_THREADS)       \
        {                                                                                          \
            struct data_unit unit = loaded[k];                                                     \
            if (i < (count))                                                                       \
                STORE;                                                                             \
        }                                                                                          \
    }

/* A piece in a window has `slots` slots of `width` units, which is a power of two. A slot is either
 * the next slice of one side, or the same part of the next of several sides. */
struct piece_shape {
    const struct gpu_side *sides;
    size_t first;
    uint32_t slots, width, shift;
    bool are_slices;
};

KERNEL_INLINE struct piece_shape shape_of(const struct gpu_side *sides, size_t first,
                                          uint32_t slots, uint32_t width, bool are_slices)
{
    struct piece_shape shape = {sides,     first, slots, width, (uint32_t)count_bits(width - 1),
                                are_slices};

    return shape;
}

#define SLOT(shape, i) ((i) >> (shape).shift)
#define IN_SLOT(shape, i) ((i) & ((shape).width - 1))
#define SIDE(shape, i) ((shape).sides + ((shape).are_slices ? 0 : SLOT(shape, i)))
#define INDEX(shape, i) ((shape).first + ((shape).are_slices ? (i) : IN_SLOT(shape, i)))

KERNEL_LOOP void pack_piece(const struct thread_block *block, struct piece_shape shape,
                            struct data_unit *to)
{
    struct unit_form form = form_of(block, false);

    FOR_UNITS(shape.slots * shape.width, unit_load(SIDE(shape, i), INDEX(shape, i), form),
              (side_has(SIDE(shape, i), INDEX(shape, i), form)
                   ? (void)(OBJECT(to + i) = scaled(block, unit))
                   : (void)0))
}

/* Slot n comes from `offset` of the source after `first_source`, and a slice from its own place
 * there. A rank has stored its own slice already. */
KERNEL_LOOP void unpack_piece(const struct thread_block *block, struct piece_shape shape,
                              struct unit_form form, size_t offset, uint32_t first_source)
{
    uint32_t own = shape.are_slices ? block->command.team.rank : DEVICE_MAX_RANKS;

    FOR_UNITS(
        shape.slots * shape.width,
        SLOT(shape, i) != own && side_has(SIDE(shape, i), INDEX(shape, i), form)
            ? OBJECT(block->sources[first_source + SLOT(shape, i)] + offset +
                     (shape.are_slices ? i : IN_SLOT(shape, i)))
            : unit_of(0, 0),
        (SLOT(shape, i) != own ? unit_store(SIDE(shape, i), INDEX(shape, i), form, unit) : (void)0))
}

KERNEL_INLINE uint32_t first_source(const struct command *command)
{
    return count_bits(~command->sources & (command->sources - 1));
}

KERNEL_INLINE void store_result(const struct thread_block *block, struct unit_form form,
                                size_t index, struct data_unit result, struct data_unit *copy)
{
    if (copy)
        OBJECT(copy) = result;
    if (!has_option(block, WRITES_TO_PEERS))
        unit_store(&block->command.output, index, form, result);
    else
        ROLLED for (int peer = 0; peer < block->command.team.size; peer++)
            stream_store(block->peers[peer].output + index * UNIT_BYTES, result);
}

/* Reduces the sources from `offset` on, into the output from unit `first` on, and into `copy` if
 * that is not NULL. The operands are adjacent ranks. One operand is only copied. */
KERNEL_LOOP void reduce_piece(const struct thread_block *block, struct unit_form form,
                              size_t offset, size_t first, uint32_t count, struct data_unit *copy)
{
    const struct command *command = &block->command;
    struct unit_reduction job = {block->sources + first_source(command),
                                 count_bits(command->sources), command->basic, command->op,
                                 !has_option(block, GIVES_PARTIALS)};
    int parts = job.finishes ? 1 : parts_of(job.basic);

    ROLLED for (uint32_t i = THIS_THREAD; i < count; i += BLOCK_THREADS)
    {
        struct data_unit group[GROUP_OPERANDS], next[GROUP_OPERANDS], result;

        if (parts > 1) {
            reduce_any(job, offset + i,
                       (struct data_unit *)command->output.base + (first + i) * parts);
            continue;
        }
        if (!is_short_float_sum(&job)) {
            result = reduce_any(job, offset + i, NULL);
        } else {
            /* Two units at a time keep more loads in flight. */
            bool has_next = form.are_vectors && i + BLOCK_THREADS < count;

            load_group(group, &job, 0, offset + i);
            if (has_next) {
                load_group(next, &job, 0, offset + i + BLOCK_THREADS);
                store_result(block, form, first + i, sum_floats(group, job.operands),
                             copy ? copy + i : NULL);
                i += BLOCK_THREADS;
                memcpy(group, next, sizeof group);
            }
            result = sum_floats(group, job.operands);
        }
        store_result(block, form, first + i, result, copy ? copy + i : NULL);
    }
}

/* Makes this rank's output from unit `first` on, of what the sources hold from `offset` on. */
KERNEL_INLINE void deliver_piece(const struct thread_block *block, struct unit_form form,
                                 size_t offset, size_t first)
{
    const struct command *command = &block->command;
    size_t units = units_in(command->output.bytes, form.bytes);
    bool is_split = has_option(block, SPLITS_OUTPUT);

    if (command->op != OP_USER && first < units)
        reduce_piece(block, form, offset, first, smaller(command->width, units - first), NULL);
    else if (command->op == OP_USER && command->sources != 0)
        unpack_piece(block,
                     shape_of(is_split ? block->outputs : &command->output, first,
                              is_split ? command->team.size : 1, command->width, false),
                     form, offset, is_split ? 0 : first_source(command));
}

#endif
