/* Allocates buffers between guard bytes, and checks those bytes. */
#include "support.h"

#include <stdlib.h>

void use_unit(const char *name)
{
    cr_assert_eq(simd_limit(name), TUTTI_OK);
    if (strcmp(simd_name(), name) != 0)
        cr_skip_test("this processor has no %s", name);
}

char *guarded_create(size_t bytes, size_t skew)
{
    size_t all = round_up(bytes, CACHE_LINE) + 3 * CACHE_LINE;
    char *block = aligned_alloc(CACHE_LINE, all);

    if (!block)
        abort();
    memset(block, GUARD_BYTE, all);
    return block + CACHE_LINE + skew % CACHE_LINE;
}

void guarded_destroy(char *memory, size_t bytes)
{
    const unsigned char *start = (unsigned char *)memory;

    for (size_t i = 0; i < CACHE_LINE; i++)
        REQUIRE(*(start - 1 - i) == GUARD_BYTE && start[bytes + i] == GUARD_BYTE,
                "a write outside %zu bytes, %zu from an end", bytes, i);
    free(memory - CACHE_LINE - (uintptr_t)memory % CACHE_LINE);
}

void run_reduction(tutti_type type, tutti_op op, const struct reduce_job *job)
{
    struct reducer reducer;

    REQUIRE_OK(reducer_init(&reducer, type_of(type), op));
    REQUIRE_OK(reduce(&reducer, job));
}
