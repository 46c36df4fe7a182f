/* The kinds of value that a setting can have, and how each is parsed. */
#ifndef TUTTI_BASE_SETTING_VALUE_H
#define TUTTI_BASE_SETTING_VALUE_H

#include "base/settings.h"

#include <stdint.h>

union setting_value {
    setting_FLAG flag;
    setting_DURATION duration;
    setting_SIZE size;
    setting_NUMBER number;
    setting_SWITCH choice;
    setting_NUMBERS numbers;
    setting_TEXT text;
};

struct setting_kind {
    size_t bytes;     /* of the member of the union that it uses */
    const char *form; /* what to write, for messages */
    /* `text` has no surrounding spaces, and outlives the value. A failure does not set the last
     * error, and leaves nothing to release. */
    tutti_status (*parse)(const char *text, union setting_value *value);
    /* Both are NULL for a value that holds no pointer. */
    bool (*equal)(const union setting_value *a, const union setting_value *b);
    void (*release)(union setting_value *value);
};

extern const struct setting_kind kind_FLAG, kind_DURATION, kind_SIZE, kind_NUMBER, kind_SWITCH,
    kind_NUMBERS, kind_TEXT;

/* Parses a size such as "4096", "64k" or "1.5 MiB". Units count in powers of 1024. */
bool parse_bytes(const char *text, uint64_t *bytes);

/* <ctype.h> and strcasecmp() follow the program's locale, in which I may not be a capital i. */
static inline int ascii_lower(char letter)
{
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

static inline bool ascii_space(char letter)
{
    return letter == ' ' || (letter >= '\t' && letter <= '\r');
}

/* Cuts off trailing spaces, and returns a pointer to the first character that is not a space. */
char *ascii_trim(char *text);

#endif
