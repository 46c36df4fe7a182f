#include "report.h"

#include "base/output_file.h"
#include "call_sites.h"
#include "failure.h"
#include "lateness.h"
#include "tutti_private.h"
#include "ulfm.h"
#include "watch/job.h"

#include <errno.h>
#include <limits.h>
#include <locale.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* It guards `summary`, and the usage of every communicator. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct summary summary;
static char path[2 * PATH_MAX]; /* "" for a table */
static double started;

void report_start(const char *file)
{
    if (file)
        absolute_path(file, path, sizeof path);
    PMPI_Comm_size(MPI_COMM_WORLD, &summary.ranks);
    summary.waited_for = calloc(summary.ranks, sizeof *summary.waited_for);
    if (!summary.waited_for)
        raise_error(MPI_COMM_WORLD, out_of_memory("the report"));
    lateness_start();
    interposer.reporting = true;
    started = now();
}

static int size_class_of(size_t bytes)
{
    int size_class = bytes <= 1 ? (int)bytes : 65 - __builtin_clzll(bytes - 1);

    return size_class < SIZE_CLASSES ? size_class : SIZE_CLASSES - 1;
}

void report_handled(enum table_row row, enum form form, struct usage *comm, size_t bytes,
                    double seconds)
{
    struct row_counts *counts = &summary.counts.rows[row][form];

    pthread_mutex_lock(&lock);
    counts->handled++;
    counts->bytes += bytes;
    counts->sizes[size_class_of(bytes)]++;
    comm->handled++;
    comm->bytes += bytes;
    comm->seconds += seconds;
    pthread_mutex_unlock(&lock);
}

void report_passed(enum table_row row, enum form form, struct usage *comm, enum reason reason)
{
    pthread_mutex_lock(&lock);
    summary.counts.rows[row][form].passed++;
    summary.counts.rows[row][form].reasons[reason]++;
    if (comm)
        comm->passed++;
    pthread_mutex_unlock(&lock);
}

void report_collective_time(enum table_row row, enum form form, bool by_tutti, double seconds)
{
    struct row_times *times = &summary.times.rows[row][form];

    pthread_mutex_lock(&lock);
    *(by_tutti ? &times->handled : &times->passed) += seconds;
    pthread_mutex_unlock(&lock);
}

void report_call(unsigned call, double seconds)
{
    pthread_mutex_lock(&lock);
    summary.counts.calls[call]++;
    summary.times.calls[call] += seconds;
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

/* A long run's late seconds are estimates, which must not exceed the whole. Only the thread in
 * MPI_Finalize calls it. */
void report_late(unsigned state, const char *comm_name, double seconds)
{
    unsigned call = state & STATE_CALL;
    struct row_times *times = &summary.times.rows[ROW_OF(call)][FORM_OF(call)];

    if (!(state & STATE_BY_TUTTI)) {
        times->passed_late = shorter(times->passed_late + seconds, times->passed);
        return;
    }
    times->late = shorter(times->late + seconds, times->handled);
    for (struct usage *usage = summary.names; usage < summary.names + summary.name_count; usage++)
        if (strncmp(usage->name, comm_name, sizeof usage->name - 1) == 0)
            usage->late_seconds = shorter(usage->late_seconds + seconds, usage->seconds);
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

static struct usage received_names[LENGTH_OF(summary.names)];

static void merge_names(int count)
{
    for (int i = 0; i < count; i++)
        report_usage(&received_names[i]);
}

static bool write_file(void)
{
    FILE *out = fopen(path, "we");

    if (!out)
        return false;
    summary_write_json(&summary, out);
    return close_output(out);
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
    summary.counts.calls[CALL_FINALIZE] = 1;
    summary.counts.shm = traffic.shm;
    summary.counts.ucx = traffic.ucx;
    summary.counts.cuda = traffic.cuda;

    /* A receive that the program left open must not match these messages. */
    if (interposer.fault_tolerant)
        ulfm_survivors(&comm);
    else
        PMPI_Comm_split(MPI_COMM_WORLD, 0, 0, &comm);
    PMPI_Comm_rank(comm, &rank);
    lateness_finish(comm, summary.waited_for);
    sum(&summary.counts, sizeof summary.counts / sizeof(uint64_t), MPI_UINT64_T, rank, comm);
    sum(&summary.times, sizeof summary.times / sizeof(double), MPI_DOUBLE, rank, comm);
    sum(summary.waited_for, summary.ranks, MPI_DOUBLE, rank, comm);
    reduce_list(summary.names, &summary.name_count, received_names, LENGTH_OF(received_names),
                sizeof *received_names, merge_names, comm);
    call_sites_finish(comm, &summary);
    share_first_text(summary.setup_failure, sizeof summary.setup_failure, comm);
    PMPI_Comm_free(&comm);

    if (rank == 0)
        write_report();
    interposer.reporting = false;
    free(summary.waited_for);
}
