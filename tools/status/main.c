/* tutti-status: asks running jobs what their ranks are doing. */
#include "backtrace.h"
#include "base/plain_text.h"
#include "base/text.h"
#include "watch/proc.h"
#include "watch/protocol.h"

#include <limits.h>
#include <poll.h>

enum { JOB_DIGITS = 8, RETRY_MILLISECONDS = 20, SILENT_SECONDS = 10 };

/* A large job with many silent ranks takes a while to ask. */
#define ANSWER_SECONDS 120.0

static const char usage[] =
    "usage: tutti-status [--no-backtrace] [PID]\n\n"
    "Says what every rank of a job under tutti-run is doing. PID is one of its ranks on this\n"
    "host, or its mpirun. Without one, it asks all your jobs that have a rank on this host.\n\n"
    "      --no-backtrace  leave out the backtraces of ranks that are outside MPI\n"
    "  -h, --help          show this text\n"
    "  -V, --version       show Tutti's version\n";

struct monitor {
    char socket[sizeof((struct outside_thread *)0)->socket];
    int pid;
    bool is_own, is_done;
};

static struct monitor *monitors;
static int monitor_count;

static void *or_exit(void *memory)
{
    if (!memory) {
        fputs("tutti: out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    return memory;
}

/* Returns -1 on failure. It does not wait for a stopped rank whose queue is full. */
static int connect_to(struct monitor *monitor)
{
    struct sockaddr_un address;
    socklen_t bytes = local_address(monitor->socket, &address);
    struct timeval limit = {.tv_sec = SILENT_SECONDS};
    int file = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);

    if (file < 0)
        return -1;
    if (connect(file, (struct sockaddr *)&address, bytes) == 0 &&
        (monitor->is_own = is_own_user(file, &monitor->pid)) && fcntl(file, F_SETFL, 0) == 0 &&
        setsockopt(file, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) == 0)
        return file;
    close(file);
    return -1;
}

static struct monitor *monitor_named(const char *socket)
{
    for (int i = 0; i < monitor_count; i++)
        if (strncmp(monitors[i].socket, socket, sizeof monitors->socket) == 0)
            return &monitors[i];
    return NULL;
}

static void find_monitors(void)
{
    FILE *sockets = fopen("/proc/net/unix", "re");
    char line[512];

    while (sockets && fgets(line, sizeof line, sockets)) {
        char *name = strstr(line, " @" SOCKET_PREFIX);
        struct monitor found = {0};

        if (!name)
            continue;
        name += strlen(" @");
        snprintf(found.socket, sizeof found.socket, "%.*s", (int)strcspn(name, "\n"), name);
        if (monitor_named(found.socket))
            continue;

        int file = connect_to(&found);
        if (file >= 0)
            close(file);
        monitors = or_exit(realloc(monitors, ((size_t)monitor_count + 1) * sizeof *monitors));
        monitors[monitor_count++] = found;
    }
    if (sockets)
        fclose(sockets);
}

static bool is_or_descends_from(int pid, int ancestor)
{
    while (pid > 1 && pid != ancestor)
        if (!proc_state(pid, &pid))
            return false;
    return pid == ancestor;
}

/* Returns the answer, which may be empty, or NULL if there is none. */
static struct job_status *ask_once(struct monitor *monitor, double asked_at, size_t *bytes)
{
    struct {
        struct message_header header;
        double asked_at;
    } question = {{.question = ASK_STATUS, .bytes = sizeof asked_at}, asked_at};
    struct message_header header;
    int file = connect_to(monitor);
    void *answer = NULL;

    if (file < 0)
        return NULL;
    if (send(file, &question, sizeof question, MSG_NOSIGNAL) == sizeof question &&
        recv(file, &header, sizeof header, MSG_WAITALL) == sizeof header &&
        header.bytes <= LARGEST_PAYLOAD) {
        answer = or_exit(calloc((*bytes = header.bytes) + sizeof(struct job_status) + 1, 1));
        if (*bytes > 0 && recv(file, answer, *bytes, MSG_WAITALL) != (ssize_t)*bytes) {
            free(answer);
            answer = NULL;
        }
    }
    close(file);
    return answer;
}

static struct job_status *ask(struct monitor *monitor)
{
    struct job_status *status = NULL;
    double asked_at = now();
    size_t bytes = 0;

    while ((status = ask_once(monitor, asked_at, &bytes))) {
        if (bytes > sizeof *status + status->thread_count * sizeof(struct outside_thread))
            return status;
        free(status);
        if (now() > asked_at + ANSWER_SECONDS)
            break;
        poll(NULL, 0, RETRY_MILLISECONDS);
    }
    return NULL;
}

/* Ranks with the same backtrace share it. A thread's ID is the rank's own, so one in a container
 * with other IDs is not among its threads here, and the first thread stands in. */
static void print_backtraces(const struct outside_thread *threads, int count)
{
    char **texts = or_exit(calloc((size_t)count + 1, sizeof *texts)), title[256];
    int *ranks = or_exit(calloc((size_t)count + 1, sizeof *ranks));

    for (int i = 0; i < count; i++) {
        const struct monitor *monitor = monitor_named(threads[i].socket);
        char path[64];

        if (!monitor || !monitor->is_own || monitor->pid <= 0)
            continue;
        snprintf(path, sizeof path, "/proc/%d/task/%d", monitor->pid, threads[i].thread_id);
        texts[i] = backtrace_of(monitor->pid,
                                access(path, F_OK) == 0 ? threads[i].thread_id : monitor->pid);
    }
    for (int first = 0; first < count; first++) {
        struct text text = text_in(title, sizeof title);
        char *shared = texts[first];
        int same = 0;

        for (int i = first; shared && i < count; i++) {
            if (!texts[i] || strcmp(texts[i], shared) != 0)
                continue;
            ranks[same++] = threads[i].rank;
            if (i > first)
                free(texts[i]);
            texts[i] = NULL;
        }
        text_add_ranks(&text, ranks, same);
        if (shared)
            printf("  backtrace of %s:\n%s", title, shared);
        free(shared);
    }
    free(ranks);
    free(texts);
}

static bool is_same_job(const struct monitor *a, const struct monitor *b)
{
    return strncmp(a->socket, b->socket, strlen(SOCKET_PREFIX) + JOB_DIGITS) == 0;
}

/* Any of its ranks can speak for a job. */
static bool show_job(const struct monitor *member, bool with_backtraces)
{
    struct job_status *status = NULL;
    struct proc_text program = proc_read(member->pid, "comm");

    program.text[strcspn(program.text, "\n")] = '\0';
    make_plain(program.text);
    for (struct monitor *monitor = monitors; monitor < monitors + monitor_count; monitor++) {
        if (!is_same_job(monitor, member))
            continue;
        monitor->is_done = true;
        if (!status && monitor->is_own && !proc_is_stopped(monitor->pid))
            status = ask(monitor);
    }
    if (!status) {
        fprintf(stderr,
                "tutti: no rank of %s (pid %d) on this host answers: they are stopped, or have "
                "just ended\n",
                program.text, member->pid);
        return false;
    }

    const struct outside_thread *threads = (const struct outside_thread *)(status + 1);
    printf("%s, %s\n", program.text, (const char *)(threads + status->thread_count));
    fflush(stdout);
    if (with_backtraces)
        print_backtraces(threads, (int)status->thread_count);
    free(status);
    return true;
}

static int show_jobs(int pid, bool with_backtraces)
{
    bool found = false, is_others = false, answered = true;

    find_monitors();
    for (const struct monitor *monitor = monitors; monitor < monitors + monitor_count; monitor++) {
        if (monitor->is_done || (pid != 0 && !is_or_descends_from(monitor->pid, pid)))
            continue;
        is_others |= !monitor->is_own;
        found |= monitor->is_own;
        if (monitor->is_own)
            answered &= show_job(monitor, with_backtraces);
    }
    if (!found && pid == 0)
        fputs("tutti: you have no job on this host that runs under Tutti\n", stderr);
    else if (!found && is_others)
        fprintf(stderr, "tutti: process %d is another user's, and only a job's owner can ask\n",
                pid);
    else if (!found && !proc_state(pid, NULL))
        fprintf(stderr, "tutti: there is no process %d\n", pid);
    else if (!found)
        fprintf(stderr,
                "tutti: process %d is no rank under Tutti, and has started none on this host\n",
                pid);
    return found && answered ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    bool with_backtraces = true;
    long pid = 0;

    for (int i = 1; i < argc; i++) {
        char *end;

        if (strcmp(argv[i], "-h") == 0 || strcmp(argv[i], "--help") == 0)
            return fputs(usage, stdout) < 0;
        if (strcmp(argv[i], "-V") == 0 || strcmp(argv[i], "--version") == 0)
            return puts("tutti-status " PACKAGE_VERSION) < 0;
        if (strcmp(argv[i], "--no-backtrace") == 0) {
            with_backtraces = false;
        } else if (pid != 0 || (pid = strtol(argv[i], &end, 10)) <= 0 || pid > INT_MAX || *end) {
            fprintf(stderr,
                    "tutti: tutti-status takes one process ID, and not \"%s\" (see --help)\n",
                    make_plain(argv[i]));
            return 2;
        }
    }
    return show_jobs((int)pid, with_backtraces);
}
