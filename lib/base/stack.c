#include "base/stack.h"

#include "base/basics.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <ucontext.h>

#define ENOUGH (128 * KIB)

struct switched_call {
    char stack[8 * ENOUGH];
    tutti_status (*function)(void *context);
    void *context;
    tutti_status status;
    ucontext_t caller, callee;
};

/* The bounds of the stack that this thread is known to have. A coroutine's lies elsewhere. */
static _Thread_local struct bounds {
    uintptr_t lowest;
    size_t bytes;
} known;

/* makecontext() cannot pass a pointer. */
static _Thread_local struct switched_call *current;

static struct switched_call *_Atomic spare;

static void enter(void)
{
    struct switched_call *call = current;

    call->status = call->function(call->context);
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
    return left >= ENOUGH && left <= known.bytes;
}

static void run_switched(struct switched_call *call)
{
    struct bounds own = known;

    getcontext(&call->callee);
    call->callee.uc_stack = (stack_t){.ss_sp = call->stack, .ss_size = sizeof call->stack};
    call->callee.uc_link = &call->caller;
    makecontext(&call->callee, enter, 0);
    current = call;
    known = (struct bounds){(uintptr_t)call->stack, sizeof call->stack};
    swapcontext(&call->caller, &call->callee);
    known = own;
}

tutti_status with_large_stack(tutti_status (*function)(void *context), void *context)
{
    if (likely(has_room()))
        return function(context);

    struct switched_call *call = atomic_exchange(&spare, NULL);
    /* A rank that is out of memory must still take part in what its peers do. */
    if (!call && !(call = malloc(sizeof *call)))
        return function(context);
    call->function = function;
    call->context = context;
    run_switched(call);

    tutti_status status = call->status;
    free(atomic_exchange(&spare, call));
    return status;
}
