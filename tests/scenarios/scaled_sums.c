/* The scaled sum on GPU buffers, against products and sums that the oracle rounds. */
#include "oracle.h"
#include "replays.h"
#include "shape.h"
#include "suites.h"

#include <stdio.h>
#include <string.h>

enum mode { BLOCKING, ON_A_STREAM, IN_A_GRAPH, MODES };

struct scaled_sum {
    const struct element *element;
    size_t count;
    struct buffer input, output, scalar;
    int round, scalar_round; /* each gives other data */
};

/* These have so few bits that every type holds them, and that long double holds each product. */
static struct number scalar_of(const struct scaled_sum *sum, int rank)
{
    static const long double reals[] = {1.5L, -0.75L, 2, 0.375L, 1.25L};
    size_t choice = (size_t)(rank + 2 * sum->scalar_round) % LENGTH_OF(reals);

    return (struct number){2 + choice, reals[choice]};
}

static struct value operand_of(const struct scaled_sum *sum, int rank, size_t index)
{
    return make_operand(sum->element, operation_named("sum"),
                        mix(mix(job.seed, (uint64_t)sum->round), index * MAX_RANKS + (size_t)rank));
}

static struct value result_of(const struct scaled_sum *sum, size_t index)
{
    struct value products[MAX_RANKS];
    int nodes[MAX_RANKS];

    for (int rank = 0; rank < job.size; rank++) {
        struct value value = operand_of(sum, rank, index);
        unsigned char rounded[MAX_EXTENT];

        value.of[0].bits *= scalar_of(sum, rank).bits;
        value.of[0].real *= scalar_of(sum, rank).real;
        element_store(sum->element, &value, rounded);
        products[rank] = element_load(sum->element, rounded);
        nodes[rank] = job.reproducible ? 0 : tutti_comm_node(world(), rank);
    }
    return reduce_serially(sum->element, operation_named("sum"), products, nodes, job.size);
}

static void paint(const struct scaled_sum *sum, bool is_result)
{
    unsigned char *image = is_result ? sum->output.image : sum->input.image;
    size_t extent = sum->element->extent;

    for (size_t index = 0; index < min_size(sum->count, PERIOD); index++) {
        struct value value = is_result ? result_of(sum, index) : operand_of(sum, job.rank, index);

        element_store(sum->element, &value, image + index * extent);
    }
    for (size_t index = PERIOD; index < sum->count; index++)
        memcpy(image + index * extent, image + (index - PERIOD) * extent, extent);
}

static void store_scalar(const struct scaled_sum *sum)
{
    struct scaled_sum current = *sum;

    current.scalar_round = sum->round;
    element_store(sum->element, &(struct value){{scalar_of(&current, job.rank)}},
                  sum->scalar.image);
    buffer_store(&sum->scalar);
}

static void start(const struct scaled_sum *sum, tutti_op op, tutti_stream stream)
{
    MUST(tutti_allreduce(sum->input.data, sum->output.data, sum->count, sum->element->type, op,
                         world(), stream, NULL));
}

/* The scalar changes before each run. Only one in GPU memory is read again. */
static void run_scaled_sum(const struct element *element, size_t count, enum mode mode,
                           enum memory_kind scalar_memory)
{
    struct scaled_sum sum = {.element = element,
                             .count = count,
                             .input = buffer_create(MEMORY_DEVICE, count * element->extent, 0),
                             .output = buffer_create(MEMORY_DEVICE, count * element->extent, 0),
                             .scalar = buffer_create(scalar_memory, element->extent, 0)};
    tutti_stream stream = own_stream();
    void *graph = NULL;
    char context[100];
    tutti_op op;

    snprintf(context, sizeof context, "a scaled sum of %zu %s in mode %d, with a %s scalar", count,
             element->name, mode, memory_names[scalar_memory]);
    buffer_store(&sum.output);
    store_scalar(&sum);
    MUST(tutti_op_create_scaled_sum(sum.scalar.data, element->type, &op));
    if (mode == IN_A_GRAPH) {
        test_stream_begin_capture(stream);
        start(&sum, op, stream);
        graph = end_graph(stream);
        MUST(tutti_op_free(op));
    }
    for (sum.round = 1; sum.round <= 2; sum.round++) {
        sum.scalar_round = scalar_memory == MEMORY_HOST ? 0 : sum.round;
        store_scalar(&sum);
        paint(&sum, false);
        buffer_store(&sum.input);
        if (graph)
            test_graph_launch(graph, stream);
        else
            start(&sum, op, mode == BLOCKING ? TUTTI_NO_STREAM : stream);
        test_stream_synchronize(stream);
        paint(&sum, true);
        buffer_check(&sum.output, "receive buffer", context);
        buffer_check(&sum.input, "send buffer", context);
    }
    if (graph)
        test_graph_destroy(graph);
    else
        MUST(tutti_op_free(op));
    buffer_release(&sum.input);
    buffer_release(&sum.output);
    buffer_release(&sum.scalar);
}

static void scaled_sum_works_in_every_mode(void)
{
    if (!need_gpu())
        return;
    for (enum mode mode = BLOCKING; mode < MODES; mode++)
        for (enum memory_kind kind = MEMORY_HOST; kind <= MEMORY_DEVICE; kind++) {
            run_scaled_sum(element_named("float32"), 70001, mode, kind);
            run_scaled_sum(element_named(mode % 2 ? "float8_e5m2" : "float8_e4m3"), 300, mode,
                           kind);
        }
}

static void scaled_sum_works_for_every_type(void)
{
    const struct element *element;
    unsigned cases = 0;

    if (!need_gpu())
        return;
    for (size_t index = 0; (element = element_at(index)); index++) {
        if (!(element->family & (INTEGERS | REALS)) || element->fields[0].format == EXTENDED)
            continue;
        for (enum mode mode = BLOCKING; mode < MODES; mode++)
            if (cases++ == 0 || (index + mode + job.seed) % job.sample == 0)
                run_scaled_sum(element, mode == ON_A_STREAM ? 40001 : 301, mode,
                               mix(index, mode) % 2 ? MEMORY_HOST : MEMORY_DEVICE);
    }
}

const struct scenario scaled_sums_scenarios[] = {SCENARIO(scaled_sum_works_in_every_mode, 1),
                                                 SCENARIO(scaled_sum_works_for_every_type, 1),
                                                 END_OF_SCENARIOS};
