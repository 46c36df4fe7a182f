/* A slow reference implementation of the predefined ops, and the inputs to test them with. */
#include "oracle.h"

#include "seeded.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum format { ABSENT, SIGNED, UNSIGNED, E4M3, E5M2, HALF, BRAIN, SINGLE, DOUBLE, EXTENDED };
enum role { NUMBER, COMPLEX_NUMBER, RAW, FLAG, LOCATED };

struct field {
    enum format format;
    size_t bytes;
};

#define LONG sizeof(long double)

static const struct description {
    enum role role;
    struct field fields[2];
} descriptions[] = {
    [TYPE_INT8] = {NUMBER, {{SIGNED, 1}}},
    [TYPE_INT16] = {NUMBER, {{SIGNED, 2}}},
    [TYPE_INT32] = {NUMBER, {{SIGNED, 4}}},
    [TYPE_INT64] = {NUMBER, {{SIGNED, 8}}},
    [TYPE_UINT8] = {NUMBER, {{UNSIGNED, 1}}},
    [TYPE_UINT16] = {NUMBER, {{UNSIGNED, 2}}},
    [TYPE_UINT32] = {NUMBER, {{UNSIGNED, 4}}},
    [TYPE_UINT64] = {NUMBER, {{UNSIGNED, 8}}},
    [TYPE_FLOAT8_E4M3] = {NUMBER, {{E4M3, 1}}},
    [TYPE_FLOAT8_E5M2] = {NUMBER, {{E5M2, 1}}},
    [TYPE_FLOAT16] = {NUMBER, {{HALF, 2}}},
    [TYPE_BFLOAT16] = {NUMBER, {{BRAIN, 2}}},
    [TYPE_FLOAT32] = {NUMBER, {{SINGLE, 4}}},
    [TYPE_FLOAT64] = {NUMBER, {{DOUBLE, 8}}},
    [TYPE_LONG_DOUBLE] = {NUMBER, {{EXTENDED, LONG}}},
    [TYPE_COMPLEX64] = {COMPLEX_NUMBER, {{SINGLE, 4}, {SINGLE, 4}}},
    [TYPE_COMPLEX128] = {COMPLEX_NUMBER, {{DOUBLE, 8}, {DOUBLE, 8}}},
    [TYPE_LONG_DOUBLE_COMPLEX] = {COMPLEX_NUMBER, {{EXTENDED, LONG}, {EXTENDED, LONG}}},
    [TYPE_BYTE] = {RAW, {{UNSIGNED, 1}}},
    [TYPE_BOOL] = {FLAG, {{UNSIGNED, 1}}},
    [TYPE_INT16_INT32] = {LOCATED, {{SIGNED, 2}, {SIGNED, 4}}},
    [TYPE_INT32_INT32] = {LOCATED, {{SIGNED, 4}, {SIGNED, 4}}},
    [TYPE_INT64_INT32] = {LOCATED, {{SIGNED, 8}, {SIGNED, 4}}},
    [TYPE_FLOAT32_INT32] = {LOCATED, {{SINGLE, 4}, {SIGNED, 4}}},
    [TYPE_FLOAT64_INT32] = {LOCATED, {{DOUBLE, 8}, {SIGNED, 4}}},
    [TYPE_LONG_DOUBLE_INT32] = {LOCATED, {{EXTENDED, LONG}, {SIGNED, 4}}},
    [TYPE_FLOAT32_FLOAT32] = {LOCATED, {{SINGLE, 4}, {SINGLE, 4}}},
    [TYPE_FLOAT64_FLOAT64] = {LOCATED, {{DOUBLE, 8}, {DOUBLE, 8}}},
};

/* Wide enough for any field to be exact. */
struct number {
    __int128 whole;
    long double real;
};

struct element {
    struct number part[2];
};

static bool is_whole(struct field field)
{
    return field.format <= UNSIGNED;
}

