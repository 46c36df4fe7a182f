/* Formats the benchmark's results as a table or as CSV. */
#include "report.h"

#include "base/text.h"
#include "job.h"
#include "mpi_version.h"
#include "pmpi_private.h"

#include <math.h>

static bool prints_table(const struct report *report)
{
    return job.rank == 0 && !report->options->csv;
}

void report_start(struct report *report, const struct options *options)
{
    *report = (struct report){.options = options};
    if (job.rank == 0 && options->csv)
        puts("collective,bytes,ranks,hosts,memory,type,method,in_place,uneven_us,tutti_us,mpi_us,"
             "speedup,path,check,tutti_hidden,mpi_hidden,send_offset,recv_offset");
    if (!prints_table(report))
        return;
    printf("Tutti %s on %s\n", tutti_version(), mpi_version());
    printf("%d rank%s on %d host%s%s; %s in %s memory%s; timed %s", job.size, plural(job.size),
           job.nodes, plural(job.nodes), job.oversubscribed ? ", more than there are cores" : "",
           options->element->name, options->on_device ? gpu_name() : memory_name(options),
           options->in_place ? ", in place" : "", method_name(options->method));
    if (options->row > 0)
        printf(", in rows of %zu bytes, %zu apart", options->row, options->pitch);
    if (options->uneven > 0)
        printf(", ranks up to %g us late", options->uneven * 1e6);
    putchar('\n');
}

void report_open_collective(struct report *report, enum collective collective)
{
    report->log_speed_ups = 0;
    report->compared = 0;
    if (prints_table(report))
        printf("\n%s\n%10s %12s %12s %9s  %s\n", mpi_name(collective), "size", "Tutti (us)",
               "MPI (us)", "speed-up", "path");
}

static void print_table_row(size_t bytes, double tutti, double mpi, const char *path,
                            const char *fault)
{
    static const char *const units[] = {"B  ", "KiB", "MiB", "GiB"};
    int unit = 0;

    for (; unit < 3 && bytes > 0 && bytes % 1024 == 0; bytes /= 1024)
        unit++;
    printf("%6zu %s %12.2f ", bytes, units[unit], tutti);
    if (mpi > 0)
        printf("%12.2f %8.2fx", mpi, mpi / tutti);
    else
        printf("%12s %9s", "-", "-");
    printf("  %s%s%s", path, fault ? "  " : "", fault ? fault : "");
}

static void print_csv_row(const struct options *options, const char *name, size_t bytes,
                          double tutti, double mpi, const char *path, const char *fault)
{
    printf("%s,%zu,%d,%d,%s,%s,%s,%d,%g,%.3f,", name, bytes, job.size, job.nodes,
           memory_name(options), options->element->name, method_name(options->method),
           options->in_place, options->uneven * 1e6, tutti);
    if (mpi > 0)
        printf("%.3f,%.3f", mpi, mpi / tutti);
    else
        putchar(',');
    printf(",\"%s\",%s", path, fault ? fault : "ok");
}

static void print_hidden(const struct options *options,
                         const struct measurement results[SIDE_COUNT])
{
    static const char *const labels[SIDE_COUNT] = {"  hidden: Tutti", ", MPI"};

    for (enum bench_side side = 0; side < SIDE_COUNT; side++) {
        bool known = options->method == OVERLAP && results[side].seconds > 0;

        if (options->csv)
            putchar(',');
        if (known && options->csv)
            printf("%.3f", results[side].hidden);
        else if (known)
            printf("%s %.0f%%", labels[side], 100 * results[side].hidden);
    }
}

static void print_offsets(const struct options *options, const struct bench_call *call)
{
    size_t send = (uintptr_t)call->send.data % PAGE, recv = (uintptr_t)call->recv.data % PAGE;

    if (options->csv)
        printf(",%zu,%zu", send, recv);
    else if (options->offset_count > 0 && call->collective != BARRIER)
        printf("  offsets: send %zu, receive %zu", send, recv);
}

void report_row(struct report *report, const struct bench_call *call,
                const struct measurement results[SIDE_COUNT])
{
    double tutti = results[SIDE_TUTTI].seconds * 1e6, mpi = results[SIDE_MPI].seconds * 1e6;
    size_t bytes = call->count * call->element->bytes;
    const tutti_comm *comm = tutti_private_comm(call->comm);
    const char *path = comm ? tutti_comm_last_path(comm) : "";
    const char *fault = results[SIDE_TUTTI].wrong ? "TUTTI_WRONG"
                        : results[SIDE_MPI].wrong ? "MPI_WRONG"
                                                  : NULL;

    if (job.rank != 0)
        return;
    if (mpi > 0) {
        report->log_speed_ups += log(mpi / tutti);
        report->compared++;
    }
    if (report->options->csv)
        print_csv_row(report->options, mpi_name(call->collective), bytes, tutti, mpi, path, fault);
    else
        print_table_row(bytes, tutti, mpi, path, fault);
    print_hidden(report->options, results);
    print_offsets(report->options, call);
    putchar('\n');
    fflush(stdout);
}

void report_close_collective(const struct report *report)
{
    if (prints_table(report) && report->compared > 1)
        printf("%36s %8.2fx\n", "geometric mean", exp(report->log_speed_ups / report->compared));
}
