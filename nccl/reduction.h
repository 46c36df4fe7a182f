/* NCCL's types and ops, as Tutti's. */
#ifndef TUTTI_NCCL_REDUCTION_H
#define TUTTI_NCCL_REDUCTION_H

#include "handle.h"

struct nccl_type {
    tutti_type type;
    size_t bytes;
};

nccl_result find_type(const char *caller, int number, struct nccl_type *element);
nccl_result find_op(const char *caller, nccl_comm *comm, int number, tutti_op *op);

#endif
