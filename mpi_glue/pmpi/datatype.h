/* Holds what is known of an MPI datatype: first how it was made, and then its translation. */
#ifndef TUTTI_PMPI_DATATYPE_H
#define TUTTI_PMPI_DATATYPE_H

#include "tutti.h"

#include <stdatomic.h>
#include <stdbool.h>

/* The arguments of a datatype's constructor, and the bounds that MPI gave the result. A permanent
 * type, or one without data, has no numbers and no members. */
struct recipe {
    int combiner;
    ptrdiff_t lower_bound, extent;
    ptrdiff_t *numbers; /* integers, addresses and large counts alike, in their order */
    size_t member_count;
    struct datatype **members; /* each holds a reference */
};

struct datatype {
    tutti_type type;
    tutti_type signless; /* the same, but signed; only min and max tell the two apart */
    tutti_type flat;     /* NULL until a type that contains this one would nest too deep */
    size_t size;
    ptrdiff_t extent;
    unsigned char ops; /* the groups of ops that accept it */
    bool has_floats;
    bool derived;          /* `type` is not one of Tutti's predefined types, and is ours to free */
    bool permanent;        /* see is_permanent_type() */
    bool translated;       /* the recipe's arrays have then been released */
    atomic_int references; /* the handle's, and one for each use by a request or a recipe */
    struct recipe recipe;

    /* Types nest without limit, so translation and release use a list and do not recurse. */
    struct datatype *next;
    size_t visited_members;
};

/* These two do nothing to NULL. */
void datatype_retain(struct datatype *datatype);
void datatype_release(struct datatype *datatype);

/* Each of these releases one part of a datatype, and may be called again. */
void datatype_release_recipe(struct datatype *datatype);
void datatype_release_translation(struct datatype *datatype);

#endif
