#include "watch/flight_record.h"

#include "base/output_file.h"
#include "pmpi/failure.h"
#include "watch/wording.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_GROUPS = 256 }; /* the newest, and MPI_COMM_WORLD */

/* Lines are looked up without the lock, which the program needs to make a communicator. */
static int copy_groups(struct watched_group *copies)
{
    int count = 0;

    groups_lock();
    for (const struct watched_group *group = groups_first(); group; group = group->next) {
        if (GET(group->sequence) == 0 || (count >= MOST_GROUPS && group->origin))
            continue;

        struct watched_group *copy = &copies[count++];
        copy->sequence = atomic_load(&group->sequence);
        for (int entry = 0; entry < GROUP_HISTORY; entry++) {
            copy->history[entry].site = GET(group->history[entry].site);
            copy->history[entry].signature = GET(group->history[entry].signature);
        }
        copy->kind = group->kind;
        copy->origin = group->origin;
        memcpy(copy->name, group->name, sizeof copy->name);
    }
    groups_unlock();
    return count;
}

static void write_group(const struct watched_group *group, FILE *file)
{
    char buffer[KIB];
    struct text title = text_in(buffer, sizeof buffer);
    struct site origin = site_of(group->origin);
    unsigned last = group->sequence;

    word_group(group->kind, group->name, &origin, &title);
    fprintf(file, "\ncalls on %s\n", buffer);
    for (unsigned number = last < GROUP_HISTORY ? 1 : last - GROUP_HISTORY + 2; number != last + 1;
         number++) {
        struct site site = site_of(group->history[number % GROUP_HISTORY].site);
        unsigned call = group->history[number % GROUP_HISTORY].signature & STATE_CALL;

        fprintf(file, "  #%u %s, at %s\n", number, call_info(call).function,
                site_look_up(&site).text);
    }
}

static bool write_file(const char *path, const char *diagnosis, struct watched_group *copies)
{
    FILE *file = fopen(path, "we");

    if (!file)
        return false;
    fprintf(file, "Tutti flight record, version 1\nhost %.63s, pid %d\n%s\n",
            job.ranks[job.rank].host, job.ranks[job.rank].pid, diagnosis);
    for (int i = copy_groups(copies) - 1; i >= 0; i--)
        write_group(&copies[i], file);
    return close_output(file);
}

/* A kill while it is written must leave the earlier record whole. */
void flight_record_write(const char *diagnosis)
{
    struct watched_group *copies = calloc(MOST_GROUPS + 2, sizeof *copies);
    char path[PATH_MAX + 64], partial[sizeof path];

    snprintf(path, sizeof path, "%s/tutti-%08x-rank%d.txt", job.flight_folder, job.id, job.rank);
    snprintf(partial, sizeof partial, "%s/.tutti-%08x-rank%d", job.flight_folder, job.id, job.rank);
    if (!copies || !write_file(partial, diagnosis, copies) || rename(partial, path) != 0)
        print_error("cannot write %s (TUTTI_FLIGHT_RECORDER): %s", path, strerror(errno));
    free(copies);
}
