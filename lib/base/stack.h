/* Switches to a larger stack where a thread's own is too small. Every call of Tutti must work on a
 * stack of 16 KiB, but hwloc, UCX and CUDA need more. UCX takes some 30 KiB to connect or to choose
 * a protocol, and any call into it may do either. */
#ifndef TUTTI_BASE_STACK_H
#define TUTTI_BASE_STACK_H

/* Calls `function` on this thread: on its own stack if that has room, and else on a spare one. */
void stack_call(void (*function)(void *argument), void *argument);

#endif
