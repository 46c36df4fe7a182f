/* MPI's datatypes and ops as Tutti's. A datatype is translated once, and kept until it is freed. */
#ifndef TUTTI_PMPI_DATATYPE_H
#define TUTTI_PMPI_DATATYPE_H

#include "handle_map.h"
#include "tutti.h"

#include <mpi.h>

/* The predefined ops, in the groups by which MPI says which types they fit. */
enum op_group {
    ARITHMETIC = 1 << 0,
    ORDERING = 1 << 1,
    LOGICAL = 1 << 2,
    BITWISE = 1 << 3,
    LOCATING = 1 << 4,
};

struct datatype {
    tutti_type type;
    tutti_type signless; /* the same, but signed; only min and max tell the two apart */
    tutti_type flat;     /* NULL until a type that contains this one would nest too deep */
    size_t size;
    ptrdiff_t extent;
    unsigned char ops; /* the groups that fit */
    bool has_floats;
    bool derived;          /* `type` is not one of Tutti's predefined types, and is ours to free */
    atomic_int references; /* the handle's, and one for each use by a request */
};

extern struct handle_map datatypes;

/* NULL if the handle is no datatype, or cannot be translated: then runtime_error() says why. */
__attribute__((cold)) struct datatype *datatype_learn(MPI_Datatype handle);

static inline struct datatype *datatype_of(MPI_Datatype handle)
{
    struct datatype *datatype = handle_map_find(&datatypes, KEY_OF(handle));

    return likely(datatype) ? datatype : datatype_learn(handle);
}

/* Translates a datatype that the program has just made, and takes the recipe over. */
struct recipe;
void datatype_learn_from(MPI_Datatype handle, struct recipe *recipe);

/* This one works before datatypes_start() too, though then only for predefined types. */
bool datatype_has_floats(MPI_Datatype handle);

/* They do nothing to NULL. */
void datatype_retain(struct datatype *datatype);
void datatype_release(struct datatype *datatype);

void datatypes_start(void);
void datatypes_stop(void);

struct predefined_op {
    MPI_Op handle;
    tutti_op op;
    unsigned group; /* 0 if no collective may use it */
};

/* NULL for a user's op. */
static inline const struct predefined_op *predefined_op_of(MPI_Op handle)
{
    static const struct predefined_op ops[] = {
        {MPI_SUM, TUTTI_SUM, ARITHMETIC},
        {MPI_MAX, TUTTI_MAX, ORDERING},
        {MPI_MIN, TUTTI_MIN, ORDERING},
        {MPI_LOR, TUTTI_LOR, LOGICAL},
        {MPI_LAND, TUTTI_LAND, LOGICAL},
        {MPI_MAXLOC, TUTTI_MAXLOC, LOCATING},
        {MPI_MINLOC, TUTTI_MINLOC, LOCATING},
        {MPI_BOR, TUTTI_BOR, BITWISE},
        {MPI_BAND, TUTTI_BAND, BITWISE},
        {MPI_BXOR, TUTTI_BXOR, BITWISE},
        {MPI_LXOR, TUTTI_LXOR, LOGICAL},
        {MPI_PROD, TUTTI_PROD, ARITHMETIC},
        {MPI_REPLACE, NULL, 0},
        {MPI_NO_OP, NULL, 0},
        {MPI_OP_NULL, NULL, 0},
        {(MPI_Op)0, NULL, 0}, /* what an unknown Fortran handle becomes */
    };

    for (size_t i = 0; i < LENGTH_OF(ops); i++)
        if (ops[i].handle == handle)
            return &ops[i];
    return NULL;
}

#endif
