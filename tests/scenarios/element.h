/* The tests' own account of the types. It shares no code with the library's. */
#ifndef TUTTI_TESTS_SCENARIOS_ELEMENT_H
#define TUTTI_TESTS_SCENARIOS_ELEMENT_H

#include <stdint.h>
#include <tutti.h>

enum family {
    INTEGERS = 1 << 0,
    REALS = 1 << 1,
    COMPLEXES = 1 << 2,
    BYTES = 1 << 3,
    BOOLS = 1 << 4,
    PAIRS = 1 << 5,
    MATRICES = 1 << 6, /* 2 x 2, of uint32 */
    MAPS = 1 << 7      /* x -> a x + b: a uint16, a gap, and a uint64 */
};

enum format { SIGNED, UNSIGNED, E4M3, E5M2, HALF, BRAIN, SINGLE, DOUBLE, EXTENDED };

enum { MAX_FIELDS = 4, MAX_EXTENT = 32 };

struct element {
    const char *name;
    tutti_type type;
    enum family family;
    size_t extent;
    int field_count;
    struct field {
        enum format format;
        size_t offset, bytes;
    } fields[MAX_FIELDS];
};

/* An integer field uses `bits`, extended by its sign, and any other `real`. */
struct value {
    struct number {
        uint64_t bits;
        long double real;
    } of[MAX_FIELDS];
};

/* Makes the derived types, once, before any other call. */
void elements_create(void);
void elements_release(void);

/* NULL past the last. */
const struct element *element_at(size_t index);
const struct element *element_named(const char *name);

bool element_has_gaps(const struct element *element);

/* Both take any alignment. Storing rounds to the field's format, and leaves gaps alone. */
struct value element_load(const struct element *element, const void *from);
void element_store(const struct element *element, const struct value *value, void *to);

/* Cuts an integer to the field's width. */
uint64_t field_wrap(const struct field *field, uint64_t bits);

#endif
