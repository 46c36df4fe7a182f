#include "engine/teardown.h"

#include "engine/engine.h"
#include "engine/progress_thread.h"
#include "p2p/net.h"
#include "tutti_private.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static _Atomic pid_t owner; /* a forked child has the handlers, but none of the threads */
static atomic_bool has_exit_handler, keeps_network;

/* While MPI runs, a later exit handler or a destructor may still make calls. */
static bool stop_thread(void)
{
    return getpid() == atomic_load(&owner) && !engine_has_launcher() && progress_thread_stop();
}

static bool is_held_by_ucx(struct unexpected_message *unexpected, const void *context)
{
    (void)context;
    return unexpected->descriptor != NULL;
}

static void on_process_exit(void)
{
    atomic_store(&has_exit_handler, false);
    /* exit() may have been called under the lock, from a signal handler. */
    if (stop_thread() && p2p_try_lock()) {
        net_stop();
        p2p_unlock();
    }
}

void teardown_at_exit(void)
{
    atomic_store(&owner, getpid());
    if (!atomic_exchange(&has_exit_handler, true))
        atexit(on_process_exit);
}

void teardown_keep_network(void)
{
    atomic_store(&keeps_network, true);
}

void tutti_private_finalized(void)
{
    if (atomic_load(&keeps_network) || !stop_thread())
        return;
    p2p_sweep(is_held_by_ucx, NULL);
    p2p_lock();
    net_stop();
    p2p_unlock();
    /* The communicators of tutti_comm_init_all() do not depend on MPI. */
    if (atomic_load(&engine_load) > 0)
        progress_thread_start();
}

static void on_thread_exit(void *value)
{
    (void)value;
    tutti_private_finalized();
}

/* An exit handler that is installed now runs before those of every library that UCX has loaded. */
static void install_handlers(void)
{
    static pthread_key_t key;

    atomic_store(&owner, getpid());
    atexit(on_process_exit);
    if (pthread_key_create(&key, on_thread_exit) == 0)
        pthread_setspecific(key, &key);
}

void teardown_after_finalize(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (net_is_up())
        pthread_once(&once, install_handlers);
    else
        tutti_private_finalized();
}
