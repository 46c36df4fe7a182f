/* PLANTED_FAULT=SITE:RANK makes one step go wrong on one rank, in the tests' builds of the library.
 * The sites are those of FAULT_AT(). */
#include "base/planted.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool fault_is_planted(const char *site, int rank)
{
    const char *planted = getenv("PLANTED_FAULT");
    char wanted[64];

    snprintf(wanted, sizeof wanted, "%s:%d", site, rank);
    return planted && strcmp(planted, wanted) == 0;
}
