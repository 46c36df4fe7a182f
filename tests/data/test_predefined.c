/* Tests every predefined op on every type that it fits, against the reference in oracle.c. */
#include "data/scalar.h"
#include "oracle.h"
#include "support.h"

#include <sys/mman.h>
#include <unistd.h>

TestSuite(predefined, .timeout = 300);

enum { MOST_OPERANDS = 4100 };

struct problem {
    int basic, op, operands;
    size_t count, size;
    char *inputs[MOST_OPERANDS], *answer;
    struct reducer reducer;
    uint64_t random;
};

static void pose(struct problem *problem, int operands, size_t count)
{
    problem->operands = operands;
    problem->count = count;
    for (int k = 0; k < operands; k++)
        problem->inputs[k] = guarded_create(count * problem->size, random_bits(&problem->random));
    problem->answer = guarded_create(count * problem->size, 0);
    oracle_fill(&problem->random, problem->basic, problem->inputs, operands, count);
    oracle_reduce(problem->basic, problem->op, problem->inputs, operands, count, problem->answer);
}

static void discard(struct problem *problem)
{
    for (int k = 0; k < problem->operands; k++)
        guarded_destroy(problem->inputs[k], problem->count * problem->size);
    guarded_destroy(problem->answer, problem->count * problem->size);
}

static void for_each_problem(void (*test)(struct problem *))
{
    static struct problem problem;
    int seen = 0;

    for (problem.basic = 1; problem.basic < TYPE_PREDEFINED_COUNT; problem.basic++)
        for (problem.op = 1; problem.op < OP_PREDEFINED_COUNT; problem.op++) {
            if (!oracle_fits(problem.basic, problem.op))
                continue;
            problem.size = oracle_size(problem.basic);
            REQUIRE_OK(reducer_init(&problem.reducer, &predefined_types[problem.basic],
                                    (tutti_op)(uintptr_t)problem.op));
            test(&problem);
            seen++;
        }
    cr_assert_eq(seen, 157);
}

static void compare(const struct problem *problem, const char *result, size_t count,
                    const char *what)
{
    for (size_t i = 0; i < count * problem->size; i++)
        REQUIRE(result[i] == problem->answer[i],
                "%s: %s of %d x %zu %s: element %zu has %02hhx for %02hhx in byte %zu", what,
                op_name(problem->op), problem->operands, count,
                predefined_types[problem->basic].name, i / problem->size, result[i],
                problem->answer[i], i % problem->size);
}

enum way { WITH_COPY = 1, BYPASSING = 2, IN_PLACE = 4, ANY_ALIGNMENT = 8, WAYS = 16 };

/* Reduces the first `count` elements. */
static void solve(struct problem *problem, size_t count, unsigned way)
{
    static const void *inputs[MOST_OPERANDS];
    size_t bytes = count * problem->size, skew = random_bits(&problem->random) % CACHE_LINE;
    char *output = guarded_create(bytes, way & ANY_ALIGNMENT ? skew : skew * problem->size);
    char *copy = guarded_create(bytes, random_bits(&problem->random));

    memcpy(inputs, problem->inputs, (size_t)problem->operands * sizeof *inputs);
    if (way & IN_PLACE) {
        int k = random_between(&problem->random, 0, problem->operands - 1);

        inputs[k] = memcpy(output, inputs[k], bytes);
    }
    REQUIRE_OK(
        reduce(&problem->reducer, &(struct reduce_job){.inputs = inputs,
                                                       .operands = problem->operands,
                                                       .divisor = problem->operands,
                                                       .bypass = way & BYPASSING,
                                                       .count = count,
                                                       .output = output,
                                                       .copy = way & WITH_COPY ? copy : NULL}));
    compare(problem, output, count, "output");
    if (way & WITH_COPY)
        compare(problem, copy, count, "copy");
    guarded_destroy(output, bytes);
    guarded_destroy(copy, bytes);
}

static void try_operand_counts(struct problem *problem)
{
    for (int operands = 1; operands <= 70; operands++) {
        pose(problem, operands, 95 / problem->size + 1 + (problem->size > 8 ? 3 : 0));
        solve(problem, problem->count - 1, (unsigned)operands % WAYS);
        discard(problem);
    }
}

