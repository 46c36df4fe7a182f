/* Maps MPI's predefined datatypes to Tutti's, and says which ops accept each. */
#ifndef TUTTI_PMPI_PREDEFINED_TYPES_H
#define TUTTI_PMPI_PREDEFINED_TYPES_H

#include "datatype.h"

#include <mpi.h>

/* Takes a permanent datatype whose size and combiner are set. Sets `ops` and `has_floats`, and also
 * `type` and `signless` if Tutti has an equal type. */
void match_permanent_type(MPI_Datatype handle, struct datatype *datatype);

#endif
