/* A shadow stands in for GPU buffers that an operation cannot work on where they are. The queue
 * packs the input into it, and unpacks the output from it. */
#ifndef TUTTI_ENGINE_STREAM_SHADOW_H
#define TUTTI_ENGINE_STREAM_SHADOW_H

#include "call/call.h"
#include "device/device_stream.h"
#include "device/pinned.h"
#include "device/scratch.h"

enum shadow_place {
    SHADOW_ON_DEVICE,
    SHADOW_IN_POOL, /* pinned, if the pool has room */
    SHADOW_PINNED
};

/* Operations that follow one another on a queue share one, which bounds the memory in flight. */
struct shadow_memory {
    atomic_int references;
    int device; /* or HOST, for pinned memory */
    char *data;
    size_t bytes;
    struct pinned *pinned;
    struct block *block;
};

/* With one reference. NULL, with the error worded, on failure. */
struct shadow_memory *shadow_memory_create(enum shadow_place place, int gpu, size_t bytes);

/* Both take NULL, and call no device function. */
struct shadow_memory *shadow_memory_retain(struct shadow_memory *memory);
void shadow_memory_release(struct shadow_memory *memory);

struct shadow {
    struct call original; /* on the program's buffers */
    bool sides[2];        /* whether it stands in for the input, and for the output */
    int ranks;
    struct scratch *blocks;
};

size_t shadow_bytes(const struct shadow *shadow);

/* Makes `call` the original, with its chosen sides at `offset` of the memory. */
tutti_status shadow_cast(struct shadow *shadow, const struct shadow_memory *memory, size_t offset,
                         struct call *call);

/* `call` is what shadow_cast() made. Unpacking obeys the queue's veto. */
void shadow_pack(const struct shadow *shadow, const struct call *call, struct device_queue *queue);
void shadow_unpack(const struct shadow *shadow, const struct call *call,
                   struct device_queue *queue);
bool shadow_packs(const struct shadow *shadow);
bool shadow_unpacks(const struct shadow *shadow);

/* Makes `call` the original again. */
void shadow_lift(struct shadow *shadow, struct call *call);

#endif
