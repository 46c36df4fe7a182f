/* The object behind a user op's handle, and the functions that reduce with predefined and user
 * ops. */
#ifndef TUTTI_DATA_OP_H
#define TUTTI_DATA_OP_H

#include "data/reduce.h"

struct tutti_op_object {
    struct handle handle;
    tutti_op_function *function;
    void *context;
    bool commutative;
};

tutti_status reduce_predefined(const struct reducer *reducer, const struct reduce_job *job);
tutti_status reduce_user(const struct reducer *reducer, const struct reduce_job *job);

/* Runs a job of one operand whose form does not change. */
void reduce_by_copying(const struct reduce_job *job, size_t bytes);

#endif
