/* Says what each collective must leave in its outputs. */
#include "symbols.h"

#include <stdlib.h>

/* Where the bytes that `rank` gives `peer` lie when the call starts. */
static struct region source_block(const struct job *job, int rank, int peer)
{
    if (has_buffer(job, rank, AREA_INPUT))
        return buffer_block(job, rank, AREA_INPUT, peer);
    return buffer_block(job, rank, AREA_OUTPUT, rank);
}

/* A byte's name in an input does not depend on whether its rank is in place. */
static uint64_t source_name(const struct job *job, int rank, int peer)
{
    struct region block = source_block(job, rank, peer);

    if (!collective_is(job->shapes[rank].collective, SPLIT_INPUT))
        return 0;
    return (uint64_t)block.block << 40 | block.offset;
}

static struct symbol reduce_ranks(const int *ranks, int count)
{
    struct symbol *operands = allocate((size_t)count, sizeof *operands);

    for (int i = 0; i < count; i++)
        operands[i] = symbol_of_rank(ranks ? ranks[i] : i);

    struct symbol result = symbol_reduce(operands, count);
    free(operands);
    return result;
}

static struct symbol reduce_node(const struct team *team, int node)
{
    return reduce_ranks(team->by_node + team->node_start[node], team_node_size(team, node));
}

void fill_inputs(const struct job *job, int rank, struct memory *memory)
{
    const struct shape *shape = &job->shapes[rank];
    int blocks = collective_is(shape->collective, SPLIT_INPUT) ? job->team.size : 1;
    struct symbol symbol = symbol_of_rank(rank);

    for (int peer = 0; peer < blocks && gives(shape->collective, rank == shape->root); peer++) {
        struct region block = source_block(job, rank, peer);
        uint64_t start = address_of(job, rank, block);

        memory_put(memory, (struct run){start, start + block.bytes,
                                        source_name(job, rank, peer) - start, symbol});
    }
}

static struct symbol reduce_all(const struct job *job)
{
    const struct team *team = &job->team;

    if (job->shapes->rank_order)
        return reduce_ranks(NULL, team->size);

    struct symbol *nodes = allocate((size_t)team->nodes, sizeof *nodes);
    for (int node = 0; node < team->nodes; node++)
        nodes[node] = reduce_node(team, node);

    struct symbol result = symbol_reduce(nodes, team->nodes);
    free(nodes);
    return result;
}

struct judge {
    struct job *job;
    const struct memory *memories;
    struct memory value;
    struct symbol total;
};

static void check_block(struct judge *judge, int rank, int source, struct symbol expected)
{
    struct job *job = judge->job;
    struct region block = buffer_block(job, rank, AREA_OUTPUT, source);
    uint64_t name = source_name(job, source, rank);
    const struct memory *value = &judge->value;

    if (!memory_read(&judge->memories[rank], address_of(job, rank, block), block.bytes,
                     &judge->value))
        report(job, FAULT_DATA, rank, "the output from rank %d has a gap", source);
    for (int i = 0; i < value->count; i++) {
        struct run run = value->runs[i];

        if (run.shift != name || run.symbol.operands != expected.operands)
            report(job, FAULT_DATA, rank, "the output from rank %d is wrong at byte %zu", source,
                   (size_t)run.start);
        else if (run.symbol.tree != expected.tree)
            report(job, FAULT_ORDER, rank, "the order is wrong at byte %zu", (size_t)run.start);
    }
}

static void check_rank(struct judge *judge, int rank)
{
    const struct shape *shape = &judge->job->shapes[rank];
    enum collective collective = shape->collective;

    if (collective == SCAN || collective == EXSCAN)
        check_block(judge, rank, 0, reduce_ranks(NULL, rank + (collective == SCAN)));
    else if (collective_is(collective, REDUCES))
        check_block(judge, rank, 0, judge->total);
    else if (collective_is(collective, FROM_ROOT))
        check_block(judge, rank, shape->root, symbol_of_rank(shape->root));
    else
        for (int source = 0; source < judge->job->team.size; source++)
            check_block(judge, rank, source, symbol_of_rank(source));
}

void check_outputs(struct job *job, const struct memory *memories)
{
    struct judge judge = {.job = job, .memories = memories, .total = reduce_all(job)};

    for (int rank = 0; rank < job->team.size; rank++)
        if (has_buffer(job, rank, AREA_OUTPUT))
            check_rank(&judge, rank);
    free(judge.value.runs);
}
