/* Multiplies a rank's input by the scalar of a scaled sum. That is TUTTI_PROD with a second operand
 * that repeats the scalar, so it has the same kernels and the same rounding. */
#include "base/basics.h"
#include "data/kernel.h"

void reducer_scale(const struct reducer *reducer, void *packed_elements, size_t bytes)
{
    _Alignas(CACHE_LINE) uint64_t factors[256];
    uint64_t word = reducer->scale->bits;
    struct reducer product;

    for (size_t filled = reducer->element_bytes; filled < sizeof word; filled *= 2)
        word |= word << 8 * filled;
    for (size_t i = 0; i < LENGTH_OF(factors) && i * sizeof word < bytes; i++)
        factors[i] = word;
    /* Neither call can fail, as a product fits every type that a sum does. */
    (void)reducer_init(&product, reducer->type, TUTTI_PROD);
    for (size_t done = 0; done < bytes; done += sizeof factors) {
        char *piece = (char *)packed_elements + done;

        (void)reduce(&product,
                     &(struct reduce_job){.inputs = (const void *[]){piece, factors},
                                          .operands = 2,
                                          .count = min_size(bytes - done, sizeof factors) /
                                                   product.element_bytes,
                                          .output = piece});
    }
}
