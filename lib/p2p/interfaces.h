/* Chooses the interfaces that TCP may use between nodes. */
#ifndef TUTTI_P2P_INTERFACES_H
#define TUTTI_P2P_INTERFACES_H

#include "tutti.h"

#include <net/if.h>
#include <stdbool.h>
#include <stdint.h>

/* It holds no pointers, since the ranks exchange it. */
struct interface {
    char name[IF_NAMESIZE];
    uint8_t address[16]; /* its first, which is the one that UCX uses; IPv4 is mapped to IPv6 */
    uint64_t host;       /* equal for processes that share a network namespace */
    bool preferred;
    uint8_t prefix_bits; /* of its subnet */
};

/* Returns this process's `host`. */
uint64_t interfaces_host(uint64_t kernel);

/* Gives a new array of this process's running interfaces. `include` and `exclude` are NULL, or
 * lists of names and of subnets such as 10.0.0.0/8; they decide which are preferred. */
tutti_status interfaces_list(uint64_t kernel, const char *include, const char *exclude,
                             struct interface **list, size_t *count);

/* Writes the names of the best of `own`, with commas between them. None has an address that another
 * host has too. Being preferred counts most, and then having another host in its subnet. `all`
 * holds every rank's, and may have zeroed entries. `names` needs IF_NAMESIZE bytes for each of
 * `own`, and one more. */
void interfaces_choose(const struct interface *own, size_t own_count, const struct interface *all,
                       size_t all_count, char *names);

/* Fails if `devices`, the user's own list or NULL, names one whose address another host has too. */
tutti_status interfaces_check(const struct interface *own, size_t own_count,
                              const struct interface *all, size_t all_count, const char *devices);

#endif
