#include "oracle.h"

#include "harness.h"

#include <math.h>
#include <string.h>

static struct operation operations[] = {
    {"sum", TUTTI_SUM, ADD, INTEGERS | REALS | COMPLEXES, NULL},
    {"prod", TUTTI_PROD, MULTIPLY, INTEGERS | REALS | COMPLEXES, NULL},
    {"min", TUTTI_MIN, LEAST, INTEGERS | REALS, NULL},
    {"max", TUTTI_MAX, GREATEST, INTEGERS | REALS, NULL},
    {"avg", TUTTI_AVG, AVERAGE, INTEGERS | REALS | COMPLEXES, NULL},
    {"land", TUTTI_LAND, ALL, INTEGERS | BOOLS, NULL},
    {"lor", TUTTI_LOR, ANY, INTEGERS | BOOLS, NULL},
    {"lxor", TUTTI_LXOR, ODD, INTEGERS | BOOLS, NULL},
    {"band", TUTTI_BAND, BIT_AND, INTEGERS | BOOLS | BYTES, NULL},
    {"bor", TUTTI_BOR, BIT_OR, INTEGERS | BOOLS | BYTES, NULL},
    {"bxor", TUTTI_BXOR, BIT_XOR, INTEGERS | BOOLS | BYTES, NULL},
    {"minloc", TUTTI_MINLOC, LEAST_AT, PAIRS, NULL},
    {"maxloc", TUTTI_MAXLOC, GREATEST_AT, PAIRS, NULL},
    {"user sum", NULL, ADD, 0, "float32"},
    {"matrix product", NULL, COMPOSE, 0, "matrix"},
    {"composition", NULL, COMPOSE, 0, "map"},
};

/* 8- and 16-bit floats are computed as float32. */
#define IN_FORMAT(format, a, sign, b)                                                              \
    ((format) == EXTENDED ? (a)sign(b)                                                             \
     : (format) == DOUBLE ? (long double)((double)(a)sign(double)(b))                              \
                          : (long double)((float)(a)sign(float)(b)))

static bool is_below(const struct field *field, struct number a, struct number b)
{
    if (field->format == SIGNED)
        return (int64_t)a.bits < (int64_t)b.bits;
    return field->format == UNSIGNED ? a.bits < b.bits : a.real < b.real;
}

static uint64_t combine_bits(enum rule rule, uint64_t a, uint64_t b)
{
    const uint64_t results[COMPOSE] = {
        [ADD] = a + b,    [AVERAGE] = a + b, [MULTIPLY] = a * b, [ALL] = a && b,   [ANY] = a || b,
        [ODD] = !a != !b, [BIT_AND] = a & b, [BIT_OR] = a | b,   [BIT_XOR] = a ^ b};

    return results[rule];
}

static struct number combine_numbers(const struct field *field, enum rule rule, struct number a,
                                     struct number b)
{
    if (rule == LEAST || rule == GREATEST)
        return is_below(field, a, b) == (rule == LEAST) ? a : b;
    if (field->format <= UNSIGNED)
        a.bits = field_wrap(field, combine_bits(rule, a.bits, b.bits));
    else if (rule == MULTIPLY)
        a.real = IN_FORMAT(field->format, a.real, *, b.real);
    else
        a.real = IN_FORMAT(field->format, a.real, +, b.real);
    return a;
}

static struct value multiply_complex(enum format format, const struct value *a,
                                     const struct value *b)
{
    long double terms[2][2];
    struct value product = {0};

    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 2; j++)
            terms[i][j] = IN_FORMAT(format, a->of[i].real, *, b->of[j].real);
    product.of[0].real = IN_FORMAT(format, terms[0][0], -, terms[1][1]);
    product.of[1].real = IN_FORMAT(format, terms[0][1], +, terms[1][0]);
    return product;
}

static struct value compose(enum family family, const struct value *a, const struct value *b)
{
    struct value result = {0};

    if (family == MAPS) {
        result.of[0].bits = (uint16_t)(a->of[0].bits * b->of[0].bits);
        result.of[1].bits = (uint16_t)(a->of[0].bits * b->of[1].bits + a->of[1].bits);
        return result;
    }
    for (int i = 0; i < 4; i++)
        result.of[i].bits = (uint32_t)(a->of[i & 2].bits * b->of[i & 1].bits +
                                       a->of[i | 1].bits * b->of[i | 2].bits);
    return result;
}

static struct value locate(const struct field *fields, enum rule rule, const struct value *a,
                           const struct value *b)
{
    if (is_below(&fields[0], a->of[0], b->of[0]))
        return rule == LEAST_AT ? *a : *b;
    if (is_below(&fields[0], b->of[0], a->of[0]))
        return rule == LEAST_AT ? *b : *a;
    return is_below(&fields[1], a->of[1], b->of[1]) ? *a : *b;
}

static struct value combine(const struct element *element, enum rule rule, struct value a,
                            struct value b)
{
    if (rule == COMPOSE)
        return compose(element->family, &a, &b);
    if (element->family == PAIRS)
        return locate(element->fields, rule, &a, &b);
    if (element->family == COMPLEXES && rule == MULTIPLY)
        return multiply_complex(element->fields[0].format, &a, &b);
    for (int i = 0; i < element->field_count; i++)
        a.of[i] = combine_numbers(&element->fields[i], rule, a.of[i], b.of[i]);
    return a;
}

