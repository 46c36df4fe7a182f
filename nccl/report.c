#include "report.h"

#include "base/output_file.h"

#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* It reads the same in every locale. */
#define SECONDS_FORMAT "%" PRIu64 ".%06" PRIu64
#define SECONDS(seconds) (uint64_t)(seconds), (uint64_t)((seconds)*1e6) % 1000000

atomic_bool report_is_due;

static struct {
    pthread_mutex_t lock; /* for all of it */
    pid_t owner;
    int open_count;
    bool has_news;
    char path[2 * PATH_MAX]; /* "" for a table */
    struct {
        uint64_t calls, bytes;
    } rows[COLLECTIVE_TABLE_ROWS];

    /* The first of the largest communicators. */
    nccl_comm *largest;
    tutti_id id;
    bool is_open, has_rank_0;
    double *waited_for; /* the seconds, by its ranks */
} report = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void follow_if_largest(nccl_comm *comm)
{
    if (report.largest && comm->size <= report.largest->size) {
        /* The process may have several ranks of that one. */
        report.has_rank_0 |=
            comm->rank == 0 && comm->size == report.largest->size &&
            memcmp(tutti_comm_id(comm->comm).bytes, report.id.bytes, sizeof report.id) == 0;
        return;
    }
    free(report.waited_for);
    report.waited_for = calloc((size_t)comm->size, sizeof *report.waited_for);
    report.largest = comm;
    report.is_open = true;
    report.id = tutti_comm_id(comm->comm);
    report.has_rank_0 = comm->rank == 0;
}

tutti_status report_open(nccl_comm *comm)
{
    const char *text = tutti_private_setting(comm->comm, "TUTTI_REPORT");
    enum report_kind kind = NO_REPORT;
    tutti_status status = text ? tutti_private_parse_report(text, &kind) : TUTTI_OK;
    bool is_on = kind != NO_REPORT;

    if (status != TUTTI_OK)
        return status;
    pthread_mutex_lock(&report.lock);
    report.open_count++;
    if (is_on && !atomic_exchange(&report_is_due, true)) {
        report.owner = getpid();
        if (text && kind == REPORT_AS_JSON)
            absolute_path(text, report.path, sizeof report.path);
    }
    if (is_on)
        follow_if_largest(comm);
    report.has_news |= is_on;
    pthread_mutex_unlock(&report.lock);
    return TUTTI_OK;
}

static void take_lateness(void)
{
    int rank = -1;
    double seconds = report.is_open ? tutti_private_take_lateness(report.largest->comm, &rank) : 0;

    if (rank >= 0 && report.waited_for)
        report.waited_for[rank] += seconds;
}

void report_call(enum collective collective, size_t bytes)
{
    pthread_mutex_lock(&report.lock);
    report.rows[collective].calls++;
    report.rows[collective].bytes += bytes;
    take_lateness();
    pthread_mutex_unlock(&report.lock);
}

static void write_table(FILE *out, struct tutti_private_traffic traffic)
{
    int written = 0;

    fprintf(out,
            "tutti: report of NCCL's calls in the process of rank 0 of %d\n  %-16s %12s %16s\n",
            report.largest->size, "operation", "handled", "bytes");
    for (enum collective row = 0; row < COLLECTIVE_TABLE_ROWS; row++)
        if (report.rows[row].calls > 0)
            fprintf(out, "  %-16s %12" PRIu64 " %16" PRIu64 "\n", collective_name(row),
                    report.rows[row].calls, report.rows[row].bytes);
    for (int rank = 0; report.waited_for && rank < report.largest->size; rank++)
        if (report.waited_for[rank] > 0)
            fprintf(out, "%s rank %d (" SECONDS_FORMAT " s)", written++ ? "," : "  waited for",
                    rank, SECONDS(report.waited_for[rank]));
    fprintf(out,
            "%s  received %" PRIu64 " bytes by shared memory, %" PRIu64 " by UCX, %" PRIu64
            " by CUDA\n",
            written ? "\n" : "", traffic.shm, traffic.ucx, traffic.cuda);
}

/* It has the fields of the interposer's report that mean something here. */
static void write_json(FILE *out, struct tutti_private_traffic traffic)
{
    int rows = 0, ranks = 0;

    fprintf(out,
            "{\"version\": 1,\n \"interface\": \"nccl\",\n \"ranks\": %d,\n \"collectives\": {",
            report.largest->size);
    for (enum collective row = 0; row < COLLECTIVE_TABLE_ROWS; row++)
        if (report.rows[row].calls > 0)
            fprintf(out,
                    "%s\n  \"%s\": {\"handled\": %" PRIu64 ", \"passed\": 0, \"bytes\": %" PRIu64
                    "}",
                    rows++ ? "," : "", collective_name(row), report.rows[row].calls,
                    report.rows[row].bytes);
    fprintf(out,
            "},\n \"bytes\": {\"shm\": %" PRIu64 ", \"ucx\": %" PRIu64 ", \"cuda\": %" PRIu64
            "},\n \"late_ranks\": [",
            traffic.shm, traffic.ucx, traffic.cuda);
    for (int rank = 0; report.waited_for && rank < report.largest->size; rank++)
        if (report.waited_for[rank] > 0)
            fprintf(out, "%s\n  {\"rank\": %d, \"seconds\": " SECONDS_FORMAT "}",
                    ranks++ ? "," : "", rank, SECONDS(report.waited_for[rank]));
    fputs("]}\n", out);
}

/* The interposer's report keeps the name that the user gave. */
static bool write_file(struct tutti_private_traffic traffic)
{
    static char path[sizeof report.path + sizeof ".nccl"];
    int stem = (int)(strlen(report.path) - strlen(REPORT_SUFFIX));
    bool (*has_interposer)(void) = NULL;

    *(void **)&has_interposer = dlsym(RTLD_DEFAULT, "tutti_private_has_interposer");
    dlerror();
    snprintf(path, sizeof path, "%.*s%s%s", stem, report.path,
             has_interposer && has_interposer() ? ".nccl" : "", report.path + stem);
    FILE *out = fopen(path, "we");
    if (out)
        write_json(out, traffic);
    if (!out || !close_output(out)) {
        tutti_private_warn("cannot write the report to %s: %s", path, strerror(errno));
        return false;
    }
    return true;
}

/* The caller holds the lock. */
static void write_report(void)
{
    if (report.has_news && report.has_rank_0) {
        struct tutti_private_traffic traffic = tutti_private_traffic();

        if (!*report.path || !write_file(traffic))
            write_table(stderr, traffic);
    }
    report.has_news = false;
}

void report_close(nccl_comm *comm)
{
    pthread_mutex_lock(&report.lock);
    take_lateness();
    report.is_open &= comm != report.largest;
    if (--report.open_count == 0)
        write_report();
    pthread_mutex_unlock(&report.lock);
}

/* A forked child has the figures too, and the process may be exiting from anywhere. */
__attribute__((destructor)) static void report_at_exit(void)
{
    if (atomic_load(&report_is_due) && report.owner == getpid() &&
        pthread_mutex_trylock(&report.lock) == 0) {
        take_lateness();
        write_report();
        pthread_mutex_unlock(&report.lock);
    }
}
