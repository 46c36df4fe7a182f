/* Checks the rules that one rank's plan must keep, whatever the others do. */
#include "verifier.h"

#include <stdlib.h>

#define MOST_BYTES (4 * MIB)
enum { MOST_MESSAGES = 8 };

struct access {
    uint64_t start, end;
    bool writes;
};

struct checker {
    struct job *job;
    const struct shape *shape;
    const struct plan *plan;
    int rank, index;
    int *sent, *received; /* by peer */
    struct access *open;  /* the messages since the last fence */
    int open_sends, open_receives;
    size_t open_bytes;
    int messages, early_node_steps, late_node_steps;
};

static void require(struct checker *c, bool holds, enum fault fault, const char *complaint)
{
    if (!holds)
        report(c->job, fault, c->rank, "step %d %s", c->index, complaint);
}

static struct access access_to(const struct checker *c, struct region region, bool writes)
{
    uint64_t start = address_of(c->job, c->rank, region);

    return (struct access){start, start + region.bytes, writes};
}

static bool conflict(struct access a, struct access b)
{
    return (a.writes || b.writes) && a.start < b.end && b.start < a.end && a.start < a.end &&
           b.start < b.end;
}

static bool overlap(const struct checker *c, struct region a, struct region b)
{
    return conflict(access_to(c, a, true), access_to(c, b, true));
}

static bool same(const struct checker *c, struct region a, struct region b)
{
    return a.bytes == b.bytes && address_of(c->job, c->rank, a) == address_of(c->job, c->rank, b);
}

static bool is_within_bounds(const struct checker *c, struct region region)
{
    int size = c->job->team.size;
    enum collective collective = c->shape->collective;
    bool by_block = c->plan->by_blocks ||
                    (collective_is(collective, VARIES) && !collective_is(collective, REDUCES));
    struct region last = {.bytes = c->plan->scratch_bytes};

    if (region.block < 0 || region.block >= size)
        return false;
    if (region.area != AREA_SCRATCH)
        last = buffer_block(c->job, c->rank, region.area, by_block ? region.block : size - 1);
    return region.block == last.block && region.offset <= last.offset + last.bytes &&
           region.bytes <= last.offset + last.bytes - region.offset;
}

static void touch(struct checker *c, struct region region, bool writes)
{
    const struct shape *shape = c->shape;
    bool read_only =
        region.area == AREA_INPUT ||
        (region.area == AREA_OUTPUT && shape->collective == BROADCAST && shape->root == c->rank);
    struct access access = access_to(c, region, writes);

    if (region.area != AREA_SCRATCH && !has_buffer(c->job, c->rank, region.area)) {
        require(c, false, FAULT_ACCESS, "names a buffer that the rank lacks");
        return;
    }
    require(c, !(writes && read_only && region.bytes > 0), FAULT_ACCESS, "writes to the input");
    require(c, is_within_bounds(c, region), FAULT_BOUNDS, "is out of bounds");
    require(c, region.offset % shape->unit == 0 && region.bytes % shape->unit == 0, FAULT_CUT,
            "cuts a unit");
    for (int i = 0; i < c->open_sends + c->open_receives; i++)
        require(c, !conflict(access, c->open[i]), FAULT_RACE, "races with a message");
}

static void check_header(struct checker *c, const struct step *step, struct region message)
{
    require(c,
            message.area == AREA_SCRATCH &&
                message.bytes >= (size_t)step->count * HEADER_ENTRY_BYTES,
            FAULT_BOUNDS, "has no room for its header");
    require(c,
            address_of(c->job, c->rank, step->from) == address_of(c->job, c->rank, message) &&
                step->from.bytes >= message.bytes,
            FAULT_BOUNDS, "has a message that is not at the start of its room");
}

