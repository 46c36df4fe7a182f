/* Parses and prints tuning files. Every line is a comma-separated list of `name = value`, and the
 * line of a row starts with an algorithm. */
#include "plan/tuning.h"

#include "base/error.h"
#include "base/setting_value.h"
#include "base/text.h"
#include "plan/table.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { LINE_BYTES = 256 };

struct field {
    const char *name;
    size_t offset, width, least, most;
};

#define NAMED_FIELD(key, type, member, least, most)                                                \
    {key, offsetof(struct type, member), sizeof((struct type *)0)->member, least, most},
#define FIELD(type, member, least, most) NAMED_FIELD(#member, type, member, least, most)
#define AS_KNOB(member, least, most) FIELD(tuning, member, least, most)

/* clang-format off */
static const struct field knobs[] = {KNOBS(AS_KNOB) {0}};
static const struct field rule_fields[] = {
    FIELD(rule, min_nodes, 2, INT_MAX)
    FIELD(rule, max_nodes, 2, INT_MAX)
    FIELD(rule, min_bytes, 0, SIZE_MAX)
    FIELD(rule, max_bytes, 1, SIZE_MAX)
    FIELD(rule, radix, 2, MAX_RADIX)
    NAMED_FIELD("lane_bytes", rule, rail_bytes, 1, KIB * MIB)
    FIELD(rule, segment_bytes, 4 * KIB, 2 * MIB)
    {0}};
/* clang-format on */

static size_t field_value(const struct field *field, const void *object)
{
    const void *place = (const char *)object + field->offset;

    return field->width == sizeof(int) ? (size_t) * (const int *)place : *(const size_t *)place;
}

static bool is_size(const struct field *field)
{
    return strstr(field->name, "_bytes") != NULL;
}

static tutti_status refuse_name(const char *name, const struct field *fields)
{
    char list[LINE_BYTES];
    struct text text = text_in(list, sizeof list);

    for (const struct field *field = fields; field->name; field++)
        text_add(&text, text.used ? ", %s" : "%s", field->name);
    return fail(TUTTI_ERR_INVALID, "'%s' is not one of %s%s", name, list,
                fields == knobs ? ", nor an algorithm such as allreduce:direct" : "");
}

/* A decimal point needs a unit, because "1.024" may be meant as 1024. */
static bool parse_value(const char *text, bool takes_unit, uint64_t *value)
{
    size_t digits = strspn(text, "0123456789"), number = strspn(text, "0123456789.");

    return digits > 0 && (text[number] ? takes_unit : digits == number) && parse_bytes(text, value);
}

/* `seen` has a bit for each field that has been set. */
static tutti_status assign(char *item, const struct field *fields, void *object, unsigned *seen)
{
    const char *name = ascii_trim(strsep(&item, "="));
    const struct field *field = fields;
    uint64_t value = 0;

    while (field->name && strcmp(field->name, name) != 0)
        field++;
    if (!field->name)
        return refuse_name(name, fields);
    const char *text = item ? ascii_trim(item) : "";
    if (!parse_value(text, is_size(field), &value))
        return fail(TUTTI_ERR_INVALID, "%s is '%s'; write %s = %s", name, text, name,
                    is_size(field) ? "SIZE, such as 512, 64K or 1M" : "NUMBER");
    if (value < field->least || value > field->most)
        return fail(TUTTI_ERR_INVALID, "%s is %s; it must be from %zu to %zu", name, text,
                    field->least, field->most);
    if (*seen & 1U << (field - fields))
        return fail(TUTTI_ERR_INVALID, "%s is set twice", name);
    *seen |= 1U << (field - fields);

    void *place = (char *)object + field->offset;
    if (field->width == sizeof(int))
        *(int *)place = (int)value;
    else
        *(size_t *)place = value;
    return TUTTI_OK;
}

static tutti_status assign_all(char *list, const struct field *fields, void *object, unsigned *seen)
{
    tutti_status status = TUTTI_OK;

    while (list && status == TUTTI_OK) {
        char *item = ascii_trim(strsep(&list, ","));

        if (*item)
            status = assign(item, fields, object, seen);
    }
    return status;
}

static tutti_status check_row(const struct algorithm *row)
{
    const struct rule *rule = &row->rule;
    bool is_cut = row->collective == BROADCAST || collective_is(row->collective, REDUCES);

    if (rule->max_nodes && rule->min_nodes > rule->max_nodes)
        return fail(TUTTI_ERR_INVALID, "min_nodes is above max_nodes");
    if (rule->max_bytes && rule->min_bytes > rule->max_bytes)
        return fail(TUTTI_ERR_INVALID, "min_bytes is above max_bytes");
    if (rule->radix && !row->method->has_radix)
        return fail(TUTTI_ERR_INVALID, "%s has no radix", row->name);
    if (rule->radix != lowest_bit(rule->radix))
        return fail(TUTTI_ERR_INVALID, "radix is %d; it must be 2, 4 or 8", rule->radix);
    if (rule->rail_bytes && (!is_cut || row->method->lacks_rails))
        return fail(TUTTI_ERR_INVALID, "%s has no rails, so it takes no lane_bytes", row->name);
    if (rule->segment_bytes && !is_cut)
        return fail(TUTTI_ERR_INVALID, "%s has no segments", row->name);
    return TUTTI_OK;
}

