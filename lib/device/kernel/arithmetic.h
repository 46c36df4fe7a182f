/* The arithmetic of data/scalar.h on whole units. The type and the op are chosen at run time: all
 * threads branch alike, and memory sets the pace.
 *
 * A unit of a type that accumulates as float32 widens to several parts, each four floats. Any other
 * unit is its own single part. */
#ifndef TUTTI_DEVICE_KERNEL_ARITHMETIC_H
#define TUTTI_DEVICE_KERNEL_ARITHMETIC_H

#include "data/scalar.h"
#include "device/kernel/units.h"

enum { GROUP_OPERANDS = 4, GROUP_LEVELS = 4, MOST_PARTS = 4 };

#define NARROW_TYPES(X)                                                                            \
    X(FLOAT16, float16, 16)                                                                        \
    X(BFLOAT16, bfloat16, 16) X(FLOAT8_E4M3, float8_e4m3, 8) X(FLOAT8_E5M2, float8_e5m2, 8)

KERNEL_INLINE int parts_of(int basic)
{
#define AS_PARTS(id, name, bits) basic == TYPE_##id ? 32 / (bits):
    return NARROW_TYPES(AS_PARTS) 1;
#undef AS_PARTS
}

/* How an element lies in a unit. On a GPU a pair is padded in registers, but not in memory. */
#define PLAIN_BYTES(value) sizeof(value)
#define PLAIN_GET(value, bytes) memcpy(&(value), bytes, sizeof(value))
#define PLAIN_PUT(bytes, value) memcpy(bytes, &(value), sizeof(value))
#define PAIR_BYTES(pair) (sizeof(pair).value + sizeof(pair).index)
#define PAIR_GET(pair, bytes)                                                                      \
    (PLAIN_GET((pair).value, bytes), PLAIN_GET((pair).index, (bytes) + sizeof(pair).value))
#define PAIR_PUT(bytes, pair)                                                                      \
    (PLAIN_PUT(bytes, (pair).value), PLAIN_PUT((bytes) + sizeof(pair).value, (pair).index))
#define FORM_OF_INTEGER(what) PLAIN_##what
#define FORM_OF_REAL(what) PLAIN_##what
#define FORM_OF_COMPLEX(what) PLAIN_##what
#define FORM_OF_BITS(what) PLAIN_##what
#define FORM_OF_TRUTH(what) PLAIN_##what
#define FORM_OF_PAIR(what) PAIR_##what

/* Sets each element `x` of the unit `a` to `expression`, in which `y` is that of the unit `b`. */
#define FOR_ELEMENTS(name, FORM, expression)                                                       \
    do {                                                                                           \
        name##_partial x, y;                                                                       \
        UNROLLED for (size_t at = 0; at + FORM(BYTES)(x) <= UNIT_BYTES; at += FORM(BYTES)(x))      \
        {                                                                                          \
            FORM(GET)(x, (char *)a.words + at);                                                    \
            FORM(GET)(y, (char *)b.words + at);                                                    \
            x = (expression);                                                                      \
            FORM(PUT)((char *)a.words + at, x);                                                    \
        }                                                                                          \
    } while (0)

/* The parts of narrow types are taken as TYPE_FLOAT32, so their cases are left out. */
#define IF_WIDE(name) if (sizeof(name##_partial) == sizeof(name##_element))

