/* Takes back the cache lines of staged messages that all ranks have read.
 *
 * Before a rank can write such a line again, every other core has to drop its copy. When all ranks
 * stage at once, they queue for that and read nothing meanwhile. So a rank prefetches its old lines
 * for writing, a few at a time, while it reads its peers' newer messages. This affects only speed.
 */
#ifndef TUTTI_SHM_RECLAIM_H
#define TUTTI_SHM_RECLAIM_H

#include "shm/shm.h"

/* What is left of the last such message in each of the chunks of a staging buffer. */
struct reclaim_list {
    struct reclaim_entry {
        const char *start;
        size_t bytes;
        uint64_t round;
    } entries[CELLS];
};

static inline void reclaim_add(struct reclaim_list *list, uint64_t round, const char *message,
                               size_t bytes)
{
    list->entries[round % CELLS] = (struct reclaim_entry){message, bytes, round};
}

/* Takes back about `bytes` of the oldest message, if its round is at most `consumed`. */
static inline void reclaim_some(struct reclaim_list *list, uint64_t consumed, size_t bytes)
{
    struct reclaim_entry *oldest = NULL;

    for (struct reclaim_entry *entry = list->entries; entry < list->entries + CELLS; entry++)
        if (entry->bytes > 0 && entry->round <= (oldest ? oldest->round : consumed))
            oldest = entry;
    if (!oldest)
        return;
    bytes = min_size(round_up(bytes, CACHE_LINE), oldest->bytes);
    fetch_for_writing(oldest->start, bytes);
    oldest->start += bytes;
    oldest->bytes -= bytes;
}

#endif
