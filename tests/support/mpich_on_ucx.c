/* `launch` preloads this under an MPICH that has only UCX. Tutti looks UCX's calls up in UCX
 * itself, so only MPICH's come here. */
#include <dlfcn.h>
#include <sched.h>
#include <stdlib.h>

#define IN_UCX(function)                                                                           \
    ((__typeof__(&function))dlsym(dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD), #function))

unsigned ucp_worker_progress(void *worker);
signed char ucp_config_read(const char *prefix, const char *file, void **config);
signed char ucp_config_modify(void *config, const char *name, const char *value);

/* MPICH 4.0 never gives up its core while it waits, so ranks that share one would each spin for a
 * whole time slice. */
unsigned ucp_worker_progress(void *worker)
{
    static __typeof__(&ucp_worker_progress) _Atomic next;

    if (!next)
        next = IN_UCX(ucp_worker_progress);

    unsigned events = next(worker);
    if (events == 0)
        sched_yield();
    return events;
}

/* On one host MPICH gets shared memory outside /dev/shm, and UCX_TLS is left to Tutti. */
signed char ucp_config_read(const char *prefix, const char *file, void **config)
{
    signed char status = IN_UCX(ucp_config_read)(prefix, file, config);

    if (status == 0 && !getenv("LAUNCH_HOSTS"))
        status = IN_UCX(ucp_config_modify)(*config, "TLS", "sysv,self");
    return status;
}
