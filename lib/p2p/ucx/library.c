#include "p2p/ucx/library.h"

#include "base/error.h"
#include "p2p/ucx/descriptors.h"
#include "p2p/ucx/isolation.h"

#include <dlfcn.h>
#include <string.h>

#define LIBRARY_NAME "libucp.so.0"

struct ucx_library ucx;

static void *open_library(void)
{
    void *library = dlopen(LIBRARY_NAME, RTLD_NOW | RTLD_NOLOAD);

    if (!library)
        library = isolation_dlopen(UCX_LIBRARY_DIR LIBRARY_NAME);
    if (!library && sizeof UCX_LIBRARY_DIR > 1)
        library = isolation_dlopen(LIBRARY_NAME);
    return library;
}

/* UCX opens its descriptors in libucs, libuct and libucp. */
static bool keep_descriptors_from_children(void *library)
{
    return descriptors_keep_from_children(dlsym(library, "ucs_status_string")) &&
           descriptors_keep_from_children(dlsym(library, "uct_query_components")) &&
           descriptors_keep_from_children(dlsym(library, "ucp_get_version"));
}

static bool find(void *library, const char *name, void *function)
{
    void *symbol = dlsym(library, name);

    memcpy(function, &symbol, sizeof symbol);
    return symbol != NULL;
}

tutti_status ucx_load(void)
{
    if (ucx.major > 0)
        return TUTTI_OK;
    void *library = open_library();
    if (!library)
        return fail(TUTTI_ERR_UNSUPPORTED, "cannot load UCX: %s", dlerror());
#define FIND(name)                                                                                 \
    if (!find(library, #name, &ucx.name))                                                          \
        return fail(TUTTI_ERR_UNSUPPORTED, "this UCX lacks " #name "; Tutti needs 1.13 or later");
    UCX_FUNCTIONS(FIND)
#undef FIND
    if (!keep_descriptors_from_children(library))
        return fail(TUTTI_ERR_SYSTEM, "cannot make UCX's descriptors close-on-exec");
    ucx.ucp_get_version(&ucx.major, &ucx.minor, &ucx.patch);
    return TUTTI_OK;
}
