/* A buffer in any kind of memory, between guard bytes, with an image of what it should hold. */
#ifndef TUTTI_TESTS_SCENARIOS_BUFFER_H
#define TUTTI_TESTS_SCENARIOS_BUFFER_H

#include <stdbool.h>
#include <stddef.h>

/* The kinds on a device are in the order of enum test_memory_kind. */
enum memory_kind {
    MEMORY_OF_JOB, /* what --memory says */
    MEMORY_HOST,
    MEMORY_DEVICE,
    MEMORY_POOL,
    MEMORY_VMM,
    MEMORY_MANAGED,
    MEMORY_MIXED, /* each buffer of each rank takes one of the above */
    MEMORY_TUTTI, /* from tutti_malloc(), on the thread's stream */
    MEMORY_KIND_COUNT
};
extern const char *const memory_names[MEMORY_KIND_COUNT];

/* Zeroed, it is no buffer, and every function accepts it. */
struct buffer {
    unsigned char *data;  /* what Tutti gets; not for the test to touch */
    unsigned char *image; /* on the host, and as long */
    size_t bytes, lead;   /* `lead` bytes of guard come before both */
    size_t ignored_from;  /* from here to `bytes` the contents are unspecified */
    enum memory_kind kind;
    bool is_shared;       /* it has pages of its own, which peers can map if there was room */
    bool freed;           /* by buffer_free_early() */
    unsigned char *stash; /* while the contents travel on a stream */
};

/* `data` lies `misalignment` bytes past a multiple of 256. The image starts out as filler. */
struct buffer buffer_create(enum memory_kind kind, size_t bytes, size_t misalignment);

/* An aligned buffer that holds `contents` already. */
struct buffer buffer_of(enum memory_kind kind, const void *contents, size_t bytes);

/* Makes the buffer and its guards equal to the image. */
void buffer_store(const struct buffer *buffer);

/* The same by cudaMemcpy(), so that on a device the contents are wrong until the default stream has
 * got there. */
void buffer_store_late(const struct buffer *buffer);

/* Expects the buffer and its guards to equal the image. */
bool buffer_check(const struct buffer *buffer, const char *role, const char *context);

/* On a device, these show whether a call keeps the order of its stream. The contents arrive only in
 * that order, and what counts in the end is what the stream found there. */
void buffer_withhold(struct buffer *buffer);
void buffer_queue_arrival(const struct buffer *buffer, void *stream);
void buffer_queue_snapshot(const struct buffer *buffer, void *stream);

/* Gives the memory to tutti_free(), though it is still checked afterwards. */
void buffer_free_early(struct buffer *buffer);

void buffer_release(struct buffer *buffer);

#endif
