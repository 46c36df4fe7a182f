/* Follows the waits of a graph to the ranks at their end, or to a cycle. */
#include "watch/wait_graph.h"

typedef bool node_filter(const struct wait_node *node);

static bool any_node(const struct wait_node *node)
{
    return !node->is_under_way || node->wait;
}

static bool deadlocked_node(const struct wait_node *node)
{
    return node->is_deadlocked;
}

static bool involved_node(const struct wait_node *node)
{
    return node->is_involved;
}

/* Gives `mark` to all that `start` leads to along `edges`, within the filter. */
static void flood(struct wait_graph *graph, const struct edges *edges, int start,
                  node_filter *admits, int mark)
{
    int depth = 0;

    if (graph->nodes[start].mark == mark)
        return;
    graph->nodes[start].mark = mark;
    graph->stack[depth++] = start;
    while (depth > 0) {
        int from = graph->stack[--depth];

        for (int edge = edges->first[from]; edge < edges->first[from + 1]; edge++) {
            struct wait_node *node = &graph->nodes[edges->to[edge]];

            if (node->mark != mark && admits(node)) {
                node->mark = mark;
                graph->stack[depth++] = edges->to[edge];
            }
        }
    }
}

/* Such a rank is outside MPI, silent, or in a call that needs no other rank. */
static bool waits_for_nobody(const struct wait_graph *graph, int rank)
{
    for (int edge = graph->out.first[rank]; edge < graph->out.first[rank + 1]; edge++) {
        int wait = graph->out.to[edge];

        if (graph->out.first[wait] < graph->out.first[wait + 1])
            return false;
    }
    return true;
}

/* Marks the strongly connected components from which no edge leads out. A node that no earlier
 * search has reached backwards is a root, and the last root of each part lies in such a component.
 */
static void find_final_cycles(struct wait_graph *graph)
{
    struct wait_node *nodes = graph->nodes;
    int roots = 0, kept = graph->node_count, mark = ++graph->marks;

    for (int node = 0; node < graph->node_count; node++)
        if (nodes[node].is_involved && nodes[node].mark != mark) {
            graph->order[roots++] = node;
            flood(graph, &graph->in, node, involved_node, mark);
        }
    for (mark = ++graph->marks; roots > 0;) {
        int root = graph->order[--roots];

        if (nodes[root].mark != mark)
            graph->order[--kept] = root;
        flood(graph, &graph->in, root, involved_node, mark);
    }
    for (mark = ++graph->marks; kept < graph->node_count; kept++)
        flood(graph, &graph->out, graph->order[kept], involved_node, mark);
    for (int node = 0; node < graph->node_count; node++)
        nodes[node].is_end = nodes[node].mark == mark;
}

static bool is_in_collective(const struct wait_node *node)
{
    enum dependency_kind kind = node->wait->dependencies->kind;

    return kind == ON_ARRIVALS || kind == ON_FINALIZE;
}

/* Returns the collective call that most ranks wait in, or -1 if there is none. */
static int most_common_collective(const struct wait_graph *graph)
{
    int best = -1;

    for (int set = graph->end_of_waits + 1, most = 0; set < graph->node_count; set++) {
        int first = graph->in.first[set], waiters = graph->in.first[set + 1] - first;

        if (graph->nodes[set].is_end && waiters > most &&
            is_in_collective(&graph->nodes[graph->in.to[first]])) {
            best = set;
            most = waiters;
        }
    }
    return best;
}

/* Clears `is_missing` of the ranks that `keep` lacks, unless that would leave none. */
static void narrow(struct wait_graph *graph, bool (*keep)(const struct wait_graph *, int rank))
{
    bool leaves_any = false;

    for (int rank = 0; rank < graph->snapshot->size; rank++)
        leaves_any |= graph->nodes[rank].is_missing && keep(graph, rank);
    for (int rank = 0; leaves_any && rank < graph->snapshot->size; rank++)
        graph->nodes[rank].is_missing &= keep(graph, rank);
}

static bool has_free_thread(const struct wait_graph *graph, int rank)
{
    return graph->nodes[rank].is_free;
}