/* NOLINTNEXTLINE(readability-function-size): a table makes its cases. */
KERNEL_OUTLINE struct data_unit combine_any(int basic, int op, struct data_unit a,
                                            struct data_unit b)
{
#define AS_OP_CASE(op_id, id, name, FORM)                                                          \
    case TYPE_##id *OP_PREDEFINED_COUNT + OP_##op_id:                                              \
        IF_WIDE(name) FOR_ELEMENTS(name, FORM, name##_combine(OP_##op_id, x, y));                  \
        break;
#define AS_CASES(id, name, family) family##_OPS(AS_OP_CASE, id, name, FORM_OF_##family)
    switch (basic * OP_PREDEFINED_COUNT + op) {
        DEVICE_TYPES(AS_CASES) /* NOLINT(bugprone-branch-clone) */
    }
#undef AS_CASES
#undef AS_OP_CASE
    return a;
}

KERNEL_INLINE struct data_unit combine(int basic, int op, struct data_unit a, struct data_unit b)
{
    if (basic != TYPE_FLOAT32 || (op != OP_SUM && op != OP_AVG))
        return combine_any(basic, op, a, b);
    FOR_ELEMENTS(float32, FORM_OF_REAL, float32_combine(OP_SUM, x, y));
    return a;
}

KERNEL_OUTLINE struct data_unit average(int basic, struct data_unit a, int divisor)
{
#define AS_CASE(id, name, family)                                                                  \
    if (basic == TYPE_##id && op_fits(TYPE_##id, OP_AVG))                                          \
        IF_WIDE(name)                                                                              \
    UNROLLED for (size_t at = 0; at + sizeof(name##_element) <= UNIT_BYTES;                        \
                  at += sizeof(name##_element))                                                    \
    {                                                                                              \
        name##_element x;                                                                          \
        PLAIN_GET(x, (char *)a.words + at);                                                        \
        x = name##_finish(OP_AVG, name##_widen(x), divisor);                                       \
        PLAIN_PUT((char *)a.words + at, x);                                                        \
    }
    DEVICE_TYPES(AS_CASE)
#undef AS_CASE
    return a;
}

/* Takes the first part out of a narrow unit, and moves the others down. */
KERNEL_INLINE struct data_unit take_part(int basic, struct data_unit *unit)
{
    struct data_unit part = *unit;
    uint64_t low = unit_half(*unit, false), high = unit_half(*unit, true);

#define AS_WIDENING(id, name, bits)                                                                \
    if (basic == TYPE_##id) {                                                                      \
        UNROLLED for (int i = 0; i < 4; i++) part.words[i] =                                       \
            float32_bits(name##_widen((name##_element)(low >> i * (bits))));                       \
        *unit = (bits) == 16 ? unit_of(high, 0) : unit_of(low >> 32 | high << 32, high >> 32);     \
    }
    NARROW_TYPES(AS_WIDENING)
#undef AS_WIDENING
    return part;
}

/* Rounds a part, and moves it into the unit from the top. */
KERNEL_INLINE struct data_unit add_part(int basic, struct data_unit unit, struct data_unit part)
{
    uint64_t low = unit_half(unit, false), high = unit_half(unit, true), narrow = 0;

#define AS_NARROWING(id, name, bits)                                                               \
    if (basic == TYPE_##id) {                                                                      \
        UNROLLED for (int i = 0; i < 4; i++) narrow |=                                             \
            (uint64_t)name##_narrow(float32_from_bits(part.words[i])) << i * (bits);               \
        return (bits) == 16 ? unit_of(high, narrow)                                                \
                            : unit_of(low >> 32 | high << 32, high >> 32 | narrow << 32);          \
    }
    NARROW_TYPES(AS_NARROWING)
#undef AS_NARROWING
    return part;
}

/* `factors` has the scalar in every element. */
KERNEL_OUTLINE struct data_unit scale_unit(int basic, struct data_unit unit,
                                           struct data_unit factors)
{
    struct data_unit result = unit;
    int parts = parts_of(basic);

    ROLLED for (int part = 0; part < parts; part++) result =
        add_part(basic, result,
                 combine_any(parts > 1 ? TYPE_FLOAT32 : basic, OP_PROD, take_part(basic, &unit),
                             take_part(basic, &factors)));
    return result;
}

/* The operands of one reduction are the units at `offset` of each of `sources`. */
struct unit_reduction {
    const struct data_unit *const *sources;
    int operands, basic, op;
    bool finishes;
};

KERNEL_INLINE void load_group(struct data_unit *group, const struct unit_reduction *job, int first,
                              size_t offset)
{
    UNROLLED for (int i = 0; i < GROUP_OPERANDS; i++) group[i] =
        first + i < job->operands ? OBJECT(job->sources[first + i] + offset) : unit_of(0, 0);
}

KERNEL_INLINE struct data_unit reduce_group(const struct data_unit *parts, int count, int basic,
                                            int op)
{
    struct data_unit left = count > 1 ? combine(basic, op, parts[0], parts[1]) : parts[0];

    if (count <= 2)
        return left;
    return combine(basic, op, left, count > 3 ? combine(basic, op, parts[2], parts[3]) : parts[2]);
}

/* Returns T(0, operands), the host's tree. Groups combine as a binary counter carries:
 * `waiting[level]` holds 2^level groups while that bit of the group's number is set, and the last
 * group takes up all that wait. With `partials`, the parts are stored there instead. */
KERNEL_OUTLINE struct data_unit reduce_any(struct unit_reduction job, size_t offset,
                                           struct data_unit *partials)
{
    struct data_unit waiting[GROUP_LEVELS][MOST_PARTS], result = unit_of(0, 0);
    int parts = parts_of(job.basic), wide = parts > 1 ? TYPE_FLOAT32 : job.basic;

    ROLLED for (int number = 0, left = job.operands; left > 0; number++, left -= GROUP_OPERANDS)
    {
        struct data_unit group[GROUP_OPERANDS], widened[GROUP_OPERANDS];
        bool is_last = left <= GROUP_OPERANDS;

        load_group(group, &job, number * GROUP_OPERANDS, offset);
        if (job.operands == 1 && !partials)
            return group[0];
        ROLLED for (int part = 0; part < parts; part++)
        {
            UNROLLED for (int i = 0; i < GROUP_OPERANDS; i++) widened[i] =
                take_part(job.basic, &group[i]);
            struct data_unit value = reduce_group(widened, left, wide, job.op);
            int level = 0;

            ROLLED for (; is_last ? number >> level : number >> level & 1;
                        level++) if (number >> level & 1) value =
                combine(wide, job.op, waiting[level][part], value);
            if (!is_last)
                waiting[level][part] = value;
            else if (partials)
                OBJECT(partials + part) = value;
            else
                result = add_part(
                    job.basic, result,
                    job.op == OP_AVG && job.finishes ? average(wide, value, job.operands) : value);
        }
    }
    return result;
}

/* The most common reduction takes no call. */
KERNEL_INLINE bool is_short_float_sum(const struct unit_reduction *job)
{
    return job->basic == TYPE_FLOAT32 && job->op == OP_SUM && job->operands <= GROUP_OPERANDS;
}

KERNEL_INLINE struct data_unit sum_floats(const struct data_unit *group, int operands)
{
    return reduce_group(group, operands, TYPE_FLOAT32, OP_SUM);
}

#endif
