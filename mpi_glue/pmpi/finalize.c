/* Wrappers of MPI_Finalize. The interposer and the runtime stop in attribute callbacks as that call
 * begins, and these wrappers stop what other nodes may need until it returns. */
#include "finalize.h"

#include "fortran.h"
#include "interposer.h"
#include "linkage.h"
#include "tutti_private.h"
#include "watch/monitor.h"
#include "watch/record.h"

#include <pthread.h>

#define SMALL_STACK (32 * KIB)

/* Where the program called a wrapper, or NULL if it has gone straight to MPI. */
static const void *site;

void finalize_begin(void)
{
    struct thread_record *thread = watch_own_record();

    if (!site || !thread)
        return;
    /* No scope lies above this address, so every later call counts as part of this one. */
    fast_record = NULL;
    thread->outer = (const struct watch_scope *)UINTPTR_MAX;
    record_begin(thread, CALL_FINALIZE, site);
}

void finalize_end_callbacks(void)
{
    if (!site)
        monitor_stop();
}

static void after_finalize(void)
{
    monitor_stop();
    if (!interposer.running) /* a session may outlive MPI_Finalize */
        monitor_release();
    tutti_private_finalized();
}

static bool thread_has_small_stack(void)
{
    pthread_attr_t attributes;
    size_t bytes = 0;

    if (pthread_getattr_np(pthread_self(), &attributes) != 0)
        return false;
    pthread_attr_getstacksize(&attributes, &bytes);
    pthread_attr_destroy(&attributes);
    return bytes <= SMALL_STACK;
}

/* MPI's own finalize nearly fills a thread's stack of 16 KiB, from which Tutti's thread-local
 * variables are taken too. All other threads stay on their stack, since the program's attribute
 * callbacks run in this call, and signals are blocked on the spare stack. */
static int run_with_enough_stack(void (*finalize)(void *result))
{
    int result = MPI_SUCCESS;

    if (thread_has_small_stack())
        tutti_private_stack_call(finalize, &result);
    else
        finalize(&result);
    return result;
}

static void finalize_c(void *result)
{
    *(int *)result = NEXT(MPI_Finalize)();
    after_finalize();
}

int MPI_Finalize(void)
{
    site = CALL_SITE;
    return run_with_enough_stack(finalize_c);
}

#ifdef HAVE_FORTRAN_ENTRIES
static void finalize_fortran(void *result);

FORTRAN_ENTRY(mpi_finalize, MPI_FINALIZE, (MPI_Fint * ierror))
{
    site = CALL_SITE;
    fortran_return(ierror, run_with_enough_stack(finalize_fortran));
}

static void finalize_fortran(void *result)
{
    NEXT_FORTRAN(mpi_finalize)(result);
    after_finalize();
}
#endif
