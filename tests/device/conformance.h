/* What the parts of the conformance program share. */
#ifndef TUTTI_TESTS_CONFORMANCE_H
#define TUTTI_TESTS_CONFORMANCE_H

#include "base/basics.h"
#include "base/error.h"
#include "data/reduce.h"
#include "device/device_stream.h"
#include "test_memory.h"

/* A failed check is reported and counted. A failed requirement ends the program. */
#define CHECK(condition) check(condition, "%s:%d: %s", __FILE__, __LINE__, #condition)
#define REQUIRE_OK(call) require((call) == TUTTI_OK, #call)
__attribute__((format(printf, 2, 3))) bool check(bool passed, const char *format, ...);
_Noreturn void give_up(const char *what);

static inline void require(bool passed, const char *what)
{
    if (!passed)
        give_up(what);
}

extern bool quick;
extern struct device_queue test_queue; /* on device 0 */
extern unsigned most_blocks;

/* Prepares the device, and makes a stream on it. */
struct device_queue queue_create(int device);
void finish(struct device_queue *queue);

struct launch copy_launch(void *to, const void *from, size_t bytes);
void launch_copy(struct device_queue *queue, void *to, const void *from, size_t bytes);

uint64_t random_bits(void);
size_t random_below(size_t limit);

/* These follow the kinds of device memory. */
enum { PINNED = TEST_MEMORY_KINDS, ALL_KINDS };

/* Memory under test, and what it should hold. A case does on the host, to `model`, what it asks of
 * the device. It then compares them whole, so every byte between the operands is a guard. */
struct buffer {
    int kind;
    size_t bytes;
    char *memory, *model, *seen;
};

/* The contents are random. */
struct buffer buffer_create(int kind, size_t bytes);
void buffer_destroy(struct buffer *buffer);

/* Both take the first `bytes`. */
void buffer_upload(const struct buffer *buffer, size_t bytes);
__attribute__((format(printf, 3, 4))) void buffer_compare(const struct buffer *buffer, size_t bytes,
                                                          const char *format, ...);

void check_reductions(void);
void check_copies(void);
void check_layouts(void);
void check_streams(void);
void check_graphs(void);

#endif
