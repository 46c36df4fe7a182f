#include "net/stack.h"

#include "base/basics.h"

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <ucontext.h>

#define ENOUGH_BYTES (96 * KIB)

static struct {
    void (*function)(void *argument); /* NULL unless the stack is in use */
    void *argument;
    ucontext_t caller, callee;
    _Alignas(64) char bytes[256 * KIB];
} spare;

/* The part of this thread's stack that has enough below it. A coroutine's stack is outside it. */
static _Thread_local struct {
    bool is_known;
    uintptr_t start, end;
} roomy;

static void find_roomy_part(void)
{
    pthread_attr_t attributes;
    void *start = NULL;
    size_t bytes = 0;

    roomy.is_known = true;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0)
        return;
    pthread_attr_getstack(&attributes, &start, &bytes);
    pthread_attr_destroy(&attributes);
    roomy.start = (uintptr_t)start + ENOUGH_BYTES;
    roomy.end = (uintptr_t)start + bytes;
}

static void enter(void)
{
    spare.function(spare.argument);
}

/* The program's signal handlers must not find themselves on a stack that they do not know. */
static void call_on_spare(void (*function)(void *argument), void *argument)
{
    spare.function = function;
    spare.argument = argument;
    getcontext(&spare.callee);
    spare.callee.uc_stack = (stack_t){.ss_sp = spare.bytes, .ss_size = sizeof spare.bytes};
    spare.callee.uc_link = &spare.caller;
    sigfillset(&spare.callee.uc_sigmask);
    makecontext(&spare.callee, enter, 0);
    swapcontext(&spare.caller, &spare.callee);
    spare.function = NULL;
}

void stack_call(void (*function)(void *argument), void *argument)
{
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);

    if (unlikely(!roomy.is_known))
        find_roomy_part();
    if (likely(here >= roomy.start && here < roomy.end) || spare.function)
        function(argument);
    else
        call_on_spare(function, argument);
}
