/* Simulates the time of a call. The rank whose clock is furthest behind takes the next step, so
 * links are claimed in the order of time. A call of several segments takes as long as its first,
 * and then for each further one as long as the busiest core or link is busy. */
#include "model.h"

#include "base/basics.h"
#include "script.h"

#include <math.h>
#include <stdlib.h>

/* clang-format off */
#define NODE_COSTS .node_step = 3.5, .node_rate = 0.19, .copy_rate = 0.09
#define TCP_COSTS .send = 7.2, .receive = 4.7, .send_rate = 0.23, .receive_rate = 0.17

const struct machine machines[MACHINE_COUNT] = {
    /* The runs that it is compared with had that eager limit. */
    [VETH] = {"veth", false, 256 * KIB, TCP_COSTS, NODE_COSTS, .latency = 0.04, .wire_rate = 0.001},
    [ETHERNET] = {"ethernet", false, MIB, 25000, TCP_COSTS, NODE_COSTS, .latency = 10,
                  .wire_rate = 0.33},
    [GIGABIT] = {"gigabit", false, MIB, 1000, TCP_COSTS, NODE_COSTS, .latency = 25,
                 .wire_rate = 8.2},
    [RDMA] = {"rdma", true, 32 * KIB, NODE_COSTS, .latency = 1.5, .wire_rate = 0.041,
              .send = 0.4, .receive = 0.4, .send_rate = 0.01, .receive_rate = 0.01},
};
/* clang-format on */

struct rank {
    double clock, busy;
    int next, fenced; /* its next action, and the first whose message it may not have yet */
    bool waits;       /* for a message */
};

struct node {
    double sending, receiving; /* until when its link is taken, each way */
    double sent, received;     /* for how long it has been */
    double last_arrival;       /* of what it has sent */
    double step_end;
    int in_step; /* ranks */
};

struct run {
    const struct machine *machine;
    const struct setting *setting;
    struct script script;
    struct rank *ranks;
    struct node *nodes;
    int *heap, ready;
};

static bool is_before(const struct run *run, int a, int b)
{
    return run->ranks[a].clock < run->ranks[b].clock;
}

static void push(struct run *run, int rank)
{
    int place = run->ready++;

    for (; place > 0 && is_before(run, rank, run->heap[(place - 1) / 2]); place = (place - 1) / 2)
        run->heap[place] = run->heap[(place - 1) / 2];
    run->heap[place] = rank;
}

static int pop(struct run *run)
{
    int first = run->heap[0], last = run->heap[--run->ready], place = 0;

    for (int child = 1; child < run->ready; place = child, child = 2 * child + 1) {
        child += child + 1 < run->ready && is_before(run, run->heap[child + 1], run->heap[child]);
        if (!is_before(run, run->heap[child], last))
            break;
        run->heap[place] = run->heap[child];
    }
    run->heap[place] = last;
    return first;
}

static struct node *node_of(const struct run *run, int rank)
{
    return &run->nodes[rank / run->setting->node_ranks];
}

static void work(struct rank *rank, double microseconds)
{
    rank->clock += microseconds;
    rank->busy += microseconds;
}

/* The messages of a handshake that each side sends, and receives. */
static double handshakes(const struct run *run, const struct action *action)
{
    return action->kib * KIB > (double)run->machine->eager_bytes ? 2 : 0;
}

static void send(struct run *run, int self, const struct action *action)
{
    const struct machine *machine = run->machine;
    struct rank *rank = &run->ranks[self];
    struct node *from = node_of(run, self);
    double extra = handshakes(run, action), wire = action->kib * machine->wire_rate;

    work(rank, machine->send + extra * (machine->send + machine->receive));
    from->sending = fmax(from->sending, rank->clock + 2 * extra * machine->latency) + wire;
    from->sent += wire;
    work(rank, action->kib * machine->send_rate);

    double arrival = fmax(from->sending, rank->clock) + machine->latency;
    from->last_arrival = fmax(from->last_arrival, arrival);
    if (run->setting->mirrored)
        return;
    struct node *to = node_of(run, action->peer);
    to->receiving = fmax(to->receiving + wire, arrival);
    to->received += wire;
    script_receive(&run->script, self, action)->arrival = (float)to->receiving;
    if (run->ranks[action->peer].waits) {
        run->ranks[action->peer].waits = false;
        push(run, action->peer);
    }
}

