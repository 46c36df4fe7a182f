#include "base/stack.h"

#include "base/basics.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <ucontext.h>

#define MIN_FREE_STACK (96 * KIB)

struct switched_call {
    char stack[8 * MIN_FREE_STACK];
    void (*function)(void *argument);
    void *argument;
    ucontext_t caller, callee;
};

/* The bounds of the stack that this thread is known to have. A coroutine's lies elsewhere. */
static _Thread_local struct stack_bounds {
    uintptr_t lowest;
    size_t bytes;
} known;

/* makecontext() cannot pass a pointer. */
static _Thread_local struct switched_call *current;

static struct switched_call *_Atomic spare;

static void enter(void)
{
    current->function(current->argument);
}

static void learn_bounds(void)
{
    pthread_attr_t attributes;
    void *lowest = NULL;

    known.bytes = 1;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0)
        return;
    pthread_attr_getstack(&attributes, &lowest, &known.bytes);
    pthread_attr_destroy(&attributes);
    known.lowest = (uintptr_t)lowest;
}

static bool has_room(void)
{
    if (unlikely(known.bytes == 0))
        learn_bounds();

    size_t left = (uintptr_t)__builtin_frame_address(0) - known.lowest;
    return left >= MIN_FREE_STACK && left <= known.bytes;
}

/* Signals are blocked meanwhile, so that the program's handlers never run on the spare stack. */
static void run_switched(struct switched_call *call)
{
    struct stack_bounds own = known;

    getcontext(&call->callee);
    call->callee.uc_stack = (stack_t){.ss_sp = call->stack, .ss_size = sizeof call->stack};
    call->callee.uc_link = &call->caller;
    sigfillset(&call->callee.uc_sigmask);
    makecontext(&call->callee, enter, 0);
    current = call;
    known = (struct stack_bounds){(uintptr_t)call->stack, sizeof call->stack};
    swapcontext(&call->caller, &call->callee);
    known = own;
}

static struct switched_call *take_spare(void)
{
    struct switched_call *call = atomic_exchange(&spare, NULL);

    return call ? call : malloc(sizeof *call);
}

/* Without memory for a spare stack, the function runs on the current one, since this rank must
 * still take part in what its peers do. */
void stack_call(void (*function)(void *argument), void *argument)
{
    struct switched_call *call = likely(has_room()) ? NULL : take_spare();

    if (likely(!call)) {
        function(argument);
        return;
    }
    call->function = function;
    call->argument = argument;
    run_switched(call);
    free(atomic_exchange(&spare, call));
}
