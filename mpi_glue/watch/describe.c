#include "watch/describe.h"

#include "base/plain_text.h"
#include "watch/wording.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    LINE_BYTES = 1024,
    MOST_LINES = 8, /* of ranks that wait, and again of ranks that are missing */
    SHOWN_IN_CYCLE = 8
};

/* tutti-status names the missing ranks of a stall that is this long. */
#define STATUS_STALL_SECONDS 1.0

/* What one rank, or one of its threads, is doing. */
struct rank_line {
    int rank;
    double seconds;
    char *text;
    int same; /* in the first of a run of equal texts, the run's length */
};

struct lines {
    struct rank_line *items;
    int count, different;
};

static void add_line(struct lines *lines, int rank, double seconds, const char *text)
{
    char *copy = lines->items ? strdup(text) : NULL;

    if (copy)
        lines->items[lines->count++] = (struct rank_line){rank, seconds, copy, 0};
}

static int compare_lines(const void *left, const void *right)
{
    const struct rank_line *a = left, *b = right;
    int order = strcmp(a->text, b->text);

    return order != 0 ? order : a->rank - b->rank;
}

static void group_lines(struct lines *lines)
{
    if (lines->count > 0)
        qsort(lines->items, (size_t)lines->count, sizeof *lines->items, compare_lines);
    for (int first = 0, i = 0; i < lines->count; i++) {
        if (strcmp(lines->items[i].text, lines->items[first].text) != 0)
            first = i;
        lines->different += lines->items[first].same++ == 0;
    }
}

static void release_lines(struct lines *lines)
{
    for (int i = 0; i < lines->count; i++)
        free(lines->items[i].text);
    free(lines->items);
}

/* Takes the run whose first rank is lowest, and returns its length. */
static int take_run(struct lines *lines, const struct rank_line **run)
{
    struct rank_line *best = NULL;

    for (struct rank_line *line = lines->items; line < lines->items + lines->count; line++)
        if (line->same > 0 && (!best || line->rank < best->rank))
            best = line;
    if (!best)
        return 0;

    int length = best->same;
    best->same = 0;
    *run = best;
    return length;
}

/* Returns how many different ranks there are, since several threads of one may do the same. */
static int add_ranks_of(const struct rank_line *run, int length, struct text *text)
{
    int *ranks = malloc((size_t)length * sizeof *ranks), count = 0;

    for (int i = 0; ranks && i < length; i++)
        if (i == 0 || run[i].rank != run[i - 1].rank)
            ranks[count++] = run[i].rank;
    text_add_ranks(text, ranks, count);
    free(ranks);
    return count;
}

static void add_process(int rank, struct text *text)
{
    char host[sizeof job.ranks->host + 1];

    snprintf(host, sizeof host, "%.*s", (int)sizeof job.ranks->host, job.ranks[rank].host);
    text_add(text, "rank %d (host %s, pid %d)", rank, make_plain(host), job.ranks[rank].pid);
}

enum rank_selection { WAITING_RANKS, MISSING_RANKS, ALL_RANKS };

static struct lines list_lines(const struct wait_graph *graph, enum rank_selection selection,
                               bool in_detail)
{
    const struct snapshot *snapshot = graph->snapshot;
    struct lines lines = {.items = calloc((size_t)graph->end_of_waits, sizeof *lines.items)};
    char buffer[LINE_BYTES];

    for (const struct wait_node *node = graph->nodes; node < graph->nodes + graph->end_of_waits;
         node++) {
        const struct rank_view *view = &snapshot->ranks[node->rank];
        bool is_missing = graph->nodes[node->rank].is_missing;
        struct text text = text_in(buffer, sizeof buffer);

        if (selection == WAITING_RANKS ? is_missing || !node->is_involved || !node->wait
                                       : selection == MISSING_RANKS && !is_missing)
            continue;
        if (node->wait) {
            text_add(&text, "in ");
            word_call(snapshot, node->wait, in_detail, &text);
            add_line(&lines, node->rank, node->wait->seconds, buffer);
        } else if (wait_count_of(view) == 0 ||
                   (view->state->has_free_thread && view->state->last_thread != 0)) {
            word_absence(view, &text);
            add_line(&lines, node->rank, view->idle_seconds, buffer);
        }
    }
    group_lines(&lines);
    return lines;
}

/* Peers and tags are left out where they would make too many lines. */
static void add_waiting(const struct wait_graph *graph, struct text *text)
{
    struct lines lines = list_lines(graph, WAITING_RANKS, true);
    const struct rank_line *run;

    if (lines.different > MOST_LINES) {
        release_lines(&lines);
        lines = list_lines(graph, WAITING_RANKS, false);
    }
    int left = lines.count;
    for (int shown = 0, length; shown < MOST_LINES && (length = take_run(&lines, &run)); shown++) {
        text_add(text, "\n  ");
        const char *verb = add_ranks_of(run, length, text) == 1 ? "is" : "are";
        text_add(text, " %s %s", verb, run->text);
        left -= length;
    }
    if (left > 0)
        text_add(text, "\n  %d more wait in other calls", left);
    release_lines(&lines);
}

