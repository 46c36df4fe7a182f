/* How a rank writes large messages into a staging buffer: through its cache, or past it.
 *
 * Between cores that share a cache the first is twice as fast. Between cores that do not, such as
 * those of two chiplets, lines move more slowly from cache to cache than through memory, and the
 * second is twice as fast. A virtual machine hides which is the case, and changes it at any time,
 * so the writer keeps timing both. Readers need not know. */
#ifndef TUTTI_SHM_FILL_H
#define TUTTI_SHM_FILL_H

#include "base/basics.h"

#include <stdbool.h>

/* Below this, going past the cache never pays. */
#define FILL_BYTES (4 * KIB)

struct fill_policy {
    int votes; /* above zero: past the cache */
    unsigned copies;
};

static inline bool fill_bypasses(const struct fill_policy *policy)
{
    return policy->votes > 0;
}

/* As memcpy. */
void fill(struct fill_policy *policy, char *to, const char *from, size_t bytes);

#endif
