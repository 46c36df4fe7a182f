/* Writes the report as JSON. Later releases may add fields, and never change the meaning of one. */
#include "summary.h"

#include "base/plain_text.h"

#include <inttypes.h>

enum { REPORT_VERSION = 1 };

/* Programs choose these texts, and MPI may cut one off inside a character. */
static void write_string(const char *string, FILE *out)
{
    fputc('"', out);
    for (const unsigned char *text = (const unsigned char *)string; *text;) {
        int length = character_length(text);

        if (length == 0)
            fputs("\\ufffd", out);
        else if (*text == '"' || *text == '\\')
            fprintf(out, "\\%c", *text);
        else if (is_control_character(text))
            fprintf(out, "\\u%04x", text[length - 1]);
        else
            fwrite(text, 1, length, out);
        text += length ? length : 1;
    }
    fputc('"', out);
}

/* Returns the separator before an item of a list. `*written` is 0 before the first. */
static const char *comma(int *written)
{
    return (*written)++ ? "," : "";
}

static void write_collective(const struct row_counts *counts, const struct row_times *times,
                             FILE *out)
{
#define AS_KEY(id, key, text) key,
    static const char *const keys[] = {REASONS(AS_KEY)};
#undef AS_KEY
    int sizes = 0, reasons = 0;

    fprintf(out,
            "{\"handled\": %" PRIu64 ", \"passed\": %" PRIu64 ", \"bytes\": %" PRIu64
            ", \"seconds\": %.9g, \"late_seconds\": %.9g, \"passed_seconds\": %.9g, "
            "\"passed_late_seconds\": %.9g, \"sizes\": [",
            counts->handled, counts->passed, counts->bytes, times->handled, times->late,
            times->passed, times->passed_late);
    for (int size_class = 0; size_class < SIZE_CLASSES; size_class++)
        if (counts->sizes[size_class])
            fprintf(out, "%s{\"up_to\": %" PRIu64 ", \"calls\": %" PRIu64 "}", comma(&sizes),
                    size_class_limit(size_class), counts->sizes[size_class]);
    fputs("], \"reasons\": {", out);
    for (int reason = 0; reason < REASON_COUNT; reason++)
        if (counts->reasons[reason])
            fprintf(out, "%s\"%s\": %" PRIu64, comma(&reasons), keys[reason],
                    counts->reasons[reason]);
    fputs("}}", out);
}

static void write_usage(const struct usage *usage, FILE *out)
{
    fputs("{\"name\": ", out);
    write_string(usage->name, out);
    fprintf(out,
            ", \"handled\": %" PRIu64 ", \"passed\": %" PRIu64 ", \"bytes\": %" PRIu64
            ", \"seconds\": %.9g, \"late_seconds\": %.9g}",
            usage->handled, usage->passed, usage->bytes, usage->seconds, usage->late_seconds);
}

static void write_site(const struct call_site *site, FILE *out)
{
    fprintf(out, "{\"call\": \"%s\", \"site\": ", site->function);
    write_string(site->source.text, out);
    fputs(", \"function\": ", out);
    write_string(site->source.function, out);
    fputs(", \"file\": ", out);
    write_string(site->source.file, out);
    fprintf(out, ", \"line\": %d, \"communicator\": ", site->source.line);
    write_string(site->comm, out);
    fprintf(out, ", \"calls\": %" PRIu64 ", \"seconds\": %.9g}", site->calls, site->seconds);
}

static void write_all_calls(const struct summary *summary, FILE *out)
{
    struct totals totals = summary_totals(summary);
    int calls = 0, sites = 0;

    fprintf(out,
            " \"mpi_seconds\": %.9g,\n \"collective_seconds\": %.9g,\n"
            " \"could_save_seconds\": %.9g,\n \"mpi_calls\": {",
            totals.handled + totals.passed + totals.other, totals.handled + totals.passed,
            totals.handled + totals.passed - totals.late);
    for (int call = 0; call < CALL_COUNT; call++)
        if (call_info(call).key)
            fprintf(out, "%s\n  \"%s\": {\"calls\": %" PRIu64 ", \"seconds\": %.9g}", comma(&calls),
                    call_info(call).key, summary->counts.calls[call], summary->times.calls[call]);
    fputs("},\n \"call_sites\": [", out);
    for (int i = 0; i < summary->site_count; i++) {
        fprintf(out, "%s\n  ", comma(&sites));
        write_site(&summary->sites[i], out);
    }
    fputs("],\n", out);
}

void summary_write_json(const struct summary *summary, FILE *out)
{
    const struct counts *counts = &summary->counts;
    int collectives = 0, ranks = 0, names = 0;

    fprintf(out, "{\"version\": %d,\n \"ranks\": %d,\n \"seconds\": %.9g,\n \"collectives\": {",
            REPORT_VERSION, summary->ranks, summary->times.run);
    for (enum form form = 0; form < FORM_COUNT; form++)
        for (enum table_row row = 0; row < ROW_COUNT; row++) {
            fprintf(out, "%s\n  \"%s\": ", comma(&collectives), row_name(row, form));
            write_collective(&counts->rows[row][form], &summary->times.rows[row][form], out);
        }
    fprintf(out,
            "},\n \"bytes\": {\"shm\": %" PRIu64 ", \"ucx\": %" PRIu64 ", \"cuda\": %" PRIu64
            "},\n",
            counts->shm, counts->ucx, counts->cuda);

    write_all_calls(summary, out);
    fputs(" \"late_ranks\": [", out);
    for (int rank = 0; rank < summary->ranks; rank++)
        if (summary->waited_for[rank] > 0)
            fprintf(out, "%s\n  {\"rank\": %d, \"seconds\": %.9g}", comma(&ranks), rank,
                    summary->waited_for[rank]);
    fputs("],\n \"communicators\": [", out);
    for (int i = 0; i < summary->name_count; i++) {
        fprintf(out, "%s\n  ", comma(&names));
        write_usage(&summary->names[i], out);
    }
    fputs("],\n \"setup_failure\": ", out);
    if (*summary->setup_failure)
        write_string(summary->setup_failure, out);
    else
        fputs("null", out);
    fputs("}\n", out);
}
