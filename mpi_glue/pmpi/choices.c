#include "choices.h"

#include "pmpi_private.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#define SPACES " \t\r\n"

enum { WORD_BYTES = 64, SHOWN = 200 };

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

static bool parse_disable(const char *text, struct choices *choices)
{
    while (*(text += strspn(text, "," SPACES))) {
        int length = (int)strcspn(text, "," SPACES);
        char word[WORD_BYTES];

        snprintf(word, sizeof word, "%.*s", length, text);
        if (!disable_word(word, choices)) {
            snprintf(choices->refusal, sizeof choices->refusal,
                     "TUTTI_DISABLE names \"%s\", which is no collective; give `all`, or MPI's "
                     "names without the prefix, such as `bcast,iallreduce`",
                     word);
            return false;
        }
        text += length;
    }
    return true;
}

static bool parse_report(const char *text, struct choices *choices)
{
    const char *dot = strrchr(text, '.');
    bool on = false;

    if (dot && strcasecmp(dot, ".json") == 0) {
        choices->report = REPORT_AS_JSON;
    } else if (!*text || tutti_private_parse_flag(text, &on)) {
        choices->report = on ? REPORT_AS_TABLE : NO_REPORT;
    } else {
        snprintf(choices->refusal, sizeof choices->refusal,
                 "TUTTI_REPORT is \"%.*s\"; give 1, 0, or a file name that ends in .json", SHOWN,
                 text);
        return false;
    }
    return true;
}

bool choices_parse(const char *disable, const char *report, struct choices *choices)
{
    *choices = (struct choices){0};
    return parse_disable(disable, choices) && parse_report(report, choices);
}