bool oracle_fits(int basic, int op)
{
    enum role role = descriptions[basic].role;
    bool integer = role == NUMBER && is_whole(descriptions[basic].fields[0]);

    if (op == OP_SUM || op == OP_PROD || op == OP_AVG)
        return role == NUMBER || role == COMPLEX_NUMBER;
    if (op == OP_MIN || op == OP_MAX)
        return role == NUMBER;
    if (op == OP_LAND || op == OP_LOR || op == OP_LXOR)
        return integer || role == FLAG;
    if (op == OP_BAND || op == OP_BOR || op == OP_BXOR)
        return integer || role == FLAG || role == RAW;
    return role == LOCATED;
}

size_t oracle_size(int basic)
{
    return descriptions[basic].fields[0].bytes + descriptions[basic].fields[1].bytes;
}

static struct number wrap(struct field field, uint64_t bits)
{
    __int128 range = (__int128)1 << 8 * field.bytes, value = bits & (range - 1);

    return (struct number){field.format == SIGNED && value >= range / 2 ? value - range : value, 0};
}

static double decode_16(unsigned bits, int fraction_bits)
{
    int most = (1 << (15 - fraction_bits)) - 1, exponent = (int)(bits & 0x7fff) >> fraction_bits;
    int one = 1 << fraction_bits, fraction = (int)bits % one;
    double value = exponent == 0 ? ldexp(fraction, 1 - most / 2 - fraction_bits)
                                 : ldexp(one + fraction, exponent - most / 2 - fraction_bits);

    if (exponent == most)
        value = fraction ? NAN : INFINITY;
    return bits & 0x8000 ? -value : value;
}

static unsigned encode_16(double value, int fraction_bits)
{
    int most = (1 << (15 - fraction_bits)) - 1;
    double infinity = most << fraction_bits, bits = infinity;

    if (isnan(value))
        return (unsigned)infinity | 1U << (fraction_bits - 1);
    if (isfinite(value)) {
        int lowest = 1 - most / 2, exponent = (int)fmax(logb(value), lowest);

        bits = nearbyint(ldexp(fabs(value), fraction_bits - exponent)) +
               ((exponent - lowest) << fraction_bits);
    }
    return (unsigned)fmin(bits, infinity) | (signbit(value) ? 0x8000 : 0);
}

static double decode_8(unsigned bits, enum format format)
{
    int exponent = bits >> 3 & 15, fraction = bits & 7;
    double value = exponent == 0 ? fraction / 512.0 : (8 + fraction) * (1 << exponent) / 1024.0;

    if (format == E5M2)
        return decode_16(bits << 8, 10);
    return (bits & 0x7f) == 0x7f ? NAN : bits & 0x80 ? -value : value;
}

/* Searches the finite numbers for the nearest. The even one wins a tie. */
static unsigned encode_8(double value, enum format format)
{
    unsigned low = 0, high = format == E4M3 ? 0x7e : 0x7b;

    if (isnan(value))
        return format == E4M3 ? 0x7f : 0x7e;
    while (low < high) {
        unsigned below = (low + high) / 2;
        double midpoint = (decode_8(below, format) + decode_8(below + 1, format)) / 2;

        if (fabs(value) > midpoint || (fabs(value) == midpoint && below % 2))
            low = below + 1;
        else
            high = below;
    }
    return low | (signbit(value) ? 0x80 : 0);
}

union storage {
    uint64_t bits;
    float single;
    double twice;
    long double extended;
};

static struct number read_field(struct field field, const char *from)
{
    union storage stored = {0};

    memcpy(&stored, from, field.bytes);
    if (is_whole(field))
        return wrap(field, stored.bits);
    if (field.bytes == 1)
        return (struct number){0, decode_8((unsigned)stored.bits, field.format)};
    if (field.bytes == 2)
        return (struct number){0, decode_16((unsigned)stored.bits, field.format == HALF ? 10 : 7)};
    if (field.format == EXTENDED)
        return (struct number){0, stored.extended};
    return (struct number){0, field.format == SINGLE ? stored.single : stored.twice};
}

