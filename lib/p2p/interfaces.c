#include "p2p/interfaces.h"

#include "base/error.h"
#include "base/random.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { ADDRESS_BYTES = 16, IPV4_BYTES = 4, IPV4_START = ADDRESS_BYTES - IPV4_BYTES };
enum { ADDRESS_BITS = 8 * ADDRESS_BYTES };

static void map_ipv4(const void *ipv4, uint8_t address[ADDRESS_BYTES])
{
    memset(address, 0, IPV4_START);
    address[IPV4_START - 2] = address[IPV4_START - 1] = 0xff;
    memcpy(address + IPV4_START, ipv4, IPV4_BYTES);
}

/* Returns false unless another host could use the address. */
static bool read_address(const struct ifaddrs *entry, uint8_t address[ADDRESS_BYTES])
{
    const void *given = entry->ifa_addr;

    if (!given || !(entry->ifa_flags & IFF_RUNNING))
        return false;
    if (entry->ifa_addr->sa_family == AF_INET) {
        map_ipv4(&((const struct sockaddr_in *)given)->sin_addr, address);
        return true;
    }
    if (entry->ifa_addr->sa_family != AF_INET6)
        return false;
    const struct in6_addr *ipv6 = &((const struct sockaddr_in6 *)given)->sin6_addr;
    memcpy(address, ipv6, ADDRESS_BYTES);
    return !IN6_IS_ADDR_LINKLOCAL(ipv6);
}

static uint8_t prefix_bits_of(const struct ifaddrs *entry)
{
    const void *mask = entry->ifa_netmask;
    uint8_t bytes[ADDRESS_BYTES];
    int bits = 0;

    memset(bytes, 0xff, sizeof bytes);
    if (mask && entry->ifa_addr->sa_family == AF_INET)
        memcpy(bytes + IPV4_START, &((const struct sockaddr_in *)mask)->sin_addr, IPV4_BYTES);
    else if (mask)
        memcpy(bytes, &((const struct sockaddr_in6 *)mask)->sin6_addr, ADDRESS_BYTES);
    for (size_t index = 0; index < sizeof bytes; index++)
        bits += __builtin_popcount(bytes[index]);
    return (uint8_t)bits;
}

static bool share_prefix(const uint8_t a[ADDRESS_BYTES], const uint8_t b[ADDRESS_BYTES], long bits)
{
    for (long bit = 0; bit < bits && bit < ADDRESS_BITS; bit++)
        if ((a[bit / 8] ^ b[bit / 8]) & (0x80 >> bit % 8))
            return false;
    return true;
}

static bool is_in_subnet(const uint8_t address[ADDRESS_BYTES], const char *base, long bits)
{
    uint8_t subnet[ADDRESS_BYTES], ipv4[IPV4_BYTES];

    if (bits < 0 || bits > ADDRESS_BITS)
        return false;
    if (inet_pton(AF_INET, base, ipv4) == 1) {
        map_ipv4(ipv4, subnet);
        bits += 8L * IPV4_START;
    } else if (inet_pton(AF_INET6, base, subnet) != 1) {
        return false;
    }
    return share_prefix(address, subnet, bits);
}

static bool is_listed(const char *list, const char *name, const uint8_t address[ADDRESS_BYTES])
{
    for (; *(list += strspn(list, ", ")); list += strcspn(list, ", ")) {
        char item[INET6_ADDRSTRLEN + sizeof "/128"];

        snprintf(item, sizeof item, "%.*s", (int)strcspn(list, ", "), list);
        char *slash = strchr(item, '/');
        if (slash)
            *slash = '\0';
        if (slash ? is_in_subnet(address, item, strtol(slash + 1, NULL, 10))
                  : strcmp(item, name) == 0)
            return true;
    }
    return false;
}

uint64_t interfaces_host(uint64_t kernel)
{
    struct stat namespace;

    return stat("/proc/self/ns/net", &namespace) == 0 ? hash_step(kernel, namespace.st_ino)
                                                      : kernel;
}

static struct interface *find_or_add(struct interface *list, size_t *count,
                                     const struct interface *new)
{
    for (size_t index = 0; index < *count; index++)
        if (strcmp(list[index].name, new->name) == 0)
            return &list[index];
    list[*count] = *new;
    return &list[(*count)++];
}

tutti_status interfaces_list(uint64_t kernel, const char *include, const char *exclude,
                             struct interface **list, size_t *count)
{
    bool includes = include && *include;
    const char *named = includes ? include : exclude;
    uint64_t host = interfaces_host(kernel);
    struct ifaddrs *entries = NULL;
    size_t room = 1;

    *list = NULL;
    *count = 0;
    if (getifaddrs(&entries) != 0)
        return fail(TUTTI_ERR_SYSTEM, "cannot list the network interfaces: %s", strerror(errno));
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next)
        room++;
    *list = calloc(room, sizeof **list);
    for (const struct ifaddrs *entry = entries; entry && *list; entry = entry->ifa_next) {
        struct interface new = {.host = host, .preferred = !includes};

        if (!read_address(entry, new.address))
            continue;
        new.prefix_bits = prefix_bits_of(entry);
        /* A further address of an interface may have a label, such as eth0:1. */
        snprintf(new.name, sizeof new.name, "%.*s", (int)strcspn(entry->ifa_name, ":"),
                 entry->ifa_name);
        struct interface *interface = find_or_add(*list, count, &new);
        if (named && is_listed(named, new.name, new.address))
            interface->preferred = includes;
    }
    freeifaddrs(entries);
    return *list ? TUTTI_OK : fail(TUTTI_ERR_NO_MEMORY, "no memory to list the network interfaces");
}

/* Whether an address of another host starts with the same `bits`. */
static bool has_neighbour(const struct interface *own, const struct interface *all, size_t count,
                          int bits)
{
    for (size_t index = 0; index < count; index++)
        if (all[index].name[0] && all[index].host != own->host &&
            share_prefix(all[index].address, own->address, bits))
            return true;
    return false;
}

/* Returns 0 if a peer that connects to the interface's address may reach the peer's own host. */
static int score(const struct interface *own, const struct interface *all, size_t count)
{
    if (has_neighbour(own, all, count, ADDRESS_BITS))
        return 0;
    return 1 + 2 * own->preferred + has_neighbour(own, all, count, own->prefix_bits);
}

void interfaces_choose(const struct interface *own, size_t own_count, const struct interface *all,
                       size_t all_count, char *names)
{
    char *end = names;
    int best = 1;

    *names = '\0';
    for (size_t index = 0; index < own_count; index++) {
        int points = score(&own[index], all, all_count);

        if (points > best) {
            best = points;
            end = names;
        }
        if (points == best)
            end = stpcpy(stpcpy(end, end == names ? "" : ","), own[index].name);
    }
}

/* UCX itself keeps loopback within a host. With any other such interface some of an endpoint's
 * lanes would fail while others connect, which can make UCX 1.13 abort the process. */
tutti_status interfaces_check(const struct interface *own, size_t own_count,
                              const struct interface *all, size_t all_count, const char *devices)
{
    for (size_t index = 0; devices && *devices != '^' && index < own_count; index++)
        if (strcmp(own[index].name, "lo") != 0 &&
            is_listed(devices, own[index].name, own[index].address) &&
            has_neighbour(&own[index], all, all_count, ADDRESS_BITS))
            return fail(TUTTI_ERR_SYSTEM,
                        "UCX_NET_DEVICES names %s, whose address another host has too",
                        own[index].name);
    return TUTTI_OK;
}