static void check_message(struct checker *c, const struct step *step)
{
    bool receives = step->kind == STEP_RECV;
    struct region region = receives ? step->to : step->from;

    if (step->peer < 0 || step->peer >= c->job->team.size || step->peer == c->rank) {
        require(c, false, FAULT_PEER, "has no such peer");
        return;
    }

    int *earlier = &(receives ? c->received : c->sent)[step->peer];
    require(c, step->tag == *earlier, FAULT_PEER, "has the wrong tag");
    ++*earlier;
    if (step->count > 0)
        check_header(c, step, region);
    struct region reached = step->count > 0 ? step->from : region;
    touch(c, reached, receives || step->count > 0);
    c->open[c->open_sends + c->open_receives] = access_to(c, reached, receives);
    ++*(receives ? &c->open_receives : &c->open_sends);
    c->open_bytes += region.bytes;
    require(c,
            (c->open_sends <= MOST_MESSAGES && c->open_receives <= MOST_MESSAGES) ||
                c->open_bytes < MOST_BYTES,
            FAULT_WINDOW, "starts too much before a fence");
    c->messages++;
    require(c, c->late_node_steps == 0, FAULT_NODE, "follows the last node step");
}

static void check_operand(struct checker *c, struct region from, struct region to, bool may_be_same)
{
    touch(c, from, false);
    require(c, from.bytes == to.bytes, FAULT_SIZE, "has sides of different sizes");
    require(c, !overlap(c, from, to) || (may_be_same && same(c, from, to)), FAULT_ALIAS,
            "writes over what it reads");
}

static void check_node_order(struct checker *c, const struct step *step)
{
    enum collective collective = c->shape->collective;

    require(c, !c->job->flat, FAULT_NODE, "is a node step in a flat plan");
    require(c, step->collective < COLLECTIVE_COUNT, FAULT_NODE, "is no collective");
    require(c, collective_is(collective, REDUCES) || !collective_is(step->collective, REDUCES),
            FAULT_NODE, "reduces in a call that has no op");
    if (c->plan->by_blocks || (collective != BROADCAST && !collective_is(collective, REDUCES)))
        return;
    if (c->messages == 0 && c->early_node_steps == 0)
        c->early_node_steps++;
    else
        c->late_node_steps++;
    require(c, c->late_node_steps <= 1, FAULT_NODE, "is one node step too many");
}

/* Whether a node step's input for `reader` may be the very region of its output from `writer`. */
static bool may_share(enum collective collective, int self, int reader, int writer)
{
    bool split_input = collective_is(collective, SPLIT_INPUT);
    bool split_output = collective_is(collective, SPLIT_OUTPUT);

    if (collective_is(collective, REDUCES))
        return !split_input && collective != EXSCAN;
    if (split_input && split_output)
        return reader == writer;
    return (split_input ? reader : writer) == self;
}

static void check_node_output(struct checker *c, const struct step *step, int index, int inputs)
{
    const struct team *team = &c->job->team;
    int locals = team_node_size(team, team->node_of[c->rank]);
    int self = team->local_of[c->rank];
    struct region output = node_output(c->plan, step, index, locals);
    bool stays = false;

    for (int i = 0; i < inputs; i++) {
        struct region input = node_input(c->plan, step, i);
        bool shared = same(c, input, output) && may_share(step->collective, self, i, index);

        require(c, shared || !overlap(c, input, output), FAULT_ALIAS, "writes over what it reads");
        stays |= shared && !collective_is(step->collective, REDUCES) && (inputs == 1 || i == self);
    }
    for (int i = 0; i < index; i++)
        require(c, !overlap(c, output, node_output(c->plan, step, i, locals)), FAULT_ALIAS,
                "has outputs that overlap");
    touch(c, output, !stays);
}

static void check_equal_sizes(struct checker *c, const struct step *step)
{
    bool equal = step->from.bytes == step->to.bytes;

    for (int i = 0; i < step->count; i++)
        equal &= c->plan->regions[step->first + i].bytes == step->to.bytes;
    require(c, equal, FAULT_SIZE, "has blocks of different sizes");
}

