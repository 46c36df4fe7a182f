/* Creates and frees ops, and binds an op to a type. */
#include "data/op.h"

#include "base/basics.h"
#include "base/error.h"
#include "data/kernel.h"

#include <string.h>

const char *op_name(int op)
{
#define AS_NAME(id, name) [OP_##id] = #name,
    static const char *const names[OP_PREDEFINED_COUNT] = {OPS(AS_NAME)};
#undef AS_NAME

    return op > OP_USER && op < OP_PREDEFINED_COUNT ? names[op] : "user op";
}

/* Returns OP_USER if the op is not predefined. */
static int number_of(tutti_op op)
{
    return (uintptr_t)op < OP_PREDEFINED_COUNT ? (int)(uintptr_t)op : OP_USER;
}

__attribute__((cold)) static tutti_status refuse(const struct type *type, tutti_op op)
{
    const char *name = op_name(number_of(op));

    if (!op)
        return fail(TUTTI_ERR_INVALID, "the op for %s is NULL", type->name);
    if (number_of(op) == OP_USER)
        return fail(TUTTI_ERR_INVALID, "the op for %s, %p, is not an op, or was freed", type->name,
                    (void *)op);
    if (type->predefined)
        return fail(TUTTI_ERR_INVALID, "the op %s does not fit the type %s", name, type->name);
    if (type->basic != TYPE_MIXED)
        return fail(TUTTI_ERR_INVALID, "the op %s does not fit %s made of %s", name, type->name,
                    predefined_types[type->basic].name);
    return fail(TUTTI_ERR_INVALID,
                "the op %s does not fit %s that is not made of one predefined type; use a user op",
                name, type->name);
}

static tutti_status init_scaled_reducer(struct reducer *reducer, const struct type *type,
                                        tutti_op op)
{
    if (type->basic != op->scaled_type)
        return fail(TUTTI_ERR_INVALID, "a scaled sum that was created for %s does not fit %s%s",
                    predefined_types[op->scaled_type].name, type->name,
                    type->predefined ? "" : " that is not made of that type alone");

    tutti_status status = reducer_init(reducer, type, TUTTI_SUM);

    reducer->handle = op;
    reducer->scale = &op->scale;
    return status;
}

static __attribute__((noinline)) tutti_status
init_created_reducer(struct reducer *reducer, const struct type *type, tutti_op op)
{
    if (!handle_is(op, HANDLE_OP))
        return refuse(type, op);
    if (!op->function)
        return init_scaled_reducer(reducer, type, op);
    *reducer = (struct reducer){.run = reduce_user,
                                .element_bytes = type->size,
                                .partial_bytes = type->size,
                                .commutative = op->commutative,
                                .basic = TYPE_MIXED,
                                .op = OP_USER,
                                .type = type,
                                .handle = op};
    return TUTTI_OK;
}

tutti_status reducer_init(struct reducer *reducer, const struct type *type, tutti_op op)
{
    const struct kernel_set *kernels = &kernel_sets[type->basic][number_of(op)];

    if (unlikely(kernels->leaves == KERNEL_NONE))
        return init_created_reducer(reducer, type, op);
    *reducer = (struct reducer){.run = reduce_predefined,
                                .element_bytes = predefined_types[type->basic].size,
                                .partial_bytes = kernels->partial_bytes,
                                .finishes = kernels->finish != KERNEL_NONE,
                                .commutative = true,
                                .basic = type->basic,
                                .op = number_of(op),
                                .type = type,
                                .handle = op,
                                .kernels = kernels};
    return TUTTI_OK;
}

void op_retain(tutti_op op)
{
    if ((uintptr_t)op >= HANDLE_LIMIT)
        handle_retain(&op->handle);
}

void op_release(tutti_op op)
{
    if ((uintptr_t)op >= HANDLE_LIMIT && handle_release(&op->handle))
        handle_destroy(&op->handle);
}

tutti_status tutti_op_create(tutti_op_function *function, void *context, bool commutative,
                             tutti_op *op)
{
    if (!function || !op)
        return fail(TUTTI_ERR_INVALID, "%s: `%s` is NULL", __func__, op ? "function" : "op");

    tutti_op made = handle_create(HANDLE_OP, sizeof *made);

    if (!made)
        return fail(TUTTI_ERR_NO_MEMORY, "%s: no memory for an op", __func__);
    made->function = function;
    made->context = context;
    made->commutative = commutative;
    *op = made;
    return TUTTI_OK;
}

tutti_status op_create_scaled_sum(const void *scalar, bool on_device, tutti_type type, tutti_op *op)
{
    static const char caller[] = "tutti_op_create_scaled_sum";
    const struct type *found = type_checked(caller, type);

    if (!found)
        return TUTTI_ERR_INVALID;
    if (!scalar || !op)
        return fail(TUTTI_ERR_INVALID, "%s: `%s` is NULL", caller, op ? "scalar" : "op");
    /* Integers and real numbers are the types that have an order. */
    if (!found->predefined || !op_fits(found->basic, OP_MIN) || found->basic == TYPE_LONG_DOUBLE)
        return fail(TUTTI_ERR_INVALID,
                    "%s takes a predefined integer or real type other than long double, and got %s",
                    caller, found->name);
    if (on_device && (uintptr_t)scalar % found->size != 0)
        return fail(TUTTI_ERR_INVALID, "%s: the scalar in GPU memory, at %p, is not aligned for %s",
                    caller, scalar, found->name);

    tutti_op made = handle_create(HANDLE_OP, sizeof *made);

    if (!made)
        return fail(TUTTI_ERR_NO_MEMORY, "%s: no memory for an op", caller);
    made->function = NULL;
    made->scaled_type = found->basic;
    made->scale = (struct scale_factor){.on_device = on_device ? scalar : NULL};
    if (!on_device)
        memcpy(&made->scale.bits, scalar, found->size);
    *op = made;
    return TUTTI_OK;
}

tutti_status tutti_op_free(tutti_op op)
{
    if (!op)
        return fail(TUTTI_ERR_INVALID, "%s: the op is NULL", __func__);
    if (number_of(op) != OP_USER)
        return fail(TUTTI_ERR_INVALID, "%s: %s is predefined", __func__, op_name(number_of(op)));
    if (!handle_is(op, HANDLE_OP) || !handle_disown(&op->handle))
        return fail(TUTTI_ERR_INVALID, "%s: %p is not an op, or was freed", __func__, (void *)op);
    op_release(op);
    return TUTTI_OK;
}