TEST_ON_EACH_UNIT(predefined, any_number_of_operands_follows_the_tree)
{
    for_each_problem(try_operand_counts);
}

static void try_thousands(struct problem *problem)
{
    if (problem->op != OP_AVG && problem->op != OP_MINLOC)
        return;
    pose(problem, problem->basic % 2 ? 4097 : 1500, 17);
    solve(problem, 17, IN_PLACE);
    discard(problem);
}

Test(predefined, thousands_of_operands_follow_the_tree)
{
    for_each_problem(try_thousands);
}

static void try_short_counts(struct problem *problem)
{
    for (int operands = 2; operands <= 6; operands += 4) {
        pose(problem, operands, 260 / problem->size);
        for (size_t count = 0; count <= problem->count; count++)
            solve(problem, count, (unsigned)random_between(&problem->random, 0, WAYS - 1));
        discard(problem);
    }
}

TEST_ON_EACH_UNIT(predefined, every_count_around_the_vector_widths_is_right)
{
    for_each_problem(try_short_counts);
}

static void try_long_counts(struct problem *problem)
{
    for (int operands = 3; operands <= 17; operands += 14) {
        pose(problem, operands, 4400 / problem->size);
        for (unsigned way = 0; way < WAYS; way++) {
            solve(problem, problem->count - way, way);
            solve(problem, (way % 2 + 1) * 2048 / problem->size + way % 3 - 1, way);
        }
        discard(problem);
    }
}

TEST_ON_EACH_UNIT(predefined, long_jobs_honour_copy_bypass_and_in_place)
{
    for_each_problem(try_long_counts);
}

/* As nodes of 4, 4 and 1 ranks would. */
static void try_partial_results(struct problem *problem)
{
    pose(problem, 9, 603);

    size_t bytes = problem->count * problem->reducer.partial_bytes;
    char *parts[3], *output = guarded_create(problem->count * problem->size, 1);
    struct reduce_job job = {.form = TO_PARTIAL, .divisor = 9, .count = problem->count};

    for (int part = 0; part < 3; part++) {
        job.inputs = (const void *const *)problem->inputs + 4 * part;
        job.operands = part < 2 ? 4 : 1;
        job.output = parts[part] = guarded_create(bytes, (size_t)part * 4);
        job.bypass = part == 1;
        REQUIRE_OK(reduce(&problem->reducer, &job));
    }
    job.inputs = (const void *const *)parts;
    job.operands = 3;
    job.form = FROM_PARTIAL;
    job.output = output;
    REQUIRE_OK(reduce(&problem->reducer, &job));
    compare(problem, output, problem->count, "finished with the last step");

    job.form = FROM_PARTIAL | TO_PARTIAL;
    job.output = parts[0];
    REQUIRE_OK(reduce(&problem->reducer, &job));
    job.operands = 1;
    job.form = FROM_PARTIAL;
    job.output = memset(output, 0, problem->count * problem->size);
    REQUIRE_OK(reduce(&problem->reducer, &job));
    compare(problem, output, problem->count, "finished apart");

    for (int part = 0; part < 3; part++)
        guarded_destroy(parts[part], bytes);
    guarded_destroy(output, problem->count * problem->size);
    discard(problem);
}

TEST_ON_EACH_UNIT(predefined, partial_results_give_the_bits_of_one_step)
{
    for_each_problem(try_partial_results);
}

static char *page_end;

static void try_end_of_memory(struct problem *problem)
{
    char output[80];

    memset(page_end - sizeof output, 0, sizeof output);
    for (size_t count = 1; count * problem->size <= sizeof output; count++) {
        const void *input = page_end - count * problem->size;

        memset(output, 1, sizeof output);
        REQUIRE_OK(
            reduce(&problem->reducer, &(struct reduce_job){.inputs = (const void *[]){input, input},
                                                           .operands = 2,
                                                           .divisor = 2,
                                                           .count = count,
                                                           .output = output}));
        REQUIRE(memcmp(output, input, count * problem->size) == 0, "zeros gave no zeros");
    }
}

TEST_ON_EACH_UNIT(predefined, nothing_past_an_input_is_read)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    cr_assert_neq(pages, MAP_FAILED);
    page_end = pages + page;
    cr_assert_eq(mprotect(page_end, page, PROT_NONE), 0);
    for_each_problem(try_end_of_memory);
    munmap(pages, 2 * page);
}

