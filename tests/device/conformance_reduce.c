/* Reductions give the host's bits for every type, op, number of operands and alignment. */
#include "conformance.h"

#include <string.h>

/* Where the buffers of a reduction start, from a multiple of 16. */
enum alignment { ALIGNED, SAME_SKEW, ELEMENT_SKEWS, BYTE_SKEWS, ALIGNMENTS };

enum { GUARD_BYTES = 64, MOST_BYTES = 550, MOST_TEAM = 4, PACKET_WIDTH = 64 };

/* With COMMAND_MAPPED one rank reads all operands, which are aligned whole units. With any other
 * kind, each operand has a rank and a result, and all ranks are parts of one launch. */
struct reduction_case {
    int basic, op, operands;
    enum command_kind kind;
    size_t count;
    enum alignment alignment;
    bool in_place, scales, gives_partials;
};

struct window {
    struct chain_state state;
    struct command_status status;
    device_flag staging_taken, abort;
    device_wide_flag flags[2 * MOST_TEAM];
    alignas(PACKET_BYTES) char packets[2 * MOST_TEAM * PACKET_WIDTH * PACKET_BYTES];
    struct gpu_staging staging;
};

/* What the launch points to. */
struct arguments {
    struct gpu_peer peers[DEVICE_MAX_RANKS];
    struct launch_part parts[MOST_TEAM];
    struct command commands[MOST_TEAM];
    uint64_t scalars[MOST_TEAM];
};

static struct window *windows;
static struct arguments *arguments;

/* An element has one or two fields. An integer has no fraction. */
struct field {
    size_t bytes;
    int fraction_bits;
};

/* clang-format off */
#define FLOAT {4, 23}
#define DOUBLE {8, 52}
static const struct field fields[TYPE_PREDEFINED_COUNT][2] = {
    [TYPE_FLOAT8_E4M3] = {{1, 3}}, [TYPE_FLOAT8_E5M2] = {{1, 2}},
    [TYPE_FLOAT16] = {{2, 10}}, [TYPE_BFLOAT16] = {{2, 7}},
    [TYPE_FLOAT32] = {FLOAT}, [TYPE_FLOAT64] = {DOUBLE},
    [TYPE_COMPLEX64] = {FLOAT, FLOAT}, [TYPE_COMPLEX128] = {DOUBLE, DOUBLE},
    [TYPE_INT16_INT32] = {{2, 0}, {4, 0}}, [TYPE_INT32_INT32] = {{4, 0}, {4, 0}},
    [TYPE_INT64_INT32] = {{8, 0}, {4, 0}},
    [TYPE_FLOAT32_INT32] = {FLOAT, {4, 0}}, [TYPE_FLOAT64_INT32] = {DOUBLE, {4, 0}},
    [TYPE_FLOAT32_FLOAT32] = {FLOAT, FLOAT}, [TYPE_FLOAT64_FLOAT64] = {DOUBLE, DOUBLE}};
/* clang-format on */

/* All operands of an element have one flavour, or a NaN or a zero would hide all the rest. */
enum flavour { ORDINARY, SPECIAL, TINY, ZEROS, ANY_BITS, FLAVOURS };

static uint64_t integer_bits(uint64_t sign, enum flavour flavour)
{
    const uint64_t specials[] = {1, UINT64_MAX, sign, sign - 1};

    switch (flavour) {
    case ORDINARY:
        return random_bits() | 1;
    case SPECIAL:
        return specials[random_below(LENGTH_OF(specials))];
    case TINY:
        return random_below(3);
    case ZEROS:
        return 0;
    default:
        return random_bits();
    }
}

/* Ordinary numbers lie near 1 with full fractions, so that the order of the operands shows. */
static uint64_t magnitude_bits(uint64_t sign, int fraction_bits, enum flavour flavour)
{
    uint64_t unit = (uint64_t)1 << fraction_bits, infinity = sign - unit, one = sign / 2 - unit;
    const uint64_t specials[] = {0, 1, unit, one, infinity - 1, infinity, infinity + 1, sign - 1};

    switch (flavour) {
    case ORDINARY:
        return one - 2 * unit + random_bits() % (4 * unit);
    case SPECIAL:
        return specials[random_below(LENGTH_OF(specials))];
    case TINY:
        return random_bits() % unit;
    case ZEROS:
        return 0;
    default:
        return random_bits() % sign;
    }
}

