/* What each op does to each type: the definition that the host and the GPU share. It compiles as
 * C11 and as CUDA C++. For each `name` in table.h:
 *
 *   name_element                    the packed form; move it with memcpy, at any alignment
 *   name_partial                    what is accumulated: float for 8- and 16-bit floats
 *   name_widen(element)             gives a partial
 *   name_combine(op, left, right)   of partials; meant for a constant `op` that fits the type
 *   name_finish(op, partial, divisor)  gives an element: divides an average, and rounds
 *
 * Every op is commutative to the bit, and every NaN that it gives is the canonical one: positive,
 * quiet, with no payload. A reduction of one operand is a plain copy, and uses none of this.
 * Host code needs -ffp-contract=off, and device code must not be built with -ftz=true.
 */
#ifndef TUTTI_DATA_SCALAR_H
#define TUTTI_DATA_SCALAR_H

#include "data/table.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

/* nvcc never fuses these, whatever its flags. */
#ifdef __CUDA_ARCH__
#define ROUNDED(intrinsic, a, sign, b) intrinsic(a, b)
#else
#define ROUNDED(intrinsic, a, sign, b) ((a)sign(b))
#endif

#define DEFINE_ONE_FORM(name, type)                                                                \
    typedef type name##_element;                                                                   \
    typedef type name##_partial;                                                                   \
    SHARED_INLINE type name##_widen(type value)                                                    \
    {                                                                                              \
        return value;                                                                              \
    }

/* ---- Integers: they wrap, which C defines for unsigned arithmetic only ---- */

#define DEFINE_INTEGER(name, type, wrapping, quotient)                                             \
    DEFINE_ONE_FORM(name, type)                                                                    \
    SHARED_INLINE type name##_combine(int op, type a, type b)                                      \
    {                                                                                              \
        switch (op) {                                                                              \
        case OP_PROD:                                                                              \
            return (type)((wrapping)a * (wrapping)b);                                              \
        case OP_MIN:                                                                               \
            return (type)(a < b ? a : b);                                                          \
        case OP_MAX:                                                                               \
            return (type)(a > b ? a : b);                                                          \
        case OP_LAND:                                                                              \
            return (type)((a != 0) & (b != 0));                                                    \
        case OP_LOR:                                                                               \
            return (type)((a | b) != 0);                                                           \
        case OP_LXOR:                                                                              \
            return (type)((a != 0) ^ (b != 0));                                                    \
        case OP_BAND:                                                                              \
            return (type)(a & b);                                                                  \
        case OP_BOR:                                                                               \
            return (type)(a | b);                                                                  \
        case OP_BXOR:                                                                              \
            return (type)(a ^ b);                                                                  \
        default:                                                                                   \
            return (type)((wrapping)a + (wrapping)b);                                              \
        }                                                                                          \
    }                                                                                              \
    SHARED_INLINE type name##_finish(int op, type value, int divisor)                              \
    {                                                                                              \
        return (type)(op == OP_AVG ? (quotient)value / (quotient)divisor : (quotient)value);       \
    }                                                                                              \
    SHARED_INLINE type name##_canonical(type value)                                                \
    {                                                                                              \
        return value;                                                                              \
    }                                                                                              \
    SHARED_INLINE bool name##_beats(int op, type a, type b)                                        \
    {                                                                                              \
        return op == OP_MIN ? a < b : a > b;                                                       \
    }

DEFINE_INTEGER(int8, int8_t, uint32_t, int32_t)
DEFINE_INTEGER(int16, int16_t, uint32_t, int32_t)
DEFINE_INTEGER(int32, int32_t, uint32_t, int32_t)
DEFINE_INTEGER(int64, int64_t, uint64_t, int64_t)
DEFINE_INTEGER(uint8, uint8_t, uint32_t, uint32_t)
DEFINE_INTEGER(uint16, uint16_t, uint32_t, uint32_t)
DEFINE_INTEGER(uint32, uint32_t, uint32_t, uint32_t)
DEFINE_INTEGER(uint64, uint64_t, uint64_t, uint64_t)
DEFINE_INTEGER(byte, uint8_t, uint32_t, uint32_t)
DEFINE_INTEGER(boolean, uint8_t, uint32_t, uint32_t)

/* ---- Real numbers: NaN wins a minimum and a maximum, and -0 is below +0 ---- */

#define DEFINE_REAL(name, type, add, multiply, divide)                                             \
    DEFINE_ONE_FORM(name, type)                                                                    \
    SHARED_INLINE type name##_canonical(type value)                                                \
    {                                                                                              \
        return isnan(value) ? (type)NAN : value;                                                   \
    }                                                                                              \
    SHARED_INLINE bool name##_beats(int op, type a, type b)                                        \
    {                                                                                              \
        return (op == OP_MIN ? a < b : a > b) || (isnan(a) && !isnan(b));                          \
    }                                                                                              \
    SHARED_INLINE type name##_combine(int op, type a, type b)                                      \
    {                                                                                              \
        if (op == OP_PROD)                                                                         \
            return name##_canonical(ROUNDED(multiply, a, *, b));                                   \
        if (op != OP_MIN && op != OP_MAX)                                                          \
            return name##_canonical(ROUNDED(add, a, +, b));                                        \
        if (a == b)                                                                                \
            return !signbit(a) == (op == OP_MAX) ? a : b;                                          \
        return name##_canonical(name##_beats(op, a, b) ? a : b);                                   \
    }                                                                                              \
    SHARED_INLINE type name##_finish(int op, type value, int divisor)                              \
    {                                                                                              \
        return op == OP_AVG ? name##_canonical(ROUNDED(divide, value, /, (type)divisor)) : value;  \
    }