static void check_node_step(struct checker *c, const struct step *step)
{
    const struct team *team = &c->job->team;
    enum collective collective = step->collective;
    int locals = team_node_size(team, team->node_of[c->rank]);
    int self = team->local_of[c->rank];

    check_node_order(c, step);
    if (c->job->fault != FAULT_NONE)
        return;

    int reads = gives(collective, self == step->peer);
    int writes = takes(collective, self == step->peer, self == 0);
    int input_list = collective_is(collective, SPLIT_INPUT) ? reads * locals : 0;
    int output_list = collective_is(collective, SPLIT_OUTPUT) ? writes * locals : 0;
    int inputs = input_list ? input_list : reads;

    require(c, step->peer >= 0 && step->peer < locals, FAULT_NODE, "has no such root");
    require(c, step->count == input_list + output_list, FAULT_NODE, "lists too few or too many");
    if (c->job->fault != FAULT_NONE)
        return;
    if (!collective_is(collective, VARIES))
        check_equal_sizes(c, step);
    for (int i = 0; i < inputs; i++)
        touch(c, node_input(c->plan, step, i), false);
    for (int i = 0; i < (output_list ? output_list : writes); i++)
        check_node_output(c, step, i, inputs);
}

static void check_step(struct checker *c, const struct step *step)
{
    switch (step->kind) {
    case STEP_SEND:
    case STEP_RECV:
        check_message(c, step);
        break;
    case STEP_FENCE:
        c->open_sends = c->open_receives = 0;
        c->open_bytes = 0;
        break;
    case STEP_COPY:
        touch(c, step->to, true);
        check_operand(c, step->from, step->to, false);
        break;
    case STEP_REDUCE:
        require(c, collective_is(c->shape->collective, REDUCES) && step->count > 0, FAULT_DATA,
                "has nothing to reduce");
        touch(c, step->to, true);
        for (int i = 0; i < step->count; i++)
            check_operand(c, c->plan->regions[step->first + i], step->to, true);
        break;
    case STEP_NODE:
        check_node_step(c, step);
        break;
    }
}

/* A budget below a reduction's scratch must rule out its segment, unless that is a single unit. */
static void check_scratch(struct checker *c)
{
    struct job *job = c->job;
    size_t scratch = c->plan->scratch_bytes;

    if (!collective_is(c->shape->collective, REDUCES) && c->shape->collective != BROADCAST) {
        if (scratch >= MOST_BYTES)
            report(job, FAULT_MEMORY, c->rank, "a move takes %zu B of scratch", scratch);
        return;
    }

    size_t blocks = collective_is(c->shape->collective, SPLIT_INPUT) ? (size_t)job->team.size : 1;
    size_t bytes = 0;
    for (int block = 0; block < (int)blocks; block++)
        bytes = max_size(bytes, blocks * buffer_block(job, c->rank, AREA_INPUT, block).bytes);
    if (scratch > 0 && bytes > c->shape->unit &&
        bytes <= algorithm_segment_limit(job->algorithm, &job->team, c->shape, scratch - 1))
        report(job, FAULT_MEMORY, c->rank, "%zu B take %zu B of scratch", bytes, scratch);
}

void check_rules(struct job *job, int rank)
{
    const struct plan *plan = &job->plans[rank];
    struct checker c = {.job = job, .shape = &job->shapes[rank], .plan = plan, .rank = rank};

    c.sent = allocate(2 * (size_t)job->team.size, sizeof *c.sent);
    c.received = c.sent + job->team.size;
    c.open = allocate((size_t)plan->step_count, sizeof *c.open);
    for (; c.index < plan->step_count && job->fault == FAULT_NONE; c.index++) {
        const struct step *step = &plan->steps[c.index];
        bool listed =
            step->first >= 0 && step->count >= 0 && step->first + step->count <= plan->region_count;

        require(&c, listed, FAULT_BOUNDS, "lists regions that the plan lacks");
        if (listed)
            check_step(&c, step);
    }
    check_scratch(&c);
    free(c.sent);
    free(c.open);
}
