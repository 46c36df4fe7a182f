/* Each device's pools of pinned memory and of streams. Unpinning waits for every stream, so they
 * stay until the process exits. Giving something back makes no CUDA call, and accepts NULL. */
#ifndef TUTTI_DEVICE_POOLS_H
#define TUTTI_DEVICE_POOLS_H

#include "base/basics.h"
#include "device/device_stream.h"

/* Pinned memory at a multiple of 128, with any contents. Returns NULL and sets the last error on
 * failure, as the next function does. */
void *pinned_take(int device, size_t bytes);
void pinned_give(int device, void *memory, size_t bytes);

/* A status is never used for anything else, and its flags only rise. So a wait that is still queued
 * for an earlier use stays satisfied. The next command's value is one more than `finished`. */
struct command_status *status_take(int device);
void status_give(int device, struct command_status *status);

/* Makes the queue's later jobs wait until the command with that value has finished. */
void status_await(struct device_queue *queue, const struct command_status *status, uint32_t value);

/* All data between a GPU and host code passes through a fixed number of pinned bounce buffers. Each
 * use has its own, since one kind may be held for as long as it takes another to finish. */
#define BOUNCE_BUFFER_BYTES (256 * KIB)
enum bounce_use { BOUNCE_FOR_STREAMS, BOUNCE_FOR_PROXIES, BOUNCE_FOR_RESULTS, BOUNCE_USES };

/* Pins the bounce buffers, once. */
tutti_status bounce_buffers_open(int device);

/* Takes adjacent buffers for `bytes`, or returns NULL. It makes no CUDA call. */
char *bounce_buffers_take(int device, enum bounce_use use, size_t bytes);
void bounce_buffers_give(int device, const char *buffers, size_t bytes);

struct pooled_stream {
    tutti_stream stream;
    int device, users;
    bool is_shared; /* its kernels may wait for peers, so other such kernels may follow them */
    struct pooled_stream *next;
};

/* Takes a stream that has no jobs, or else `preferred` if that is shared and in use. */
tutti_status stream_take(int device, bool is_shared, struct pooled_stream *preferred,
                         struct pooled_stream **taken);
void stream_give(struct pooled_stream *stream);
int streams_in_use(int device);

#endif
