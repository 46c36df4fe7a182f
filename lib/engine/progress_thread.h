/* The progress thread keeps deadlines, drives work that nobody polls, and answers other nodes at
 * any time. It never calls MPI and takes no signals. Once started it stays while MPI or UCX runs,
 * and otherwise ends soon after its last work. */
#ifndef TUTTI_ENGINE_PROGRESS_THREAD_H
#define TUTTI_ENGINE_PROGRESS_THREAD_H

#include "tutti.h"

#include <stdbool.h>

/* Does nothing if it is running. */
tutti_status progress_thread_start(void);

/* Ends the thread whatever work it has, until it is next started. False if it does not end within
 * a second. */
bool progress_thread_stop(void);

/* Costs a system call only if the thread is in a long sleep. */
void progress_thread_wake(void);

/* For work that no thread of the program will drive soon, such as what a stream waits for. */
void progress_thread_poll_now(void);

/* Likewise for a large call, where the thread has a core of its own. */
void progress_thread_take_bulk(void);

/* Tells it that a thread of the program is driving the engine, so that it can keep out of the way.
 */
void progress_note_driver(void);

#endif
