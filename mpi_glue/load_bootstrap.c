/* libtutti links no MPI. The first tutti_comm_from_mpi() loads libtutti-mpi, which does, from
 * libtutti's own folder. */
#include "base/error.h"
#include "base/stack.h"
#include "pmpi_private.h"
#include "tutti_mpi.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <string.h>

#define LIBRARY "/libtutti-mpi.so.0"
#define ENTRY "tutti_private_checked_comm_from_mpi"

static __typeof__(tutti_private_checked_comm_from_mpi) *entry;
static char problem[256];

/* It is in the process already under the interposer, and in the tests' builds of libtutti. */
static void find_entry(void *unused)
{
    char path[PATH_MAX + sizeof LIBRARY] = "";
    void *self = NULL, *library = NULL;
    Dl_info info;

    (void)unused;
    if ((*(void **)&entry = dlsym(RTLD_DEFAULT, ENTRY)))
        return;
    if (dladdr1(problem, &info, &self, RTLD_DL_LINKMAP) &&
        dlinfo(self, RTLD_DI_ORIGIN, path) == 0) {
        memcpy(path + strlen(path), LIBRARY, sizeof LIBRARY);
        library = dlopen(path, RTLD_NOW);
    }
    if (!library || !(*(void **)&entry = dlsym(library, ENTRY)))
        snprintf(problem, sizeof problem, "%s", dlerror());
}

static void load(void)
{
    stack_call(find_entry, NULL);
}

tutti_status tutti_comm_from_mpi(MPI_Comm mpi_comm, const tutti_options *options, tutti_comm **comm)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load);
    if (entry)
        return entry(mpi_comm, options, comm);
    if (comm)
        *comm = NULL;
    return fail(TUTTI_ERR_SYSTEM, "tutti_comm_from_mpi cannot load Tutti's part for MPI: %s",
                problem);
}
