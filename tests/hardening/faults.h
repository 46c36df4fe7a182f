/* Fails Tutti's own allocations and system calls, and counts what it holds. The linker sends the
 * calls of a test build of the libraries here, so MPI, UCX and the tests are left alone. */
#ifndef TUTTI_TESTS_HARDENING_FAULTS_H
#define TUTTI_TESTS_HARDENING_FAULTS_H

#include <stdbool.h>
#include <stddef.h>

enum outage {
    LASTING, /* every later call fails too */
    BRIEF,
    OUTAGES
};

/* Starts a sweep, in which each call fails in one attempt. From now on resources are counted. */
void faults_start_sweep(void);

/* Starts an attempt. It fails the first call that no attempt of this sweep has failed. A call is
 * known by its place in the code, and by how often the attempt has come there. */
void faults_arm(enum outage outage);

/* Ends the attempt. Describes the call that it failed; NULL means that the sweep is over. */
const char *faults_disarm(void);

/* Whether Tutti comes to hold no more than `allowed` blocks, files and mappings, once its caches
 * are empty. If not, it lists them on stderr. */
bool faults_nothing_leaks(int allowed);

/* How often this thread has looked at an operation in the engine. */
size_t advances_on_this_thread(void);

#endif
