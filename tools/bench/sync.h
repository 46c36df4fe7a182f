/* A barrier that is neither Tutti's nor MPI's, so that it warms the code and cache lines of
 * neither. */
#ifndef TUTTI_BENCH_SYNC_H
#define TUTTI_BENCH_SYNC_H

void sync_create(void);
void sync_destroy(void);

/* Collective. Compares the hosts' clocks, which drift, so that they can start at one instant. */
void sync_align(void);

/* Waits for all ranks after a call, and lets MPI deliver what the call left queued. */
void sync_settle(void);

/* Releases a host's ranks at one instant before a call, and this rank `delay` seconds later. */
void sync_start(double delay);

#endif
