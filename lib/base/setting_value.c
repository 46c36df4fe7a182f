#include "base/setting_value.h"

#include "base/basics.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define SECOND UINT64_C(1000000000) /* durations are parsed in nanoseconds, so 1s equals 1000ms */

enum { LARGEST_LISTED_NUMBER = 65535 };

struct unit {
    const char *spellings; /* NULL ends a table */
    uint64_t scale;
};

/* Whether `text` is one of `spellings`, which are in lower case and separated by bars. */
static bool spelt_as(const char *text, const char *spellings)
{
    for (;;) {
        size_t length = strcspn(spellings, "|"), same = 0;

        while (same < length && ascii_lower(text[same]) == spellings[same])
            same++;
        if (same == length && text[same] == '\0')
            return true;
        if (spellings[length] == '\0')
            return false;
        spellings += length + 1;
    }
}

static const char *skip_spaces(const char *text)
{
    while (ascii_space(*text))
        text++;
    return text;
}

char *ascii_trim(char *text)
{
    size_t length = strlen(text);

    while (length > 0 && ascii_space(text[length - 1]))
        text[--length] = '\0';
    return text + (skip_spaces(text) - text);
}

/* Appends the digits at `*text` to `*value`, and steps over them. Returns false on overflow. */
static bool take_digits(const char **text, uint64_t *value)
{
    for (; **text >= '0' && **text <= '9'; ++*text)
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, **text - '0', value))
            return false;
    return true;
}

static bool take_number(const char **text, int least, int most, int *number)
{
    const char *start = *text;
    uint64_t value = 0;

    if (!take_digits(text, &value) || *text == start || value < (uint64_t)least ||
        value > (uint64_t)most)
        return false;
    *number = (int)value;
    return true;
}

/* Parses a decimal number and a unit, and rounds down to a whole amount. No digits give 0. */
static bool parse_quantity(const char *text, const struct unit *units, uint64_t *amount)
{
    uint64_t digits = 0;
    ptrdiff_t decimals = 0;

    if (!take_digits(&text, &digits))
        return false;
    if (*text == '.') {
        const char *fraction = ++text;

        if (!take_digits(&text, &digits))
            return false;
        decimals = text - fraction;
    }
    while (units->spellings && !spelt_as(skip_spaces(text), units->spellings))
        units++;

    unsigned __int128 product = (unsigned __int128)digits * units->scale;

    for (; decimals > 0; decimals--)
        product /= 10;
    *amount = (uint64_t)product;
    return units->spellings && product <= UINT64_MAX;
}

static tutti_status valid_if(bool condition)
{
    return condition ? TUTTI_OK : TUTTI_ERR_INVALID;
}

static tutti_status parse_flag(const char *text, union setting_value *value)
{
    value->flag = spelt_as(text, "1|y|yes|on|true");
    return valid_if(value->flag || spelt_as(text, "0|n|no|off|false"));
}

static tutti_status parse_duration(const char *text, union setting_value *value)
{
    static const struct unit units[] = {
        {"us", SECOND / 1000000}, {"ms", SECOND / 1000}, {"|s|sec", SECOND},
        {"m|min", 60 * SECOND},   {"h", 3600 * SECOND},  {NULL, 0},
    };
    uint64_t nanoseconds;

    if (spelt_as(text, "none|never|off|inf|infinity")) {
        value->duration = INFINITY;
        return TUTTI_OK;
    }
    /* Zero is refused, since some would mean "at once" by it and others "never". */
    if (!parse_quantity(text, units, &nanoseconds) || nanoseconds == 0)
        return TUTTI_ERR_INVALID;
    value->duration = (double)nanoseconds / (double)SECOND;
    return TUTTI_OK;
}

bool parse_bytes(const char *text, uint64_t *bytes)
{
    static const struct unit units[] = {
        {"|b", 1}, {"k|kb|kib", KIB}, {"m|mb|mib", MIB}, {"g|gb|gib", KIB * MIB}, {NULL, 0},
    };

    return parse_quantity(text, units, bytes);
}

static tutti_status parse_size(const char *text, union setting_value *value)
{
    uint64_t bytes = 0;
    bool valid = spelt_as(text, "auto") ||
                 (parse_bytes(text, &bytes) && bytes >= 4 * KIB && bytes <= KIB * MIB);

    value->size = bytes;
    return valid_if(valid);
}

static tutti_status parse_number(const char *text, union setting_value *value)
{
    value->number = 0;
    return valid_if(spelt_as(text, "auto") ||
                    (take_number(&text, 2, INT_MAX, &value->number) && *text == '\0'));
}

static tutti_status parse_switch(const char *text, union setting_value *value)
{
    union setting_value on;

    if (spelt_as(text, "auto")) {
        value->choice = SWITCH_AUTO;
        return TUTTI_OK;
    }

    tutti_status status = parse_flag(text, &on);

    value->choice = on.flag ? SWITCH_ON : SWITCH_OFF;
    return status;
}

static tutti_status parse_numbers(const char *text, union setting_value *value)
{
    value->numbers = (struct setting_numbers){0, NULL};
    if (*text == '\0')
        return TUTTI_OK;

    /* Each number but the last takes a digit and a comma at least. */
    int *values = malloc((strlen(text) / 2 + 1) * sizeof *values);

    if (!values)
        return TUTTI_ERR_NO_MEMORY;
    for (int count = 0; take_number(&text, 0, LARGEST_LISTED_NUMBER, &values[count]); count++) {
        text = skip_spaces(text);
        if (*text == '\0') {
            value->numbers = (struct setting_numbers){count + 1, values};
            return TUTTI_OK;
        }
        if (*text != ',')
            break;
        text = skip_spaces(text + 1);
    }
    free(values);
    return TUTTI_ERR_INVALID;
}

static bool equal_numbers(const union setting_value *a, const union setting_value *b)
{
    return a->numbers.count == b->numbers.count &&
           memcmp(a->numbers.values, b->numbers.values, a->numbers.count * sizeof(int)) == 0;
}

static void release_numbers(union setting_value *value)
{
    free(value->numbers.values);
}

static tutti_status parse_text(const char *text, union setting_value *value)
{
    value->text = text;
    return TUTTI_OK;
}

static bool equal_text(const union setting_value *a, const union setting_value *b)
{
    return strcmp(a->text, b->text) == 0;
}

#define KIND(name, ...)                                                                            \
    const struct setting_kind kind_##name = {.bytes = sizeof(setting_##name), __VA_ARGS__}

KIND(FLAG, .form = "1 or 0 (also yes or no, on or off, true or false)", .parse = parse_flag);
KIND(DURATION, .form = "a time above zero, such as 30, 1.5s, 500ms or 10m, or none",
     .parse = parse_duration);
KIND(SIZE, .form = "a size from 4K to 1G, such as 65536, 64K or 1.5M, or auto",
     .parse = parse_size);
KIND(NUMBER, .form = "a whole number from 2 up, or auto", .parse = parse_number);
KIND(SWITCH, .form = "auto, 1 or 0 (also yes or no, on or off, true or false)",
     .parse = parse_switch);
KIND(NUMBERS, .form = "numbers from 0 to 65535 with commas between them, such as 0,0,1,1",
     .parse = parse_numbers, .equal = equal_numbers, .release = release_numbers);
KIND(TEXT, .form = "any text", .parse = parse_text, .equal = equal_text);
