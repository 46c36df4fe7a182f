#include "call_sites.h"

#include "base/random.h"
#include "base/thread.h"
#include "interposer.h"
#include "watch/wording.h"

#include <stdlib.h>
#include <string.h>

/* Each rank passes on only its costliest, so the sum for a site that is cheap everywhere is low. */
enum { MOST_ENTRIES = 4096, BUCKETS = 2 * MOST_ENTRIES, MOST_PASSED_ON = 128 };

struct site_entry {
    uint64_t key, calls;
    double seconds;
    const void *site, *origin;
    unsigned call;
    bool has_group;
    enum group_kind kind;
    char name[GROUP_NAME_BYTES];
};

static struct {
    pthread_mutex_t lock;
    int count;
    uint16_t buckets[BUCKETS]; /* an entry's index + 1 */
    struct site_entry entries[MOST_ENTRIES];
} table = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* An entry as other ranks understand it. `where` is compared as bytes. */
struct shared_site {
    struct {
        struct site site, origin;
        uint32_t call, kind, has_group, unused;
        char name[GROUP_NAME_BYTES];
    } where;
    uint64_t calls;
    double seconds;
};

static void add_entry(struct site_entry entry, const struct watched_group *group)
{
    if (group) {
        entry.has_group = true;
        entry.kind = group->kind;
        entry.origin = group->origin;
        groups_lock();
        memcpy(entry.name, group->name, sizeof entry.name);
        groups_unlock();
    }
    table.entries[table.count++] = entry;
}

int call_sites_find(const void *return_address, unsigned call, const struct watched_group *group)
{
    uint64_t key =
        hash_step(hash_step(call, (uintptr_t)return_address),
                  group ? hash_step(GET(group->name_hash), (uintptr_t)group->origin) : 0);
    size_t bucket = key % BUCKETS;

    pthread_mutex_lock(&table.lock);
    while (table.buckets[bucket] && table.entries[table.buckets[bucket] - 1].key != key)
        bucket = (bucket + 1) % BUCKETS;
    if (!table.buckets[bucket] && table.count < MOST_ENTRIES) {
        add_entry((struct site_entry){.key = key, .site = return_address, .call = call}, group);
        table.buckets[bucket] = (uint16_t)table.count;
    }
    int index = table.buckets[bucket] - 1;
    pthread_mutex_unlock(&table.lock);
    return index;
}

void call_sites_count(int index, double seconds)
{
    if (index == NO_SITE)
        return;
    pthread_mutex_lock(&table.lock);
    table.entries[index].calls++;
    table.entries[index].seconds += seconds;
    pthread_mutex_unlock(&table.lock);
}

const char *call_sites_comm_name(int index)
{
    return index == NO_SITE ? "" : table.entries[index].name;
}

#define COSTLIEST_FIRST(function, type)                                                            \
    static int function(const void *left, const void *right)                                       \
    {                                                                                              \
        double a = ((const type *)left)->seconds, b = ((const type *)right)->seconds;              \
                                                                                                   \
        return (a < b) - (a > b);                                                                  \
    }
COSTLIEST_FIRST(compare_entries, struct site_entry)
COSTLIEST_FIRST(compare_shared, struct shared_site)
COSTLIEST_FIRST(compare_described, struct call_site)

static struct {
    int count;
    struct shared_site sites[2 * MOST_PASSED_ON];
} list;

static void list_own_sites(void)
{
    qsort(table.entries, (size_t)table.count, sizeof *table.entries, compare_entries);
    for (const struct site_entry *entry = table.entries;
         entry < table.entries + table.count && list.count < MOST_PASSED_ON; entry++) {
        struct shared_site *shared = &list.sites[list.count];

        if (entry->calls == 0)
            continue;
        list.count++;
        *shared = (struct shared_site){{site_of(entry->site), site_of(entry->origin), entry->call,
                                        entry->kind, entry->has_group, 0, ""},
                                       entry->calls,
                                       entry->seconds};
        memcpy(shared->where.name, entry->name, strlen(entry->name));
    }
}

/* The `count` sites that have been received lie in the list's second half. */
static void merge_received(int count)
{
    for (int i = 0; i < count; i++) {
        const struct shared_site *added = &list.sites[MOST_PASSED_ON + i];
        struct shared_site *known = list.sites;

        while (known < list.sites + list.count &&
               memcmp(&known->where, &added->where, sizeof known->where) != 0)
            known++;
        if (known == list.sites + list.count) {
            memmove(&list.sites[list.count++], added, sizeof *added);
        } else {
            known->calls += added->calls;
            known->seconds += added->seconds;
        }
    }
    qsort(list.sites, (size_t)list.count, sizeof *list.sites, compare_shared);
    list.count = list.count < MOST_PASSED_ON ? list.count : MOST_PASSED_ON;
}

/* A compiler may make several calls of one line, which count as one site. */
static void *describe_sites(void *context)
{
    struct summary *summary = context;
    struct call_site *sites = summary->sites;

    for (int i = 0; i < list.count && summary->site_count < MOST_SITES; i++) {
        const struct shared_site *shared = &list.sites[i];
        struct call_site *added = &sites[summary->site_count], *known = sites;
        struct text text = text_in(added->comm, sizeof added->comm);

        added->function = call_info(shared->where.call).function;
        added->source = site_look_up(&shared->where.site);
        if (shared->where.has_group)
            word_group(shared->where.kind, shared->where.name, &shared->where.origin, &text);
        while (known->function != added->function || strcmp(known->comm, added->comm) != 0 ||
               strcmp(known->source.text, added->source.text) != 0)
            known++;
        summary->site_count += known == added;
        known->calls += shared->calls;
        known->seconds += shared->seconds;
    }
    qsort(sites, (size_t)summary->site_count, sizeof *sites, compare_described);
    return NULL;
}

void call_sites_finish(MPI_Comm comm, struct summary *summary)
{
    pthread_t thread;
    int rank;

    list_own_sites();
    reduce_list(list.sites, &list.count, list.sites + MOST_PASSED_ON, MOST_PASSED_ON,
                sizeof *list.sites, merge_received, comm);
    PMPI_Comm_rank(comm, &rank);
    /* The look-ups need more stack than the program's thread may have. */
    if (rank == 0 && thread_start(&thread, describe_sites, summary) == 0)
        pthread_join(thread, NULL);
}
