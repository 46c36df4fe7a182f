#include "element.h"

#include "harness.h"

#include <float.h>
#include <math.h>
#include <string.h>

#define LONG sizeof(long double)
/* The x87 format fills ten bytes, and the rest is padding. */
#define LONG_SIGNIFICANT (LDBL_MANT_DIG == 64 ? 10 : LONG)

/* clang-format off */
#define SCALAR(name, type, family, format, bytes) \
    {name, type, family, bytes, 1, {{format, 0, bytes}}}
#define COUPLE(name, type, family, extent, first, first_bytes, second, second_bytes) \
    {name, type, family, extent, 2, \
     {{first, 0, first_bytes}, {second, (extent) / 2, second_bytes}}}

static struct element elements[] = {
    {"matrix", NULL, MATRICES, 16, 4,
     {{UNSIGNED, 0, 4}, {UNSIGNED, 4, 4}, {UNSIGNED, 8, 4}, {UNSIGNED, 12, 4}}},
    COUPLE("map", NULL, MAPS, 16, UNSIGNED, 2, UNSIGNED, 8),
    SCALAR("int8", TUTTI_INT8, INTEGERS, SIGNED, 1),
    SCALAR("int16", TUTTI_INT16, INTEGERS, SIGNED, 2),
    SCALAR("int32", TUTTI_INT32, INTEGERS, SIGNED, 4),
    SCALAR("int64", TUTTI_INT64, INTEGERS, SIGNED, 8),
    SCALAR("uint8", TUTTI_UINT8, INTEGERS, UNSIGNED, 1),
    SCALAR("uint16", TUTTI_UINT16, INTEGERS, UNSIGNED, 2),
    SCALAR("uint32", TUTTI_UINT32, INTEGERS, UNSIGNED, 4),
    SCALAR("uint64", TUTTI_UINT64, INTEGERS, UNSIGNED, 8),
    SCALAR("float8_e4m3", TUTTI_FLOAT8_E4M3, REALS, E4M3, 1),
    SCALAR("float8_e5m2", TUTTI_FLOAT8_E5M2, REALS, E5M2, 1),
    SCALAR("float16", TUTTI_FLOAT16, REALS, HALF, 2),
    SCALAR("bfloat16", TUTTI_BFLOAT16, REALS, BRAIN, 2),
    SCALAR("float32", TUTTI_FLOAT32, REALS, SINGLE, 4),
    SCALAR("float64", TUTTI_FLOAT64, REALS, DOUBLE, 8),
    SCALAR("long_double", TUTTI_LONG_DOUBLE, REALS, EXTENDED, LONG),
    SCALAR("byte", TUTTI_BYTE, BYTES, UNSIGNED, 1),
    SCALAR("bool", TUTTI_BOOL, BOOLS, UNSIGNED, 1),
    COUPLE("complex64", TUTTI_COMPLEX64, COMPLEXES, 8, SINGLE, 4, SINGLE, 4),
    COUPLE("complex128", TUTTI_COMPLEX128, COMPLEXES, 16, DOUBLE, 8, DOUBLE, 8),
    COUPLE("long_double_complex", TUTTI_LONG_DOUBLE_COMPLEX, COMPLEXES, 2 * LONG,
           EXTENDED, LONG, EXTENDED, LONG),
    COUPLE("int16_int32", TUTTI_INT16_INT32, PAIRS, 8, SIGNED, 2, SIGNED, 4),
    COUPLE("int32_int32", TUTTI_INT32_INT32, PAIRS, 8, SIGNED, 4, SIGNED, 4),
    COUPLE("int64_int32", TUTTI_INT64_INT32, PAIRS, 16, SIGNED, 8, SIGNED, 4),
    COUPLE("float32_int32", TUTTI_FLOAT32_INT32, PAIRS, 8, SINGLE, 4, SIGNED, 4),
    COUPLE("float64_int32", TUTTI_FLOAT64_INT32, PAIRS, 16, DOUBLE, 8, SIGNED, 4),
    COUPLE("long_double_int32", TUTTI_LONG_DOUBLE_INT32, PAIRS, 2 * LONG,
           EXTENDED, LONG, SIGNED, 4),
    COUPLE("float32_float32", TUTTI_FLOAT32_FLOAT32, PAIRS, 8, SINGLE, 4, SINGLE, 4),
    COUPLE("float64_float64", TUTTI_FLOAT64_FLOAT64, PAIRS, 16, DOUBLE, 8, DOUBLE, 8),
};
/* clang-format on */