static bool is_marked(const struct wait_graph *graph, int rank)
{
    return graph->nodes[rank].mark == graph->marks;
}

/* In a cycle through a collective, the ranks that it waits for are the missing ones. */
static void blame_cycles(struct wait_graph *graph)
{
    find_final_cycles(graph);
    for (int rank = 0; rank < graph->snapshot->size; rank++)
        graph->nodes[rank].is_missing = graph->nodes[rank].is_end;
    narrow(graph, has_free_thread);

    int set = most_common_collective(graph), mark = ++graph->marks;
    if (set < 0)
        return;
    for (int edge = graph->out.first[set]; edge < graph->out.first[set + 1]; edge++)
        graph->nodes[graph->out.to[edge]].mark = mark;
    narrow(graph, is_marked);
}

/* A rank that is only behind another wait of an involved one's is involved too. */
static void involve_waiters(struct wait_graph *graph)
{
    int mark = ++graph->marks;

    for (int node = 0; node < graph->node_count; node++)
        if (graph->nodes[node].is_involved)
            flood(graph, &graph->in, node, any_node, mark);
    for (int node = 0; node < graph->node_count; node++)
        graph->nodes[node].is_involved = graph->nodes[node].mark == mark;
}

bool wait_graph_blame(struct wait_graph *graph, double stalled, double deadlocked)
{
    struct wait_node *nodes = graph->nodes;
    int size = graph->snapshot->size, mark = ++graph->marks;
    bool is_deadlock = false, has_end = false;

    for (int node = size; node < graph->end_of_waits; node++)
        is_deadlock |= nodes[node].is_deadlocked &&
                       (nodes[node].deadlocked >= deadlocked || nodes[node].stalled >= stalled);
    for (int node = size; node < graph->end_of_waits; node++)
        if ((nodes[node].stalled >= stalled || nodes[node].deadlocked >= deadlocked) &&
            (!is_deadlock || nodes[node].is_deadlocked))
            flood(graph, &graph->out, node, is_deadlock ? deadlocked_node : any_node, mark);
    for (int node = 0; node < graph->node_count; node++)
        nodes[node].is_involved = nodes[node].mark == mark;

    /* A rank in a call that needs no other is the end of its own wait. */
    for (int node = size; node < graph->end_of_waits; node++)
        if (nodes[node].is_involved && graph->out.first[node] == graph->out.first[node + 1])
            nodes[nodes[node].rank].is_involved = true;
    for (int rank = 0; rank < size; rank++)
        has_end |= nodes[rank].is_missing =
            nodes[rank].is_involved && waits_for_nobody(graph, rank);
    if (!has_end)
        blame_cycles(graph);

    /* Ranks in a collective that has all its members hold up those that wait for them. */
    for (int node = size; !has_end && node < graph->end_of_waits; node++)
        if (nodes[node].is_end && nodes[node].is_under_way && nodes[nodes[node].rank].is_involved)
            nodes[nodes[node].rank].is_missing = true;
    involve_waiters(graph);
    return is_deadlock;
}

/* This is a breadth-first search along reversed edges, so `unmet` leads forward to the start. */
int wait_graph_cycle(struct wait_graph *graph, int rank, int *ranks, int capacity)
{
    struct wait_node *nodes = graph->nodes;
    int mark = ++graph->marks, head = 0, tail = 0, length = 0;

    for (int from = rank; nodes[rank].mark != mark; from = graph->stack[head++]) {
        for (int edge = graph->in.first[from]; edge < graph->in.first[from + 1]; edge++) {
            int node = graph->in.to[edge];

            if (nodes[node].mark != mark && nodes[node].is_end) {
                nodes[node].mark = mark;
                nodes[node].unmet = from;
                graph->stack[tail++] = node;
            }
        }
        if (head == tail)
            return 0;
    }
    for (int node = rank; length == 0 || node != rank; node = nodes[node].unmet)
        if (node < graph->snapshot->size && length++ < capacity)
            ranks[length - 1] = node;
    return length;
}
