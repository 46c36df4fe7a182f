/* Writes the report as a table for people to read. */
#include "summary.h"

#include "base/plain_text.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MOST_LATE_RANKS = 5, SHOWN_SITES = 8 };

struct size_label {
    char text[24];
};

static struct size_label in_units(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    struct size_label size;
    double amount = (double)bytes;
    int unit = 0;

    for (; amount >= 1024; unit++)
        amount /= 1024;
    snprintf(size.text, sizeof size.text, "%.4g %s", amount, units[unit]);
    return size;
}

static void write_collective(const struct summary *summary, enum table_row row, enum form form,
                             FILE *out)
{
    const struct row_counts *counts = &summary->counts.rows[row][form];
    const struct row_times *times = &summary->times.rows[row][form];
    int written = 0;

    if (counts->handled + counts->passed == 0)
        return;
    fprintf(out, "  %-26s %10" PRIu64 " %10s %10.4f %10.4f %10" PRIu64 " %10.4f %10.4f\n",
            row_name(row, form), counts->handled, in_units(counts->bytes).text, times->handled,
            times->late, counts->passed, times->passed, times->passed_late);
    for (int size_class = 0; size_class < SIZE_CLASSES; size_class++)
        if (counts->sizes[size_class] && counts->bytes)
            fprintf(out, "%s %s: %" PRIu64, written++ ? "," : "      calls up to",
                    in_units(size_class_limit(size_class)).text, counts->sizes[size_class]);
    if (written)
        fputc('\n', out);
    for (int reason = 0; reason < REASON_COUNT; reason++)
        if (counts->reasons[reason])
            fprintf(out, "      %" PRIu64 " passed: %s\n", counts->reasons[reason],
                    reason_text(reason));
}

/* Returns the rank after `previous` (-1 at first) in order of the time waited for it, or -1. */
static int next_latest(const struct summary *summary, int previous)
{
    const double *waited = summary->waited_for;
    int latest = -1;

    for (int rank = 0; rank < summary->ranks; rank++) {
        bool comes_after = previous < 0 || waited[rank] < waited[previous] ||
                           (waited[rank] == waited[previous] && rank > previous);

        if (comes_after && waited[rank] > (latest < 0 ? 0 : waited[latest]))
            latest = rank;
    }
    return latest;
}

static void write_late_ranks(const struct summary *summary, FILE *out)
{
    int rank = -1, written = 0;

    while (written < MOST_LATE_RANKS && (rank = next_latest(summary, rank)) >= 0)
        fprintf(out, "%s rank %d (%.4f s)", written++ ? "," : "  waited longest for", rank,
                summary->waited_for[rank]);
    if (written)
        fputc('\n', out);
}

/* A name must not send control characters to the terminal. */
static void write_usage(const struct usage *usage, FILE *out)
{
    struct usage shown = *usage;

    make_plain(shown.name);
    fprintf(out, "  %-26s %10" PRIu64 " %10s %10.4f %10.4f %10" PRIu64 "\n",
            *shown.name ? shown.name : "(no name)", usage->handled, in_units(usage->bytes).text,
            usage->seconds, usage->late_seconds, usage->passed);
}

static void write_other_calls(const struct summary *summary, FILE *out)
{
    int written = 0;

    for (int call = 0; call < CALL_COUNT; call++) {
        if (summary->counts.calls[call] == 0 || call == CALL_FINALIZE)
            continue;
        if (written++ == 0)
            fprintf(out, "  %-26s %10s %21s\n", "other call", "calls", "seconds");
        fprintf(out, "  %-26s %10" PRIu64 " %21.4f\n", call_info(call).key,
                summary->counts.calls[call], summary->times.calls[call]);
    }
}

static void write_sites(const struct summary *summary, FILE *out)
{
    if (summary->site_count > 0)
        fprintf(out, "  %-26s %10s %21s\n", "costliest call sites", "calls", "seconds");
    for (int i = 0; i < summary->site_count && i < SHOWN_SITES; i++) {
        const struct call_site *site = &summary->sites[i];

        fprintf(out, "  %-26s %10" PRIu64 " %21.4f  at %s%s%s\n", site->function, site->calls,
                site->seconds, site->source.text, *site->comm ? ", on " : "", site->comm);
    }
}

static void write_totals(const struct summary *summary, FILE *out)
{
    struct totals totals = summary_totals(summary);
    double collectives = totals.handled + totals.passed, percent = 100 / summary->times.run;

    fprintf(out, "  MPI calls took %.1f%% of %.3f s: collectives %.1f%%, and other calls %.1f%%\n",
            (collectives + totals.other) * percent, summary->times.run, collectives * percent,
            totals.other * percent);
    fprintf(
        out,
        "  faster collectives could save at most %.1f%%, as %.1f%% was waiting for late ranks\n",
        (collectives - totals.late) * percent, totals.late * percent);
}

static void write_table(const struct summary *summary, FILE *out)
{
    fprintf(out,
            "tutti: report, summed over %d rank%s\n  %-26s %10s %10s %10s %10s %10s %10s %10s\n",
            summary->ranks, plural(summary->ranks), "collective", "handled", "bytes", "seconds",
            "late", "passed", "seconds", "late");
    for (enum table_row row = 0; row < ROW_COUNT; row++)
        for (enum form form = 0; form < FORM_COUNT; form++)
            write_collective(summary, row, form, out);
    if (summary->name_count > 0)
        fputs("  by communicator\n", out);
    for (int i = 0; i < summary->name_count; i++)
        write_usage(&summary->names[i], out);
    write_other_calls(summary, out);
    write_sites(summary, out);
    write_totals(summary, out);
    write_late_ranks(summary, out);
    fprintf(out, "  received %s by shared memory, %s by UCX, %s by CUDA\n",
            in_units(summary->counts.shm).text, in_units(summary->counts.ucx).text,
            in_units(summary->counts.cuda).text);
    if (*summary->setup_failure)
        fprintf(out, "  set-up failed: %s\n", summary->setup_failure);
}

/* It goes out in one write where it can, so that other ranks' output does not cut into it. */
void summary_write_table(const struct summary *summary, FILE *out)
{
    char *text = NULL;
    size_t length = 0;
    FILE *memory = open_memstream(&text, &length);

    write_table(summary, memory ? memory : out);
    if (memory && fclose(memory) == 0)
        fwrite(text, 1, length, out);
    free(text);
}
