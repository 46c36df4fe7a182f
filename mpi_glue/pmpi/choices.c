#include "choices.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#define SPACES " \t\r\n"

enum { WORD_BYTES = 64 };

/* The plain name of a collective stands for all its forms. */
static bool disable_word(const char *word, struct choices *choices)
{
    bool all = strcasecmp(word, "all") == 0;
    bool known = strcasecmp(word, "none") == 0 || tutti_private_parse_flag(word, &all);

    choices->off |= all;
    for (enum table_row row = 0; row < ROW_COUNT; row++)
        for (enum form form = 0; form < FORM_COUNT; form++)
            if (all || strcasecmp(word, row_name(row, BLOCKING)) == 0 ||
                strcasecmp(word, row_name(row, form)) == 0) {
                choices->disabled[form] |= 1U << row;
                known = true;
            }
    return known;
}

static tutti_status parse_disable(const char *text, struct choices *choices)
{
    while (*(text += strspn(text, "," SPACES))) {
        int length = (int)strcspn(text, "," SPACES);
        char word[WORD_BYTES];

        snprintf(word, sizeof word, "%.*s", length, text);
        if (!disable_word(word, choices))
            return tutti_private_fail(
                TUTTI_ERR_INVALID,
                "TUTTI_DISABLE names \"%s\", which is no collective; give `all`, or MPI's "
                "names without the prefix, such as `bcast,iallreduce`",
                word);
        text += length;
    }
    return TUTTI_OK;
}

tutti_status choices_parse(const char *disable, const char *report, struct choices *choices)
{
    *choices = (struct choices){0};

    tutti_status status = parse_disable(disable, choices);

    return status == TUTTI_OK ? tutti_private_parse_report(report, &choices->report) : status;
}
