/* What stream-ordered calls keep in a segment's annex: each seat's log of offers, and the flags of
 * its first communicators. */
#ifndef TUTTI_COLL_GPU_GPU_STREAM_LOG_H
#define TUTTI_COLL_GPU_GPU_STREAM_LOG_H

#include "coll/gpu/gpu.h"
#include "coll/gpu/gpu_stream.h"

enum { LOG_ENTRIES = 2 * GPU_STREAM_CALLS };

/* Written by its seat alone. The store of `key` publishes the rest, which stays until the seat's
 * stage is over, or its channel has failed. */
struct log_entry {
    _Atomic uint64_t key; /* 0 if it is free */
    struct record record;
    uint64_t after;
    uint64_t bytes;
    alignas(16) char offer[];
};

/* Reserves this seat's log and pins the flags, the first time. False if the channel cannot use
 * them. */
bool log_open(const struct channel *channel, int device);

size_t log_entry_bytes(const struct shm *shm);

/* A free entry of this rank for call `number`, or NULL. Peers find it after log_publish(). */
struct log_entry *log_take(const struct channel *channel, uint64_t number);
void log_publish(const struct channel *channel, struct log_entry *entry, uint64_t number);

/* `rank`'s entry for call `number`, or NULL. */
const struct log_entry *log_find(const struct channel *channel, int rank, uint64_t number);

struct stream_flags *log_flags(const struct channel *channel, int rank);

#endif
