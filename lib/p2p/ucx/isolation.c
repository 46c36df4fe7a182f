#include "p2p/ucx/isolation.h"

#include "p2p/ucx/library.h"

#include <dlfcn.h>
#include <fenv.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

/* The module for reads across processes lets any process trace this one, and those for GPUs start
 * their drivers as they load. gda needs cuda, and so loads it. */
#define UNWANTED_MODULES "^cma,rocm,ze,gaudi"
#define CUDA_MODULES ",cuda,gda"

enum { SIGNALS = 32 };

static struct {
    sigset_t mask;
    stack_t signal_stack;
    fenv_t floating_point;
    struct sigaction handlers[SIGNALS];
    bool restricts_modules;
} saved;

void isolation_begin(void)
{
    sigset_t all;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved.mask);
    sigaltstack(NULL, &saved.signal_stack);
    feholdexcept(&saved.floating_point);
}

void isolation_end(void)
{
    fesetenv(&saved.floating_point);
    sigaltstack(&saved.signal_stack, NULL);
    pthread_sigmask(SIG_SETMASK, &saved.mask, NULL);
}

/* The monitoring thread would last as long as the process, and only a variable can prevent it. */
void *isolation_dlopen(const char *path)
{
    bool sets_variable = !getenv("UCX_VFS_ENABLE") && setenv("UCX_VFS_ENABLE", "n", 0) == 0;
    struct sigaction after;

    for (int number = 1; number < SIGNALS; number++)
        sigaction(number, NULL, &saved.handlers[number]);
    void *library = dlopen(path, RTLD_NOW);
    for (int number = 1; number < SIGNALS; number++)
        if (sigaction(number, NULL, &after) == 0 &&
            after.sa_handler != saved.handlers[number].sa_handler)
            sigaction(number, &saved.handlers[number], NULL);
    if (sets_variable)
        unsetenv("UCX_VFS_ENABLE");
    return library;
}

/* The driver refuses to count GPUs until cuInit() has been called. */
static bool cuda_is_initialized(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    int (*count_devices)(int *count) = NULL;
    int count = 0;

    if (!driver)
        return false;
    *(void **)&count_devices = dlsym(driver, "cuDeviceGetCount");
    bool initialized = count_devices && count_devices(&count) == 0;
    dlclose(driver);
    return initialized;
}

/* A list of modules that the user has set is left as it is. */
void isolation_restrict_modules(bool wants_cuda)
{
    const char *unwanted =
        wants_cuda || cuda_is_initialized() ? UNWANTED_MODULES : UNWANTED_MODULES CUDA_MODULES;
    char list[16] = "";

    saved.restricts_modules =
        !getenv("UCX_MODULES") &&
        ucx.ucs_global_opts_get_value("MODULES", list, sizeof list) == UCS_OK &&
        strcmp(list, "all") == 0 && ucx.ucs_global_opts_set_value("MODULES", unwanted) == UCS_OK;
}

void isolation_restore_modules(void)
{
    if (saved.restricts_modules)
        ucx.ucs_global_opts_set_value("MODULES", "all");
}
