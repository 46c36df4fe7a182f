/* Tests the manual's rules of arithmetic against literal answers, and what is refused. */
#include "data/copy.h"
#include "data/float_mode.h"
#include "oracle.h"
#include "support.h"

#include <fenv.h>
#include <math.h>

TestSuite(rules, .timeout = 120);

/* Operand k repeats the element at `values + k * size`, and every result must be `answer`. */
static void expect_all(tutti_type type, tutti_op op, const void *values, int operands, size_t count,
                       const void *answer)
{
    size_t size = type_of(type)->size;
    char *inputs[5], *output = guarded_create(count * size, 0);

    for (int k = 0; k < operands; k++) {
        inputs[k] = guarded_create(count * size, 0);
        for (size_t i = 0; i < count; i++)
            memcpy(inputs[k] + i * size, (const char *)values + (size_t)k * size, size);
    }
    run_reduction(type, op,
                  &(struct reduce_job){.inputs = (const void *const *)inputs,
                                       .operands = operands,
                                       .divisor = operands,
                                       .count = count,
                                       .output = output});
    for (size_t i = 0; i < count; i++)
        REQUIRE(memcmp(output + i * size, answer, size) == 0, "%s of %s: element %zu of %zu",
                op_name((int)(uintptr_t)op), type_of(type)->name, i, count);
    for (int k = 0; k < operands; k++)
        guarded_destroy(inputs[k], count * size);
    guarded_destroy(output, count * size);
}

/* 95 elements reach a wide vector, a narrow one and the rest. */
#define EXPECT(type, op, element, answer, ...)                                                     \
    expect_all(TUTTI_##type, TUTTI_##op, (element[]){__VA_ARGS__},                                 \
               LENGTH_OF(((element[]){__VA_ARGS__})), 95, answer)
#define ONE(type, ...) (&(type){__VA_ARGS__})

TEST_ON_EACH_UNIT(rules, unsigned_extremes_are_not_signed)
{
    for (size_t t = 0; t < 4; t++)
        for (size_t zero = 0; zero < 3; zero++)
            for (size_t c = 0; c < 3; c++) {
                tutti_type type = ITEMS(TUTTI_UINT8, TUTTI_UINT16, TUTTI_UINT32, TUTTI_UINT64)[t];
                unsigned char values[24];

                memset(values, 0xff, sizeof values);
                memset(values + (zero << t), 0, (size_t)1 << t);
                expect_all(type, TUTTI_MIN, values, 3, SIZES(1, 7, 1025)[c], ONE(uint64_t, 0));
                expect_all(type, TUTTI_MAX, values, 3, SIZES(1, 7, 1025)[c],
                           ONE(uint64_t, UINT64_MAX));
            }
}

TEST_ON_EACH_UNIT(rules, a_nan_anywhere_gives_the_canonical_nan)
{
    for (int place = 0; place < 4; place++)
        for (uintptr_t op = OP_SUM; op <= OP_AVG; op++) {
            float singles[] = {2, 5, 8, 8};
            double doubles[] = {2, 5, 8, 8};
            uint16_t halves[] = {0x4000, 0x4500, 0x4800, 0x4800};
            uint8_t bytes[] = {0x40, 0x45, 0x48, 0x48};

            singles[place] = -nanf("7");
            doubles[place] = -nan("7");
            halves[place] = 0xffff;
            bytes[place] = 0xff;
            expect_all(TUTTI_FLOAT32, (tutti_op)op, singles, 4, 95, ONE(uint32_t, 0x7fc00000));
            expect_all(TUTTI_FLOAT64, (tutti_op)op, doubles, 4, 95,
                       ONE(uint64_t, 0x7ff8000000000000));
            expect_all(TUTTI_FLOAT16, (tutti_op)op, halves, 4, 95, ONE(uint16_t, 0x7e00));
            expect_all(TUTTI_BFLOAT16, (tutti_op)op, halves, 4, 95, ONE(uint16_t, 0x7fc0));
            expect_all(TUTTI_FLOAT8_E4M3, (tutti_op)op, bytes, 4, 95, ONE(uint8_t, 0x7f));
            expect_all(TUTTI_FLOAT8_E5M2, (tutti_op)op, bytes, 4, 95, ONE(uint8_t, 0x7e));
        }
    EXPECT(FLOAT32, SUM, float, ONE(uint32_t, 0x7fc00000), INFINITY, -INFINITY);
}

