/* What all ranks of the job are doing at about one moment. */
#ifndef TUTTI_WATCH_SNAPSHOT_H
#define TUTTI_WATCH_SNAPSHOT_H

#include "watch/messages.h"
#include "watch/sockets.h"

struct rank_view {
    enum presence presence;
    double idle_seconds;      /* for one that does not answer, since it was first found so */
    double silent_since;      /* or 0 */
    struct rank_state *state; /* NULL unless it has answered */
};

struct snapshot {
    int size;
    struct rank_view *ranks;
    int group_count;
    struct group_description **groups; /* those that some rank waits on, in order of ID */
};

/* The seconds that a monitor has to answer. */
#define ANSWER_SECONDS 1.0

/* Asks every rank, and replaces what the snapshot held, which is zero at first. Each group's
 * members are fetched from one rank only, so the bytes grow with the job and not with its square.
 * Returns false if there is no memory. */
bool snapshot_take(struct snapshot *snapshot);
void snapshot_release(struct snapshot *snapshot);

static inline const struct group_description *snapshot_group(const struct snapshot *snapshot,
                                                             uint64_t id)
{
    int low = 0, high = snapshot->group_count;

    while (low < high) {
        int middle = (low + high) / 2;

        if (snapshot->groups[middle]->id == id)
            return snapshot->groups[middle];
        if (snapshot->groups[middle]->id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

static inline int wait_count_of(const struct rank_view *rank)
{
    return rank->state ? (int)rank->state->wait_count : 0;
}

#endif