static char *fill_field(char *to, struct field field, enum flavour flavour)
{
    uint64_t sign = (uint64_t)1 << (8 * field.bytes - 1);
    uint64_t bits = field.fraction_bits == 0 ? integer_bits(sign, flavour)
                                             : magnitude_bits(sign, field.fraction_bits, flavour) |
                                                   (random_bits() & sign);

    memcpy(to, &bits, field.bytes);
    return to + field.bytes;
}

static void fill(char *to, int basic, size_t count)
{
    const struct field whole = {predefined_types[basic].size, 0}, *parts = fields[basic];

    for (size_t i = 0; i < count; i++) {
        to = fill_field(to, parts[0].bytes ? parts[0] : whole, i % FLAVOURS);
        if (parts[1].bytes)
            to = fill_field(to, parts[1], i % FLAVOURS);
    }
}

static size_t unit_bytes_of(int basic)
{
    return UNIT_BYTES % predefined_types[basic].size == 0 ? UNIT_BYTES : 12;
}

/* Partial results take up to four times the room. */
static size_t slot_bytes(const struct reduction_case *test)
{
    size_t bytes = test->count * predefined_types[test->basic].size;

    return round_up(bytes * (test->gives_partials ? 4 : 1) + 2 * GUARD_BYTES, 16);
}

static int results_of(const struct reduction_case *test)
{
    return test->kind == COMMAND_MAPPED ? 1 : test->operands;
}

static size_t used_bytes(const struct reduction_case *test)
{
    return slot_bytes(test) * (size_t)(test->operands + results_of(test));
}

static void place_buffers(const struct reduction_case *test, size_t *offsets)
{
    size_t element = predefined_types[test->basic].size, shared = 1 + random_below(15);

    for (int i = 0; i < test->operands + results_of(test); i++) {
        const size_t skews[] = {0, shared * element % 16, random_below(16) * element % 16,
                                random_below(16)};

        offsets[i] = (size_t)i * slot_bytes(test) + GUARD_BYTES + skews[test->alignment];
    }
    for (int i = 0; test->in_place && i < results_of(test); i++)
        offsets[test->operands + i] = offsets[i];
}

static struct command command_of(const struct reduction_case *test, int rank, char *input,
                                 char *output)
{
    size_t bytes = test->count * predefined_types[test->basic].size,
           unit_bytes = unit_bytes_of(test->basic);
    uint64_t everyone = UINT64_MAX >> (DEVICE_MAX_RANKS - test->operands);
    struct window *window = &windows[rank];

    return (struct command){
        .kind = test->kind,
        .unit_bytes = (uint8_t)unit_bytes,
        .basic = (uint8_t)test->basic,
        .op = (uint8_t)test->op,
        .options = (test->scales ? SCALES_INPUT : 0) | (test->gives_partials ? GIVES_PARTIALS : 0),
        .signature = 1,
        .stripes = 1,
        .width = test->kind == COMMAND_PACKETS ? PACKET_WIDTH
                 : bytes > MOST_BYTES          ? KIB
                                               : 8,
        .targets = everyone,
        .sources = everyone,
        .units = divide_up(bytes, unit_bytes),
        .input = {.base = input, .bytes = bytes},
        .output = {.base = output, .bytes = bytes},
        .status = &window->status,
        .team = {.size = (uint16_t)test->operands,
                 .rank = (uint16_t)rank,
                 .most_stripes = 1,
                 .staging_count = 1,
                 .packets_at = offsetof(struct window, packets) - offsetof(struct window, flags),
                 .packet_units = PACKET_WIDTH,
                 .state = &window->state,
                 .staging_taken = &window->staging_taken,
                 .abort = &window->abort,
                 .more_peers = arguments->peers}};
}