static void add_missing_line(const struct rank_line *line, const char *before, struct text *text)
{
    text_add(text, "%s", before);
    add_process(line->rank, text);
    text_add(text, ", %s", line->text);
}

/* Of many ranks, the first at each place stands for the others there. */
static void add_representatives(const struct wait_graph *graph, const struct lines *detailed,
                                struct text *text)
{
    struct lines lines = list_lines(graph, MISSING_RANKS, false);
    const struct rank_line *run;
    int left = lines.count;

    for (int shown = 0, length; shown < MOST_LINES && (length = take_run(&lines, &run)); shown++) {
        const struct rank_line *line = run;
        int own_lines = 0;

        for (int i = 0; i < detailed->count; i++)
            if (detailed->items[i].rank == run->rank && own_lines++ == 0)
                line = &detailed->items[i];
        add_missing_line(own_lines == 1 ? line : run, "\n    ", text);
        if (length > 1)
            text_add(text, ", and %d more there", length - 1);
        left -= length;
    }
    if (left > 0)
        text_add(text, "\n    and %d more elsewhere", left);
    release_lines(&lines);
}

/* Returns how many ranks are missing, which it lists in the graph's `order`. */
static int add_missing(struct wait_graph *graph, struct text *text)
{
    struct lines lines = list_lines(graph, MISSING_RANKS, true);
    int count = 0;

    for (int rank = 0; rank < graph->snapshot->size; rank++)
        if (graph->nodes[rank].is_missing)
            graph->order[count++] = rank;
    text_add(text, "\n  missing: ");
    if (count == 0)
        text_add(text, "none; every rank has made the call, and it is still under way");
    else if (count > 1)
        text_add_ranks(text, graph->order, count);
    if (lines.count > MOST_LINES && count > 1)
        add_representatives(graph, &lines, text);
    else
        for (int i = 0, shown = 0; i < count; i++)
            for (const struct rank_line *line = lines.items; line < lines.items + lines.count;
                 line++)
                if (line->rank == graph->order[i] && shown < MOST_LINES)
                    add_missing_line(line, shown++ > 0 || count > 1 ? "\n    " : "", text);
    release_lines(&lines);
    return count;
}

static void add_cycle(struct wait_graph *graph, int first, struct text *text)
{
    int ranks[SHOWN_IN_CYCLE], length = wait_graph_cycle(graph, first, ranks, SHOWN_IN_CYCLE);

    if (length < 2)
        return;
    text_add(text, "\n  cycle: rank %d waits for", first);
    for (int i = 1; i < length && i < SHOWN_IN_CYCLE; i++)
        text_add(text, " %d, which waits for", ranks[i]);
    if (length > SHOWN_IN_CYCLE)
        text_add(text, " %d more in turn, the last of them for", length - SHOWN_IN_CYCLE);
    text_add(text, " %d", first);
}

static double rounded(double seconds)
{
    return seconds < 10 ? round(seconds * 10) / 10 : floor(seconds);
}

static void add_deadlock(struct wait_graph *graph, struct text *text)
{
    double seconds = 0;
    int count = 0;

    for (const struct wait_node *node = graph->nodes + graph->snapshot->size;
         node < graph->nodes + graph->end_of_waits; node++)
        if (node->is_deadlocked && node->is_involved) {
            seconds = longer(seconds, node->deadlocked);
            if (count == 0 || graph->order[count - 1] != node->rank)
                graph->order[count++] = node->rank;
        }
    text_add(text, "deadlock: ");
    if (count == graph->snapshot->size) {
        text_add(text, "no rank has made");
    } else {
        text_add_ranks(text, graph->order, count);
        text_add(text, " %s made no", count == 1 ? "has" : "have");
    }
    text_add(text, " progress for %g s", rounded(seconds));
}

/* A collective comes first, since other waits are often only behind it. */
static const struct wait_node *find_subject(const struct wait_graph *graph, double stalled)
{
    const struct wait_node *best = NULL;

    for (const struct wait_node *node = graph->nodes + graph->snapshot->size;
         node < graph->nodes + graph->end_of_waits; node++)
        if (node->stalled >= stalled &&
            (!best || node->is_collective > best->is_collective ||
             (node->is_collective == best->is_collective && node->stalled > best->stalled)))
            best = node;
    return best;
}

static void add_subject(const struct wait_graph *graph, const struct wait_node *subject,
                        struct text *text)
{
    const struct dependency *first = subject->wait->dependencies;

    text_add(text, "%s",
             call_info(subject->is_collective ? first->call : subject->wait->call).function);
    if (subject->is_collective && first->kind == ON_ARRIVALS)
        text_add(text, " #%u", first->sequence);
    if (subject->is_collective)
        word_group_of(graph->snapshot, first, text);
}