static void write_field(struct field field, struct number number, char *to)
{
    long double real = isnan(number.real) ? NAN : number.real;
    union storage stored = {.bits = (uint64_t)number.whole};

    if (field.format == E4M3 || field.format == E5M2)
        stored.bits = encode_8((double)real, field.format);
    else if (field.format == HALF || field.format == BRAIN)
        stored.bits = encode_16((double)real, field.format == HALF ? 10 : 7);
    else if (field.format == SINGLE)
        stored.single = (float)real;
    else if (field.format == DOUBLE)
        stored.twice = (double)real;
    else if (field.format == EXTENDED)
        stored.extended = real;
    memset(to, 0, field.bytes);
    memcpy(to, &stored, field.format == EXTENDED && LDBL_MANT_DIG == 64 ? 10 : field.bytes);
}

/* -1, 0 or 1 as `a` is better than, ties with or is worse than `b`. */
static int rank(bool least, struct number a, struct number b)
{
    int order = (a.whole > b.whole || a.real > b.real) - (a.whole < b.whole || a.real < b.real);

    if (isnan(a.real) || isnan(b.real))
        return !isnan(a.real) - !isnan(b.real);
    return least ? order : -order;
}

static struct number best(bool least, struct number a, struct number b)
{
    int order = rank(least, a, b);

    if (order == 0)
        return least == (signbit(a.real) != 0) ? a : b;
    return order < 0 ? a : b;
}

static uint64_t calculate_whole(int op, uint64_t a, uint64_t b)
{
    const uint64_t results[] = {[OP_SUM] = a + b,   [OP_AVG] = a + b,  [OP_PROD] = a * b,
                                [OP_LAND] = a && b, [OP_LOR] = a || b, [OP_LXOR] = !a != !b,
                                [OP_BAND] = a & b,  [OP_BOR] = a | b,  [OP_BXOR] = a ^ b};

    return results[op];
}

/* In the precision that the field accumulates in. */
#define ROUNDED(field, a, sign, b)                                                                 \
    ((field).format == EXTENDED ? (a)sign(b)                                                       \
     : (field).format == DOUBLE ? (double)(a)sign(double)(b)                                       \
                                : (float)(a)sign(float)(b))

static struct number calculate(struct field field, int op, struct number a, struct number b)
{
    if (op == OP_MIN || op == OP_MAX)
        return best(op == OP_MIN, a, b);
    if (is_whole(field))
        return wrap(field, calculate_whole(op, (uint64_t)a.whole, (uint64_t)b.whole));
    if (op == OP_PROD)
        return (struct number){0, ROUNDED(field, a.real, *, b.real)};
    return (struct number){0, ROUNDED(field, a.real, +, b.real)};
}

static struct element combine(const struct description *type, int op, struct element a,
                              struct element b)
{
    struct field field = type->fields[0];
    struct element result = a;

    if (type->role == LOCATED) {
        int order = rank(op == OP_MINLOC, a.part[0], b.part[0]);

        result = order < 0 ? a : b;
        result.part[0] = best(op == OP_MINLOC, a.part[0], b.part[0]);
        if (order == 0)
            result.part[1] = best(true, a.part[1], b.part[1]);
    } else if (type->role == COMPLEX_NUMBER && op == OP_PROD) {
        long double products[4];

        for (int i = 0; i < 4; i++)
            products[i] = calculate(field, op, a.part[i / 2], b.part[i % 2]).real;
        result.part[0].real = ROUNDED(field, products[0], -, products[3]);
        result.part[1].real = ROUNDED(field, products[1], +, products[2]);
    } else {
        for (int i = 0; i < 2 && type->fields[i].bytes; i++)
            result.part[i] = calculate(field, op, a.part[i], b.part[i]);
    }
    return result;
}