static tutti_status add_row(struct tuning *tuning, char *line)
{
    const struct algorithm *model = NULL;
    unsigned seen = 0;
    tutti_status status = algorithm_find(strsep(&line, ","), &model);

    if (status != TUTTI_OK)
        return status;
    if (tuning->row_count == TUNING_ROW_LIMIT)
        return fail(TUTTI_ERR_INVALID, "a file may have %d rows at most", TUNING_ROW_LIMIT);
    struct algorithm *rows = realloc(tuning->rows, (size_t)(tuning->row_count + 1) * sizeof *rows);
    if (!rows)
        return fail(TUTTI_ERR_NO_MEMORY, "no memory for another row");
    tuning->rows = rows;

    struct algorithm *row = &rows[tuning->row_count++];
    *row = *model;
    row->in_units = false;
    row->rule = (struct rule){0};
    status = assign_all(line, rule_fields, &row->rule, &seen);
    return status == TUTTI_OK ? check_row(row) : status;
}

static tutti_status check_version(char *line)
{
    const char *name = ascii_trim(strsep(&line, "=")), *text = line ? ascii_trim(line) : "";
    uint64_t version = 0;

    if (strcmp(name, "version") != 0 || !parse_value(text, false, &version))
        return fail(TUTTI_ERR_INVALID, "a tuning file starts with 'version = %d'", TUNING_VERSION);
    if (version != TUNING_VERSION)
        return fail(
            TUTTI_ERR_UNSUPPORTED,
            "this Tutti reads version %d, not %s; make the file again with tutti-bench --tune",
            TUNING_VERSION, text);
    return TUTTI_OK;
}

struct parser {
    struct tuning *tuning;
    bool versioned;
    unsigned knobs_seen;
};

/* Leaves out the comment, lowers the case, and makes one plain space of any run of spaces. */
static tutti_status clean(const char *text, size_t bytes, char line[LINE_BYTES])
{
    static const char *const odd_spaces[] = {"\xEF\xBB\xBF" /* byte-order mark */,
                                             "\xC2\xA0" /* no-break */};
    size_t used = 0;

    for (size_t at = 0; at < bytes && text[at] != '#'; at++) {
        int letter = ascii_space(text[at]) ? ' ' : ascii_lower(text[at]);

        for (size_t odd = 0; odd < LENGTH_OF(odd_spaces); odd++) {
            size_t length = strlen(odd_spaces[odd]);

            if (length <= bytes - at && memcmp(text + at, odd_spaces[odd], length) == 0) {
                letter = ' ';
                at += length - 1;
                break;
            }
        }
        if (letter < ' ' || letter > '~')
            return fail(TUTTI_ERR_INVALID,
                        "byte 0x%02X is not plain text, which only a comment may hold",
                        (unsigned char)letter);
        if (used == LINE_BYTES - 1)
            return fail(TUTTI_ERR_INVALID, "it has more than %d characters", LINE_BYTES - 2);
        if (letter != ' ' || (used > 0 && line[used - 1] != ' '))
            line[used++] = (char)letter;
    }
    line[used] = '\0';
    return TUTTI_OK;
}

static tutti_status parse_line(struct parser *parser, const char *text, size_t bytes)
{
    char line[LINE_BYTES];
    tutti_status status = clean(text, bytes, line);

    if (status != TUTTI_OK || line[0] == '\0')
        return status;
    if (!parser->versioned) {
        parser->versioned = true;
        return check_version(line);
    }
    if (line[strcspn(line, ":=")] == ':')
        return add_row(parser->tuning, line);
    status = assign_all(line, knobs, parser->tuning, &parser->knobs_seen);

    size_t fan_in = parser->tuning->fan_in;
    if (status == TUTTI_OK && (fan_in & (fan_in - 1)) != 0)
        return fail(TUTTI_ERR_INVALID, "fan_in is %zu; it must be a power of two", fan_in);
    return status;
}

static tutti_status parse_lines(struct parser *parser, const char *text, size_t bytes,
                                const char *origin)
{
    for (size_t start = 0, end = 0, number = 1; start < bytes; start = ++end, number++) {
        while (end < bytes && text[end] != '\n' && text[end] != '\r')
            end++;
        tutti_status status = parse_line(parser, text + start, end - start);
        if (status != TUTTI_OK)
            return fail(status, "%s, line %zu: %s", origin, number, error_text());
        end += end + 1 < bytes && text[end] == '\r' && text[end + 1] == '\n';
    }
    if (!parser->versioned)
        return fail(TUTTI_ERR_INVALID, "%s is empty; a tuning file starts with 'version = %d'",
                    origin, TUNING_VERSION);
    return TUTTI_OK;
}

tutti_status tuning_parse(const char *text, size_t bytes, const char *origin,
                          struct tuning **tuning)
{
    struct parser parser = {.tuning = calloc(1, sizeof **tuning)};
    tutti_status status = parser.tuning ? parse_lines(&parser, text, bytes, origin)
                                        : fail(TUTTI_ERR_NO_MEMORY, "no memory to read %s", origin);

    if (status != TUTTI_OK)
        tuning_free(parser.tuning);
    *tuning = status == TUTTI_OK ? parser.tuning : NULL;
    return status;
}

void tuning_free(struct tuning *tuning)
{
    for (struct tuning *earlier = NULL; tuning; tuning = earlier) {
        earlier = tuning->earlier;
        free(tuning->rows);
        free(tuning);
    }
}

static void print_fields(const struct field *field, const void *object, const char *before,
                         FILE *out)
{
    for (; field->name; field++)
        if (field_value(field, object) > 0)
            fprintf(out, "%s%s = %zu", before, field->name, field_value(field, object));
}

void tuning_print(const struct tuning *tuning, FILE *out)
{
    fprintf(out, "version = %d", TUNING_VERSION);
    print_fields(knobs, tuning, "\n", out);
    for (int row = 0; row < tuning->row_count; row++) {
        fprintf(out, "\n%s", tuning->rows[row].name);
        print_fields(rule_fields, &tuning->rows[row].rule, ", ", out);
    }
    fputc('\n', out);
}
