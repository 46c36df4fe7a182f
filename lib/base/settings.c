/* Ranks exchange settings as the environment's "NAME=value" strings, each ended by a zero. */
#include "base/settings.h"

#include "base/basics.h"
#include "base/error.h"
#include "base/setting_value.h"
#include "tutti_private.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PREFIX "TUTTI_"

enum {
    PREFIX_BYTES = sizeof PREFIX - 1,
    MAX_QUOTED = 80, /* how much of a name or a value a message quotes */
    NO_RANK = -1,
};

static const struct setting_row {
    const char *name;
    size_t offset;
    const struct setting_kind *kind;
    const char *fallback, *help;
} rows[] = {
#define AS_ROW(name, field, kind, fallback, help)                                                  \
    {PREFIX #name, offsetof(struct settings, field), &kind_##kind, fallback, help},
    SETTINGS(AS_ROW)
#undef AS_ROW
};

static union setting_value load(const struct settings *settings, const struct setting_row *row)
{
    union setting_value value = {0};

    memcpy(&value, (const char *)settings + row->offset, row->kind->bytes);
    return value;
}

static void store(struct settings *settings, const struct setting_row *row,
                  union setting_value value)
{
    memcpy((char *)settings + row->offset, &value, row->kind->bytes);
}

static void release(const struct setting_row *row, union setting_value value)
{
    if (row->kind->release)
        row->kind->release(&value);
}

static bool equal(const struct setting_row *row, union setting_value a, union setting_value b)
{
    return row->kind->equal ? row->kind->equal(&a, &b) : memcmp(&a, &b, row->kind->bytes) == 0;
}

static const struct setting_row *find_row(const char *name, size_t length)
{
    for (const struct setting_row *row = rows; row < rows + SETTING_COUNT; row++)
        if (strlen(row->name) == length && memcmp(row->name, name, length) == 0)
            return row;
    return NULL;
}

/* Returns how many letters must be inserted, deleted or changed to get from a row's name to `name`.
 * Case is ignored. */
static size_t edit_distance(const struct setting_row *row, const char *name, size_t length)
{
    size_t costs[MAX_QUOTED + 1];

    for (size_t j = 0; j <= length; j++)
        costs[j] = j;
    for (const char *letter = row->name; *letter; letter++) {
        size_t diagonal = costs[0]++;

        for (size_t j = 1; j <= length; j++) {
            size_t changed = diagonal + (ascii_lower(*letter) != ascii_lower(name[j - 1]));

            diagonal = costs[j];
            costs[j] = min_size(changed, min_size(costs[j], costs[j - 1]) + 1);
        }
    }
    return costs[length];
}

static void warn_of_unknown(const char *name, size_t length)
{
    const struct setting_row *nearest = rows;

    length = min_size(length, MAX_QUOTED);
    for (const struct setting_row *row = rows; row < rows + SETTING_COUNT; row++)
        if (edit_distance(row, name, length) < edit_distance(nearest, name, length))
            nearest = row;
    if (2 * edit_distance(nearest, name, length) <= strlen(nearest->name) - PREFIX_BYTES)
        warn("%.*s is not a setting; did you mean %s?", (int)length, name, nearest->name);
    else
        warn("%.*s is not a setting; tutti-info lists them", (int)length, name);
}

static const char *ellipsis(const char *text)
{
    return strlen(text) > MAX_QUOTED ? "..." : "";
}

static tutti_status fail_invalid(const struct setting_row *row, const char *text, int rank)
{
    char place[32] = "";

    if (rank != NO_RANK)
        snprintf(place, sizeof place, " on rank %d", rank);
    return fail(TUTTI_ERR_INVALID, "%s=%.*s%s%s is not valid: give %s", row->name, MAX_QUOTED, text,
                ellipsis(text), place, row->kind->form);
}

static tutti_status check_agreement(const struct settings *settings, const struct setting_row *row,
                                    union setting_value value, const char *text, int rank)
{
    const char *earlier = settings->given[row - rows];

    if (equal(row, value, load(settings, row)))
        return TUTTI_OK;
    return fail(TUTTI_ERR_INVALID,
                "%s=%.*s%s on rank %d conflicts with %s=%.*s%s on rank %d: give all ranks the same "
                "value, or set it on one only",
                row->name, MAX_QUOTED, text, ellipsis(text), rank, row->name, MAX_QUOTED, earlier,
                ellipsis(earlier), settings->given_by[row - rows]);
}

static tutti_status merge_value(struct settings *settings, const struct setting_row *row,
                                const char *start, const char *end, int rank)
{
    while (start < end && ascii_space(*start))
        start++;
    while (start < end && ascii_space(end[-1]))
        end--;
    if (start == end)
        return TUTTI_OK;

    char *text = strndup(start, end - start);
    union setting_value value = {0};
    tutti_status status = text ? row->kind->parse(text, &value) : TUTTI_ERR_NO_MEMORY;

    if (status == TUTTI_ERR_NO_MEMORY) {
        error_set("no memory to read %s", row->name);
    } else if (status != TUTTI_OK) {
        status = fail_invalid(row, text, rank);
    } else if (settings->given[row - rows]) {
        status = check_agreement(settings, row, value, text, rank);
        release(row, value);
    } else {
        release(row, load(settings, row));
        store(settings, row, value);
        settings->given[row - rows] = text;
        settings->given_by[row - rows] = rank;
        return TUTTI_OK;
    }
    free(text);
    return status;
}

static bool is_ours(const char *variable)
{
    return strncmp(variable, PREFIX, PREFIX_BYTES) == 0;
}

char *settings_export(size_t *bytes)
{
    *bytes = 0;
    for (char **variable = environ; variable && *variable; variable++)
        *bytes += is_ours(*variable) ? strlen(*variable) + 1 : 0;

    char *exported = calloc(*bytes + 1, 1), *next = exported;

    for (char **variable = environ; exported && variable && *variable; variable++)
        if (is_ours(*variable))
            next = stpcpy(next, *variable) + 1;
    return exported;
}

void settings_init(struct settings *settings)
{
    memset(settings, 0, sizeof *settings);
    for (const struct setting_row *row = rows; row < rows + SETTING_COUNT; row++) {
        union setting_value value = {0};

        row->kind->parse(row->fallback, &value); /* the tests check that every default parses */
        store(settings, row, value);
    }
}

tutti_status settings_merge(struct settings *settings, const char *exported, size_t bytes, int rank,
                            bool warns)
{
    tutti_status status = TUTTI_OK;

    for (size_t at = 0, length; at < bytes && status == TUTTI_OK; at += length + 1) {
        const char *variable = exported + at;

        length = strnlen(variable, bytes - at);

        const char *equals = memchr(variable, '=', length);
        const struct setting_row *row = equals ? find_row(variable, equals - variable) : NULL;

        if (row)
            status = merge_value(settings, row, equals + 1, variable + length, rank);
        else if (warns && equals && equals + 1 < variable + length)
            warn_of_unknown(variable, equals - variable);
    }
    return status;
}

tutti_status settings_read_own(struct settings *settings, bool warns)
{
    size_t bytes;
    char *exported = settings_export(&bytes);

    settings_init(settings);
    tutti_status status = exported ? settings_merge(settings, exported, bytes, NO_RANK, warns)
                                   : fail(TUTTI_ERR_NO_MEMORY, "no memory to read the settings");
    free(exported);
    return status;
}

const char *settings_given(const struct settings *settings, const char *name)
{
    const struct setting_row *row = find_row(name, strlen(name));

    return row ? settings->given[row - rows] : NULL;
}

const char *settings_fallback(const char *name)
{
    const struct setting_row *row = find_row(name, strlen(name));

    return row ? row->fallback : "";
}

void settings_release(struct settings *settings)
{
    for (const struct setting_row *row = rows; row < rows + SETTING_COUNT; row++) {
        release(row, load(settings, row));
        free(settings->given[row - rows]);
    }
    memset(settings, 0, sizeof *settings);
}

static void print_markdown(FILE *out)
{
    fputs("| variable | default | meaning |\n|---|---|---|\n", out);
    for (const struct setting_row *row = rows; row < rows + SETTING_COUNT; row++) {
        const char *quote = row->fallback[0] ? "`" : "";

        fprintf(out, "| `%s` | %s%s%s | %s |\n", row->name, quote,
                row->fallback[0] ? row->fallback : "unset", quote, row->help);
    }
}

static void print_wrapped(FILE *out, const char *text)
{
    enum { WIDTH = 74 };

    while (*text) {
        size_t length = strnlen(text, WIDTH + 1);
        const char *space = length > WIDTH ? memrchr(text, ' ', length) : NULL;

        if (space)
            length = space - text;
        fprintf(out, "      %.*s\n", (int)length, text);
        text += length + (space != NULL);
    }
}

static void print_values(FILE *out, const struct settings *settings)
{
    for (const struct setting_row *row = rows; row < rows + SETTING_COUNT; row++) {
        const char *given = settings->given[row - rows];

        fprintf(out, "  %s=%s%s\n", row->name, given ? given : row->fallback,
                given ? "  (set)" : "");
        print_wrapped(out, row->help);
    }
}

tutti_status tutti_private_print_settings(FILE *out, bool markdown)
{
    if (markdown) {
        print_markdown(out);
        return TUTTI_OK;
    }

    struct settings settings;
    tutti_status status = settings_read_own(&settings, true);

    if (status == TUTTI_OK)
        print_values(out, &settings);
    settings_release(&settings);
    return status;
}
