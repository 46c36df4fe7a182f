#include "watch/status.h"

#include "watch/describe.h"

#include <stdlib.h>
#include <string.h>

static struct {
    bool is_wanted;
    double time;
    struct payload answer;
} latest;

struct payload status_answer(double asked_at)
{
    struct payload copy = {0};

    if (latest.time < asked_at || !latest.answer.data)
        latest.is_wanted = true;
    else if ((copy.data = malloc(latest.answer.bytes)))
        memcpy(copy.data, latest.answer.data, copy.bytes = latest.answer.bytes);
    return copy;
}

static void write_status(struct wait_graph *graph, struct job_status *status, size_t text_bytes)
{
    struct outside_thread *threads = (struct outside_thread *)(status + 1);

    for (int rank = 0; rank < job.size; rank++) {
        const struct rank_state *state = graph->snapshot->ranks[rank].state;

        if (!job_shares_host(rank) || (state && !state->has_free_thread))
            continue;
        threads[status->thread_count] =
            (struct outside_thread){.rank = rank, .thread_id = state ? state->last_thread : 0};
        sockets_name(rank, threads[status->thread_count++].socket, sizeof threads->socket);
    }

    struct text text = text_in((char *)(threads + status->thread_count), text_bytes);
    text_add(&text, "job %08x: %d rank%s", job.id, job.size, plural(job.size));
    describe_job(graph, &text);
    latest.answer.bytes = (size_t)(text.start - (char *)status) + text.used;
}

/* It has a snapshot of its own, so that asking changes nothing about the checks. */
void status_prepare(void)
{
    if (!latest.is_wanted)
        return;

    size_t text_bytes = DIAGNOSIS_BYTES + (size_t)job.size * KIB;
    struct snapshot snapshot = {0};
    struct wait_graph graph = {0};
    double started = now();
    struct job_status *status = NULL;

    if (snapshot_take(&snapshot) && wait_graph_build(&graph, &snapshot) &&
        (status =
             calloc(1, sizeof *status + job.size * sizeof(struct outside_thread) + text_bytes)))
        write_status(&graph, status, text_bytes);
    free(latest.answer.data);
    latest.answer.data = status;
    latest.time = started;
    latest.is_wanted = false;
    wait_graph_release(&graph);
    snapshot_release(&snapshot);
}

void status_release(void)
{
    free(latest.answer.data);
}
