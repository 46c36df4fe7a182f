/* Builds the tutti_type of an MPI datatype from its recipe. */
#ifndef TUTTI_PMPI_TRANSLATE_TYPE_H
#define TUTTI_PMPI_TRANSLATE_TYPE_H

#include "datatype.h"

/* Translates the datatype, and each type in it that has no translation yet. Only one thread at a
 * time may be here. After a failure it may be called again. */
bool translate_type(struct datatype *datatype);

#endif
