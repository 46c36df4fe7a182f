/* The object behind the handle of a user op or a scaled sum, and the functions that reduce with
 * predefined and user ops. */
#ifndef TUTTI_DATA_OP_H
#define TUTTI_DATA_OP_H

#include "data/reduce.h"

struct tutti_op_object {
    struct handle handle;
    tutti_op_function *function; /* NULL in a scaled sum */
    void *context;
    bool commutative;
    int scaled_type; /* the predefined type of `scale` */
    struct scale_factor scale;
};

tutti_status reduce_predefined(const struct reducer *reducer, const struct reduce_job *job);
tutti_status reduce_user(const struct reducer *reducer, const struct reduce_job *job);

/* Runs a job of one operand whose form does not change. */
void reduce_by_copying(const struct reduce_job *job, size_t bytes);

#endif
