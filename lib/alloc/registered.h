/* The ranges of GPU memory that the program has registered, and that peers may therefore map. */
#ifndef TUTTI_ALLOC_REGISTERED_H
#define TUTTI_ALLOC_REGISTERED_H

#include <stdbool.h>
#include <stddef.h>

/* Whether the bytes lie within one such range. */
bool is_registered(const void *start, size_t bytes);

#endif
