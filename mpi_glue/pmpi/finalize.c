/* Wrappers of MPI_Finalize. The interposer and the runtime stop in attribute callbacks as that call
 * begins, and these wrappers stop what other nodes may need until it returns. */
#include "fortran.h"
#include "linkage.h"
#include "pmpi_private.h"
#include "tutti_private.h"

#include <pthread.h>

#define SMALL_STACK (32 * KIB)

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
    tutti_private_finalized();
}

int MPI_Finalize(void)
{
    return run_with_enough_stack(finalize_c);
}

#ifdef HAVE_FORTRAN_ENTRIES
static void finalize_fortran(void *result);

FORTRAN_ENTRY(mpi_finalize, MPI_FINALIZE, (MPI_Fint * ierror))
{
    fortran_return(ierror, run_with_enough_stack(finalize_fortran));
}

static void finalize_fortran(void *result)
{
    NEXT_FORTRAN(mpi_finalize)(result);
    tutti_private_finalized();
}
#endif