/* False if a message has not been sent yet. */
static bool fence(struct run *run, int self)
{
    const struct machine *machine = run->machine;
    struct rank *rank = &run->ranks[self];

    for (; rank->fenced < rank->next; rank->fenced++) {
        const struct action *action = &run->script.actions[rank->fenced];
        double arrival = run->setting->mirrored ? run->nodes->last_arrival : action->arrival;

        if (action->kind != STEP_RECV)
            continue;
        if (arrival < 0)
            return false;
        rank->clock = fmax(rank->clock, arrival);
        work(rank, machine->receive + action->kib * machine->receive_rate +
                       handshakes(run, action) * (machine->send + machine->receive));
    }
    return true;
}

/* All leave together. */
static void enter_node_step(struct run *run, int self, const struct action *action)
{
    struct node *node = node_of(run, self);
    int count = run->setting->node_ranks, first = self - self % count;

    work(&run->ranks[self], run->machine->node_step + action->kib * run->machine->node_rate);
    node->step_end = fmax(node->step_end, run->ranks[self].clock);
    if (++node->in_step < count)
        return;
    node->in_step = 0;
    for (int rank = first; rank < first + count; rank++) {
        run->ranks[rank].clock = node->step_end;
        push(run, rank);
    }
}

static void take_step(struct run *run, int self)
{
    struct rank *rank = &run->ranks[self];

    if (rank->next == run->script.starts[self + 1])
        return;
    const struct action *action = &run->script.actions[rank->next];
    rank->waits = action->kind == STEP_FENCE && !fence(run, self);
    if (rank->waits)
        return;
    rank->next++;
    if (action->kind == STEP_SEND)
        send(run, self, action);
    if (action->kind == STEP_COPY)
        work(rank, action->kib * run->machine->copy_rate);
    if (action->kind == STEP_NODE)
        enter_node_step(run, self, action);
    else
        push(run, self);
}

static double total_time(const struct run *run)
{
    double first = 0, busiest = 0;

    for (int rank = 0; rank < run->script.ranks; rank++) {
        const struct node *node = node_of(run, rank);

        require(run->ranks[rank].next == run->script.starts[rank + 1], "the plans do not finish");
        first = fmax(first, run->ranks[rank].clock);
        busiest = fmax(fmax(busiest, run->ranks[rank].busy), fmax(node->sent, node->received));
    }
    return first + (run->script.segments - 1) * fmax(busiest, first / SEGMENTS_AT_ONCE);
}

struct prediction predict(const struct machine *machine, const struct setting *setting)
{
    struct run run = {.machine = machine, .setting = setting};

    script_write(&run.script, setting, scale_of(!machine->is_rdma, machine->megabits, CACHE));
    run.ranks = calloc((size_t)run.script.ranks, sizeof *run.ranks);
    run.nodes = calloc((size_t)setting->nodes, sizeof *run.nodes);
    run.heap = calloc((size_t)run.script.ranks, sizeof *run.heap);
    require(run.ranks && run.nodes && run.heap, "out of memory");
    for (int rank = 0; rank < run.script.ranks; rank++) {
        run.ranks[rank].next = run.ranks[rank].fenced = run.script.starts[rank];
        push(&run, rank);
    }
    while (run.ready > 0)
        take_step(&run, pop(&run));

    struct prediction prediction = {total_time(&run), run.script.algorithm};
    script_release(&run.script);
    free(run.ranks);
    free(run.nodes);
    free(run.heap);
    return prediction;
}
