/* The private calls for the interposer, which are in libtutti-mpi if they involve MPI. Tools query
 * the interposer through them too, since the interposer exports only MPI's names. This header is
 * not installed. */
#ifndef TUTTI_PMPI_PRIVATE_H
#define TUTTI_PMPI_PRIVATE_H

#include "tutti_private.h"

#include <mpi.h>
#include <stdint.h>

struct interposer_hooks {
    /* Such a thread may advance MPI at any thread level, as the program keeps others out. */
    bool (*in_mpi_call)(void);
    void (*advanced_mpi)(void); /* called on a thread that has just let MPI advance */
    uint64_t (*handled)(void);
    tutti_comm *(*comm)(MPI_Comm handle);
};

/* It is called once, before the interposer makes its first communicator. */
void tutti_private_set_interposer(const struct interposer_hooks *hooks);

/* Whether that has been called. libnccl looks it up by this name. */
bool tutti_private_has_interposer(void);

/* Ties the runtime's life to `self`, which is MPI_COMM_SELF or a session's communicator of this
 * process alone: the runtime shuts down when that is freed. It replaces any earlier one. */
void tutti_private_attach(MPI_Comm self, int world_rank);

/* The body of tutti_comm_from_mpi(), which libtutti looks up by this name. */
tutti_status tutti_private_checked_comm_from_mpi(MPI_Comm mpi_comm, const tutti_options *options,
                                                 tutti_comm **comm);

/* Works like tutti_comm_from_mpi(), for valid arguments and ranks that are attached and have just
 * synchronized. It refuses a communicator that MPI runs faster, with TUTTI_PRIVATE_LEFT_TO_MPI. */
tutti_status tutti_private_comm_from_mpi(MPI_Comm mpi_comm, const tutti_options *options,
                                         tutti_comm **comm);

/* Lets MPI's own messages advance once, if this thread may call MPI. */
void tutti_private_advance_mpi(void);

/* Counts the collectives that this thread has given to Tutti, even with no report. */
uint64_t tutti_private_handled(void);

/* Returns the communicator on which the interposer runs the collectives of `handle`, or NULL. */
tutti_comm *tutti_private_comm(MPI_Comm handle);

/* Collective. Gives an address at which the other hosts of `comm` should reach this process, with
 * IPv4 mapped to IPv6. Returns false if it has none. */
bool tutti_private_choose_address(MPI_Comm comm, uint8_t address[16]);

/* Makes a type with the same bytes and bounds as a valid one, as one plain list of runs. */
tutti_status tutti_private_type_flatten(tutti_type handle, tutti_type *flat);

#endif
