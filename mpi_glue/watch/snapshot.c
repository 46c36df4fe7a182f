#include "watch/snapshot.h"

#include "watch/sample.h"

#include <stdlib.h>

static bool is_valid_state(struct payload answer)
{
    const struct rank_state *state = answer.data;

    if (answer.bytes < sizeof *state ||
        answer.bytes != rank_state_bytes(state->wait_count, state->position_count))
        return false;
    for (uint32_t i = 0; i < state->wait_count; i++)
        if (state->waits[i].dependency_count > MOST_DEPENDENCIES)
            return false;
    return true;
}

static bool is_valid_group(struct payload answer)
{
    const struct group_description *group = answer.data;

    if (answer.bytes < sizeof *group ||
        answer.bytes != sizeof *group + group->size * sizeof *group->ranks)
        return false;
    for (uint32_t i = 0; i < group->size; i++)
        if (group->ranks[i] < OTHER_JOB || group->ranks[i] >= job.size)
            return false;
    return true;
}

static void set_view(struct rank_view *view, const struct query *query, double started)
{
    bool has_state = query->presence == ANSWERED && is_valid_state(query->answer);

    free(view->state);
    view->state = has_state ? query->answer.data : NULL;
    view->presence = has_state || query->presence != ANSWERED ? query->presence : NOT_ASKED;
    if (!has_state)
        free(query->answer.data);
    if (has_state || view->presence == NOT_ASKED)
        view->silent_since = 0;
    else if (view->silent_since == 0)
        view->silent_since = started;
    view->idle_seconds = has_state                 ? view->state->idle_seconds
                         : view->silent_since != 0 ? sample_clock() - view->silent_since
                                                   : 0;
}

/* Gives each rank's query the IDs of its groups. Returns their memory. */
static uint64_t *list_groups(const struct snapshot *snapshot, struct query *queries)
{
    size_t total = 0;

    for (int i = 0; i < snapshot->group_count; i++)
        for (uint32_t member = 0; member < snapshot->groups[i]->size; member++, total++)
            if (snapshot->groups[i]->ranks[member] >= 0)
                queries[snapshot->groups[i]->ranks[member]].bytes += sizeof(uint64_t);

    uint64_t *ids = malloc((total + 1) * sizeof *ids), *next = ids;
    if (!ids)
        return NULL;
    for (int rank = 0; rank < snapshot->size; rank++)
        queries[rank].data = next += queries[rank].bytes / sizeof *ids;
    for (int i = 0; i < snapshot->group_count; i++)
        for (uint32_t member = 0; member < snapshot->groups[i]->size; member++) {
            int rank = snapshot->groups[i]->ranks[member];

            if (rank >= 0) {
                uint64_t *place = (uint64_t *)queries[rank].data - 1;

                *place = snapshot->groups[i]->id;
                queries[rank].data = place;
            }
        }
    return ids;
}

/* With `again`, the ranks that have just failed to answer are not waited for a second time. */
static bool ask_for_states(struct snapshot *snapshot, bool again)
{
    struct query *queries = calloc((size_t)snapshot->size, sizeof *queries);
    uint64_t *ids = queries ? list_groups(snapshot, queries) : NULL;
    double started = sample_clock();
    int count = 0;

    for (int rank = 0; ids && rank < snapshot->size; rank++) {
        if (!job_can_ask(rank)) {
            snapshot->ranks[rank].presence = NOT_ASKED;
        } else if (!again || snapshot->ranks[rank].state) {
            queries[count] = queries[rank];
            queries[count].rank = rank;
            queries[count++].question = ASK_STATE;
        }
    }
    sockets_ask(queries, count, ANSWER_SECONDS);
    for (int i = 0; i < count; i++)
        set_view(&snapshot->ranks[queries[i].rank], &queries[i], started);
    free(queries);
    free(ids);
    return count > 0;
}

struct needed_group {
    uint64_t id;
    int rank; /* that knows it */
};

static int compare_ids(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

    return (a > b) - (a < b);
}

static int compare_groups(const void *left, const void *right)
{
    return compare_ids(&(*(struct group_description *const *)left)->id,
                       &(*(struct group_description *const *)right)->id);
}

/* Only counts them if `needed` is NULL. */
static size_t list_needed(const struct snapshot *snapshot, struct needed_group *needed)
{
    size_t count = 0;

    for (int rank = 0; rank < snapshot->size; rank++)
        for (int i = 0; i < wait_count_of(&snapshot->ranks[rank]); i++) {
            const struct wait *wait = &snapshot->ranks[rank].state->waits[i];

            for (uint32_t d = 0; d < wait->dependency_count; d++) {
                if (needed && wait->dependencies[d].group != 0)
                    needed[count] = (struct needed_group){wait->dependencies[d].group, rank};
                count += wait->dependencies[d].group != 0;
            }
        }
    return count;
}

/* Keeps the groups that are still waited on, and fetches new ones. Returns whether there were any.
 */
static bool update_groups(struct snapshot *snapshot)
{
    size_t count = list_needed(snapshot, NULL);
    struct needed_group *needed = calloc(count + 1, sizeof *needed);
    struct query *queries = calloc(count + 1, sizeof *queries);
    struct group_description **groups = calloc(count + 1, sizeof *groups);
    int asked = 0, kept = 0;

    if (needed && queries && groups) {
        list_needed(snapshot, needed);
        qsort(needed, count, sizeof *needed, compare_ids);
        for (size_t i = 0; i < count; i++)
            if ((i == 0 || needed[i].id != needed[i - 1].id) &&
                !snapshot_group(snapshot, needed[i].id))
                queries[asked++] = (struct query){.rank = needed[i].rank,
                                                  .question = ASK_GROUP,
                                                  .data = &needed[i].id,
                                                  .bytes = sizeof needed[i].id};
        sockets_ask(queries, asked, ANSWER_SECONDS);
        for (int i = 0; i < asked; i++) {
            if (is_valid_group(queries[i].answer))
                groups[kept++] = queries[i].answer.data;
            else
                free(queries[i].answer.data);
        }
        for (int i = 0; i < snapshot->group_count; i++) {
            if (bsearch(&snapshot->groups[i]->id, needed, count, sizeof *needed, compare_ids))
                groups[kept++] = snapshot->groups[i];
            else
                free(snapshot->groups[i]);
        }
        qsort(groups, (size_t)kept, sizeof *groups, compare_groups);
        free(snapshot->groups);
        snapshot->groups = groups;
        snapshot->group_count = kept;
    } else {
        free(groups);
    }
    free(needed);
    free(queries);
    return asked > 0;
}

bool snapshot_take(struct snapshot *snapshot)
{
    if (!snapshot->ranks && !(snapshot->ranks = calloc((size_t)job.size, sizeof *snapshot->ranks)))
        return false;
    snapshot->size = job.size;
    return ask_for_states(snapshot, false) &&
           (!update_groups(snapshot) || ask_for_states(snapshot, true));
}

void snapshot_release(struct snapshot *snapshot)
{
    for (int rank = 0; rank < snapshot->size; rank++)
        free(snapshot->ranks[rank].state);
    for (int i = 0; i < snapshot->group_count; i++)
        free(snapshot->groups[i]);
    free(snapshot->ranks);
    free(snapshot->groups);
    *snapshot = (struct snapshot){0};
}
