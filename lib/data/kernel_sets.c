/* The table of the kernels that each predefined type and op uses. */
#include "data/kernel.h"
#include "data/scalar.h"

/* clang-format off */

#define KERNELS(name, leaves, inner, finish, lane, floating) \
    {KERNEL_##leaves, KERNEL_##inner, KERNEL_##finish, \
     sizeof(name##_element) / sizeof(lane##_element), sizeof(name##_partial), floating}
#define EXACT(name, op, lane) KERNELS(name, op##_##lane, op##_##lane, NONE, lane, false)
#define FLOATING(name, op, lane) KERNELS(name, op##_##lane, op##_##lane, NONE, lane, true)
#define WIDENED(name, op, finish) KERNELS(name, op##_##name, op##_float32, finish##_##name, name, true)

#define BITS(name) \
    [OP_BAND] = EXACT(name, band, uint8), [OP_BOR] = EXACT(name, bor, uint8), \
    [OP_BXOR] = EXACT(name, bxor, uint8)
#define TRUTH(name, lane) \
    [OP_LAND] = EXACT(name, land, lane), [OP_LOR] = EXACT(name, lor, lane), \
    [OP_LXOR] = EXACT(name, lxor, lane), BITS(name)
/* Only a minimum, a maximum and a division depend on the sign. */
#define INTEGER(name, lane) \
    [OP_SUM] = EXACT(name, sum, lane), [OP_PROD] = EXACT(name, prod, lane), \
    [OP_MIN] = EXACT(name, min, name), [OP_MAX] = EXACT(name, max, name), \
    [OP_AVG] = KERNELS(name, sum_##lane, sum_##lane, divide_##name, lane, false), TRUTH(name, lane)
#define COMPLEX(name, lane) \
    [OP_SUM] = FLOATING(name, sum, lane), [OP_PROD] = FLOATING(name, prod, name), \
    [OP_AVG] = KERNELS(name, sum_##lane, sum_##lane, divide_##lane, lane, true)
#define REAL(name) \
    [OP_MIN] = FLOATING(name, min, name), [OP_MAX] = FLOATING(name, max, name), COMPLEX(name, name)
#define SHORT_REAL(name) \
    [OP_SUM] = WIDENED(name, sum, round), [OP_PROD] = WIDENED(name, prod, round), \
    [OP_MIN] = WIDENED(name, min, round), [OP_MAX] = WIDENED(name, max, round), \
    [OP_AVG] = WIDENED(name, sum, divide)
#define PAIR(name, KIND) [OP_MINLOC] = KIND(name, minloc, name), [OP_MAXLOC] = KIND(name, maxloc, name)

const struct kernel_set kernel_sets[TYPE_PREDEFINED_COUNT][OP_PREDEFINED_COUNT] = {
    [TYPE_INT8] = {INTEGER(int8, uint8)},
    [TYPE_INT16] = {INTEGER(int16, uint16)},
    [TYPE_INT32] = {INTEGER(int32, uint32)},
    [TYPE_INT64] = {INTEGER(int64, uint64)},
    [TYPE_UINT8] = {INTEGER(uint8, uint8)},
    [TYPE_UINT16] = {INTEGER(uint16, uint16)},
    [TYPE_UINT32] = {INTEGER(uint32, uint32)},
    [TYPE_UINT64] = {INTEGER(uint64, uint64)},
    [TYPE_FLOAT8_E4M3] = {SHORT_REAL(float8_e4m3)},
    [TYPE_FLOAT8_E5M2] = {SHORT_REAL(float8_e5m2)},
    [TYPE_FLOAT16] = {SHORT_REAL(float16)},
    [TYPE_BFLOAT16] = {SHORT_REAL(bfloat16)},
    [TYPE_FLOAT32] = {REAL(float32)},
    [TYPE_FLOAT64] = {REAL(float64)},
    [TYPE_LONG_DOUBLE] = {REAL(long_double)},
    [TYPE_COMPLEX64] = {COMPLEX(complex64, float32)},
    [TYPE_COMPLEX128] = {COMPLEX(complex128, float64)},
    [TYPE_LONG_DOUBLE_COMPLEX] = {COMPLEX(long_double_complex, long_double)},
    [TYPE_BYTE] = {BITS(byte)},
    [TYPE_BOOL] = {TRUTH(boolean, uint8)},
    [TYPE_INT16_INT32] = {PAIR(int16_int32, EXACT)},
    [TYPE_INT32_INT32] = {PAIR(int32_int32, EXACT)},
    [TYPE_INT64_INT32] = {PAIR(int64_int32, EXACT)},
    [TYPE_FLOAT32_INT32] = {PAIR(float32_int32, FLOATING)},
    [TYPE_FLOAT64_INT32] = {PAIR(float64_int32, FLOATING)},
    [TYPE_LONG_DOUBLE_INT32] = {PAIR(long_double_int32, FLOATING)},
    [TYPE_FLOAT32_FLOAT32] = {PAIR(float32_float32, FLOATING)},
    [TYPE_FLOAT64_FLOAT64] = {PAIR(float64_float64, FLOATING)},
};

/* clang-format on */
