/* UCX takes some 30 KiB of stack to connect, or to choose a protocol, and any call into it may do
 * either. A thread that has too little left makes the call on a stack of Tutti's. */
#ifndef TUTTI_NET_STACK_H
#define TUTTI_NET_STACK_H

/* It expects the mail lock, which guards that stack. */
void stack_call(void (*function)(void *argument), void *argument);

#endif
