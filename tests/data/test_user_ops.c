/* Tests reductions with user ops: their order, their layouts and their limits. */
#include "data/copy.h"
#include "support.h"

#include <stdlib.h>

TestSuite(user_ops, .timeout = 120);

enum { MOST_OPERANDS = 70 };

/* An item is two words, at any places. */
struct setting {
    ptrdiff_t first, second, extent;
    char *inputs[MOST_OPERANDS];
    int operands;
    size_t count;
};

/* It neither commutes nor associates, so only the one tree gives its result. */
static uint64_t mix(uint64_t left, uint64_t right)
{
    return random_bits(&left) + right * 3;
}

static void mix_items(const void *left, void *right, size_t count, void *context)
{
    const struct setting *setting = context;
    char *first = address_at(right, setting->first);

    for (int k = 0; k < setting->operands; k++)
        REQUIRE((uintptr_t)first - (uintptr_t)setting->inputs[k] >= setting->count * 16,
                "operand %d was given to be overwritten", k);
    REQUIRE((uintptr_t)left % 8 == 0 && (uintptr_t)right % 8 == 0, "misaligned operands");
    for (size_t i = 0; i < 2 * count; i++) {
        ptrdiff_t at =
            (ptrdiff_t)(i / 2) * setting->extent + (i % 2 ? setting->second : setting->first);
        uint64_t *word = (uint64_t *)address_at(right, at);

        *word = mix(*(const uint64_t *)address_at(left, at), *word);
    }
}

/* Pairs off neighbours, round by round. */
static uint64_t expected_word(const struct setting *setting, size_t word)
{
    uint64_t values[MOST_OPERANDS] = {0};

    for (int k = 0; k < setting->operands; k++)
        memcpy(&values[k], setting->inputs[k] + 8 * word, 8);
    for (int step = 1; step < setting->operands; step *= 2)
        for (int k = 0; k + step < setting->operands; k += 2 * step)
            values[k] = mix(values[k], values[k + step]);
    return values[0];
}

static void try_job(struct setting *setting, tutti_type type, tutti_op op, uint64_t *random)
{
    size_t bytes = setting->count * 16, way = random_bits(random);
    char *output = guarded_create(bytes, way & 1 ? 3 : 0), *copy = guarded_create(bytes, 5);
    char *answer = guarded_create(bytes, 0);

    for (int k = 0; k < setting->operands; k++) {
        setting->inputs[k] = guarded_create(bytes, random_bits(random) % 2);
        random_fill(random, setting->inputs[k], bytes);
    }
    for (size_t word = 0; word < bytes / 8; word++)
        memcpy(answer + 8 * word, &(uint64_t){expected_word(setting, word)}, 8);

    struct reduce_job job = {.inputs = (const void *const *)setting->inputs,
                             .operands = setting->operands,
                             .bypass = way & 2,
                             .count = setting->count,
                             .output = output,
                             .copy = copy};

    run_reduction(type, op, &job);
    REQUIRE(!memcmp(output, answer, bytes) && !memcmp(copy, answer, bytes),
            "%d operands of %zu items", job.operands, job.count);
    /* This also shows that the inputs are as they were. */
    job.output = setting->inputs[random_between(random, 0, job.operands - 1)];
    job.copy = NULL;
    run_reduction(type, op, &job);
    REQUIRE(!memcmp(job.output, answer, bytes), "%d operands in place", job.operands);
    for (int k = 0; k < setting->operands; k++)
        guarded_destroy(setting->inputs[k], bytes);
    guarded_destroy(output, bytes);
    guarded_destroy(copy, bytes);
    guarded_destroy(answer, bytes);
}

static void try_layout(ptrdiff_t first, ptrdiff_t second, ptrdiff_t lower_bound, ptrdiff_t extent)
{
    struct setting setting = {.first = first, .second = second, .extent = extent};
    tutti_type words, type;
    tutti_op op;
    uint64_t random = 1;

    REQUIRE_OK(tutti_type_indexed(2, SIZES(1, 1), OFFSETS(first, second), TUTTI_UINT64, &words));
    REQUIRE_OK(tutti_type_resized(words, lower_bound, extent, &type));
    REQUIRE_OK(tutti_op_create(mix_items, &setting, false, &op));
    for (setting.operands = 1; setting.operands <= MOST_OPERANDS; setting.operands++) {
        setting.count = SIZES(1, 1100, 0, 7, 513)[setting.operands % 5];
        try_job(&setting, type, op, &random);
    }
    tutti_type_free(words);
    tutti_type_free(type);
    tutti_op_free(op);
}

