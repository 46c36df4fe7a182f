/* Reduces packed elements on the host, at any alignment. */
#ifndef TUTTI_DATA_REDUCE_H
#define TUTTI_DATA_REDUCE_H

#include "data/type.h"

/* An element has two forms. The finished form is the packed form of the type. The other is a
 * partial result, which is float32 for 8- and 16-bit floats, and the plain sum for an average. */
enum reduce_form { FROM_PARTIAL = 1, TO_PARTIAL = 2 };

/* output = T(0, operands), where T(lo, hi) = T(lo, lo + m) op T(lo + m, hi) and m is the largest
 * power of two below hi - lo. One operand is only converted between the forms. */
struct reduce_job {
    const void *const *inputs;
    int operands;
    unsigned form; /* of the inputs and the output */
    int divisor;   /* the number of ranks behind a finished average */
    bool bypass;   /* `output` will not be read soon, so it need not pass through the cache */
    size_t count;  /* elements */
    void *output;  /* may be exactly one of the inputs, if the forms are of one size */
    void *copy;    /* if not NULL, gets the result too, and overlaps nothing */
};

struct kernel_set;

/* The scalar of a scaled sum, which is one element of the reducer's predefined type. */
struct scale_factor {
    const void *on_device; /* its address in GPU memory, or NULL */
    uint64_t bits;         /* otherwise its bytes, followed by zeros */
};

/* An op bound to a type. With a predefined op, an element is one of the type's predefined type.
 * With a user op it is a whole item, or after reducer_keep_whole() a whole vector. */
struct reducer {
    tutti_status (*run)(const struct reducer *reducer, const struct reduce_job *job);
    size_t element_bytes, partial_bytes;
    bool finishes; /* the two forms differ */
    bool commutative;
    int basic, op; /* equal on ranks that agree; TYPE_MIXED and OP_USER for a user op */
    const struct type *type;
    tutti_op handle;
    const struct kernel_set *kernels; /* of a predefined op */
    const struct scale_factor *scale; /* of a scaled sum, else NULL; it lives as long as `handle` */
};

/* Fails with TUTTI_ERR_INVALID, naming both, if the op is no op or does not fit the type. */
tutti_status reducer_init(struct reducer *reducer, const struct type *type, tutti_op op);

/* MPI lets a library cut a vector between any two items, but programs have ops that take theirs as
 * one record, such as a sorted list. So a user op gets a vector of up to 1 MiB in one piece. */
static inline bool reducer_wants_whole(const struct reducer *reducer, size_t vector_bytes)
{
    return reducer->op == OP_USER && vector_bytes > 0 && vector_bytes <= (size_t)1 << 20;
}

/* Makes the whole vector one element, because an element is never cut. */
static inline void reducer_keep_whole(struct reducer *reducer, size_t vector_bytes)
{
    reducer->element_bytes = reducer->partial_bytes = vector_bytes;
}

/* Only a user op can fail, for want of memory. */
static inline tutti_status reduce(const struct reducer *reducer, const struct reduce_job *job)
{
    return reducer->run(reducer, job);
}

/* A scaled sum gives an OP_SUM reducer, and reduce() does not scale. The caller first scales a copy
 * of the rank's input with this, which multiplies whole elements in place by `scale->bits`. */
void reducer_scale(const struct reducer *reducer, void *packed_elements, size_t bytes);

/* tutti_op_create_scaled_sum(), once it is known where the scalar lies. */
tutti_status op_create_scaled_sum(const void *scalar, bool on_device, tutti_type type,
                                  tutti_op *op);

/* These are thread-safe, and do nothing to a predefined op or NULL. */
void op_retain(tutti_op op);
void op_release(tutti_op op);

/* Returns a name such as "sum", or "user op". */
const char *op_name(int op);

/* Applies TUTTI_SIMD to the process; fails on a name that it does not know. Without a call, or if
 * the processor lacks the unit, the widest that it has is used. Results never depend on it. */
tutti_status simd_limit(const char *name);
const char *simd_name(void);

/* memcpy with stores that bypass the cache where the processor has them. They are complete, and
 * ordered before later stores, when it returns. */
void copy_bypassing_cache(void *to, const void *from, size_t bytes);

#endif