TEST_ON_EACH_UNIT(rules, negative_zero_is_below_positive_zero)
{
    EXPECT(FLOAT32, MIN, float, ONE(uint32_t, 0x80000000), 0.0F, -0.0F);
    EXPECT(FLOAT32, MIN, float, ONE(uint32_t, 0x80000000), -0.0F, 0.0F);
    EXPECT(FLOAT64, MAX, double, ONE(uint64_t, 0), 0.0, -0.0);
    EXPECT(FLOAT64, MAX, double, ONE(uint64_t, 0), -0.0, 0.0);
}

TEST_ON_EACH_UNIT(rules, narrow_sums_wrap_and_do_not_saturate)
{
    for (size_t count = 1; count <= 67; count++)
        expect_all(TUTTI_UINT16, TUTTI_SUM, (uint16_t[]){40000, 40000}, 2, count,
                   ONE(uint16_t, 14464));
    EXPECT(INT8, SUM, int8_t, ONE(int8_t, -56), 100, 100);
    EXPECT(INT64, PROD, int64_t, ONE(int64_t, INT64_MIN), INT64_MIN, -1);
}

TEST_ON_EACH_UNIT(rules, float8_results_saturate_and_partial_results_do_not)
{
    EXPECT(FLOAT8_E4M3, SUM, uint8_t, ONE(uint8_t, 0xfe), 0xfe, 0xfe);
    EXPECT(FLOAT8_E5M2, SUM, uint8_t, ONE(uint8_t, 0x7b), 0x7b, 0x7b);
    EXPECT(FLOAT8_E5M2, MAX, uint8_t, ONE(uint8_t, 0x7b), 0x7c, 0);
    /* 448 + 448 - 448, which rounding after each step would turn into 0. */
    EXPECT(FLOAT8_E4M3, SUM, uint8_t, ONE(uint8_t, 0x7e), 0x7e, 0x7e, 0xfe);
}

static void expect_denormals(void)
{
    EXPECT(FLOAT16, MAX, uint16_t, ONE(uint16_t, 1), 0, 1);
    EXPECT(BFLOAT16, MAX, uint16_t, ONE(uint16_t, 1), 0, 1);
    EXPECT(FLOAT32, MAX, uint32_t, ONE(uint32_t, 1), 0, 1);
    EXPECT(FLOAT64, MAX, uint64_t, ONE(uint64_t, 1), 0, 1);
    EXPECT(FLOAT32, SUM, uint32_t, ONE(uint32_t, 3), 1, 2);
}

TEST_ON_EACH_UNIT(rules, denormals_are_kept)
{
    expect_denormals();
}

TEST_ON_EACH_UNIT(rules, the_programs_floating_point_mode_changes_nothing)
{
#if defined(__x86_64__)
    const uint64_t flush_to_zero = 0x8040;
#elif defined(__aarch64__)
    const uint64_t flush_to_zero = 1 << 24;
#else
    const uint64_t flush_to_zero = 0;

    cr_skip_test("Tutti sets the mode on x86-64 and aarch64 only");
#endif
    fesetround(FE_UPWARD);
    feenableexcept(FE_INVALID);
    float_mode_set(float_mode_get() | flush_to_zero);

    uint64_t mode = float_mode_get() | FLOAT_MODE_FLAGS;

    expect_denormals();
    EXPECT(FLOAT32, SUM, float, ONE(float, 1), 1, 0x1p-30F);
    EXPECT(FLOAT32, SUM, float, ONE(uint32_t, 0x7fc00000), INFINITY, -INFINITY);
    cr_expect_eq(float_mode_get() | FLOAT_MODE_FLAGS, mode);
}

TEST_ON_EACH_UNIT(rules, sums_follow_the_fixed_tree)
{
    /* From left to right it would be 4. */
    EXPECT(FLOAT64, SUM, double, ONE(double, 3), 1e16, 1, -1e16, 1, 3);
    /* 2048 + 1 + 1, which rounding after each step would leave at 2048. */
    EXPECT(FLOAT16, SUM, uint16_t, ONE(uint16_t, 0x6801), 0x6800, 0x3c00, 0x3c00);
}

TEST_ON_EACH_UNIT(rules, averages_divide_the_sum)
{
    EXPECT(INT32, AVG, int32_t, ONE(int32_t, -3), -3, -4);
    EXPECT(UINT8, AVG, uint8_t, ONE(uint8_t, 72), 200, 200);
    /* A product with the reciprocal would end in 6. */
    EXPECT(FLOAT32, AVG, float, ONE(uint32_t, 0x3fd55555), 1, 2, 2);
}

