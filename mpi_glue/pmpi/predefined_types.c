/* Where Open MPI allows more than the standard, as with sums of MPI_BYTE and MPI_CHAR, so does this
 * table. */
#include "predefined_types.h"

#include "op.h"
#include "table.h"

#include <limits.h>

/* Open MPI 4 and 5 share a library name, and a build for 5 must still load where 4 lacks these. */
#if defined(OPEN_MPI) && defined(MPIX_C_SHORT_FLOAT_COMPLEX)
#pragma weak ompi_mpi_short_float
#pragma weak ompi_mpi_c_short_float_complex
#pragma weak ompi_mpi_cxx_sfltcplex
#endif

enum family { UNKNOWN, SIGNED, UNSIGNED, TRUTH, REAL, COMPLEX, PAIR };
enum { INTEGER_OPS = ARITHMETIC | ORDERING | LOGICAL | BITWISE };

static const struct {
    unsigned char ops;
    tutti_type by_size[17];
} families[] = {
    [SIGNED] = {INTEGER_OPS,
                {[1] = TUTTI_INT8, [2] = TUTTI_INT16, [4] = TUTTI_INT32, [8] = TUTTI_INT64}},
    [UNSIGNED] = {INTEGER_OPS,
                  {[1] = TUTTI_UINT8, [2] = TUTTI_UINT16, [4] = TUTTI_UINT32, [8] = TUTTI_UINT64}},
    [TRUTH] = {LOGICAL, {[1] = TUTTI_BOOL, [4] = TUTTI_INT32, [8] = TUTTI_INT64}},
    [REAL] = {ARITHMETIC | ORDERING,
              {[2] = TUTTI_FLOAT16, [4] = TUTTI_FLOAT32, [8] = TUTTI_FLOAT64}},
    [COMPLEX] = {ARITHMETIC, {[8] = TUTTI_COMPLEX64, [16] = TUTTI_COMPLEX128}},
    [PAIR] = {LOCATING, {NULL}},
};

/* clang-format off */
#define BY_SIZE(handle, family) {handle, family, NULL}

