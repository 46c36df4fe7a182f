/* Copies of a call's data. Short ones avoid the cost of a call, and long ones the slow cases of
 * memcpy. */
#ifndef TUTTI_DATA_COPY_H
#define TUTTI_DATA_COPY_H

#include "base/basics.h"
#include "data/type.h"

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* The base may be NULL, as it is for a type whose offsets are absolute addresses. */
static inline char *address_at(const void *base, ptrdiff_t offset)
{
    return (char *)((uintptr_t)base + (uintptr_t)offset);
}

/* The type may be NULL, for plain bytes. */
static inline char *start_of_data(const void *base, const struct type *type)
{
    return address_at(base, type ? type->data_start : 0);
}

/* Copies from `piece` to twice as many bytes, in two moves of a constant size. */
ALWAYS_INLINE void copy_both_ends(char *to, const char *from, size_t bytes, size_t piece)
{
    memcpy(to, from, piece);
    memcpy(to + bytes - piece, from + bytes - piece, piece);
}

/* As memcpy, for 1 to 15 bytes. */
ALWAYS_INLINE void copy_tiny(char *to, const char *from, size_t bytes)
{
    if (bytes >= 8)
        copy_both_ends(to, from, bytes, 8);
    else if (bytes >= 4)
        copy_both_ends(to, from, bytes, 4);
    else if (bytes >= 2)
        copy_both_ends(to, from, bytes, 2);
    else
        *to = *from;
}

/* These are as memcpy. The second uses the first where that is faster. */
void copy_with_vectors(void *to, const void *from, size_t bytes);
void copy_long(void *to, const void *from, size_t bytes);

/* As memcpy. */
ALWAYS_INLINE void copy_data(void *to, const void *from, size_t bytes)
{
    if (bytes <= 2 * KIB)
        memcpy(to, from, bytes);
    else
        copy_long(to, from, bytes);
}

/* As memcpy, for at least one byte. */
ALWAYS_INLINE void copy_short(char *to, const char *from, size_t bytes)
{
    if (bytes < 16)
        copy_tiny(to, from, bytes);
    else if (bytes <= 32)
        copy_both_ends(to, from, bytes, 16);
    else if (bytes <= 64)
        copy_both_ends(to, from, bytes, 32);
    else
        copy_data(to, from, bytes);
}

#endif