Test(rules, one_operand_is_copied_as_it_is)
{
    EXPECT(INT32, LAND, int32_t, ONE(int32_t, 5), 5);
    EXPECT(FLOAT16, AVG, uint16_t, ONE(uint16_t, 0xfc01), 0xfc01);
    EXPECT(INT32, LAND, int32_t, ONE(int32_t, 1), 5, 2);
}

Test(rules, locations_tie_on_the_lower_index)
{
    struct pair {
        float value;
        int32_t index;
    };

    EXPECT(FLOAT32_INT32, MAXLOC, struct pair, ONE(struct pair, 7, 2), {7, 5}, {1, 0}, {7, 2});
    EXPECT(FLOAT32_INT32, MINLOC, struct pair, ONE(struct pair, NAN, 4), {-NAN, 6}, {1, 0},
           {NAN, 4});
    EXPECT(FLOAT32_INT32, MINLOC, struct pair, ONE(struct pair, -0.0F, 1), {-0.0F, 3}, {0, 1});
}

Test(rules, an_op_fits_the_types_that_the_manual_lists)
{
    struct reducer reducer;

    for (int basic = 1; basic < TYPE_PREDEFINED_COUNT; basic++)
        for (int op = 1; op < OP_PREDEFINED_COUNT; op++) {
            const struct type *type = &predefined_types[basic];
            tutti_status status = reducer_init(&reducer, type, (tutti_op)(uintptr_t)op);

            cr_expect_eq(op_fits(basic, op), oracle_fits(basic, op));
            cr_expect_eq(status, oracle_fits(basic, op) ? TUTTI_OK : TUTTI_ERR_INVALID);
            if (status != TUTTI_OK)
                cr_expect(strstr(tutti_last_error(), type->name) &&
                          strstr(tutti_last_error(), op_name(op)));
        }
}

Test(rules, numbers_are_the_values_of_the_handles)
{
#define EXPECT_TYPE(id, name, family) cr_expect_eq((uintptr_t)TUTTI_##id, TYPE_##id);
#define EXPECT_OP(id, name) cr_expect_eq((uintptr_t)TUTTI_##id, OP_##id);
    TYPES(EXPECT_TYPE)
    OPS(EXPECT_OP)
}

Test(rules, a_derived_type_is_reduced_as_what_it_is_made_of)
{
    tutti_type doubles, mixed;
    struct reducer reducer;

    REQUIRE_OK(tutti_type_struct(3, SIZES(2, 0, 1), OFFSETS(0, 16, 32),
                                 ITEMS(TUTTI_FLOAT64, TUTTI_INT8, TUTTI_FLOAT64), &doubles));
    REQUIRE_OK(tutti_type_struct(2, SIZES(1, 1), OFFSETS(0, 8), ITEMS(TUTTI_FLOAT64, TUTTI_INT64),
                                 &mixed));
    REQUIRE_OK(reducer_init(&reducer, type_of(doubles), TUTTI_AVG));
    cr_expect(reducer.basic == TYPE_FLOAT64 && reducer.element_bytes == 8 && reducer.finishes);
    EXPECT_INVALID(reducer_init(&reducer, type_of(doubles), TUTTI_BOR), "made of float64");
    EXPECT_INVALID(reducer_init(&reducer, type_of(mixed), TUTTI_SUM), "use a user op");
    tutti_type_free(doubles);
    tutti_type_free(mixed);
}

Test(rules, an_unknown_vector_unit_is_refused)
{
    const char *widest = simd_name();

    use_unit("portable");
    EXPECT_INVALID(simd_limit("avx3"), "avx3");
    cr_expect_str_eq(simd_name(), "portable");
    REQUIRE_OK(simd_limit("auto"));
    cr_expect_str_eq(simd_name(), widest);
}

TEST_ON_EACH_UNIT(rules, long_copies_are_exact)
{
    char source[600];

    random_fill(&(uint64_t){1}, source, sizeof source);
    for (size_t skew = 0; skew < CACHE_LINE; skew++)
        for (size_t bytes = 0; bytes < sizeof source; bytes++) {
            char *copy = guarded_create(bytes, skew);

            copy_bypassing_cache(copy, source + 1, bytes);
            REQUIRE(memcmp(copy, source + 1, bytes) == 0, "%zu bytes at %zu", bytes, skew);
            copy_with_vectors(copy, source, bytes);
            REQUIRE(memcmp(copy, source, bytes) == 0, "%zu bytes at %zu", bytes, skew);
            guarded_destroy(copy, bytes);
        }
}
