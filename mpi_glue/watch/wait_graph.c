/* Builds the graph, and finds how long each wait has stalled and which are deadlocked. */
#include "watch/wait_graph.h"

#include <math.h>
#include <stdlib.h>

/* MPI_Finalize does its own work once all ranks are in it, and the report is written there. */
#define FINALIZE_SECONDS 30.0

struct wait_edge {
    int from, to;
};

struct graph_builder {
    struct wait_graph *graph;
    struct wait_edge *edges;
    size_t edge_count, edge_capacity;
    bool has_failed;
    int unknown;             /* a node that is always making progress */
    struct dependency *sets; /* what each of the nodes after that stands for */
};

static void add_edge(struct graph_builder *builder, int from, int to)
{
    if (builder->edge_count == builder->edge_capacity) {
        size_t capacity = 2 * builder->edge_capacity + KIB;
        struct wait_edge *edges = realloc(builder->edges, capacity * sizeof *edges);

        builder->has_failed |= !edges;
        if (!edges)
            return;
        builder->edges = edges;
        builder->edge_capacity = capacity;
    }
    builder->edges[builder->edge_count++] = (struct wait_edge){from, to};
}

static int node_of_rank(const struct graph_builder *builder, int rank)
{
    return rank >= 0 && rank < builder->graph->snapshot->size ? rank : builder->unknown;
}

enum attendance { ARRIVED, ABSENT, LACKS_GROUP };

static bool is_in_call(const struct rank_view *rank, const struct dependency *call)
{
    for (int i = 0; i < wait_count_of(rank); i++)
        if (rank->state->waits[i].call == call->call &&
            rank->state->waits[i].dependencies[0].group == call->group)
            return true;
    return false;
}

/* Ranks that wait in a call that needs all are in the same one, even if their numbers differ
 * because MPI has let one of them skip a call. */
static enum attendance arrival_of(const struct rank_view *rank, const struct dependency *call)
{
    if (call_info(call->call).traits & NEEDS_ALL && is_in_call(rank, call))
        return ARRIVED;
    if (call->kind == ON_FINALIZE)
        return rank->presence == EXITED ? ARRIVED : ABSENT;
    if (!rank->state)
        return ABSENT;
    for (uint32_t i = 0; i < rank->state->position_count; i++) {
        const struct position *position = &positions_of(rank->state)[i];
        int32_t lead = (int32_t)(position->sequence - call->sequence);

        if (position->group != call->group)
            continue;
        return lead >= GROUP_HISTORY ||
                       (lead >= 0 && position->signatures[call->sequence % GROUP_HISTORY] ==
                                         call_signature(call->call, call->peer))
                   ? ARRIVED
                   : ABSENT;
    }
    return LACKS_GROUP;
}

/* Adds an edge to each member with that arrival; all count as ARRIVED for a call that is not
 * collective. A NULL `group` is the whole job. Returns whether there was any. */
static bool add_members(struct graph_builder *builder, int node,
                        const struct group_description *group, const struct dependency *call,
                        enum attendance wanted)
{
    const struct snapshot *snapshot = builder->graph->snapshot;
    bool is_collective = call->kind == ON_ARRIVALS || call->kind == ON_FINALIZE, found = false;

    for (int i = 0; i < (group ? (int)group->size : snapshot->size); i++) {
        int rank = group ? group->ranks[i] : i;
        enum attendance arrival = !is_collective ? ARRIVED
                                  : rank < 0     ? ABSENT
                                                 : arrival_of(&snapshot->ranks[rank], call);

        if (arrival == wanted)
            add_edge(builder, node, node_of_rank(builder, rank));
        found |= arrival == wanted;
        if (rank < 0)
            builder->graph->nodes[node].idle = 0;
    }
    return found;
}

/* A member that lacks the group has most likely finished its calls and freed it, so it is awaited
 * only if no other is. */
static void fill_set(struct graph_builder *builder, int node, const struct group_description *group,
                     const struct dependency *call)
{
    struct wait_node *set = &builder->graph->nodes[node];

    *set = (struct wait_node){.rank = -1, .idle = INFINITY};
    if (add_members(builder, node, group, call, ABSENT)) {
        set->needs_all = call_info(call->call).traits & NEEDS_ALL;
    } else if (!add_members(builder, node, group, call, LACKS_GROUP)) {
        add_members(builder, node, group, call, ARRIVED);
        set->is_under_way = set->is_free = call->kind == ON_ARRIVALS || call->kind == ON_FINALIZE;
    }
}

static int node_of_set(struct graph_builder *builder, struct dependency call)
{
    struct wait_graph *graph = builder->graph;
    const struct group_description *group = snapshot_group(graph->snapshot, call.group);
    int first = builder->unknown + 1;

    if (call.group != 0 && !group)
        return builder->unknown;
    if (call.kind != ON_ARRIVALS && call.kind != ON_FINALIZE)
        call = (struct dependency){.kind = ON_MEMBER, .group = call.group};
    for (int node = graph->node_count - 1; node >= first; node--) {
        const struct dependency *known = &builder->sets[node - first];

        if (known->kind == call.kind && known->group == call.group && known->call == call.call &&
            known->sequence == call.sequence && known->peer == call.peer)
            return node;
    }
    builder->sets[graph->node_count - first] = call;
    fill_set(builder, graph->node_count, group, &call);
    return graph->node_count++;
}

