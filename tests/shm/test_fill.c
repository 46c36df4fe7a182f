/* Tests that a copy into shared memory is exact, whichever way of copying is chosen. */
#include "../data/support.h"
#include "shm/fill.h"

#include <string.h>

/* Each fill policy is tested both with a trial due and without. */
Test(fill, copies_exactly_whatever_its_policy)
{
    static const size_t sizes[] = {FILL_BYTES, 16 * KIB - 1, 16 * KIB, 16 * KIB + 1, 70001};
    static char from[80000];

    for (size_t at = 0; at < sizeof from; at++)
        from[at] = (char)(at * 7 + at / 251);
    for (const size_t *bytes = sizes; bytes < sizes + LENGTH_OF(sizes); bytes++) {
        for (unsigned path = 0; path < 4; path++) {
            struct fill_policy policy = {.votes = path & 1 ? 3 : -2, .copies = path / 2};
            char *to = guarded_create(*bytes, path);

            fill(&policy, to, from + 5, *bytes);
            cr_expect(memcmp(to, from + 5, *bytes) == 0, "%zu bytes, way %u", *bytes, path);
            guarded_destroy(to, *bytes);
        }
    }
}
