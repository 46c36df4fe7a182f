/* Every call must run on a thread's stack of 16 KiB, but hwloc, UCX and CUDA need more. */
#ifndef TUTTI_BASE_STACK_H
#define TUTTI_BASE_STACK_H

#include "tutti.h"

/* Calls `function` on this thread: on its own stack if that has room, and else on a temporary one.
 */
tutti_status with_large_stack(tutti_status (*function)(void *context), void *context);

#endif
