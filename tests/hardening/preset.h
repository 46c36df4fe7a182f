/* Sets the runtime's internal counters to large values. */
#ifndef TUTTI_TESTS_HARDENING_PRESET_H
#define TUTTI_TESTS_HARDENING_PRESET_H

#include <stdint.h>
#include <tutti.h>

/* `comm` must be an idle communicator of all ranks that has sent a message. Its calls, rounds and
 * messages, and the elements of the receive FIFO, are numbered on from `start`. The links' counts
 * of bytes rise by `link_step`. */
void preset_counters(tutti_comm *comm, uint64_t start, uint64_t link_step);

/* The values of the flags that streams wait on go on from `start`. */
void preset_statuses(int device, uint32_t start);

uint64_t calls_made(const tutti_comm *comm);

#endif
