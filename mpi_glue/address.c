/* Finds the address at which other hosts reach this process, by the rules that UCX's TCP gets. */
#include "interfaces.h"
#include "p2p/interfaces.h"
#include "pmpi_private.h"
#include "tutti_private.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_INTERFACES = 16 };

/* A host with very many interfaces offers those that MPI was told to use first. */
static size_t list_own(struct interface own[MOST_INTERFACES])
{
    struct interface *list = NULL;
    size_t count = 0, kept = 0;

    tutti_private_list_interfaces(mpi_included_interfaces(), mpi_excluded_interfaces(), &list,
                                  &count);
    for (int preferred = 1; preferred >= 0; preferred--)
        for (size_t index = 0; index < count && kept < MOST_INTERFACES; index++)
            if (list[index].preferred == preferred)
                own[kept++] = list[index];
    free(list);
    return kept;
}

bool tutti_private_choose_address(MPI_Comm comm, uint8_t address[16])
{
    struct interface own[MOST_INTERFACES] = {0};
    char names[MOST_INTERFACES * IF_NAMESIZE + 1] = "";
    size_t count = list_own(own);
    int size;

    PMPI_Comm_size(comm, &size);
    struct interface *all = calloc((size_t)size, sizeof own);
    int has_memory = all != NULL;
    PMPI_Allreduce(MPI_IN_PLACE, &has_memory, 1, MPI_INT, MPI_LAND, comm);
    if (has_memory) {
        PMPI_Allgather(own, sizeof own, MPI_BYTE, all, sizeof own, MPI_BYTE, comm);
        tutti_private_choose_interfaces(own, count, all, (size_t)size * MOST_INTERFACES, names);
    }
    free(all);
    names[strcspn(names, ",")] = '\0';
    for (size_t index = 0; index < count; index++)
        if (strcmp(own[index].name, names) == 0) {
            memcpy(address, own[index].address, sizeof own[index].address);
            return true;
        }
    return false;
}
