/* Reference-counted handles for derived types and user ops. Their memory goes back to a pool and
 * never to the system, so a freed handle is recognized as freed until a later one reuses it. */
#ifndef TUTTI_DATA_HANDLE_H
#define TUTTI_DATA_HANDLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Handles below the limit are never pointers. */
enum { HANDLE_LIMIT = 4096 };

enum handle_kind { HANDLE_TYPE, HANDLE_OP, HANDLE_KINDS };
enum { HANDLE_TAG = 0x74757400 };

/* The first member of its object. It has no _Atomic member, as CUDA C++ includes this header. */
struct handle {
    uint32_t tag; /* HANDLE_TAG plus the kind, while there are references */
    bool freed;   /* the program has given up its own reference */
    size_t references;
    struct handle *next; /* in the pool */
};

static inline bool handle_is(const void *object, enum handle_kind kind)
{
    uintptr_t number = (uintptr_t)object;

    return number >= HANDLE_LIMIT && number % sizeof(void *) == 0 &&
           ((const struct handle *)object)->tag == (uint32_t)HANDLE_TAG + kind;
}

/* Returns an object with one reference, or NULL if there is no memory. All objects of a kind have
 * the same size. */
void *handle_create(enum handle_kind kind, size_t bytes);

void handle_retain(struct handle *handle);

/* Whether that was the last reference. If so, the caller ends with handle_destroy(). */
bool handle_release(struct handle *handle);
void handle_destroy(struct handle *handle);

/* Notes that the program gives up its reference; false if it did so before. */
bool handle_disown(struct handle *handle);

#endif
