/* Tests the op of a scaled sum: its products, its reducer, and what is refused. */
#include "oracle.h"
#include "support.h"

#include <fenv.h>

TestSuite(scaled_sum, .timeout = 120);

static void try_scaling(uint64_t *random, int basic, size_t count)
{
    size_t size = oracle_size(basic), bytes = count * size;
    char *data = guarded_create(bytes, random_bits(random)), *factors = guarded_create(bytes, 0);
    char *answer = guarded_create(bytes, 0), scalar[8];
    struct reducer reducer;
    tutti_op op;

    oracle_fill(random, basic, (char *[]){scalar}, 1, 1);
    oracle_fill(random, basic, &data, 1, count);
    for (size_t at = 0; at < bytes; at += size)
        memcpy(factors + at, scalar, size);
    oracle_reduce(basic, OP_PROD, (char *[]){data, factors}, 2, count, answer);
    REQUIRE_OK(op_create_scaled_sum(scalar, false, (tutti_type)(uintptr_t)basic, &op));
    memset(scalar, 0, sizeof scalar);
    REQUIRE_OK(reducer_init(&reducer, &predefined_types[basic], op));
    reducer_scale(&reducer, data, bytes);
    REQUIRE(memcmp(data, answer, bytes) == 0, "%zu of %s", count, predefined_types[basic].name);
    REQUIRE_OK(tutti_op_free(op));
    guarded_destroy(data, bytes);
    guarded_destroy(factors, bytes);
    guarded_destroy(answer, bytes);
}

static bool can_be_scaled(int basic)
{
    return basic <= TYPE_FLOAT64 || basic == TYPE_FLOAT8_E4M3 || basic == TYPE_FLOAT8_E5M2;
}

TEST_ON_EACH_UNIT(scaled_sum, each_product_is_rounded_to_the_type)
{
    uint64_t random = 1;

    for (int basic = 1; basic < TYPE_PREDEFINED_COUNT; basic++)
        for (size_t turn = 0; can_be_scaled(basic) && turn < 60; turn++)
            try_scaling(&random, basic, SIZES(0, 1, 7, 95, 2048, 4099)[turn % 6]);
}

Test(scaled_sum, the_programs_rounding_mode_changes_nothing)
{
    float scalar = 0x1.000002p0F, value = scalar;
    struct reducer reducer;
    tutti_op op;

    REQUIRE_OK(op_create_scaled_sum(&scalar, false, TUTTI_FLOAT32, &op));
    REQUIRE_OK(reducer_init(&reducer, type_of(TUTTI_FLOAT32), op));
    fesetround(FE_UPWARD);
    reducer_scale(&reducer, &value, sizeof value);
    cr_expect_eq(value, 0x1.000004p0F);
    tutti_op_free(op);
}

Test(scaled_sum, the_reducer_is_a_sum_that_carries_the_scalar)
{
    int16_t scalar = -3, result;
    struct reducer reducer;
    tutti_type strided;
    tutti_op op;

    REQUIRE_OK(tutti_type_vector(2, 1, 8, TUTTI_INT16, &strided));
    for (int on_device = 0; on_device < 2; on_device++) {
        REQUIRE_OK(op_create_scaled_sum(&scalar, on_device, TUTTI_INT16, &op));
        REQUIRE_OK(reducer_init(&reducer, type_of(strided), op));
        cr_expect(reducer.op == OP_SUM && reducer.basic == TYPE_INT16 && reducer.handle == op);
        cr_expect_eq(reducer.scale->on_device, on_device ? &scalar : NULL);
        cr_expect_eq(reducer.scale->bits, on_device ? 0 : 0xfffd);
        run_reduction(strided, op,
                      &(struct reduce_job){.inputs = (const void *[]){&scalar, &scalar},
                                           .operands = 2,
                                           .count = 1,
                                           .output = &result});
        cr_expect_eq(result, -6);
        REQUIRE_OK(tutti_op_free(op));
    }
    REQUIRE_OK(reducer_init(&reducer, type_of(strided), TUTTI_SUM));
    cr_expect_null(reducer.scale);
    tutti_type_free(strided);
}

Test(scaled_sum, bad_arguments_are_refused)
{
    int64_t scalar[4] = {0};
    struct reducer reducer;
    tutti_type derived;
    tutti_op op;

    for (int basic = 1; basic < TYPE_PREDEFINED_COUNT; basic++)
        if (!can_be_scaled(basic))
            EXPECT_INVALID(op_create_scaled_sum(scalar, false, (tutti_type)(uintptr_t)basic, &op),
                           predefined_types[basic].name);
    REQUIRE_OK(tutti_type_contiguous(2, TUTTI_INT32, &derived));
    EXPECT_INVALID(op_create_scaled_sum(scalar, false, derived, &op), "takes a predefined");
    EXPECT_INVALID(op_create_scaled_sum(scalar, false, NULL, &op), "the type is NULL");
    EXPECT_INVALID(op_create_scaled_sum(NULL, false, TUTTI_INT64, &op), "`scalar` is NULL");
    EXPECT_INVALID(op_create_scaled_sum(scalar, false, TUTTI_INT64, NULL), "`op` is NULL");
    EXPECT_INVALID(op_create_scaled_sum((char *)scalar + 4, true, TUTTI_INT64, &op), "aligned");
    REQUIRE_OK(op_create_scaled_sum(scalar, false, TUTTI_INT64, &op));
    EXPECT_INVALID(reducer_init(&reducer, type_of(TUTTI_UINT64), op), "int64 does not fit uint64");
    EXPECT_INVALID(reducer_init(&reducer, type_of(derived), op), "not made of that type");
    REQUIRE_OK(tutti_op_free(op));
    EXPECT_INVALID(reducer_init(&reducer, type_of(TUTTI_INT64), op), "was freed");
    tutti_type_free(derived);
}
