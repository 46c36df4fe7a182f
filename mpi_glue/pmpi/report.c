#include "report.h"

#include "failure.h"
#include "tutti_private.h"
#include "ulfm.h"

#include <errno.h>
#include <limits.h>
#include <locale.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* It guards `summary`, and the usage of every communicator. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct summary summary;
static char path[2 * PATH_MAX]; /* "" for a table */
static double started;

void report_start(const char *file)
{
    char folder[PATH_MAX];

    if (file) {
        /* The program may change its folder before the end. */
        bool relative = *file != '/' && getcwd(folder, sizeof folder);

        snprintf(path, sizeof path, "%s%s%s", relative ? folder : "", relative ? "/" : "", file);
    }
    PMPI_Comm_size(MPI_COMM_WORLD, &summary.ranks);
    summary.waited_for = calloc(summary.ranks, sizeof *summary.waited_for);
    if (!summary.waited_for)
        raise_error(MPI_COMM_WORLD, out_of_memory("the report"));
    interposer.reporting = true;
    started = now();
}

static int size_class_of(size_t bytes)
{
    int size_class = bytes <= 1 ? (int)bytes : 65 - __builtin_clzll(bytes - 1);

    return size_class < SIZE_CLASSES ? size_class : SIZE_CLASSES - 1;
}

void report_handled(enum table_row row, enum form form, struct comm_report *comm,
                    tutti_comm *waited_on, size_t bytes, double seconds)
{
    struct row_counts *counts = &summary.counts.rows[row][form];
    struct row_times *times = &summary.times.rows[row][form];
    int late_rank = -1;
    double late = waited_on ? tutti_private_take_lateness(waited_on, &late_rank) : 0;

    late = late < seconds ? late : seconds; /* the rest passed while the program was computing */
    pthread_mutex_lock(&lock);
    counts->handled++;
    counts->bytes += bytes;
    counts->sizes[size_class_of(bytes)]++;
    times->handled += seconds;
    times->late += late;
    comm->usage.handled++;
    comm->usage.bytes += bytes;
    comm->usage.seconds += seconds;
    comm->usage.late_seconds += late;
    if (late_rank >= 0 && comm->world_ranks)
        summary.waited_for[comm->world_ranks[late_rank]] += late;
    pthread_mutex_unlock(&lock);
}

void report_passed(enum table_row row, enum form form, struct comm_report *comm, enum reason reason)
{
    pthread_mutex_lock(&lock);
    summary.counts.rows[row][form].passed++;
    summary.counts.rows[row][form].reasons[reason]++;
    if (comm)
        comm->usage.passed++;
    pthread_mutex_unlock(&lock);
}

void report_passed_time(enum table_row row, enum form form, double seconds)
{
    pthread_mutex_lock(&lock);
    summary.times.rows[row][form].passed += seconds;
    pthread_mutex_unlock(&lock);
}

static struct usage *usage_named(const char *name)
{
    for (int i = 0; i < summary.name_count; i++)
        if (strcmp(summary.names[i].name, name) == 0)
            return &summary.names[i];
    if (*name && summary.name_count >= MOST_NAMES)
        return usage_named("");

    struct usage *added = &summary.names[summary.name_count++];
    snprintf(added->name, sizeof added->name, "%s", name);
    return added;
}

void report_usage(const struct usage *usage)
{
    if (usage->handled + usage->passed == 0)
        return;
    pthread_mutex_lock(&lock);
    struct usage *sum = usage_named(usage->name);
    sum->handled += usage->handled;
    sum->passed += usage->passed;
    sum->bytes += usage->bytes;
    sum->seconds += usage->seconds;
    sum->late_seconds += usage->late_seconds;
    pthread_mutex_unlock(&lock);
}

void report_setup_failure(const char *text)
{
    pthread_mutex_lock(&lock);
    if (!*summary.setup_failure)
        snprintf(summary.setup_failure, sizeof summary.setup_failure, "%s", text);
    pthread_mutex_unlock(&lock);
}

static void sum(void *values, size_t count, MPI_Datatype type, int rank, MPI_Comm comm)
{
    PMPI_Reduce(rank == 0 ? MPI_IN_PLACE : values, values, (int)count, type, MPI_SUM, 0, comm);
}

/* The names go up a binomial tree, so that no rank holds more than two lists of names. */
static void sum_names(int rank, MPI_Comm comm)
{
    static struct usage received[LENGTH_OF(summary.names)];
    int bit = 1, bytes, size;
    MPI_Status status;

    PMPI_Comm_size(comm, &size);
    for (; bit < size && !(rank & bit); bit *= 2) {
        if (rank + bit >= size)
            continue;
        PMPI_Recv(received, sizeof received, MPI_BYTE, rank + bit, 0, comm, &status);
        PMPI_Get_count(&status, MPI_BYTE, &bytes);
        for (size_t i = 0; i < bytes / sizeof *received; i++)
            report_usage(&received[i]);
    }
    if (rank != 0)
        PMPI_Send(summary.names, (int)(summary.name_count * sizeof *summary.names), MPI_BYTE,
                  rank - bit, 0, comm);
}

static bool write_file(void)
{
    FILE *out = fopen(path, "we");

    if (!out)
        return false;
    summary_write_json(&summary, out);
    bool failed = ferror(out);
    return fclose(out) == 0 && !failed;
}

/* The program may have chosen a locale with a decimal comma. */
static void write_report(void)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    locale_t previous = uselocale(plain);

    if (!*path || !write_file()) {
        if (*path)
            print_error("cannot write the report to %s: %s", path, strerror(errno));
        summary_write_table(&summary, stderr);
    }
    uselocale(previous);
    if (plain)
        freelocale(plain);
}

void report_finish(void)
{
    struct tutti_private_traffic traffic = tutti_private_traffic();
    MPI_Comm comm;
    int rank;

    if (!interposer.reporting)
        return;
    summary.times.run = now() - started;
    summary.counts.shm = traffic.shm;
    summary.counts.ucx = traffic.ucx;
    summary.counts.cuda = traffic.cuda;

    /* A receive that the program left open must not match these messages. */
    if (interposer.fault_tolerant)
        ulfm_survivors(&comm);
    else
        PMPI_Comm_split(MPI_COMM_WORLD, 0, 0, &comm);
    PMPI_Comm_rank(comm, &rank);
    sum(&summary.counts, sizeof summary.counts / sizeof(uint64_t), MPI_UINT64_T, rank, comm);
    sum(&summary.times, sizeof summary.times / sizeof(double), MPI_DOUBLE, rank, comm);
    sum(summary.waited_for, summary.ranks, MPI_DOUBLE, rank, comm);
    sum_names(rank, comm);
    share_first_text(summary.setup_failure, sizeof summary.setup_failure, comm);
    PMPI_Comm_free(&comm);

    if (rank == 0)
        write_report();
    interposer.reporting = false;
    free(summary.waited_for);
}
