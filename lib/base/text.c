#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { RANGE_LIMIT = 16 };

struct text text_in(char *buffer, size_t capacity)
{
    buffer[0] = '\0';
    return (struct text){.start = buffer, .capacity = capacity};
}

void text_add(struct text *text, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    int length =
        vsnprintf(text->start + text->used, text->capacity - text->used, format, arguments);
    va_end(arguments);
    text->used += length > 0 ? (size_t)length : 0;
    if (text->used >= text->capacity) {
        text->used = text->capacity - 1;
        memcpy(text->start + text->capacity - sizeof "...", "...", sizeof "...");
    }
}

void text_end_with(struct text *text, const char *ending)
{
    size_t room = text->capacity - 1 - strlen(ending);

    if (text->used > room) {
        text->used = room - strlen("...");
        text_add(text, "...");
    }
    text_add(text, "%s", ending);
}

void text_add_ranks(struct text *text, const int *ranks, int count)
{
    text_add(text, count == 1 ? "rank " : "ranks ");
    for (int first = 0, ranges = 0; first < count; ranges++) {
        int last = first;

        if (ranges == RANGE_LIMIT) {
            text_add(text, " and %d more", count - first);
            return;
        }
        while (last + 1 < count && ranks[last + 1] == ranks[last] + 1)
            last++;
        text_add(text, "%s%d", first > 0 ? ", " : "", ranks[first]);
        if (last > first)
            text_add(text, "-%d", ranks[last]);
        first = last + 1;
    }
}
