/* The vector kernels, written once. A unit's file includes this after it has defined:
 *
 *   UNIT              the name of its struct vector_unit
 *   TARGET            the attribute that enables its instructions
 *   VECTOR_BYTES      the width of a register
 *   EACH_VECTOR(X, ...)  X(index, ...) for each vector of a step
 *   STREAM(to, bits)  an aligned store that bypasses the cache, if it has one
 *
 * and perhaps faster conversions of 8- and 16-bit floats, which vector_lanes.h names. */
#ifndef TUTTI_DATA_VECTOR_KERNELS_H
#define TUTTI_DATA_VECTOR_KERNELS_H

#include "data/kernel.h"
#include "data/vector_lanes.h"

/* Named members stay in registers more surely than an array. */
#define AS_MEMBER(index, unused) vector part##index;
struct vectors {
    EACH_VECTOR(AS_MEMBER, 0)
};

#define LANES_OF(lane) (VECTOR_BYTES / sizeof(lane##_partial))
#define BYTES_OF(lane) (LANES_OF(lane) * sizeof(lane##_element))

#ifndef STREAM
#define STREAM(to, bits) store_uint8(to, bits)
#endif

#define LOAD_PART(index, lane) .part##index = load_##lane(at + index * BYTES_OF(lane)),
#define STORE_PART(index, lane, to) store_##lane(to + index * BYTES_OF(lane), step.part##index);
#define STREAM_PART(index, to) STREAM(to + index * BYTES_OF(uint8), step.part##index);
#define CANONICALIZE_PART(index, lane) step.part##index = canonicalize_##lane(step.part##index);
#define COMBINE_PART(index, name) a.part##index = name##_combine(a.part##index, b.part##index);
#define DIVIDE_PART(index, lane)                                                                   \
    step.part##index = (vector)((lane##_vector)step.part##index / divisor);

VECTOR_INLINE void store_results(const struct kernel_args *args, size_t done, struct vectors step)
{
    /* NOLINTNEXTLINE(bugprone-branch-clone): only some units can bypass the cache */
    if (args->bypass) {
        EACH_VECTOR(STREAM_PART, args->output + done)
    } else {
        EACH_VECTOR(STORE_PART, uint8, args->output + done)
    }
    if (args->copy) {
        EACH_VECTOR(STORE_PART, uint8, args->copy + done)
    }
}

/* name_tree_N() is T(0, operands) for up to N operands. Its branches go the same way at every step,
 * so one loop serves all counts, and the loads of all operands are in flight together. */
#define DEFINE_TREE(name, size, half)                                                              \
    VECTOR_INLINE struct vectors name##_tree_##size(const void *const *inputs, int operands,       \
                                                    size_t offset)                                 \
    {                                                                                              \
        struct vectors a = name##_tree_##half(inputs, operands, offset);                           \
                                                                                                   \
        if (operands > half) {                                                                     \
            struct vectors b = name##_tree_##half(inputs + half, operands - half, offset);         \
                                                                                                   \
            EACH_VECTOR(COMBINE_PART, name)                                                        \
        }                                                                                          \
        return a;                                                                                  \
    }
#define DEFINE_TREES_4(name) DEFINE_TREE(name, 2, 1) DEFINE_TREE(name, 4, 2)
#define DEFINE_TREES_16(name) DEFINE_TREES_4(name) DEFINE_TREE(name, 8, 4) DEFINE_TREE(name, 16, 8)

