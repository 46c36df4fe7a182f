/* What libtutti does for the interposer, and what tools may ask of the interposer through it, since
 * that exports only MPI's names. It is not installed. */
#ifndef TUTTI_PMPI_PRIVATE_H
#define TUTTI_PMPI_PRIVATE_H

#include "tutti.h"

#include <mpi.h>
#include <stdint.h>

struct interposer_hooks {
    /* Such a thread may advance MPI at any thread level: the program keeps the others out. */
    bool (*in_mpi_call)(void);
    void (*advanced_mpi)(void); /* on a thread that has just let MPI advance */
    uint64_t (*handled)(void);
    tutti_comm *(*comm)(MPI_Comm handle);
};

/* Called once, before the interposer makes its first communicator. */
void tutti_private_set_interposer(const struct interposer_hooks *hooks);

/* As tutti_comm_from_mpi(), for valid arguments and ranks that have just met. */
tutti_status tutti_private_comm_from_mpi(MPI_Comm mpi_comm, const tutti_options *options,
                                         tutti_comm **comm);

/* Lets MPI's own messages advance once, if this thread may call MPI. */
void tutti_private_advance_mpi(void);

/* The collectives that the interposer has given to Tutti on this thread, report or no report. */
uint64_t tutti_private_handled(void);

/* The communicator on which the interposer runs the collectives of `handle`, or NULL. */
tutti_comm *tutti_private_comm(MPI_Comm handle);

/* This process's own value of a variable such as "TUTTI_TIMEOUT", for before the ranks have met.
 * The default if it is unset, and INFINITY if it is no time. */
double tutti_private_own_seconds(const char *variable);

/* False, with `on` unchanged, unless `text` is one of the settings' words for on or off. */
bool tutti_private_parse_flag(const char *text, bool *on);

/* Exports stack_call(), which base/stack.h describes. */
void tutti_private_stack_call(void (*function)(void *argument), void *argument);

/* Makes a type with the same bytes and bounds as a valid one, as one plain list of runs. */
tutti_status tutti_private_type_flatten(tutti_type handle, tutti_type *flat);

#endif