/* MPI lets a rank leave some calls before all have come, and some programs count on it. */
static void add_advice(const struct wait_node *subject, struct text *text)
{
    const struct dependency *first = subject->wait->dependencies;

    if (subject->wait->call == CALL_UNSEEN)
        text_add(text,
                 "\n  no PMPI_ call completes a request of Tutti's; if one is given such, set "
                 "TUTTI_DISABLE=all");
    if (!subject->is_collective || !first->by_tutti || !call_has_lenient_users(first->call))
        return;
    text_add(text, "\n  if the program runs without Tutti, set TUTTI_DISABLE=");
    for (const char *letter = job.disabled; letter && *letter; letter++)
        text_add(text, "%c%s", *letter == ' ' ? ',' : *letter, letter[1] ? "" : ",");
    text_add(text, "%s", row_name(ROW_OF(first->call), FORM_OF(first->call)));
}

static bool has_deadlocked_loop(const struct wait_graph *graph)
{
    for (const struct wait_node *node = graph->nodes + graph->snapshot->size;
         node < graph->nodes + graph->end_of_waits; node++)
        if (node->is_deadlocked && node->is_involved && node->wait->is_loop &&
            node->wait->call != CALL_UNSEEN)
            return true;
    return false;
}

void describe_stall(struct wait_graph *graph, double stalled, double deadlocked,
                    enum verdict verdict, struct text *text)
{
    bool is_deadlock = wait_graph_blame(graph, stalled, deadlocked);
    const struct wait_node *subject = find_subject(graph, shorter(stalled, deadlocked));

    if (!subject)
        return;
    if (is_deadlock)
        add_deadlock(graph, text);
    else
        add_subject(graph, subject, text);
    if (!is_deadlock && verdict == KEEPS_WAITING)
        text_add(text, " has waited %g s, and keeps waiting", rounded(subject->stalled));
    else if (!is_deadlock)
        text_add(text, " timed out after %g s", job.timeout);
    add_waiting(graph, text);
    if (add_missing(graph, text) > 1 && is_deadlock)
        add_cycle(graph, graph->order[0], text);
    if (is_deadlock && has_deadlocked_loop(graph))
        text_add(text,
                 "\n  no MPI call can end this, but a loop of tests may have another way out");
    add_advice(subject, text);
    if (is_deadlock && verdict != KEEPS_WAITING) {
        text_add(text, "\n  ");
        add_subject(graph, subject, text);
        text_add(text, " timed out after %g s", job.timeout);
    }
}

static bool waits_on(const struct wait *wait, uint64_t group)
{
    for (uint32_t i = 0; i < wait->dependency_count; i++)
        if (wait->dependencies[i].by_tutti && wait->dependencies[i].group == group)
            return true;
    return false;
}

void describe_failed_waits(struct wait_graph *graph, uint64_t group, struct text *text)
{
    for (struct wait_node *node = graph->nodes + graph->snapshot->size;
         node < graph->nodes + graph->end_of_waits; node++)
        if (waits_on(node->wait, group) && !node->is_under_way)
            node->stalled = INFINITY;
    if (!find_subject(graph, INFINITY))
        return;
    wait_graph_blame(graph, INFINITY, INFINITY);
    add_waiting(graph, text);
    add_missing(graph, text);
}

void describe_job(struct wait_graph *graph, struct text *text)
{
    struct lines lines = list_lines(graph, ALL_RANKS, true);
    const struct rank_line *run;

    if (lines.different > 4 * MOST_LINES) {
        release_lines(&lines);
        lines = list_lines(graph, ALL_RANKS, false);
    }
    for (int length; (length = take_run(&lines, &run));) {
        double least = INFINITY;

        for (int i = 0; i < length; i++)
            least = shorter(least, run[i].seconds);
        text_add(text, "\n  ");
        if (run[length - 1].rank == run->rank)
            add_process(run->rank, text);
        else
            add_ranks_of(run, length, text);
        text_add(text, " %s %s", run[length - 1].rank == run->rank ? "is" : "are", run->text);
        if (graph->snapshot->ranks[run->rank].state)
            text_add(text, ", for %g s", rounded(least));
    }
    release_lines(&lines);
    if (!find_subject(graph, STATUS_STALL_SECONDS))
        return;
    if (wait_graph_blame(graph, STATUS_STALL_SECONDS, INFINITY)) {
        text_add(text, "\n  ");
        add_deadlock(graph, text);
    }
    add_missing(graph, text);
}

void describe_calls(const struct query *queries, int count, struct text *text)
{
    struct lines lines = {.items = calloc((size_t)count + 1, sizeof *lines.items)};
    const struct rank_line *run;
    char buffer[LINE_BYTES];

    for (const struct query *query = queries; query < queries + count; query++) {
        const struct made_call *call = query->answer.data;
        struct text line = text_in(buffer, sizeof buffer);

        if (query->answer.bytes != sizeof *call)
            continue;
        text_add(&line, "%s at ", call_info(call->signature & STATE_CALL).function);
        word_site(&call->site, &line);
        add_line(&lines, query->rank, 0, buffer);
    }
    group_lines(&lines);
    for (int shown = 0, length; shown < MOST_LINES && (length = take_run(&lines, &run)); shown++) {
        text_add(text, "\n  ");
        add_ranks_of(run, length, text);
        text_add(text, " called %s", run->text);
    }
    release_lines(&lines);
}
