/* Parses TUTTI_DISABLE and TUTTI_REPORT, for the interposer and for tutti-info. */
#ifndef TUTTI_PMPI_CHOICES_H
#define TUTTI_PMPI_CHOICES_H

#include "table.h"
#include "tutti_private.h"

#include <stdint.h>

struct choices {
    bool off;
    uint32_t disabled[FORM_COUNT]; /* a bit for each row */
    enum report_kind report;
};

/* A text is "" if its variable is unset. */
tutti_status choices_parse(const char *disable, const char *report, struct choices *choices);

#endif