static const struct named_type {
    MPI_Datatype handle;
    enum family family;
    tutti_type type; /* NULL if the size tells */
} named_types[] = {
    BY_SIZE(MPI_CHAR, CHAR_MIN < 0 ? SIGNED : UNSIGNED), BY_SIZE(MPI_SIGNED_CHAR, SIGNED),
    BY_SIZE(MPI_SHORT, SIGNED), BY_SIZE(MPI_INT, SIGNED), BY_SIZE(MPI_LONG, SIGNED),
    BY_SIZE(MPI_LONG_LONG, SIGNED), BY_SIZE(MPI_INT8_T, SIGNED), BY_SIZE(MPI_INT16_T, SIGNED),
    BY_SIZE(MPI_INT32_T, SIGNED), BY_SIZE(MPI_INT64_T, SIGNED), BY_SIZE(MPI_AINT, SIGNED),
    BY_SIZE(MPI_OFFSET, SIGNED), BY_SIZE(MPI_COUNT, SIGNED), BY_SIZE(MPI_INTEGER, SIGNED),

    BY_SIZE(MPI_BYTE, UNSIGNED), BY_SIZE(MPI_CHARACTER, UNSIGNED),
    BY_SIZE(MPI_UNSIGNED_CHAR, UNSIGNED), BY_SIZE(MPI_UNSIGNED_SHORT, UNSIGNED),
    BY_SIZE(MPI_UNSIGNED, UNSIGNED), BY_SIZE(MPI_UNSIGNED_LONG, UNSIGNED),
    BY_SIZE(MPI_UNSIGNED_LONG_LONG, UNSIGNED), BY_SIZE(MPI_UINT8_T, UNSIGNED),
    BY_SIZE(MPI_UINT16_T, UNSIGNED), BY_SIZE(MPI_UINT32_T, UNSIGNED),
    BY_SIZE(MPI_UINT64_T, UNSIGNED),

    BY_SIZE(MPI_C_BOOL, TRUTH), BY_SIZE(MPI_CXX_BOOL, TRUTH), BY_SIZE(MPI_LOGICAL, TRUTH),

    BY_SIZE(MPI_FLOAT, REAL), BY_SIZE(MPI_DOUBLE, REAL), BY_SIZE(MPI_REAL, REAL),
    BY_SIZE(MPI_DOUBLE_PRECISION, REAL), {MPI_LONG_DOUBLE, REAL, TUTTI_LONG_DOUBLE},

    BY_SIZE(MPI_C_COMPLEX, COMPLEX), BY_SIZE(MPI_C_FLOAT_COMPLEX, COMPLEX),
    BY_SIZE(MPI_C_DOUBLE_COMPLEX, COMPLEX), BY_SIZE(MPI_CXX_FLOAT_COMPLEX, COMPLEX),
    BY_SIZE(MPI_CXX_DOUBLE_COMPLEX, COMPLEX), BY_SIZE(MPI_COMPLEX, COMPLEX),
    BY_SIZE(MPI_DOUBLE_COMPLEX, COMPLEX),
    {MPI_C_LONG_DOUBLE_COMPLEX, COMPLEX, TUTTI_LONG_DOUBLE_COMPLEX},
    {MPI_CXX_LONG_DOUBLE_COMPLEX, COMPLEX, TUTTI_LONG_DOUBLE_COMPLEX},

    {MPI_SHORT_INT, PAIR, TUTTI_INT16_INT32}, {MPI_2INT, PAIR, TUTTI_INT32_INT32},
    {MPI_LONG_INT, PAIR, TUTTI_INT64_INT32}, {MPI_FLOAT_INT, PAIR, TUTTI_FLOAT32_INT32},
    {MPI_DOUBLE_INT, PAIR, TUTTI_FLOAT64_INT32},
    {MPI_LONG_DOUBLE_INT, PAIR, TUTTI_LONG_DOUBLE_INT32}, {MPI_2INTEGER, PAIR, TUTTI_INT32_INT32},
    {MPI_2REAL, PAIR, TUTTI_FLOAT32_FLOAT32}, {MPI_2DOUBLE_PRECISION, PAIR, TUTTI_FLOAT64_FLOAT64},

    /* An MPI has these only if its compilers do. */
#ifdef MPI_INTEGER8
    BY_SIZE(MPI_INTEGER1, SIGNED), BY_SIZE(MPI_INTEGER2, SIGNED), BY_SIZE(MPI_INTEGER4, SIGNED),
    BY_SIZE(MPI_INTEGER8, SIGNED), BY_SIZE(MPI_REAL4, REAL), BY_SIZE(MPI_REAL8, REAL),
    BY_SIZE(MPI_COMPLEX8, COMPLEX), BY_SIZE(MPI_COMPLEX16, COMPLEX),
#endif
#ifdef MPI_LOGICAL8
    BY_SIZE(MPI_LOGICAL1, SIGNED), BY_SIZE(MPI_LOGICAL2, SIGNED), BY_SIZE(MPI_LOGICAL4, SIGNED),
    BY_SIZE(MPI_LOGICAL8, SIGNED),
#endif
#ifdef MPI_INTEGER16
    BY_SIZE(MPI_INTEGER16, SIGNED),
#endif
#ifdef MPI_REAL2
    BY_SIZE(MPI_REAL2, REAL),
#endif
#ifdef MPI_REAL16
    BY_SIZE(MPI_REAL16, REAL),
#endif
#ifdef MPI_COMPLEX32
    BY_SIZE(MPI_COMPLEX32, COMPLEX),
#endif
#ifdef MPI_COMPLEX4
    BY_SIZE(MPI_COMPLEX4, COMPLEX),
#endif
#ifdef MPI_LOGICAL16
    BY_SIZE(MPI_LOGICAL16, TRUTH),
#endif
#ifdef MPIX_BFLOAT16
    {MPIX_BFLOAT16, REAL, TUTTI_BFLOAT16},
#endif
#ifdef MPIX_C_FLOAT16
    BY_SIZE(MPIX_C_FLOAT16, REAL),
#endif
#ifdef MPIX_C_SHORT_FLOAT_COMPLEX
    BY_SIZE(MPIX_C_SHORT_FLOAT_COMPLEX, COMPLEX), BY_SIZE(MPIX_CXX_SHORT_FLOAT_COMPLEX, COMPLEX),
#endif
};
/* clang-format on */

static struct named_type look_up(MPI_Datatype handle, int combiner)
{
    struct named_type found = {handle, UNKNOWN, NULL};

    if (combiner == MPI_COMBINER_F90_INTEGER)
        found.family = SIGNED;
    else if (combiner == MPI_COMBINER_F90_REAL)
        found.family = REAL;
    else if (combiner == MPI_COMBINER_F90_COMPLEX)
        found.family = COMPLEX;
    for (size_t i = 0; i < LENGTH_OF(named_types); i++)
        if (named_types[i].handle == handle)
            return named_types[i];
    return found;
}

static bool is_float_pair(tutti_type type)
{
    return type == TUTTI_FLOAT32_INT32 || type == TUTTI_FLOAT64_INT32 ||
           type == TUTTI_LONG_DOUBLE_INT32 || type == TUTTI_FLOAT32_FLOAT32 ||
           type == TUTTI_FLOAT64_FLOAT64;
}

void match_permanent_type(MPI_Datatype handle, struct datatype *datatype)
{
    struct named_type named = look_up(handle, datatype->recipe.combiner);
    size_t size = 0;

    datatype->ops = families[named.family].ops;
    datatype->has_floats =
        named.family == REAL || named.family == COMPLEX || is_float_pair(named.type);
    if (!named.type && datatype->size < LENGTH_OF(families->by_size))
        named.type = families[named.family].by_size[datatype->size];
    if (named.type && tutti_type_size(named.type, &size) == TUTTI_OK && size == datatype->size)
        datatype->type = named.type;
    if (datatype->type && named.family == UNSIGNED)
        datatype->signless = families[SIGNED].by_size[size];
}