/* Each case is the first call of a new chain. Even ranks read their scalars from memory. */
static void launch_case(const struct buffer *buffer, const struct reduction_case *test,
                        const size_t *offsets, struct arguments *own)
{
    bool is_mapped = test->kind == COMMAND_MAPPED;

    for (int i = 0; i < test->operands; i++)
        own->peers[i] =
            is_mapped ? (struct gpu_peer){.data = buffer->memory + offsets[i]}
                      : (struct gpu_peer){windows[i].flags, .data = (char *)&windows[i].staging};
    for (int rank = 0; rank < results_of(test); rank++) {
        own->commands[rank] = command_of(test, rank, buffer->memory + offsets[rank],
                                         buffer->memory + offsets[test->operands + rank]);
        device_zero(&test_queue, &windows[rank].state, sizeof windows->state);
        if (rank % 2 == 0)
            own->commands[rank].scalar = (const char *)&arguments->scalars[rank];
        else
            own->commands[rank].scalar_bits = own->scalars[rank];
        own->parts[rank] = (struct launch_part){(uint32_t)rank, 1, 1, &arguments->commands[rank]};
    }
    test_memory_upload(arguments, own, sizeof *own);
    if (is_mapped)
        device_launch(&test_queue, &(struct launch){.command = own->commands[0]}, 2);
    else
        device_launch(&test_queue,
                      &(struct launch){arguments->parts, .part_count = (uint32_t)test->operands},
                      (unsigned)test->operands);
}

static void reduce_model(const struct buffer *buffer, const struct reduction_case *test,
                         const size_t *offsets, const uint64_t *scalars)
{
    const struct type *type = &predefined_types[test->basic];
    const void *inputs[DEVICE_MAX_RANKS];
    size_t bytes = test->count * type->size;
    char *result = buffer->seen + (size_t)test->operands * slot_bytes(test);
    struct reducer reducer;

    REQUIRE_OK(reducer_init(&reducer, type, (tutti_op)(uintptr_t)test->op));
    for (int i = 0; i < test->operands; i++) {
        char *input =
            memcpy(buffer->seen + (size_t)i * slot_bytes(test), buffer->model + offsets[i], bytes);

        if (test->scales) {
            struct reducer scaler = reducer;

            scaler.scale = &(struct scale_factor){.bits = scalars[i]};
            reducer_scale(&scaler, input, bytes);
        }
        inputs[i] = input;
    }
    REQUIRE_OK(reduce(&reducer, &(struct reduce_job){.inputs = inputs,
                                                     .operands = test->operands,
                                                     .form = test->gives_partials ? TO_PARTIAL : 0,
                                                     .divisor = test->operands,
                                                     .count = test->count,
                                                     .output = result}));
    for (int i = 0; i < results_of(test); i++)
        memcpy(buffer->model + offsets[test->operands + i], result,
               test->gives_partials ? test->count * reducer.partial_bytes : bytes);
}

static void run_case(const struct buffer *buffer, const struct reduction_case *test)
{
    size_t offsets[DEVICE_MAX_RANKS + MOST_TEAM] = {0};
    struct arguments own = {0};

    place_buffers(test, offsets);
    for (int i = 0; i < test->operands; i++) {
        fill(buffer->model + offsets[i], test->basic, test->count);
        if (test->scales)
            fill((char *)&own.scalars[i], test->basic, 1);
    }
    buffer_upload(buffer, used_bytes(test));
    launch_case(buffer, test, offsets, &own);
    reduce_model(buffer, test, offsets, own.scalars);
    finish(&test_queue);
    buffer_compare(buffer, used_bytes(test),
                   "%s of %zu %s, %d operands, kind %d, alignment %d%s%s%s", op_name(test->op),
                   test->count, predefined_types[test->basic].name, test->operands, test->kind,
                   test->alignment, test->in_place ? ", in place" : "",
                   test->scales ? ", scaled" : "", test->gives_partials ? ", partial" : "");
}

/* A unit of 12 bytes is whole and aligned only if it is the first. */
static void run_mapped(const struct buffer *buffer, int basic, int op, int operands,
                       bool gives_partials)
{
    size_t bytes = unit_bytes_of(basic) == UNIT_BYTES ? MOST_BYTES / UNIT_BYTES * UNIT_BYTES : 12;

    run_case(buffer, &(struct reduction_case){basic, op, operands, COMMAND_MAPPED,
                                              bytes / predefined_types[basic].size, ALIGNED,
                                              .in_place = !gives_partials && random_below(3) == 0,
                                              .gives_partials = gives_partials});
}

