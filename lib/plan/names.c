/* Looks algorithms up by name, and parses TUTTI_ALGORITHM. */
#include "base/error.h"
#include "base/setting_value.h"
#include "base/text.h"
#include "plan/table.h"
#include "tutti_private.h"

#include <string.h>

enum { NAME_BYTES = 64 };

const char *algorithm_name(const struct algorithm *algorithm)
{
    return algorithm->name;
}

/* The first row of that name, or NULL. */
static const struct algorithm *algorithm_named(const char *name)
{
    for (int row = 0; row < algorithm_rows; row++)
        if (strcmp(algorithm_table[row]->name, name) == 0)
            return algorithm_table[row];
    return NULL;
}

const char *tutti_private_algorithm(int index)
{
    for (int row = 0; row < algorithm_rows; row++) {
        const struct algorithm *algorithm = algorithm_table[row];

        if (algorithm_named(algorithm->name) == algorithm && index-- == 0)
            return algorithm->name;
    }
    return NULL;
}

/* Drops spaces and lowers the case, whatever the program's locale. A long name is cut short. */
static void normalize(const char *text, size_t length, char name[NAME_BYTES])
{
    size_t used = 0;

    for (size_t i = 0; i < length && used < NAME_BYTES - 1; i++)
        if (!ascii_space(text[i]))
            name[used++] = (char)ascii_lower(text[i]);
    name[used] = '\0';
}

/* Lists the names whose collective is the first `length` characters of `prefix`. */
static void list_names(char list[ERROR_BYTES], const char *prefix, size_t length)
{
    struct text text = text_in(list, ERROR_BYTES);

    for (int i = 0; tutti_private_algorithm(i); i++) {
        const char *name = tutti_private_algorithm(i);

        if (strncmp(name, prefix, length) == 0 && name[length] == ':')
            text_add(&text, text.used ? ", %s" : "%s", name);
    }
}

static tutti_status refuse(const char *prefix, const char *name)
{
    char list[ERROR_BYTES];

    list_names(list, name, strcspn(name, ":"));
    if (list[0] == '\0')
        return fail(TUTTI_ERR_INVALID,
                    "%s\"%s\" is not an algorithm; tutti-info lists them, such as allreduce:direct",
                    prefix, name);
    return fail(TUTTI_ERR_INVALID, "%s\"%s\" is not an algorithm; use one of %s", prefix, name,
                list);
}

tutti_status algorithm_find(const char *name, const struct algorithm **algorithm)
{
    char normal[NAME_BYTES];

    normalize(name, strlen(name), normal);
    *algorithm = algorithm_named(normal);
    return *algorithm ? TUTTI_OK : refuse("", normal);
}

static tutti_status force(struct forced_algorithms *forced, const char *name)
{
    const struct algorithm *algorithm = algorithm_named(name);

    if (!algorithm)
        return refuse("TUTTI_ALGORITHM: ", name);

    const struct algorithm *earlier = forced->of[algorithm->collective];
    if (earlier && earlier != algorithm)
        return fail(TUTTI_ERR_INVALID, "TUTTI_ALGORITHM names both %s and %s; keep one",
                    earlier->name, name);
    forced->of[algorithm->collective] = algorithm;
    return TUTTI_OK;
}

tutti_status algorithms_parse(const char *text, struct forced_algorithms *forced)
{
    struct forced_algorithms parsed = {0};

    while (text && *text) {
        size_t length = strcspn(text, ",");
        char name[NAME_BYTES];

        normalize(text, length, name);
        tutti_status status = name[0] ? force(&parsed, name) : TUTTI_OK;
        if (status != TUTTI_OK)
            return status;
        text += length + (text[length] == ',');
    }
    *forced = parsed;
    return TUTTI_OK;
}
