/* A ring of messages in shared memory for one edge of a topology. It has one writer and one reader,
 * so it needs no lock, and a message of up to LINE_PAYLOAD bytes moves one cache line. */
#ifndef TUTTI_SHM_EDGE_RING_H
#define TUTTI_SHM_EDGE_RING_H

#include "shm/shm.h"

enum { RING_CELLS = 4, RING_PAYLOAD = 16384 };

enum ring_message {
    RING_DATA,    /* the block's next piece */
    RING_ADDRESS, /* the block's address, from which the reader copies it */
    RING_TRANSFER /* the block follows as a transfer */
};

/* A flag holds the size of the whole block, the kind of message, and the lap of the ring. */
enum { RING_BYTES_SHIFT = 4, RING_KIND_SHIFT = 2, RING_KIND_MASK = 3, RING_LAP_MASK = 3 };

/* Written by the sender alone. The release store of `flag` publishes the other fields. A longer
 * message stays out of the flag's line, which the reader would take back while it is written. */
struct ring_cell {
    alignas(LINE_PAIR) _Atomic uint64_t flag;
    uint64_t signature;
    char short_payload[LINE_PAYLOAD];
    char payload[RING_PAYLOAD];
};

struct edge_ring {
    /* Written by the receiver alone. The release store of `consumed` publishes `declined`. */
    alignas(LINE_PAIR) _Atomic uint64_t consumed; /* how many messages it has read */
    bool declined; /* it has not copied from the last address, and expects a transfer */
    struct ring_cell cells[RING_CELLS];
};

/* The message that tells the reader of the ring publishes these stores. */
static inline void edge_ring_clear(struct edge_ring *ring)
{
    atomic_store_explicit(&ring->consumed, 0, memory_order_relaxed);
    for (int cell = 0; cell < RING_CELLS; cell++)
        atomic_store_explicit(&ring->cells[cell].flag, 0, memory_order_relaxed);
}

/* Messages are numbered from 0. */
static inline struct ring_cell *ring_cell(struct edge_ring *ring, uint64_t number)
{
    return &ring->cells[number % RING_CELLS];
}

static inline char *ring_payload(struct ring_cell *cell, size_t bytes)
{
    return bytes <= LINE_PAYLOAD ? cell->short_payload : cell->payload;
}

static inline uint64_t ring_flag(uint64_t number, enum ring_message kind, size_t block_bytes)
{
    return (uint64_t)block_bytes << RING_BYTES_SHIFT | (uint64_t)kind << RING_KIND_SHIFT |
           ((number / RING_CELLS + 1) & RING_LAP_MASK);
}

/* Whether `flag` is that of message `number`, and not of the one that had its cell before. */
static inline bool ring_flag_is_of(uint64_t flag, uint64_t number)
{
    return (flag & RING_LAP_MASK) == ring_flag(number, RING_DATA, 0);
}

#endif
