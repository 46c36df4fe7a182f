/* The carrier of messages within a node. All of these expect the mail lock. */
#ifndef TUTTI_P2P_FIFO_H
#define TUTTI_P2P_FIFO_H

#include "p2p/p2p.h"
#include "shm/node_rank.h"

enum { INBOX_CELLS = 16, INBOX_CELL_BYTES = 8192 };

/* Senders hold `lock`, a robust one since any of them may die, and publish by `tail`. */
struct inbox_ring {
    alignas(LINE_PAIR) pthread_mutex_t lock;
    _Atomic uint64_t tail;
    alignas(LINE_PAIR) _Atomic uint64_t head;
    alignas(LINE_PAIR) char cells[INBOX_CELLS][INBOX_CELL_BYTES];
};
_Static_assert(sizeof(struct inbox_ring) <= P2P_AREA_BYTES, "the ring must fit its area");

static inline struct inbox_ring *inbox_ring_of(struct desk *desk)
{
    return (struct inbox_ring *)desk->p2p_area;
}

/* A ring that this process empties. */
struct inbox {
    struct inbox_ring *ring;
    struct inbox *next;
};

/* No peer may send to it before. */
tutti_status inbox_open(struct inbox *inbox, struct desk *desk);
void inbox_close(struct inbox *inbox);

void inbox_send(struct flight *flight);
void inbox_fetch(const struct parcel *parcel, struct flight *flight);
void inbox_cancel(struct flight *flight);
bool inbox_progress(void);

/* For bytes that two ranks have agreed on elsewhere. The receiver's flight gets a `token`, which
 * the sender's must have as its `peer_token`. */
void inbox_expect(struct flight *flight);
void inbox_supply(struct flight *flight);

#endif
