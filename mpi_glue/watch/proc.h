/* Reads what Linux says of a process or a thread. */
#ifndef TUTTI_WATCH_PROC_H
#define TUTTI_WATCH_PROC_H

#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct proc_text {
    char text[256];
};

/* Returns the start of /proc/ID/NAME, or "". A thread's ID serves too. */
static inline struct proc_text proc_read(int id, const char *name)
{
    struct proc_text result = {""};
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/%s", id, name);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        if (read(file, result.text, sizeof result.text - 1) < 0)
            result.text[0] = '\0';
        close(file);
    }
    return result;
}

/* Returns a letter such as 'R' or 'S', or 0. `parent` may be NULL. */
static inline char proc_state(int id, int *parent)
{
    struct proc_text stat = proc_read(id, "stat");
    const char *end_of_name = strrchr(stat.text, ')');

    if (!end_of_name || strlen(end_of_name) < sizeof ") S 1" - 1)
        return 0;
    if (parent)
        *parent = (int)strtol(end_of_name + 3, NULL, 10);
    return end_of_name[2];
}

struct cpu_ticks {
    long user, system;
};

/* They are fields 14 and 15. Only the file under `task` has the thread's own. */
static inline struct cpu_ticks proc_cpu_ticks(int thread_id)
{
    struct cpu_ticks ticks = {0};
    char name[32];

    snprintf(name, sizeof name, "task/%d/stat", thread_id);
    struct proc_text stat = proc_read(thread_id, name);
    char *next = strrchr(stat.text, ')');
    for (int field = 2; next && field < 14; field++)
        next = strchr(next + 1, ' ');
    if (next) {
        ticks.user = strtol(next, &next, 10);
        ticks.system = strtol(next, NULL, 10);
    }
    return ticks;
}

/* The bytes that a thread has read and written, or 0 if the kernel does not count them. */
static inline double proc_io_bytes(int thread_id)
{
    char name[32];

    snprintf(name, sizeof name, "task/%d/io", thread_id);
    struct proc_text io = proc_read(thread_id, name);
    const char *input = strstr(io.text, "rchar:"), *output = strstr(io.text, "wchar:");
    if (!input || !output)
        return 0;
    return strtod(input + strlen("rchar:"), NULL) + strtod(output + strlen("wchar:"), NULL);
}

static inline bool proc_is_stopped(int id)
{
    char state = proc_state(id, NULL);

    return state == 'T' || state == 't';
}

/* Returns the system call that a thread sleeps in, with its first arguments, or else -1. */
static inline long proc_system_call(int id, unsigned long arguments[4])
{
    struct proc_text line = proc_read(id, "syscall");
    char *next;
    long number = strtol(line.text, &next, 10);

    if (next == line.text)
        return -1;
    for (int i = 0; i < 4; i++)
        arguments[i] = strtoul(next, &next, 16);
    return number;
}

#endif