static const struct dependency *only_message(const struct wait *wait, enum dependency_kind kind)
{
    return wait->dependency_count == 1 && wait->requests <= 1 && wait->dependencies->kind == kind
               ? wait->dependencies
               : NULL;
}

/* A send and a receive that both wait, and that match, are moving a large message. */
static void free_matched_pairs(struct wait_graph *graph, const int *first_wait)
{
    int size = graph->snapshot->size;

    for (struct wait_node *node = graph->nodes + size; node < graph->nodes + graph->end_of_waits;
         node++) {
        const struct dependency *send = only_message(node->wait, ON_RECEIVER);

        if (!send || send->peer < 0 || send->peer >= size)
            continue;
        for (int other = first_wait[send->peer]; other < first_wait[send->peer + 1]; other++) {
            const struct dependency *receive = only_message(graph->nodes[other].wait, ON_SENDER);

            if (receive && receive->group == send->group &&
                (receive->peer == node->rank || receive->peer == ANY_PEER) &&
                (receive->tag == send->tag || receive->tag == ANY_TAG))
                node->is_free = graph->nodes[other].is_free = true;
        }
    }
}

static int node_of_dependency(struct graph_builder *builder, const struct dependency *dependency)
{
    if (dependency->kind == ON_OTHER_JOB)
        return builder->unknown;
    if (dependency->kind <= ON_TARGET && dependency->peer != ANY_PEER)
        return node_of_rank(builder, dependency->peer);
    return node_of_set(builder, *dependency);
}

/* Only a set with a rank that cannot be asked has no idle time, and a wait for it never counts. */
static void add_wait(struct graph_builder *builder, int index, int rank, const struct wait *wait)
{
    struct wait_node *nodes = builder->graph->nodes, *node = &nodes[index];
    bool has_dependencies = wait->dependency_count > 0;
    bool may_be_moving = wait->transfer_seconds > longer(wait->seconds, DEADLOCK_SECONDS);

    *node =
        (struct wait_node){.rank = rank,
                           .wait = wait,
                           .is_collective = has_dependencies,
                           .is_under_way = has_dependencies,
                           .is_free = wait->may_be_working || !has_dependencies || may_be_moving,
                           .idle = wait->seconds};
    add_edge(builder, rank, index);
    for (uint32_t i = 0; i < wait->dependency_count; i++) {
        const struct dependency *dependency = &wait->dependencies[i];
        int to = dependency->kind == ON_NOBODY ? -1 : node_of_dependency(builder, dependency);

        if (to >= 0)
            add_edge(builder, index, to);
        node->is_under_way &= to >= 0 && nodes[to].is_under_way;
        node->is_collective &= (dependency->kind == ON_ARRIVALS || dependency->kind == ON_MEMBER) &&
                               is_collective_call(dependency->call) && nodes[to].idle > 0;
    }
}

static void add_nodes(struct graph_builder *builder)
{
    struct wait_graph *graph = builder->graph;
    const struct snapshot *snapshot = graph->snapshot;
    int next = snapshot->size, *first_wait = graph->order;

    graph->nodes[builder->unknown] = (struct wait_node){.rank = -1, .is_free = true};
    for (int rank = 0; rank < snapshot->size; rank++) {
        const struct rank_view *view = &snapshot->ranks[rank];

        graph->nodes[rank] =
            (struct wait_node){.rank = rank,
                               .is_free = wait_count_of(view) == 0 || view->state->has_free_thread,
                               .idle = view->idle_seconds};
    }
    for (int rank = 0; rank < snapshot->size; rank++) {
        first_wait[rank] = next;
        for (int i = 0; i < wait_count_of(&snapshot->ranks[rank]); i++)
            add_wait(builder, next++, rank, &snapshot->ranks[rank].state->waits[i]);
    }
    first_wait[snapshot->size] = next;
    free_matched_pairs(graph, first_wait);
}

static bool index_edges(const struct graph_builder *builder, bool reversed, struct edges *edges)
{
    int nodes = builder->graph->node_count;
    const struct wait_edge *end = builder->edges + builder->edge_count;

    edges->first = calloc((size_t)nodes + 2, sizeof *edges->first);
    edges->to = calloc(builder->edge_count + 1, sizeof *edges->to);
    if (!edges->first || !edges->to)
        return false;
    for (const struct wait_edge *edge = builder->edges; edge < end; edge++)
        edges->first[(reversed ? edge->to : edge->from) + 2]++;
    for (int node = 0; node < nodes; node++)
        edges->first[node + 2] += edges->first[node + 1];
    for (const struct wait_edge *edge = builder->edges; edge < end; edge++)
        edges->to[edges->first[(reversed ? edge->to : edge->from) + 1]++] =
            reversed ? edge->from : edge->to;
    return true;
}

