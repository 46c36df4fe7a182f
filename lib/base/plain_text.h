/* Keeps the names that programs choose from acting on a terminal, or breaking a message's lines. */
#ifndef TUTTI_BASE_PLAIN_TEXT_H
#define TUTTI_BASE_PLAIN_TEXT_H

#include <stdbool.h>
#include <stdint.h>

/* Returns the length of the well-formed UTF-8 character at `text`, or 0. */
static inline int character_length(const unsigned char *text)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    int length = *text < 0x80 ? 1 : __builtin_clz(~((unsigned)*text << 24));
    uint32_t code = *text & 0x7fU >> length;

    if (*text < 0x80)
        return 1;
    if (length < 2 || length > 4)
        return 0;
    for (int i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    return code >= least[length] && code <= 0x10ffff && code >> 11 != 0xd800 >> 11 ? length : 0;
}

/* `text` starts with a well-formed character. */
static inline bool is_control_character(const unsigned char *text)
{
    return *text < ' ' || *text == 0x7f || (*text == 0xc2 && text[1] < 0xa0);
}

/* Replaces control characters, and bytes that are not UTF-8, by '?'. */
static inline char *make_plain(char *string)
{
    for (unsigned char *text = (unsigned char *)string; *text;) {
        int length = character_length(text);

        if (length == 0 || is_control_character(text))
            *text++ = '?';
        else
            text += length;
    }
    return string;
}

#endif
