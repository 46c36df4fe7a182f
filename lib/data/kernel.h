/* Declares the kernels, which are the loops behind the predefined ops, and which of them each type
 * and op uses.
 *
 * A kernel works on SIMD lanes, which need not be elements: a complex sum is a real sum of twice as
 * many lanes, and a bitwise op sees only bytes. It combines a few operands in registers, in the
 * order of the fixed tree T of reduce.h. predefined.c builds the larger trees, and gives kernels
 * whole vectors only. */
#ifndef TUTTI_DATA_KERNEL_H
#define TUTTI_DATA_KERNEL_H

#include "base/basics.h"
#include "data/reduce.h"

/* clang-format off */

/* X(name, op, input lane, output lane, most operands). The common ops get the largest trees; giving
 * them to all would double the code. */
#define WRAPPING_KERNELS(X, lane) \
    X(sum_##lane, sum, lane, lane, 16) X(prod_##lane, prod, lane, lane, 4) \
    X(land_##lane, land, lane, lane, 4) X(lor_##lane, lor, lane, lane, 4) \
    X(lxor_##lane, lxor, lane, lane, 4) ORDER_KERNELS(X, lane)
#define ORDER_KERNELS(X, lane) X(min_##lane, min, lane, lane, 4) X(max_##lane, max, lane, lane, 4)
#define REAL_KERNELS(X, lane, partial) \
    X(sum_##lane, sum, lane, partial, 16) X(prod_##lane, prod, lane, partial, 4) \
    X(min_##lane, real_min, lane, partial, 16) X(max_##lane, real_max, lane, partial, 16)

#define VECTOR_COMBINERS(X) \
    WRAPPING_KERNELS(X, uint8) WRAPPING_KERNELS(X, uint16) \
    WRAPPING_KERNELS(X, uint32) WRAPPING_KERNELS(X, uint64) \
    ORDER_KERNELS(X, int8) ORDER_KERNELS(X, int16) ORDER_KERNELS(X, int32) ORDER_KERNELS(X, int64) \
    X(band_uint8, band, uint8, uint8, 4) X(bor_uint8, bor, uint8, uint8, 4) \
    X(bxor_uint8, bxor, uint8, uint8, 4) \
    REAL_KERNELS(X, float8_e4m3, float32) REAL_KERNELS(X, float8_e5m2, float32) \
    REAL_KERNELS(X, float16, float32) REAL_KERNELS(X, bfloat16, float32) \
    REAL_KERNELS(X, float32, float32) REAL_KERNELS(X, float64, float64)

/* These finish a partial result: they round it, or divide it for an average. */
#define NARROWING_KERNELS(X, lane) \
    X(round_##lane, SUM, float32, lane, 1) X(divide_##lane, AVG, float32, lane, 1)
#define VECTOR_FINISHERS(X) \
    NARROWING_KERNELS(X, float8_e4m3) NARROWING_KERNELS(X, float8_e5m2) \
    NARROWING_KERNELS(X, float16) NARROWING_KERNELS(X, bfloat16) \
    X(divide_float32, AVG, float32, float32, 1) X(divide_float64, AVG, float64, float64, 1)

/* The scalar kernels, for what vector units do badly or not at all. */
#define LOCATION_KERNELS(X, lane) \
    X(minloc_##lane, MINLOC, lane, lane, 4) X(maxloc_##lane, MAXLOC, lane, lane, 4)
#define SCALAR_KERNEL(X, name, op, lane) X(name##_##lane, op, lane, lane, 4)
#define SCALAR_COMBINERS(X) \
    SCALAR_KERNEL(X, sum, SUM, long_double) SCALAR_KERNEL(X, prod, PROD, long_double) \
    SCALAR_KERNEL(X, min, MIN, long_double) SCALAR_KERNEL(X, max, MAX, long_double) \
    SCALAR_KERNEL(X, prod, PROD, complex64) SCALAR_KERNEL(X, prod, PROD, complex128) \
    SCALAR_KERNEL(X, prod, PROD, long_double_complex) \
    LOCATION_KERNELS(X, int16_int32) LOCATION_KERNELS(X, int32_int32) \
    LOCATION_KERNELS(X, int64_int32) LOCATION_KERNELS(X, float32_int32) \
    LOCATION_KERNELS(X, float64_int32) LOCATION_KERNELS(X, long_double_int32) \
    LOCATION_KERNELS(X, float32_float32) LOCATION_KERNELS(X, float64_float64)

#define DIVIDER(X, lane) X(divide_##lane, AVG, lane, lane, 1)
#define SCALAR_FINISHERS(X) \
    DIVIDER(X, int8) DIVIDER(X, int16) DIVIDER(X, int32) DIVIDER(X, int64) \
    DIVIDER(X, uint8) DIVIDER(X, uint16) DIVIDER(X, uint32) DIVIDER(X, uint64) \
    DIVIDER(X, long_double)

#define VECTOR_KERNELS(X) VECTOR_COMBINERS(X) VECTOR_FINISHERS(X)
#define SCALAR_KERNELS(X) SCALAR_COMBINERS(X) SCALAR_FINISHERS(X)

#define AS_KERNEL_NUMBER(name, op, from, to, fan_in) KERNEL_##name,
enum {
    KERNEL_NONE,
    VECTOR_KERNELS(AS_KERNEL_NUMBER)
    VECTOR_KERNEL_END,
    SCALAR_KERNELS(AS_KERNEL_NUMBER)
    KERNEL_END
};
#undef AS_KERNEL_NUMBER

/* clang-format on */

enum { NARROW_BYTES = 16, KERNEL_MAX_FAN_IN = 16 };

/* The arguments of one call of a kernel. A kernel reads a lane of all inputs before it writes that
 * lane. */
struct kernel_args {
    const void *const *inputs;
    int operands, divisor;
    size_t offset; /* bytes into every input */
    size_t lanes;
    char *output, *copy;
    bool bypass; /* for a vector unit's combiners only, with `output` on a cache line's start */
};

typedef void kernel_function(const struct kernel_args *args);

/* Copies whole cache lines to the start of one. */
typedef void copy_function(char *to, const char *from, size_t bytes);

#define AS_KERNEL_FUNCTION(name, op, from, to, fan_in) [KERNEL_##name] = (name),

/* The kernels for one instruction set. They take a multiple of CACHE_LINE of partial results. */
struct vector_unit {
    kernel_function *kernels[VECTOR_KERNEL_END];
    copy_function *copy_lines, *stream_lines;
};

extern const struct vector_unit avx512_unit, avx2_unit, portable_unit;

/* Returns the vector unit in use. */
const struct vector_unit *vector_unit(void);

/* The same kernels for a multiple of NARROW_BYTES, which serve the ends of a job. */
extern const struct vector_unit narrow_unit;

extern kernel_function *const scalar_kernels[KERNEL_END];

/* As copy_bypassing_cache(), but the stores are not ordered until bypass_fence(). */
void bypass_copy(char *to, const char *from, size_t bytes);
void bypass_fence(void);

/* The kernels of a type and an op. */
struct kernel_set {
    uint8_t leaves; /* combines elements into a partial result */
    uint8_t inner;  /* combines partial results */
    uint8_t finish; /* KERNEL_NONE if the two forms are one */
    uint8_t lanes;  /* in an element */
    uint8_t partial_bytes;
    bool floating;
};

/* An entry is all zeros where the op does not fit the type. */
extern const struct kernel_set kernel_sets[TYPE_PREDEFINED_COUNT][OP_PREDEFINED_COUNT];

#endif
