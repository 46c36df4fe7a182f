/* Resolves symbols among the process's other libraries: MPI itself, and other PMPI tools. */
#ifndef TUTTI_PMPI_LINKAGE_H
#define TUTTI_PMPI_LINKAGE_H

#include "base/basics.h"

#include <stdatomic.h>
#include <stdbool.h>

/* The definition that the program would call without Tutti: a later tool's, or MPI's. It is looked
 * up on first use, so that a program that never starts MPI pays nothing. */
#define NEXT(function)                                                                             \
    (__extension__({                                                                               \
        static void *_Atomic cached;                                                               \
        void *found = atomic_load_explicit(&cached, memory_order_relaxed);                         \
        (__typeof__(&function))(likely(found) ? found : linkage_next(#function, &cached));         \
    }))

__attribute__((cold)) void *linkage_next(const char *name, void *_Atomic *cached);

/* Whether the program's calls of `name` go to another tool, which may never pass them to Tutti. */
bool linkage_is_preempted(const char *name);

/* Ends a program that was built on another MPI, with one message. Their handles differ even in
 * size, so no wrapper could safely look at its arguments. */
void linkage_refuse_other_mpi(void);

#endif
