#include "watch/threads.h"

#include "base/random.h"
#include "watch/proc.h"

#include <dirent.h>
#include <sys/syscall.h>

enum { MOST_THREADS = 1024 };

struct thread_ids {
    int count;
    int ids[MOST_THREADS];
};

static struct thread_ids before_init, of_libraries;

/* Returns false if the list is incomplete. */
static bool list_threads(struct thread_ids *list)
{
    DIR *folder = opendir("/proc/self/task");
    const struct dirent *entry = NULL;

    list->count = 0;
    if (!folder)
        return false;
    while ((entry = readdir(folder)) && list->count < MOST_THREADS)
        if (entry->d_name[0] != '.')
            list->ids[list->count++] = (int)strtol(entry->d_name, NULL, 10);
    closedir(folder);
    return !entry;
}

static bool contains(const int *ids, int count, int id)
{
    while (count > 0 && ids[count - 1] != id)
        count--;
    return count > 0;
}

void threads_note_before_init(void)
{
    list_threads(&before_init);
}

void threads_note_after_init(void)
{
    int kept = 0;

    if (before_init.count == 0)
        return;
    list_threads(&of_libraries);
    for (int i = 0; i < of_libraries.count; i++)
        if (!contains(before_init.ids, before_init.count, of_libraries.ids[i]))
            of_libraries.ids[kept++] = of_libraries.ids[i];
    of_libraries.count = kept;
}

static bool sleeps_without_limit(int id)
{
    unsigned long arguments[4];

    return proc_system_call(id, arguments) == SYS_futex && arguments[3] == 0;
}

/* The program's threads inherit the name of the process, which may begin like those of Tutti's. */
static bool is_tuttis(int id)
{
    struct proc_text name = proc_read(id, "comm");

    return strncmp(name.text, "tutti", strlen("tutti")) == 0 &&
           strcmp(name.text, proc_read(getpid(), "comm").text) != 0;
}

/* A thread that other events wake is asleep at most looks too, but its time on a core grows. */
bool threads_can_go_on(const int *waiting, int count)
{
    static struct thread_ids all;
    static uint64_t last_times;
    uint64_t times = 0;

    if (!list_threads(&all))
        return true;
    for (int i = 0; i < all.count; i++) {
        int id = all.ids[i];

        if (contains(waiting, count, id) || contains(of_libraries.ids, of_libraries.count, id) ||
            is_tuttis(id))
            continue;
        if (!sleeps_without_limit(id))
            return true;
        times = hash_step(times, strtoull(proc_read(id, "schedstat").text, NULL, 10));
    }

    bool has_run = times != last_times;
    last_times = times;
    return has_run;
}
