/* Rebuilds an MPI datatype as a tutti_type, from MPI's record of how it was made. */
#ifndef TUTTI_PMPI_TRANSLATE_TYPE_H
#define TUTTI_PMPI_TRANSLATE_TYPE_H

#include "datatype.h"
#include "type_recipe.h"

/* Fills in a zeroed `datatype`, but for its references. Release it even after a failure. The
 * recipe's members must be in the map of datatypes, and only one thread at a time may be here. */
bool translate_type(MPI_Datatype handle, const struct recipe *recipe, struct datatype *datatype);
void translation_release(struct datatype *datatype);

/* For a permanent type of `datatype->size` bytes: sets `ops` and `has_floats`, and `type` and
 * `signless` if Tutti has its like. */
void match_permanent_type(MPI_Datatype handle, int combiner, struct datatype *datatype);

#endif