Test(user_ops, dense_items_follow_the_tree)
{
    try_layout(0, 8, 0, 16);
    try_layout(-24, -16, -24, 16);
}

Test(user_ops, operands_are_laid_out_as_the_type_says)
{
    try_layout(0, 16, 0, 32);
    try_layout(8, -40, -48, 72);
    try_layout(0, 8, 0, -24);
    try_layout(0, 80000, 0, 8);
}

Test(user_ops, offsets_may_be_absolute_addresses)
{
    static uint64_t words[3];

    try_layout((ptrdiff_t)&words[0], (ptrdiff_t)&words[2], 0, 24);
}

static void multiply_matrices(const void *left, void *right, size_t count, void *context)
{
    const int32_t *a = left;
    int32_t *b = right;

    (void)context;
    for (; count > 0; count--, a += 4, b += 4)
        memcpy(b,
               (int32_t[]){a[0] * b[0] + a[1] * b[2], a[0] * b[1] + a[1] * b[3],
                           a[2] * b[0] + a[3] * b[2], a[2] * b[1] + a[3] * b[3]},
               4 * sizeof *b);
}

Test(user_ops, matrices_multiply_in_rank_order)
{
    static const int32_t a[] = {1, 2, 3, 4}, b[] = {0, 1, 1, 0}, c[] = {1, 1, 0, 1};
    int32_t product[4];
    tutti_type matrix;
    tutti_op op;

    REQUIRE_OK(tutti_type_contiguous(4, TUTTI_INT32, &matrix));
    REQUIRE_OK(tutti_op_create(multiply_matrices, NULL, false, &op));
    run_reduction(
        matrix, op,
        &(struct reduce_job){
            .inputs = (const void *[]){a, b, c}, .operands = 3, .count = 1, .output = product});
    cr_expect_arr_eq(product, ((int32_t[]){2, 3, 4, 7}), sizeof product);
    tutti_type_free(matrix);
    tutti_op_free(op);
}

Test(user_ops, operands_too_wide_for_memory_are_an_error)
{
    tutti_type wide;
    tutti_op op;
    struct reducer reducer;
    int32_t data[4] = {1, 2, 3, 4}, output[4] = {0};

    REQUIRE_OK(tutti_type_vector(2, 2, PTRDIFF_MAX - 15, TUTTI_INT32, &wide));
    REQUIRE_OK(tutti_op_create(multiply_matrices, NULL, false, &op));
    REQUIRE_OK(reducer_init(&reducer, type_of(wide), op));
    EXPECT_REFUSAL(reduce(&reducer, &(struct reduce_job){.inputs = (const void *[]){data, data},
                                                         .operands = 2,
                                                         .count = 1,
                                                         .output = output}),
                   TUTTI_ERR_NO_MEMORY, "spans");
    cr_expect_eq(output[0], 0);
    tutti_type_free(wide);
    tutti_op_free(op);
}

Test(user_ops, an_op_lives_while_it_is_used)
{
    struct reducer reducer;
    tutti_op op;

    REQUIRE_OK(tutti_op_create(multiply_matrices, NULL, false, &op));
    op_retain(op);
    REQUIRE_OK(tutti_op_free(op));
    EXPECT_INVALID(tutti_op_free(op), "freed");
    REQUIRE_OK(reducer_init(&reducer, type_of(TUTTI_BYTE), op));
    cr_expect(!reducer.commutative && reducer.op == OP_USER && reducer.basic == TYPE_MIXED);
    op_release(op);
    EXPECT_INVALID(reducer_init(&reducer, type_of(TUTTI_BYTE), op), "freed");
}

Test(user_ops, bad_handles_are_refused)
{
    struct reducer reducer;
    tutti_type type;
    tutti_op op;

    REQUIRE_OK(tutti_type_contiguous(4, TUTTI_INT32, &type));
    EXPECT_INVALID(tutti_op_create(NULL, NULL, true, &op), "`function` is NULL");
    EXPECT_INVALID(tutti_op_create(multiply_matrices, NULL, true, NULL), "`op` is NULL");
    EXPECT_INVALID(tutti_op_free(NULL), "NULL");
    EXPECT_INVALID(tutti_op_free(TUTTI_SUM), "sum is predefined");
    EXPECT_INVALID(tutti_op_free((tutti_op)type), "not an op");
    EXPECT_INVALID(reducer_init(&reducer, type_of(type), NULL), "NULL");
    EXPECT_INVALID(reducer_init(&reducer, type_of(type), (tutti_op)14), "not an op");
    tutti_type_free(type);
}