DEFINE_REAL(float32, float, __fadd_rn, __fmul_rn, __fdiv_rn)
DEFINE_REAL(float64, double, __dadd_rn, __dmul_rn, __ddiv_rn)

/* ---- 8- and 16-bit floats: they accumulate as float32, and round once, to nearest even ---- */

SHARED_INLINE uint32_t float32_bits(float value)
{
    uint32_t bits;

    memcpy(&bits, &value, sizeof bits);
    return bits;
}

SHARED_INLINE float float32_from_bits(uint32_t bits)
{
    float value;

    memcpy(&value, &bits, sizeof value);
    return value;
}

SHARED_INLINE float float16_widen(uint16_t half)
{
#ifdef __CUDA_ARCH__
    float value;

    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
    return value;
#else
    uint32_t sign = (uint32_t)(half & 0x8000) << 16, magnitude = half & 0x7fff;

    if (magnitude < 0x0400)
        return float32_from_bits(sign | float32_bits((float)magnitude * 0x1p-24F));
    if (magnitude >= 0x7c00)
        return float32_from_bits(sign | 0x7f800000 | magnitude << 13);
    return float32_from_bits(sign | ((magnitude << 13) + ((127 - 15) << 23)));
#endif
}

SHARED_INLINE uint16_t float16_narrow(float value)
{
    if (isnan(value))
        return 0x7e00;
#ifdef __CUDA_ARCH__
    uint16_t half;

    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
    return half;
#else
    uint32_t sign = float32_bits(value) >> 16 & 0x8000, magnitude = float32_bits(fabsf(value));

    if (fabsf(value) >= 65520.0F)
        return (uint16_t)(sign | 0x7c00);
    /* The last place of 0.5 is the smallest denormal, so the sum does the rounding. */
    if (fabsf(value) < 0x1p-14F)
        return (uint16_t)(sign | (float32_bits(fabsf(value) + 0.5F) - float32_bits(0.5F)));
    magnitude += 0xfff + (magnitude >> 13 & 1);
    return (uint16_t)(sign | (magnitude - ((127 - 15) << 23)) >> 13);
#endif
}

SHARED_INLINE float bfloat16_widen(uint16_t half)
{
    return float32_from_bits((uint32_t)half << 16);
}

