#include "reduction.h"

#include <stdlib.h>
#include <string.h>

nccl_result find_type(const char *caller, int number, struct nccl_type *element)
{
#define AS_ELEMENT(name, bytes) {TUTTI_##name, bytes},
    static const struct nccl_type elements[] = {NCCL_TYPES(AS_ELEMENT)};
#undef AS_ELEMENT

    if (number < 0 || number >= NCCL_TYPE_COUNT)
        return refuse("%s: %d is not a data type", caller, number);
    *element = elements[number];
    return NCCL_OK;
}

/* Returns NULL if the program has made no such op. With `removes`, the number is free again. */
static tutti_op find_made_op(nccl_comm *comm, int number, bool removes)
{
    tutti_op op = NULL;

    pthread_mutex_lock(&comm->lock);
    if (number >= NCCL_OP_COUNT && number - NCCL_OP_COUNT < comm->op_count)
        op = comm->ops[number - NCCL_OP_COUNT];
    if (op && removes)
        comm->ops[number - NCCL_OP_COUNT] = NULL;
    pthread_mutex_unlock(&comm->lock);
    return op;
}

nccl_result find_op(const char *caller, nccl_comm *comm, int number, tutti_op *op)
{
    static const tutti_op ops[] = {[NCCL_SUM] = TUTTI_SUM,
                                   [NCCL_PROD] = TUTTI_PROD,
                                   [NCCL_MAX] = TUTTI_MAX,
                                   [NCCL_MIN] = TUTTI_MIN,
                                   [NCCL_AVG] = TUTTI_AVG};

    *op = number >= 0 && number < NCCL_OP_COUNT ? ops[number] : find_made_op(comm, number, false);
    return *op ? NCCL_OK : refuse("%s: %d is not an op of this communicator", caller, number);
}

/* Returns its number, or -1 if there is no memory. */
static int add_op(nccl_comm *comm, tutti_op op)
{
    int index = 0;

    pthread_mutex_lock(&comm->lock);
    while (index < comm->op_count && comm->ops[index])
        index++;
    if (index == comm->op_count) {
        tutti_op *ops = reallocarray((void *)comm->ops, (size_t)index + 1, sizeof *ops);

        comm->ops = ops ? ops : comm->ops;
        comm->op_count += ops != NULL;
    }
    bool has_room = index < comm->op_count;
    if (has_room)
        comm->ops[index] = op;
    pthread_mutex_unlock(&comm->lock);
    return has_room ? NCCL_OP_COUNT + index : -1;
}

/* Tutti tells from its address when to read a scalar, so one for now is copied to the stack. */
static nccl_result make_op(const char *caller, const void *scalar, int type, int residence,
                           tutti_op *op)
{
    struct nccl_type element = {0};
    nccl_result result = find_type(caller, type, &element);
    uint64_t copy = 0;

    if (result != NCCL_OK)
        return result;
    if (residence == NCCL_SCALAR_ON_HOST)
        scalar = memcpy(&copy, scalar, element.bytes);
    else if (residence != NCCL_SCALAR_ON_GPU)
        return refuse("%s: %d is not a scalar's residence", caller, residence);
    else if (tutti_private_gpu_of(scalar) < 0)
        return refuse("%s: ncclScalarDevice needs a scalar in GPU memory", caller);
    return result_of(tutti_op_create_scaled_sum(scalar, element.type, op));
}

nccl_result ncclRedOpCreatePreMulSum(int *op, const void *scalar, int type, int residence,
                                     nccl_comm *comm)
{
    tutti_op made = NULL;

    if (!op || !scalar)
        return refuse("%s: %s is NULL", __func__, op ? "the scalar" : "the result");
    nccl_result result = handle_enter(comm, __func__);
    if (result != NCCL_OK)
        return result;
    result = make_op(__func__, scalar, type, residence, &made);
    if (result == NCCL_OK && (*op = add_op(comm, made)) < 0) {
        tutti_op_free(made);
        result = fail_for_memory(__func__);
    }
    handle_leave(comm);
    return result;
}

nccl_result ncclRedOpDestroy(int op, nccl_comm *comm)
{
    nccl_result result = handle_enter(comm, __func__);

    if (result != NCCL_OK)
        return result;
    tutti_op made = find_made_op(comm, op, true);
    handle_leave(comm);
    return made
               ? result_of(tutti_op_free(made))
               : refuse("ncclRedOpDestroy: %d is not an op that was made on this communicator", op);
}

void handle_free_ops(nccl_comm *comm)
{
    for (int index = 0; index < comm->op_count; index++)
        if (comm->ops[index])
            tutti_op_free(comm->ops[index]);
    free((void *)comm->ops);
    comm->ops = NULL;
}
