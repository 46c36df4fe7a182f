/* Tells whether a process has a thread that might still call MPI, though it has not so far. */
#ifndef TUTTI_WATCH_THREADS_H
#define TUTTI_WATCH_THREADS_H

#include <stdbool.h>

/* Threads that appear between these two calls are MPI's or Tutti's, and never call MPI. */
void threads_note_before_init(void);
void threads_note_after_init(void);

/* Whether any of the program's threads, other than the `count` in `waiting`, can go on by itself.
 * One that has slept on a lock, a condition or a join since the last call, with no time limit,
 * cannot. */
bool threads_can_go_on(const int *waiting, int count);

#endif
