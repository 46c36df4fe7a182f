/* Tells the tools which MPI library they run on. */
#ifndef TUTTI_TOOLS_MPI_VERSION_H
#define TUTTI_TOOLS_MPI_VERSION_H

#include <mpi.h>
#include <string.h>

/* The name and version of the MPI that is loaded. It needs no MPI_Init. */
static inline const char *mpi_version(void)
{
    static char text[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;

    PMPI_Get_library_version(text, &length);
    text[strcspn(text, ",\n")] = '\0';
    return text;
}

#endif