#define AS_SHARED_RULE(id, name, family)                                                           \
    static void by_rule_##name(int op, char *const *inputs, size_t count, char *output)            \
    {                                                                                              \
        name##_element a, b;                                                                       \
                                                                                                   \
        for (size_t offset = 0; offset < count * sizeof a; offset += sizeof a) {                   \
            memcpy(&a, inputs[0] + offset, sizeof a);                                              \
            memcpy(&b, inputs[1] + offset, sizeof b);                                              \
            a = name##_finish(op, name##_combine(op, name##_widen(a), name##_widen(b)), 2);        \
            memcpy(output + offset, &a, sizeof a);                                                 \
        }                                                                                          \
    }
DEVICE_TYPES(AS_SHARED_RULE)

static void try_shared_rules(struct problem *problem)
{
#define AS_ENTRY(id, name, family) [TYPE_##id] = by_rule_##name,
    static void (*const rules[TYPE_PREDEFINED_COUNT])(int, char *const *, size_t,
                                                      char *) = {DEVICE_TYPES(AS_ENTRY)};
    static char output[2000 * 16];

    if (!rules[problem->basic])
        return;
    pose(problem, 2, 2000);
    rules[problem->basic](problem->op, problem->inputs, 2000, output);
    compare(problem, output, 2000, "in order");
    rules[problem->basic](problem->op, (char *[]){problem->inputs[1], problem->inputs[0]}, 2000,
                          output);
    compare(problem, output, 2000, "swapped");
    discard(problem);
}

Test(predefined, the_rules_that_the_gpu_shares_are_right_and_commute)
{
    for_each_problem(try_shared_rules);
}

/* Each value meets its neighbour, whose average is a tie, and one that is far from it. */
static void try_every_half(struct problem *problem)
{
    enum { VALUES = 1 << 16 };
    static uint16_t left[2 * VALUES], right[2 * VALUES], answer[2 * VALUES], shared[2 * VALUES];

    if (problem->basic != TYPE_FLOAT16 && problem->basic != TYPE_BFLOAT16)
        return;
    for (unsigned i = 0; i < 2 * VALUES; i++) {
        left[i] = (uint16_t)i;
        right[i] = (uint16_t)(i < VALUES ? i + 1 : random_bits(&problem->random));
    }
    problem->operands = 2;
    problem->inputs[0] = (char *)left;
    problem->inputs[1] = (char *)right;
    problem->answer = (char *)answer;
    oracle_reduce(problem->basic, problem->op, problem->inputs, 2, 2 * VALUES, problem->answer);
    solve(problem, 2 * VALUES, 0);
    (problem->basic == TYPE_FLOAT16 ? by_rule_float16 : by_rule_bfloat16)(
        problem->op, problem->inputs, 2 * VALUES, (char *)shared);
    compare(problem, (char *)shared, 2 * VALUES, "by the shared rules");
}

TEST_ON_EACH_UNIT(predefined, every_16_bit_float_rounds_to_nearest_even)
{
    for_each_problem(try_every_half);
}

static void try_every_pair_of_bytes(struct problem *problem)
{
    enum { PAIRS = 1 << 16 };
    static char left[PAIRS], right[PAIRS], answer[PAIRS], shared[PAIRS];

    if (problem->basic != TYPE_FLOAT8_E4M3 && problem->basic != TYPE_FLOAT8_E5M2)
        return;
    for (unsigned i = 0; i < PAIRS; i++) {
        left[i] = (char)i;
        right[i] = (char)(i >> 8);
    }
    problem->operands = 2;
    problem->inputs[0] = left;
    problem->inputs[1] = right;
    problem->answer = answer;
    oracle_reduce(problem->basic, problem->op, problem->inputs, 2, PAIRS, answer);
    solve(problem, PAIRS, 0);
    (problem->basic == TYPE_FLOAT8_E4M3 ? by_rule_float8_e4m3 : by_rule_float8_e5m2)(
        problem->op, problem->inputs, PAIRS, shared);
    compare(problem, shared, PAIRS, "by the shared rules");
}

TEST_ON_EACH_UNIT(predefined, every_pair_of_8_bit_floats_gives_the_right_result)
{
    for_each_problem(try_every_pair_of_bytes);
}
