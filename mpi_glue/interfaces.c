#include "interfaces.h"

#include "base/basics.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

/* Points to an MCA parameter, whether it came from the command line, the environment or a file.
 * Open MPI is asked directly, since starting MPI_T would load all of its components into the
 * process. It knows only the parameters of components that are in use. */
static const void *find_open_mpi_parameter(const char *name)
{
    int (*find)(const char *name, int *index) = NULL;
    int (*get)(int index, const void *value, void *source, const char **file) = NULL;
    const void *value = NULL;
    int index = 0;

    *(void **)&find = dlsym(RTLD_DEFAULT, "mca_base_var_find_by_name");
    *(void **)&get = dlsym(RTLD_DEFAULT, "mca_base_var_get_value");
    dlerror(); /* the program must not find a failed look-up there */
    if (!find || !get || find(name, &index) != 0 || get(index, (void *)&value, NULL, NULL) != 0)
        return NULL;
    return value;
}

static const char *open_mpi_parameter(const char *name)
{
    const char *const *value = (const char *const *)find_open_mpi_parameter(name);

    return value ? *value : NULL;
}

const char *mpi_included_interfaces(void)
{
    static const char *const variables[] = {
        "OMPI_MCA_btl_tcp_if_include",
        "MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE", /* which Hydra's -iface sets */
        "MPIR_CVAR_NETWORK_IFACE",
        "MPICH_NEMESIS_TCP_NETWORK_IFACE",
        "MPICH_NETWORK_IFACE",
        "FI_TCP_IFACE",
        "FI_SOCKETS_IFACE",
        "HYDRA_IFACE",
        "I_MPI_HYDRA_IFACE",
    };
    const char *list = open_mpi_parameter("btl_tcp_if_include");

    for (size_t index = 0; index < LENGTH_OF(variables) && !(list && *list); index++)
        list = getenv(variables[index]);
    return list;
}

const char *mpi_excluded_interfaces(void)
{
    const char *list = open_mpi_parameter("btl_tcp_if_exclude");

    return list ? list : getenv("OMPI_MCA_btl_tcp_if_exclude");
}

/* Open MPI may be built with CUDA and have it switched off. Cray MPICH has a switch of its own. */
bool mpi_takes_gpu_buffers(void)
{
    const bool *switched_on = find_open_mpi_parameter("opal_cuda_support");
    const char *cray = getenv("MPICH_GPU_SUPPORT_ENABLED");
    int (*query)(void) = NULL;

    *(void **)&query = dlsym(RTLD_DEFAULT, "MPIX_Query_cuda_support");
    dlerror();
    if (query)
        return query() && (!switched_on || *switched_on);
    return cray && strcmp(cray, "1") == 0;
}
