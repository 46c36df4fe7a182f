/* Parses TUTTI_DISABLE and TUTTI_REPORT, for the interposer and for tutti-info. */
#ifndef TUTTI_PMPI_CHOICES_H
#define TUTTI_PMPI_CHOICES_H

#include "table.h"

#include <stdint.h>

enum report_kind { NO_REPORT, REPORT_AS_TABLE, REPORT_AS_JSON };

struct choices {
    bool off;
    uint32_t disabled[FORM_COUNT]; /* a bit for each row */
    enum report_kind report;
    char refusal[512]; /* why choices_parse() failed */
};

/* A text is "" if its variable is unset. */
bool choices_parse(const char *disable, const char *report, struct choices *choices);

#endif
