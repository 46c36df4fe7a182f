/* Writes the report as JSON. Later releases may add fields, and never change the meaning of one. */
#include "summary.h"

#include <inttypes.h>

enum { REPORT_VERSION = 1 };

/* Returns the length of the well-formed UTF-8 character at `text`, or 0. */
static int character_length(const unsigned char *text)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    int length = *text < 0x80 ? 1 : __builtin_clz(~((unsigned)*text << 24));
    uint32_t code = *text & 0x7fU >> length;

    if (*text < 0x80)
        return 1;
    if (length < 2 || length > 4)
        return 0;
    for (int i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    return code >= least[length] && code <= 0x10ffff && code >> 11 != 0xd800 >> 11 ? length : 0;
}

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
        else if (*text < ' ' || *text == 0x7f)
            fprintf(out, "\\u%04x", *text);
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
            ", \"seconds\": %.9g, \"late_seconds\": %.9g, \"passed_seconds\": %.9g, \"sizes\": [",
            counts->handled, counts->passed, counts->bytes, times->handled, times->late,
            times->passed);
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