/* Pairing neighbours at growing distances gives the tree whose left part is the largest power of
 * two. It overwrites the operands. */
static struct value tree(const struct element *element, enum rule rule, struct value *operands,
                         int count)
{
    for (int distance = 1; distance < count; distance *= 2)
        for (int i = 0; i + distance < count; i += 2 * distance)
            operands[i] = combine(element, rule, operands[i], operands[i + distance]);
    return operands[0];
}

static void divide(const struct field *field, struct number *sum, int count)
{
    if (field->format == SIGNED)
        sum->bits = (uint64_t)((int64_t)sum->bits / count);
    else if (field->format == UNSIGNED)
        sum->bits /= (uint64_t)count;
    else
        sum->real = IN_FORMAT(field->format, sum->real, /, count);
}

struct value reduce_serially(const struct element *element, const struct operation *operation,
                             const struct value *operands, const int *nodes, int count)
{
    struct value of_node[MAX_RANKS], members[MAX_RANKS];
    int node = 0;

    for (int taken = 0; taken < count; node++) {
        int found = 0;

        for (int i = 0; i < count; i++)
            if (nodes[i] == node)
                members[found++] = operands[i];
        if (found == 0)
            give_up("node %d has no rank, though later nodes have", node);
        of_node[node] = tree(element, operation->rule, members, found);
        taken += found;
    }

    struct value result = tree(element, operation->rule, of_node, node);
    for (int i = 0; operation->rule == AVERAGE && i < element->field_count; i++)
        divide(&element->fields[i], &result.of[i], count);
    return result;
}

static uint64_t make_integer(enum family family, enum rule rule, uint64_t bits)
{
    uint64_t more = mix(bits, 1), most = mix(bits, 2);

    if (family == PAIRS)
        return bits % 5 - 2; /* ties are common */
    if (rule == ALL || rule == BIT_AND)
        bits = more % 8 ? bits | (rule == ALL ? 0 : more | most) : 0;
    else if (rule == ANY || rule == BIT_OR || rule == ODD)
        bits = more % 4 ? 0 : bits;
    else if (rule == MULTIPLY)
        bits |= 1; /* or a narrow product would end as zero */
    return family == BOOLS ? (bits ? most % 8 != 0 : 0) : bits;
}

static long double make_real(enum family family, enum rule rule, uint64_t bits)
{
    static const long double scales[] = {1, -1, 0.5L, -0.5L, 0x1p-7L, -0x1p-4L, 16, -128};
    long double size = (long double)(bits | (uint64_t)1 << 63) * 0x1p-63L;

    if (family == PAIRS)
        return (long double)(bits % 5) - 2;
    /* Products stay in the range of float16. Sums mix magnitudes, so that their order shows. */
    return size * scales[mix(bits, 1) % (rule == MULTIPLY ? 4 : 8)];
}

struct value make_operand(const struct element *element, const struct operation *operation,
                          uint64_t seed)
{
    unsigned char rounded[MAX_EXTENT];
    struct value value = {0};

    for (int i = 0; i < element->field_count; i++) {
        uint64_t bits = mix(seed, (uint64_t)i);

        if (element->fields[i].format > UNSIGNED)
            value.of[i].real = make_real(element->family, operation->rule, bits);
        else /* a map is associative only if both its numbers wrap alike */
            value.of[i].bits = element->family == MAPS
                                   ? (uint16_t)bits | 1U
                                   : make_integer(element->family, operation->rule, bits);
    }
    element_store(element, &value, rounded);
    return element_load(element, rounded);
}

static void apply_user_op(const void *left, void *right, size_t count, void *context)
{
    const struct operation *operation = context;
    const struct element *element = element_named(operation->serves);

    for (size_t at = 0; at < count * element->extent; at += element->extent) {
        struct value result =
            combine(element, operation->rule, element_load(element, (const char *)left + at),
                    element_load(element, (char *)right + at));

        element_store(element, &result, (char *)right + at);
    }
}

void operations_create(void)
{
    for (size_t i = 0; i < LENGTH_OF(operations); i++)
        if (operations[i].serves)
            MUST(tutti_op_create(apply_user_op, &operations[i], operations[i].rule != COMPOSE,
                                 &operations[i].op));
}

void operations_release(void)
{
    for (size_t i = 0; i < LENGTH_OF(operations); i++)
        if (operations[i].serves)
            MUST(tutti_op_free(operations[i].op));
}

const struct operation *operation_at(size_t index)
{
    return index < LENGTH_OF(operations) ? &operations[index] : NULL;
}

const struct operation *operation_named(const char *name)
{
    for (size_t i = 0; i < LENGTH_OF(operations); i++)
        if (strcmp(operations[i].name, name) == 0)
            return &operations[i];
    give_up("the tests know no op %s", name);
}

bool operation_fits(const struct operation *operation, const struct element *element)
{
    return operation->serves ? strcmp(operation->serves, element->name) == 0
                             : (operation->families & element->family) != 0;
}