/* A node can go on once any node that it has an edge to can, or with `needs_all` once all can. The
 * rest are deadlocked. MPI does not tell which of a wait's requests are complete, so any will do.
 */
static void find_deadlocks(struct wait_graph *graph)
{
    int depth = 0;

    for (int index = 0; index < graph->node_count; index++) {
        struct wait_node *node = &graph->nodes[index];

        node->unmet = node->needs_all ? graph->out.first[index + 1] - graph->out.first[index] : 1;
        node->is_deadlocked = !node->is_free;
        if (node->is_free)
            graph->stack[depth++] = index;
    }
    while (depth > 0) {
        int freed = graph->stack[--depth];

        for (int edge = graph->in.first[freed]; edge < graph->in.first[freed + 1]; edge++) {
            struct wait_node *node = &graph->nodes[graph->in.to[edge]];

            if (node->is_deadlocked && --node->unmet == 0) {
                node->is_deadlocked = false;
                graph->stack[depth++] = graph->in.to[edge];
            }
        }
    }
}

static int compare_idle(const void *left, const void *right, void *nodes)
{
    double a = ((const struct wait_node *)nodes)[*(const int *)left].idle;
    double b = ((const struct wait_node *)nodes)[*(const int *)right].idle;

    return (a > b) - (a < b);
}

/* Sets each node's `quiet` to the least idle time of the nodes that it leads to. */
static void find_quiet_times(struct wait_graph *graph, bool only_deadlocked)
{
    struct wait_node *nodes = graph->nodes;
    int mark = ++graph->marks;

    for (int i = 0; i < graph->node_count; i++) {
        int source = graph->order[i], depth = 0;

        if (nodes[source].mark == mark || (only_deadlocked && !nodes[source].is_deadlocked))
            continue;
        nodes[source].mark = mark;
        graph->stack[depth++] = source;
        while (depth > 0) {
            int reached = graph->stack[--depth];

            nodes[reached].quiet = nodes[source].idle;
            for (int edge = graph->in.first[reached]; edge < graph->in.first[reached + 1]; edge++) {
                struct wait_node *node = &nodes[graph->in.to[edge]];

                if (node->mark != mark && (!only_deadlocked || node->is_deadlocked)) {
                    node->mark = mark;
                    graph->stack[depth++] = graph->in.to[edge];
                }
            }
        }
    }
}

static void time_waits(struct wait_graph *graph)
{
    struct wait_node *first = graph->nodes + graph->snapshot->size;
    struct wait_node *end = graph->nodes + graph->end_of_waits;

    for (int node = 0; node < graph->node_count; node++)
        graph->order[node] = node;
    qsort_r(graph->order, (size_t)graph->node_count, sizeof(int), compare_idle, graph->nodes);
    find_quiet_times(graph, false);
    for (struct wait_node *node = first; node < end; node++) {
        node->stalled = node->is_collective ? node->wait->seconds : node->quiet;
        if (node->is_under_way && node->wait->call == CALL_FINALIZE)
            node->stalled = longer(node->stalled - FINALIZE_SECONDS, 0);
    }
    find_quiet_times(graph, true);
    for (struct wait_node *node = first; node < end; node++) {
        /* A thread that listens for messages is not stuck while its own rank works. */
        node->is_deadlocked &= graph->nodes[node->rank].is_deadlocked;
        node->deadlocked = node->is_deadlocked ? node->quiet : 0;
        node->stalled = longer(node->stalled, node->deadlocked);
    }
}

bool wait_graph_build(struct wait_graph *graph, const struct snapshot *snapshot)
{
    struct graph_builder builder = {.graph = graph};
    size_t waits = 0, dependencies = 0;

    for (int rank = 0; rank < snapshot->size; rank++)
        for (int i = 0; i < wait_count_of(&snapshot->ranks[rank]); i++, waits++)
            dependencies += snapshot->ranks[rank].state->waits[i].dependency_count;
    builder.unknown = snapshot->size + (int)waits;

    size_t most = (size_t)builder.unknown + 1 + dependencies;
    *graph = (struct wait_graph){.snapshot = snapshot,
                                 .nodes = calloc(most, sizeof *graph->nodes),
                                 .node_count = builder.unknown + 1,
                                 .end_of_waits = builder.unknown,
                                 .stack = calloc(most, sizeof(int)),
                                 .order = calloc(most, sizeof(int))};
    builder.sets = calloc(dependencies + 1, sizeof *builder.sets);

    bool is_built = graph->nodes && graph->stack && graph->order && builder.sets;
    if (is_built)
        add_nodes(&builder);
    is_built = is_built && !builder.has_failed && index_edges(&builder, false, &graph->out) &&
               index_edges(&builder, true, &graph->in);
    free(builder.sets);
    free(builder.edges);
    if (is_built) {
        find_deadlocks(graph);
        time_waits(graph);
    }
    return is_built;
}

void wait_graph_release(struct wait_graph *graph)
{
    free(graph->nodes);
    free(graph->stack);
    free(graph->order);
    free(graph->out.first);
    free(graph->out.to);
    free(graph->in.first);
    free(graph->in.to);
}