static struct element tree(const struct description *type, int op, char *const *inputs,
                           int operands, size_t offset)
{
    int left = 1;

    if (operands == 1)
        return (struct element){
            {read_field(type->fields[0], *inputs + offset),
             read_field(type->fields[1], *inputs + offset + type->fields[0].bytes)}};
    while (2 * left < operands)
        left *= 2;
    return combine(type, op, tree(type, op, inputs, left, offset),
                   tree(type, op, inputs + left, operands - left, offset));
}

void oracle_reduce(int basic, int op, char *const *inputs, int operands, size_t count, char *output)
{
    const struct description *type = &descriptions[basic];
    size_t size = oracle_size(basic);

    if (operands == 1) {
        memcpy(output, *inputs, count * size);
        return;
    }
    for (size_t offset = 0; offset < count * size; offset += size) {
        struct element result = tree(type, op, inputs, operands, offset);

        for (int i = 0; i < 2; i++) {
            if (op == OP_AVG) {
                result.part[i].whole /= operands;
                result.part[i].real = ROUNDED(type->fields[i], result.part[i].real, /, operands);
            }
            write_field(type->fields[i], result.part[i],
                        output + offset + i * type->fields[0].bytes);
        }
    }
}

float oracle_widen(int basic, const void *element)
{
    return (float)read_field(descriptions[basic].fields[0], element).real;
}

void oracle_narrow(int basic, float value, void *element)
{
    write_field(descriptions[basic].fields[0], (struct number){0, value}, element);
}

/* All operands of an element are drawn from one of these classes, or a long tree would always end
 * in a NaN or a 0. */
enum value_class { ORDINARY, TIED, ZEROS, TINY, EXTREME, VALUE_CLASSES };

static void fill_field(uint64_t *random, struct field field, enum value_class value_class,
                       int operands, char *to)
{
    static const long double tiny[EXTENDED + 1] = {
        [E4M3] = 0x1p-7L,     [E5M2] = 0x1p-14L,     [HALF] = 0x1p-20L,         [BRAIN] = 0x1p-130L,
        [SINGLE] = 0x1p-130L, [DOUBLE] = 0x1p-1030L, [EXTENDED] = LDBL_MIN / 64};
    static const long double extremes[] = {NAN, INFINITY, -INFINITY, 65504, FLT_MAX, -DBL_MAX, 0};
    uint64_t bits = random_bits(random);
    bool rare = random_between(random, 0, operands) < 2;
    struct number number = {bits | !rare, (bits & 2 ? -1 : 1) * (0.5L + bits * 0x1p-64L)};

    if (value_class == TIED)
        number.real = (long double)(number.whole = random_between(random, -1, 2));
    else if (value_class == ZEROS)
        number = (struct number){rare ? (__int128)1 << bits % 64 : 0, rare ? -0.0L : 0.0L};
    else if (value_class == TINY)
        number = (struct number){~((__int128)rare << bits % 64), number.real * tiny[field.format]};
    else if (value_class == EXTREME && rare)
        number = (struct number){0, extremes[bits % (sizeof extremes / sizeof *extremes)]};
    write_field(field, number, to);
    /* NaNs of both signs, quiet and signalling, and padding that is not zero. */
    if (field.format == EXTENDED && LDBL_MANT_DIG == 64)
        random_fill(random, to + 10, field.bytes - 10);
    if (!is_whole(field) && value_class == EXTREME && rare && !isfinite(number.real) && bits & 64)
        to[0] |= 1;
}

void oracle_fill(uint64_t *random, int basic, char *const *inputs, int operands, size_t count)
{
    const struct field *fields = descriptions[basic].fields;

    for (size_t i = 0; i < count; i++)
        for (int part = 0; part < 2 && fields[part].bytes; part++) {
            enum value_class value_class =
                (enum value_class)random_between(random, 0, VALUE_CLASSES - 1);

            for (int k = 0; k < operands; k++)
                fill_field(random, fields[part], value_class, operands,
                           inputs[k] + i * oracle_size(basic) + part * fields[0].bytes);
        }
}