static void run_team(const struct buffer *buffer, int basic, int op, enum alignment alignment,
                     bool scales)
{
    size_t most = MOST_BYTES / predefined_types[basic].size;
    struct reduction_case test = {basic, op, .alignment = alignment, .scales = scales};

    test.operands = 1 + (int)random_below(MOST_TEAM);
    test.kind = COMMAND_PACKETS + random_below(3);
    test.count = random_below(4) ? most - random_below(20) : random_below(20);
    test.in_place = random_below(3) == 0;
    run_case(buffer, &test);
}

static void check_type_and_op(const struct buffer *buffer, int basic, int op, bool can_scale)
{
    static const int operand_counts[] = {1, 2, 3, 4, 5, 8, 13, DEVICE_MAX_RANKS};

    for (size_t i = 0; i < LENGTH_OF(operand_counts) && !quick; i++)
        run_mapped(buffer, basic, op, operand_counts[i], false);
    run_mapped(buffer, basic, op, 6 + (int)random_below(DEVICE_MAX_RANKS - 6), false);
    /* One operand's partial NaNs may differ in their payloads, which finishing drops. */
    if (op == OP_SUM || op == OP_AVG)
        run_mapped(buffer, basic, op, 2 + (int)random_below(9), true);
    for (int alignment = quick ? BYTE_SKEWS : 0; alignment < ALIGNMENTS; alignment++) {
        run_team(buffer, basic, op, alignment, false);
        if (op == OP_SUM && can_scale)
            run_team(buffer, basic, op, alignment, true);
    }
}

static void check_small(void)
{
#define AS_ENTRY(id, name, family) {TYPE_##id, SCALES_##family},
    enum {
        SCALES_INTEGER = 1,
        SCALES_REAL = 1,
        SCALES_COMPLEX = 0,
        SCALES_BITS = 0,
        SCALES_TRUTH = 0,
        SCALES_PAIR = 0
    };
    static const struct {
        int basic;
        bool can_scale;
    } types[] = {DEVICE_TYPES(AS_ENTRY)};
    struct buffer buffer = buffer_create(TEST_MEMORY_DEVICE, 64 * KIB);

    for (size_t i = 0; i < LENGTH_OF(types); i++)
        for (int op = 0; op < OP_PREDEFINED_COUNT; op++)
            if (op_fits(types[i].basic, op))
                check_type_and_op(&buffer, types[i].basic, op, types[i].can_scale);
    for (int operands = 1; operands <= DEVICE_MAX_RANKS; operands++) {
        run_mapped(&buffer, TYPE_FLOAT32, OP_SUM, operands, false);
        run_mapped(&buffer, TYPE_BFLOAT16, OP_AVG, operands, false);
    }
    buffer_destroy(&buffer);
}

/* Each piece is wider than a block. In the last case, a buffer spans both VMM chunks. */
static void check_large(void)
{
    static const struct reduction_case tests[] = {
        {TYPE_BFLOAT16, OP_AVG, 4, COMMAND_TWO_SHOT, 150001, SAME_SKEW, .in_place = true},
        {TYPE_FLOAT64_INT32, OP_MINLOC, 3, COMMAND_TWO_SHOT, 30007, .alignment = BYTE_SKEWS},
        {TYPE_INT8, OP_MAX, 2, COMMAND_ONE_SHOT, 300001, ELEMENT_SKEWS, .in_place = true},
        {TYPE_FLOAT32, OP_SUM, 4, COMMAND_MAPPED, 150000, .alignment = ALIGNED}};

    for (size_t i = 0; i < LENGTH_OF(tests); i++)
        for (int kind = 0; kind < (i == LENGTH_OF(tests) - 1 ? ALL_KINDS : 1); kind++) {
            struct buffer buffer = buffer_create(kind, used_bytes(&tests[i]));

            run_case(&buffer, &tests[i]);
            buffer_destroy(&buffer);
        }
}

void check_reductions(void)
{
    size_t bytes = MOST_TEAM * sizeof *windows + alignof(struct window);
    void *memory;

    require(most_blocks >= MOST_TEAM, "the GPU must have room for a team");
    REQUIRE_OK(device_allocate(0, bytes, &memory));
    device_zero(&test_queue, memory, bytes);
    windows = (struct window *)round_up((uintptr_t)memory, alignof(struct window));
    arguments = test_memory_allocate(TEST_MEMORY_DEVICE, sizeof *arguments);
    check_small();
    check_large();
    test_memory_free(arguments);
    device_free(0, memory);
}