void elements_create(void)
{
    const size_t lengths[] = {1, 1};
    const ptrdiff_t offsets[] = {0, 8};
    const tutti_type items[] = {TUTTI_UINT16, TUTTI_UINT64};

    MUST(tutti_type_contiguous(4, TUTTI_UINT32, &elements[0].type));
    MUST(tutti_type_struct(2, lengths, offsets, items, &elements[1].type));
}

void elements_release(void)
{
    MUST(tutti_type_free(elements[0].type));
    MUST(tutti_type_free(elements[1].type));
}

const struct element *element_at(size_t index)
{
    return index < LENGTH_OF(elements) ? &elements[index] : NULL;
}

const struct element *element_named(const char *name)
{
    for (size_t i = 0; i < LENGTH_OF(elements); i++)
        if (strcmp(elements[i].name, name) == 0)
            return &elements[i];
    give_up("the tests know no type %s", name);
}

bool element_has_gaps(const struct element *element)
{
    size_t bytes = 0;

    for (int i = 0; i < element->field_count; i++)
        bytes += element->fields[i].bytes;
    return bytes != element->extent;
}

uint64_t field_wrap(const struct field *field, uint64_t bits)
{
    uint64_t top = (uint64_t)1 << (8 * field->bytes - 1), mask = 2 * top - 1;

    return field->format == SIGNED && (bits & top) ? bits | ~mask : bits & mask;
}

/* The 8- and 16-bit floats, by arithmetic on finite values rather than by moving bits. */
static const struct short_format {
    int places;   /* of the fraction */
    int least;    /* the exponent of the smallest normal number */
    int overflow; /* the code for a number that is too large */
    int sign;
} short_formats[] = {[E4M3] = {3, -6, 0x7e, 0x80},
                     [E5M2] = {2, -14, 0x7b, 0x80},
                     [HALF] = {10, -14, 0x7c00, 0x8000},
                     [BRAIN] = {7, -126, 0x7f80, 0x8000}};

static double decode_short(struct short_format format, uint16_t code)
{
    int places = format.places, biased = (code & (format.sign - 1)) >> places;
    int steps = (code & ((1 << places) - 1)) + (biased ? 1 << places : 0);
    double size = ldexp(steps, format.least + (biased ? biased - 1 : 0) - places);

    return code & format.sign ? -size : size;
}

static uint16_t encode_short(struct short_format format, double real)
{
    int exponent = real != 0 && ilogb(real) > format.least ? ilogb(real) : format.least;
    int steps = (int)nearbyint(ldexp(fabs(real), format.places - exponent));
    int code = ((exponent - format.least) << format.places) + steps;

    return (uint16_t)((code < format.overflow ? code : format.overflow) |
                      (signbit(real) ? format.sign : 0));
}

/* The low bytes of `bits` come first on every machine that Tutti runs on. */
union cell {
    uint64_t bits;
    float single;
    double twice;
    long double extended;
};

struct value element_load(const struct element *element, const void *from)
{
    struct value value = {0};

    for (int i = 0; i < element->field_count; i++) {
        const struct field *field = &element->fields[i];
        union cell cell = {0};

        memcpy(&cell, (const char *)from + field->offset, field->bytes);
        if (field->format <= UNSIGNED)
            value.of[i].bits = field_wrap(field, cell.bits);
        else if (field->format <= BRAIN)
            value.of[i].real = decode_short(short_formats[field->format], (uint16_t)cell.bits);
        else if (field->format == SINGLE)
            value.of[i].real = cell.single;
        else
            value.of[i].real = field->format == DOUBLE ? cell.twice : cell.extended;
    }
    return value;
}

void element_store(const struct element *element, const struct value *value, void *to)
{
    for (int i = 0; i < element->field_count; i++) {
        const struct field *field = &element->fields[i];
        char *place = (char *)to + field->offset;
        union cell cell = {.bits = value->of[i].bits};

        if (field->format > UNSIGNED && field->format <= BRAIN)
            cell.bits = encode_short(short_formats[field->format], (double)value->of[i].real);
        else if (field->format == SINGLE)
            cell.single = (float)value->of[i].real;
        else if (field->format == DOUBLE)
            cell.twice = (double)value->of[i].real;
        else if (field->format == EXTENDED)
            cell.extended = value->of[i].real;
        memset(place, 0, field->bytes);
        memcpy(place, &cell, field->format == EXTENDED ? LONG_SIGNIFICANT : field->bytes);
    }
}
