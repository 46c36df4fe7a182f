/* The transport within a node: a receive FIFO for each rank, in shared memory. Its functions expect
 * the p2p lock to be held. */
#ifndef TUTTI_P2P_FIFO_H
#define TUTTI_P2P_FIFO_H

#include "p2p/p2p.h"
#include "shm/node_rank.h"

enum { FIFO_CELLS = 16, FIFO_CELL_BYTES = 8192 };

/* Senders hold `lock`, which is robust since any of them may die. The release store of `tail`
 * publishes an element. */
struct fifo_ring {
    alignas(LINE_PAIR) pthread_mutex_t lock;
    _Atomic uint64_t tail;
    alignas(LINE_PAIR) _Atomic uint64_t head;
    alignas(LINE_PAIR) char cells[FIFO_CELLS][FIFO_CELL_BYTES];
};
_Static_assert(sizeof(struct fifo_ring) <= P2P_AREA_BYTES, "the ring must fit its area");

static inline struct fifo_ring *fifo_ring_of(struct control_block *control)
{
    return (struct fifo_ring *)control->p2p_area;
}

/* A receive FIFO that this process drains. */
struct fifo {
    struct fifo_ring *ring;
    struct fifo *next;
};

/* No peer may send to the FIFO before it is open. */
tutti_status fifo_open(struct fifo *fifo, struct control_block *control);
void fifo_close(struct fifo *fifo);

void fifo_send(struct fragment *fragment);
void fifo_fetch(const struct unexpected_message *unexpected, struct fragment *fragment);
void fifo_cancel(struct fragment *fragment);
bool fifo_progress(void);

/* These move bytes that two ranks have agreed on elsewhere. The receiver's fragment gets a `token`,
 * which the sender's must have as its `peer_token`. */
void fifo_expect(struct fragment *fragment);
void fifo_supply(struct fragment *fragment);

#endif
