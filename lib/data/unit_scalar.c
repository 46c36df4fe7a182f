/* The kernels that take one lane at a time, straight from the rules of scalar.h. */
#include "data/kernel.h"
#include "data/scalar.h"

#include <float.h>

/* The x87 format leaves part of a long double unused, and a store leaves that part to chance. */
enum { LONG_DOUBLE_USED = LDBL_MANT_DIG == 64 ? 10 : sizeof(long double) };

/* Of the lanes here, only those that start with long doubles have any padding. */
#define LONG_DOUBLES_IN(value)                                                                     \
    _Generic((value), long double : 1, long_double_int32_element : 1,                              \
             long_double_complex_element : 2, default : 0)

ALWAYS_INLINE void store(char *to, const void *value, size_t bytes, size_t long_doubles)
{
    memcpy(to, value, bytes);
    for (size_t i = 0; i < long_doubles; i++)
        memset(to + i * sizeof(long double) + LONG_DOUBLE_USED, 0,
               sizeof(long double) - LONG_DOUBLE_USED);
}

#define DEFINE_LOOP(name, lane, result)                                                            \
    static void name(const struct kernel_args *given)                                              \
    {                                                                                              \
        const struct kernel_args args = *given;                                                    \
        lane##_element value;                                                                      \
                                                                                                   \
        for (size_t done = 0; done < args.lanes * sizeof value; done += sizeof value) {            \
            memcpy(&value, (const char *)args.inputs[0] + args.offset + done, sizeof value);       \
            value = result;                                                                        \
            store(args.output + done, &value, sizeof value, LONG_DOUBLES_IN(value));               \
            if (args.copy)                                                                         \
                store(args.copy + done, &value, sizeof value, LONG_DOUBLES_IN(value));             \
        }                                                                                          \
    }

#define DEFINE_COMBINER(name, op, lane, unused, fan_in)                                            \
    ALWAYS_INLINE lane##_element name##_load(const struct kernel_args *args, int operand,          \
                                             size_t done)                                          \
    {                                                                                              \
        lane##_element value;                                                                      \
                                                                                                   \
        memcpy(&value, (const char *)args->inputs[operand] + args->offset + done, sizeof value);   \
        return value;                                                                              \
    }                                                                                              \
    ALWAYS_INLINE lane##_element name##_tree(const struct kernel_args *args, size_t done,          \
                                             lane##_element left)                                  \
    {                                                                                              \
        if (args->operands > 1)                                                                    \
            left = lane##_combine(OP_##op, left, name##_load(args, 1, done));                      \
        if (args->operands <= 2)                                                                   \
            return left;                                                                           \
                                                                                                   \
        lane##_element right = name##_load(args, 2, done);                                         \
                                                                                                   \
        if (args->operands > 3)                                                                    \
            right = lane##_combine(OP_##op, right, name##_load(args, 3, done));                    \
        return lane##_combine(OP_##op, left, right);                                               \
    }                                                                                              \
    DEFINE_LOOP(name, lane, name##_tree(&args, done, value))

#define DEFINE_FINISHER(name, op, lane, unused, fan_in)                                            \
    DEFINE_LOOP(name, lane, lane##_finish(OP_##op, value, args.divisor))

SCALAR_COMBINERS(DEFINE_COMBINER)
SCALAR_FINISHERS(DEFINE_FINISHER)

kernel_function *const scalar_kernels[KERNEL_END] = {SCALAR_KERNELS(AS_KERNEL_FUNCTION)};
