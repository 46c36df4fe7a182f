/* Names the MPI library that the interposer or a tool runs on. */
#ifndef TUTTI_MPI_VERSION_H
#define TUTTI_MPI_VERSION_H

#include <mpi.h>
#include <string.h>

/* Cuts the text of MPI_Get_library_version down to a name such as "Open MPI v4.1.4" or "MPICH
 * 4.0.2". */
static inline void shorten_mpi_version(char *text)
{
    text[strcspn(text, ",\n")] = '\0';

    char *label = strstr(text, "Version:");
    if (label) {
        const char *number = label + strlen("Version:");

        number += strspn(number, " \t");
        memmove(label, number, strlen(number) + 1);
    }
}

/* The name and version of the MPI that is loaded. It needs no MPI_Init. */
static inline const char *mpi_version(void)
{
    static char text[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;

    PMPI_Get_library_version(text, &length);
    shorten_mpi_version(text);
    return text;
}

#endif
