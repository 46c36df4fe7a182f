/* Finds the datatype behind an MPI handle. A datatype is recorded when it is made or first used,
 * translated when a collective first uses it, and kept until the program frees it. */
#ifndef TUTTI_PMPI_DATATYPE_MAP_H
#define TUTTI_PMPI_DATATYPE_MAP_H

#include "datatype.h"
#include "handle_map.h"
#include "type_contents.h"

extern struct handle_map translated_datatypes;

/* Returns NULL if the handle is no datatype, or on a failure, which sets the last error. */
__attribute__((cold)) struct datatype *datatype_translate(MPI_Datatype handle);

static inline struct datatype *datatype_of(MPI_Datatype handle)
{
    struct datatype *datatype = handle_map_find(&translated_datatypes, KEY_OF(handle));

    return likely(datatype) ? datatype : datatype_translate(handle);
}

/* Keeps the recipe of a datatype that the program has just made, and takes `contents` over. */
void datatype_record(MPI_Datatype handle, struct type_contents *contents);

/* Whether the handle is a recorded datatype that is not permanent. */
bool datatype_is_recorded(MPI_Datatype handle);

/* This works before datatypes_start() too, though then only for predefined types. */
bool datatype_has_floats(MPI_Datatype handle);

void datatypes_start(void);
void datatypes_stop(void);

#endif
