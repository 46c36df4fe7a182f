/* Applies the rules of scalar.h to SIMD vectors of VECTOR_BYTES, for vector_kernels.h. A NaN may
 * have any bits until it is made canonical, since no op lets it turn into a number. */
#ifndef TUTTI_DATA_VECTOR_LANES_H
#define TUTTI_DATA_VECTOR_LANES_H

#include "data/scalar.h"

#define VECTOR_INLINE static inline __attribute__((always_inline, unused)) TARGET

#define VECTOR_OF(type, bytes) type __attribute__((vector_size(bytes)))

/* Vectors pass between functions as plain bits. */
typedef VECTOR_OF(long long, VECTOR_BYTES) vector;
typedef VECTOR_OF(uint16_t, VECTOR_BYTES / 2) half_vector;
typedef VECTOR_OF(uint8_t, VECTOR_BYTES / 4) quarter_vector;

VECTOR_INLINE vector load_vector(const char *from)
{
    vector value;

    memcpy(&value, from, sizeof value);
    return value;
}

#define SELECT(mask, yes, no) (((vector)(mask) & (vector)(yes)) | (~(vector)(mask) & (vector)(no)))

#define DEFINE_LANES(name, canonicalized)                                                          \
    typedef VECTOR_OF(name##_element, VECTOR_BYTES) name##_vector;                                 \
    VECTOR_INLINE vector load_##name(const char *from)                                             \
    {                                                                                              \
        return load_vector(from);                                                                  \
    }                                                                                              \
    VECTOR_INLINE vector canonicalize_##name(vector bits)                                          \
    {                                                                                              \
        name##_vector value = (name##_vector)bits;                                                 \
                                                                                                   \
        return (vector)(canonicalized);                                                            \
    }                                                                                              \
    VECTOR_INLINE void store_##name(char *to, vector bits)                                         \
    {                                                                                              \
        memcpy(to, &bits, sizeof bits);                                                            \
    }

#define IS_NAN(value) ((value) != (value)) /* NOLINT(misc-redundant-expression) */

DEFINE_LANES(int8, value)
DEFINE_LANES(int16, value)
DEFINE_LANES(int32, value)
DEFINE_LANES(int64, value)
DEFINE_LANES(uint8, value)
DEFINE_LANES(uint16, value)
DEFINE_LANES(uint32, value)
DEFINE_LANES(uint64, value)
DEFINE_LANES(float32, SELECT(IS_NAN(value), (uint32_vector){0} + 0x7fc00000, value))
DEFINE_LANES(float64, SELECT(IS_NAN(value), (uint64_vector){0} + 0x7ff8000000000000, value))

/* A comparison gives -1 in each lane where it holds. */
#define VECTOR_sum(a, b) (a + b)
#define VECTOR_prod(a, b) (a * b)
#define VECTOR_min(a, b) SELECT(a < b, a, b)
#define VECTOR_max(a, b) SELECT(a > b, a, b)
#define VECTOR_land(a, b) (((a == 0) | (b == 0)) + 1)
#define VECTOR_lor(a, b) (((a | b) == 0) + 1)
#define VECTOR_lxor(a, b) (((a == 0) ^ (b == 0)) & 1)
#define VECTOR_band(a, b) (a & b)
#define VECTOR_bor(a, b) (a | b)
#define VECTOR_bxor(a, b) (a ^ b)
/* Keeps the bits of each operand that does not lose. Those of -0 and +0 join into -0, and those of
 * a NaN with any others into a NaN. */
#define VECTOR_real_min(a, b) (((vector)a & ~(vector)(b < a)) | ((vector)b & ~(vector)(a < b)))
#define VECTOR_real_max(a, b) (-(__typeof__(a))VECTOR_real_min((-a), (-b)))

/* ---- 16-bit floats: half a vector in memory, and float32 in registers ---- */

VECTOR_INLINE half_vector load_halves(const char *from)
{
    half_vector halves;

    memcpy(&halves, from, sizeof halves);
    return halves;
}

VECTOR_INLINE void store_halves(char *to, half_vector halves)
{
    memcpy(to, &halves, sizeof halves);
}

#ifndef EXTEND_HALVES
#define EXTEND_HALVES(halves) __builtin_convertvector(halves, uint32_vector)
#endif

VECTOR_INLINE vector load_bfloat16(const char *from)
{
    return (vector)((uint32_vector)EXTEND_HALVES(load_halves(from)) << 16);
}

/* Both stores take values whose NaN is canonical, and it rounds to the canonical 16-bit one. */
VECTOR_INLINE void store_bfloat16(char *to, vector value)
{
    uint32_vector bits = (uint32_vector)value;

    store_halves(to,
                 __builtin_convertvector((bits + 0x7fff + (bits >> 16 & 1)) >> 16, half_vector));
}

VECTOR_INLINE vector widen_float16(half_vector halves)
{
#ifdef WIDEN_FLOAT16
    return (vector)WIDEN_FLOAT16(halves);
#else
    uint32_vector half = (uint32_vector)EXTEND_HALVES(halves);
    int32_vector magnitude = (int32_vector)half & 0x7fff;
    float32_vector denormal = __builtin_convertvector(magnitude, float32_vector) * 0x1p-24F;
    int32_vector normal =
        ((magnitude << 13) + ((127 - 15) << 23)) | ((magnitude >= 0x7c00) & 0x7f800000);

    return SELECT(magnitude < 0x0400, denormal, normal) | (vector)((half & 0x8000) << 16);
#endif
}

VECTOR_INLINE vector load_float16(const char *from)
{
    return widen_float16(load_halves(from));
}

VECTOR_INLINE void store_float16(char *to, vector value)
{
#ifdef NARROW_FLOAT16
    store_halves(to, (half_vector)NARROW_FLOAT16(value));
#else
    uint32_vector bits = (uint32_vector)value & 0x7fffffff;
    float32_vector magnitude = (float32_vector)bits;
    uint32_vector denormal = (uint32_vector)(magnitude + 0.5F) - float32_bits(0.5F);
    uint32_vector normal = (bits + 0xfff + (bits >> 13 & 1) - ((127 - 15) << 23)) >> 13;
    vector finite = SELECT(magnitude < 0x1p-14F, denormal, normal);
    uint32_vector half =
        (uint32_vector)SELECT(magnitude < 65520.0F, finite, (IS_NAN(magnitude) & 0x0200) | 0x7c00);

    store_halves(
        to, __builtin_convertvector(half | ((uint32_vector)value >> 16 & 0x8000), half_vector));
#endif
}

/* ---- 8-bit floats: a quarter of a vector in memory, and float32 in registers ---- */

#ifndef LOAD_QUARTERS
#define LOAD_QUARTERS load_quarters
#define STORE_QUARTERS store_quarters

/* Extends each byte to 16 bits. */
VECTOR_INLINE half_vector load_quarters(const char *from)
{
    quarter_vector bytes;

    memcpy(&bytes, from, sizeof bytes);
    return __builtin_convertvector(bytes, half_vector);
}

/* Cuts each 32-bit lane, which is below 256, to a byte. */
VECTOR_INLINE void store_quarters(char *to, vector lanes)
{
    quarter_vector bytes = __builtin_convertvector((uint32_vector)lanes, quarter_vector);

    memcpy(to, &bytes, sizeof bytes);
}
#endif

VECTOR_INLINE vector load_float8_e5m2(const char *from)
{
    return widen_float16((half_vector)LOAD_QUARTERS(from) << 8);
}

VECTOR_INLINE vector load_float8_e4m3(const char *from)
{
    half_vector half = (half_vector)LOAD_QUARTERS(from) << 7;

    /* The first sum moves the sign up by one place, and the second makes a NaN of a NaN. */
    half += half & 0x4000;
    return (vector)((float32_vector)widen_float16(half | ((half + 0x80) & 0x4000)) * 256.0F);
}

VECTOR_INLINE void store_float8(char *to, vector value, int places, uint32_t bias, float largest,
                                uint8_t nan_bits)
{
    uint32_t least_normal = (128 - bias) << 23, dropped = 23 - (uint32_t)places;
    uint32_t rounder = least_normal + (dropped << 23);
    float32_vector given = (float32_vector)((uint32_vector)value & 0x7fffffff);
    float32_vector magnitude =
        (float32_vector)SELECT(given < largest, given, (float32_vector){0} + largest);
    uint32_vector bits = (uint32_vector)magnitude;
    uint32_vector denormal = (uint32_vector)(magnitude + float32_from_bits(rounder)) - rounder;
    uint32_vector normal =
        (bits + ((1U << (dropped - 1)) - 1 - ((127 - bias) << 23)) + (bits >> dropped & 1)) >>
        dropped;
    vector number = SELECT(magnitude < float32_from_bits(least_normal), denormal, normal) |
                    (vector)((uint32_vector)value >> 24 & 0x80);

    STORE_QUARTERS(to, SELECT(IS_NAN(given), (uint32_vector){0} + nan_bits, number));
}

VECTOR_INLINE void store_float8_e4m3(char *to, vector value)
{
    store_float8(to, value, FLOAT8_E4M3_FORMAT);
}

VECTOR_INLINE void store_float8_e5m2(char *to, vector value)
{
    store_float8(to, value, FLOAT8_E5M2_FORMAT);
}

#endif
