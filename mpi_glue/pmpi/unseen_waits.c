#include "unseen_waits.h"

#include "request.h"
#include "watch/record.h"

#include <dlfcn.h>

static int note_poll(void)
{
    struct thread_record *thread = any_request_is_active() ? own_record : NULL;

    if (thread && !thread->outer && GET(thread->state) & STATE_RETURNED)
        record_failed_test(thread, CALL_UNSEEN, 0);
    return 0;
}

#if defined(MPICH_NUMVERSION) && MPICH_NUMVERSION >= 40000000 && !defined(MPI_ABI_VERSION)
static int on_poll(void *context, MPI_Status *status)
{
    (void)context, (void)status;
    note_poll();
    return MPI_SUCCESS;
}

static int on_wait(int count, void **contexts, double timeout, MPI_Status *status)
{
    (void)count, (void)timeout;
    return on_poll(contexts, status);
}

int watched_grequest_start(MPI_Grequest_query_function *query, MPI_Grequest_free_function *release,
                           MPI_Grequest_cancel_function *cancel, void *context,
                           MPI_Request *request)
{
    return PMPIX_Grequest_start(query, release, cancel, on_poll, on_wait, context, request);
}
#else
/* Open MPI calls a callback of low priority in one of eight rounds of its progress engine. */
static void register_callback(void)
{
    int (*add)(int (*callback)(void)) = dlsym(RTLD_NEXT, "opal_progress_register_lp");

    dlerror();
    if (add && GET(watch_flags.on))
        add(note_poll);
}

int watched_grequest_start(MPI_Grequest_query_function *query, MPI_Grequest_free_function *release,
                           MPI_Grequest_cancel_function *cancel, void *context,
                           MPI_Request *request)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, register_callback);
    return PMPI_Grequest_start(query, release, cancel, context, request);
}
#endif
