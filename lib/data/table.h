/* The one table of types and the one of ops. It compiles as C11 and as CUDA C++. */
#ifndef TUTTI_DATA_TABLE_H
#define TUTTI_DATA_TABLE_H

#include <stdbool.h>

/* For functions that the host and the GPU share. */
#ifdef __CUDACC__
#define SHARED_INLINE static __forceinline__ __host__ __device__
#else
#define SHARED_INLINE static inline
#endif

/* clang-format off */

/* X(ID, name, FAMILY) declares TUTTI_ID and TYPE_ID. The family says which ops fit, and scalar.h
 * defines name_element, name_combine() and the rest. */
#define DEVICE_TYPES(X) \
    X(INT8, int8, INTEGER) \
    X(INT16, int16, INTEGER) \
    X(INT32, int32, INTEGER) \
    X(INT64, int64, INTEGER) \
    X(UINT8, uint8, INTEGER) \
    X(UINT16, uint16, INTEGER) \
    X(UINT32, uint32, INTEGER) \
    X(UINT64, uint64, INTEGER) \
    X(FLOAT8_E4M3, float8_e4m3, REAL) \
    X(FLOAT8_E5M2, float8_e5m2, REAL) \
    X(FLOAT16, float16, REAL) \
    X(BFLOAT16, bfloat16, REAL) \
    X(FLOAT32, float32, REAL) \
    X(FLOAT64, float64, REAL) \
    X(COMPLEX64, complex64, COMPLEX) \
    X(COMPLEX128, complex128, COMPLEX) \
    X(BYTE, byte, BITS) \
    X(BOOL, boolean, TRUTH) \
    X(INT16_INT32, int16_int32, PAIR) \
    X(INT32_INT32, int32_int32, PAIR) \
    X(INT64_INT32, int64_int32, PAIR) \
    X(FLOAT32_INT32, float32_int32, PAIR) \
    X(FLOAT64_INT32, float64_int32, PAIR) \
    X(FLOAT32_FLOAT32, float32_float32, PAIR) \
    X(FLOAT64_FLOAT64, float64_float64, PAIR)

/* A GPU has no long double. */
#define HOST_ONLY_TYPES(X) \
    X(LONG_DOUBLE, long_double, REAL) \
    X(LONG_DOUBLE_COMPLEX, long_double_complex, COMPLEX) \
    X(LONG_DOUBLE_INT32, long_double_int32, PAIR)

#define TYPES(X) DEVICE_TYPES(X) HOST_ONLY_TYPES(X)

/* X(ID, name) declares TUTTI_ID and OP_ID, in the order of the handles. */
#define OPS(X) \
    X(SUM, sum) X(PROD, prod) X(MIN, min) X(MAX, max) X(AVG, avg) \
    X(LAND, land) X(LOR, lor) X(LXOR, lxor) X(BAND, band) X(BOR, bor) X(BXOR, bxor) \
    X(MINLOC, minloc) X(MAXLOC, maxloc)

/* FAMILY_OPS(X, ...) gives X(ID, ...) for each op that fits the family. */
#define COMPLEX_OPS(X, ...) X(SUM, __VA_ARGS__) X(PROD, __VA_ARGS__) X(AVG, __VA_ARGS__)
#define REAL_OPS(X, ...) COMPLEX_OPS(X, __VA_ARGS__) X(MIN, __VA_ARGS__) X(MAX, __VA_ARGS__)
#define BITS_OPS(X, ...) X(BAND, __VA_ARGS__) X(BOR, __VA_ARGS__) X(BXOR, __VA_ARGS__)
#define TRUTH_OPS(X, ...) \
    BITS_OPS(X, __VA_ARGS__) X(LAND, __VA_ARGS__) X(LOR, __VA_ARGS__) X(LXOR, __VA_ARGS__)
#define INTEGER_OPS(X, ...) REAL_OPS(X, __VA_ARGS__) TRUTH_OPS(X, __VA_ARGS__)
#define PAIR_OPS(X, ...) X(MINLOC, __VA_ARGS__) X(MAXLOC, __VA_ARGS__)

/* A predefined type's number is its handle's value. */
enum {
    TYPE_MIXED,
    TYPE_INT8, TYPE_INT16, TYPE_INT32, TYPE_INT64,
    TYPE_UINT8, TYPE_UINT16, TYPE_UINT32, TYPE_UINT64,
    TYPE_FLOAT16, TYPE_BFLOAT16, TYPE_FLOAT32, TYPE_FLOAT64, TYPE_LONG_DOUBLE,
    TYPE_COMPLEX64, TYPE_COMPLEX128, TYPE_LONG_DOUBLE_COMPLEX,
    TYPE_BYTE, TYPE_BOOL,
    TYPE_INT16_INT32, TYPE_INT32_INT32, TYPE_INT64_INT32,
    TYPE_FLOAT32_INT32, TYPE_FLOAT64_INT32, TYPE_LONG_DOUBLE_INT32,
    TYPE_FLOAT32_FLOAT32, TYPE_FLOAT64_FLOAT64,
    TYPE_FLOAT8_E4M3, TYPE_FLOAT8_E5M2,
    TYPE_PREDEFINED_COUNT
};

/* clang-format on */

/* A predefined op's number is its handle's value. */
#define AS_OP_NUMBER(id, name) OP_##id,
enum { OP_USER, OPS(AS_OP_NUMBER) OP_PREDEFINED_COUNT };
#undef AS_OP_NUMBER

/* Whether a predefined op fits a predefined type. It takes any numbers. */
SHARED_INLINE bool op_fits(int basic, int op)
{
#define AS_OP_BIT(id, unused) | 1U << OP_##id
#define AS_OP_MASK(id, name, family) | (basic == TYPE_##id ? 0 family##_OPS(AS_OP_BIT, 0) : 0)
    unsigned ops = 0 TYPES(AS_OP_MASK);
#undef AS_OP_MASK
#undef AS_OP_BIT

    return op > OP_USER && op < OP_PREDEFINED_COUNT && (ops >> op & 1);
}

#endif