SHARED_INLINE uint16_t bfloat16_narrow(float value)
{
    uint32_t bits = float32_bits(value);

    return (uint16_t)(isnan(value) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

/* E5M2 is the upper byte of a float16. */
SHARED_INLINE float float8_e5m2_widen(uint8_t byte)
{
    return float16_widen((uint16_t)(byte << 8));
}

/* E4M3's fields, put in a float16, give 1/256 of its value. Its only NaN has all seven bits set, so
 * adding one to them carries into the bit that makes the float16 a NaN too. */
SHARED_INLINE float float8_e4m3_widen(uint8_t byte)
{
    uint32_t half = (byte & 0x80U) << 8 | (byte & 0x7fU) << 7;

    return float16_widen((uint16_t)(half | ((half + 0x80) & 0x4000))) * 256.0F;
}

/* The formats: the bits of the fraction, the exponent's bias, the largest number, and the NaN. */
#define FLOAT8_E4M3_FORMAT 3, 7, 448.0F, 0x7f
#define FLOAT8_E5M2_FORMAT 2, 15, 57344.0F, 0x7e

/* As in NCCL, whatever lies beyond the largest number becomes that number, an infinity included. */
SHARED_INLINE uint8_t float8_narrow(float value, int places, uint32_t bias, float largest,
                                    uint8_t nan_bits)
{
    float magnitude = fabsf(value) < largest ? fabsf(value) : largest;
    uint32_t sign = float32_bits(value) >> 24 & 0x80, bits = float32_bits(magnitude);
    uint32_t least_normal = (128 - bias) << 23, dropped = 23 - (uint32_t)places;
    /* The last place of this number is the smallest denormal, so adding it does the rounding. */
    uint32_t rounder = least_normal + (dropped << 23);

    if (isnan(value))
        return nan_bits;
    if (bits < least_normal) {
        magnitude = ROUNDED(__fadd_rn, magnitude, +, float32_from_bits(rounder));
        return (uint8_t)(sign | (float32_bits(magnitude) - rounder));
    }
    bits += (1U << (dropped - 1)) - 1 + (bits >> dropped & 1);
    return (uint8_t)(sign | (bits - ((127 - bias) << 23)) >> dropped);
}

SHARED_INLINE uint8_t float8_e4m3_narrow(float value)
{
    return float8_narrow(value, FLOAT8_E4M3_FORMAT);
}

SHARED_INLINE uint8_t float8_e5m2_narrow(float value)
{
    return float8_narrow(value, FLOAT8_E5M2_FORMAT);
}

#define DEFINE_WIDENED(name, type)                                                                 \
    typedef type name##_element;                                                                   \
    typedef float name##_partial;                                                                  \
    SHARED_INLINE float name##_combine(int op, float a, float b)                                   \
    {                                                                                              \
        return float32_combine(op, a, b);                                                          \
    }                                                                                              \
    SHARED_INLINE type name##_finish(int op, float value, int divisor)                             \
    {                                                                                              \
        return name##_narrow(float32_finish(op, value, divisor));                                  \
    }

DEFINE_WIDENED(float8_e4m3, uint8_t)
DEFINE_WIDENED(float8_e5m2, uint8_t)
DEFINE_WIDENED(float16, uint16_t)
DEFINE_WIDENED(bfloat16, uint16_t)

/* ---- Complex numbers: the plain product, with each of its six steps rounded ---- */

#define DEFINE_COMPLEX(name, part)                                                                 \
    struct name##_parts {                                                                          \
        part##_element real, imaginary;                                                            \
    };                                                                                             \
    DEFINE_ONE_FORM(name, struct name##_parts)                                                     \
    SHARED_INLINE name##_partial name##_combine(int op, name##_partial a, name##_partial b)        \
    {                                                                                              \
        name##_partial result;                                                                     \
                                                                                                   \
        if (op == OP_PROD) {                                                                       \
            result.real = part##_combine(OP_SUM, part##_combine(op, a.real, b.real),               \
                                         -part##_combine(op, a.imaginary, b.imaginary));           \
            result.imaginary = part##_combine(OP_SUM, part##_combine(op, a.real, b.imaginary),     \
                                              part##_combine(op, a.imaginary, b.real));            \
        } else {                                                                                   \
            result.real = part##_combine(op, a.real, b.real);                                      \
            result.imaginary = part##_combine(op, a.imaginary, b.imaginary);                       \
        }                                                                                          \
        return result;                                                                             \
    }                                                                                              \
    SHARED_INLINE name##_element name##_finish(int op, name##_partial value, int divisor)          \
    {                                                                                              \
        value.real = part##_finish(op, value.real, divisor);                                       \
        value.imaginary = part##_finish(op, value.imaginary, divisor);                             \
        return value;                                                                              \
    }

DEFINE_COMPLEX(complex64, float32)
DEFINE_COMPLEX(complex128, float64)

/* ---- Pairs: the value is the minimum or maximum. Values that compare equal, as -0 and +0 do in
 * MPI's definition, or that are both NaN, tie and take the lower index. ---- */

/* Kernels load and store each field, and keep a pair aligned in registers. */
#ifdef __CUDACC__
#define PAIR_PACKING
#else
#define PAIR_PACKING __attribute__((packed))
#endif

#define DEFINE_PAIR(name, first, second)                                                           \
    struct PAIR_PACKING name##_parts {                                                             \
        first##_element value;                                                                     \
        second##_element index;                                                                    \
    };                                                                                             \
    DEFINE_ONE_FORM(name, struct name##_parts)                                                     \
    SHARED_INLINE name##_partial name##_combine(int op, name##_partial a, name##_partial b)        \
    {                                                                                              \
        int order = op == OP_MINLOC ? OP_MIN : OP_MAX;                                             \
        name##_partial result;                                                                     \
                                                                                                   \
        result.value = first##_combine(order, a.value, b.value);                                   \
        if (first##_beats(order, a.value, b.value))                                                \
            result.index = second##_canonical(a.index);                                            \
        else if (first##_beats(order, b.value, a.value))                                           \
            result.index = second##_canonical(b.index);                                            \
        else                                                                                       \
            result.index = second##_combine(OP_MIN, a.index, b.index);                             \
        return result;                                                                             \
    }                                                                                              \
    SHARED_INLINE name##_element name##_finish(int op, name##_partial value, int divisor)          \
    {                                                                                              \
        (void)op;                                                                                  \
        (void)divisor;                                                                             \
        return value;                                                                              \
    }

DEFINE_PAIR(int16_int32, int16, int32)
DEFINE_PAIR(int32_int32, int32, int32)
DEFINE_PAIR(int64_int32, int64, int32)
DEFINE_PAIR(float32_int32, float32, int32)
DEFINE_PAIR(float64_int32, float64, int32)
DEFINE_PAIR(float32_float32, float32, float32)
DEFINE_PAIR(float64_float64, float64, float64)

#ifndef __CUDACC__
DEFINE_REAL(long_double, long double, none, none, none)
DEFINE_COMPLEX(long_double_complex, long_double)
DEFINE_PAIR(long_double_int32, long_double, int32)
#endif

#endif
