/* Builds a message in a fixed buffer. What does not fit is cut, and "..." shows it. */
#ifndef TUTTI_BASE_TEXT_H
#define TUTTI_BASE_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

static inline bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* Returns the ending of a noun that follows `count`. */
static inline const char *plural(int count)
{
    return count == 1 ? "" : "s";
}

struct text {
    char *start;
    size_t used, capacity;
};

struct text text_in(char *buffer, size_t capacity);
__attribute__((format(printf, 2, 3))) void text_add(struct text *text, const char *format, ...);

/* Adds an ending that is shorter than the buffer. What comes before it is cut if need be. */
void text_end_with(struct text *text, const char *ending);

/* Adds "rank 3" or "ranks 3, 5-7". The ranks must be in ascending order. */
void text_add_ranks(struct text *text, const int *ranks, int count);

#endif