#define DEFINE_COMBINER(name, op, from, to, fan_in)                                                \
    VECTOR_INLINE vector name##_combine(vector left, vector right)                                 \
    {                                                                                              \
        to##_vector a = (to##_vector)left, b = (to##_vector)right;                                 \
                                                                                                   \
        return (vector)VECTOR_##op(a, b);                                                          \
    }                                                                                              \
    VECTOR_INLINE struct vectors name##_tree_1(const void *const *inputs, int operands,            \
                                               size_t offset)                                      \
    {                                                                                              \
        const char *at = (const char *)*inputs + offset;                                           \
                                                                                                   \
        (void)operands;                                                                            \
        return (struct vectors){EACH_VECTOR(LOAD_PART, from)};                                     \
    }                                                                                              \
    DEFINE_TREES_##fan_in(name) static TARGET void name(const struct kernel_args *given)           \
    {                                                                                              \
        const struct kernel_args args = *given; /* which no store can alias */                     \
        size_t offset = args.offset, bytes = args.lanes * sizeof(to##_element);                    \
                                                                                                   \
        for (size_t done = 0; done < bytes; done += sizeof(struct vectors)) {                      \
            struct vectors step = name##_tree_##fan_in(args.inputs, args.operands, offset);        \
                                                                                                   \
            EACH_VECTOR(CANONICALIZE_PART, to)                                                     \
            store_results(&args, done, step);                                                      \
            offset += sizeof step / VECTOR_BYTES * BYTES_OF(from);                                 \
        }                                                                                          \
    }

#define DEFINE_FINISHER(name, op, from, to, fan_in)                                                \
    static TARGET void name(const struct kernel_args *given)                                       \
    {                                                                                              \
        const struct kernel_args args = *given;                                                    \
        const char *at = (const char *)*args.inputs + args.offset;                                 \
        from##_element divisor = (from##_element)args.divisor;                                     \
        size_t bytes = args.lanes * sizeof(to##_element);                                          \
                                                                                                   \
        for (size_t done = 0; done < bytes; at += sizeof(struct vectors)) {                        \
            struct vectors step = {EACH_VECTOR(LOAD_PART, from)};                                  \
                                                                                                   \
            if (OP_##op == OP_AVG) {                                                               \
                EACH_VECTOR(DIVIDE_PART, from)                                                     \
            }                                                                                      \
            EACH_VECTOR(CANONICALIZE_PART, from)                                                   \
            EACH_VECTOR(STORE_PART, to, args.output + done)                                        \
            if (args.copy) {                                                                       \
                EACH_VECTOR(STORE_PART, to, args.copy + done)                                      \
            }                                                                                      \
            done += sizeof step / VECTOR_BYTES * BYTES_OF(to);                                     \
        }                                                                                          \
    }

VECTOR_COMBINERS(DEFINE_COMBINER)
VECTOR_FINISHERS(DEFINE_FINISHER)

/* The processor's own prefetching stops at the end of each page. */
enum { PREFETCH_BYTES = 2048 };

static TARGET void stream_lines(char *to, const char *from, size_t bytes)
{
    for (size_t done = 0; done < bytes; done += sizeof(struct vectors)) {
        const char *at = from + done;
        struct vectors step = {EACH_VECTOR(LOAD_PART, uint8)};

        if (done + PREFETCH_BYTES < bytes)
            __builtin_prefetch(at + PREFETCH_BYTES, 0, 2);
        EACH_VECTOR(STREAM_PART, to + done)
    }
}

VECTOR_INLINE struct vectors load_step(const char *at)
{
    return (struct vectors){EACH_VECTOR(LOAD_PART, uint8)};
}

VECTOR_INLINE void store_step(char *to, struct vectors step){EACH_VECTOR(STORE_PART, uint8, to)}

VECTOR_INLINE void prefetch_lines(char *to, const char *from, size_t bytes)
{
#pragma GCC unroll 4
    for (size_t done = 0; done < bytes; done += CACHE_LINE) {
        __builtin_prefetch(from + done, 0, 2);
        fetch_for_writing(to + done, CACHE_LINE);
    }
}

/* A load waits for an earlier store that has the same offset in its page. Loading several lines
 * before storing any makes that rare. */
static TARGET void copy_lines(char *to, const char *from, size_t bytes)
{
    const size_t line = sizeof(struct vectors);

    prefetch_lines(to, from, min_size(bytes, PREFETCH_BYTES));
    for (; bytes >= 4 * line; bytes -= 4 * line, from += 4 * line, to += 4 * line) {
        if (bytes >= PREFETCH_BYTES + 4 * line)
            prefetch_lines(to + PREFETCH_BYTES, from + PREFETCH_BYTES, 4 * line);
        struct vectors first = load_step(from), second = load_step(from + line),
                       third = load_step(from + 2 * line), fourth = load_step(from + 3 * line);

        store_step(to, first);
        store_step(to + line, second);
        store_step(to + 2 * line, third);
        store_step(to + 3 * line, fourth);
    }
    for (size_t done = 0; done < bytes; done += line)
        store_step(to + done, load_step(from + done));
}

const struct vector_unit UNIT = {{VECTOR_KERNELS(AS_KERNEL_FUNCTION)}, copy_lines, stream_lines};

#endif
