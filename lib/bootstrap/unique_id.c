#include "bootstrap/unique_id.h"

#include "base/basics.h"
#include "base/error.h"
#include "p2p/interfaces.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#define RELEASE "tutti " PACKAGE_VERSION
#define VARIABLE "NCCL_SOCKET_IFNAME"

/* A pattern is a list of the starts of names. After `=` they are whole names, and `^` before that
 * selects all the others. */
static bool is_selected(const char *name, const char *pattern)
{
    bool excludes = *pattern == '^', exact = pattern[excludes] == '=';

    for (pattern += excludes + exact; *(pattern += strspn(pattern, ","));) {
        size_t length = strcspn(pattern, ",");

        if (strncmp(name, pattern, length) == 0 && (!exact || name[length] == '\0'))
            return !excludes;
        pattern += length;
    }
    return excludes;
}

static const char *users_pattern(void)
{
    const char *pattern = getenv(VARIABLE);

    return pattern && *pattern ? pattern : NULL;
}

/* Gives a new array of the interfaces that the user selects, or else of those that other hosts are
 * most likely to reach. */
static tutti_status list_selected(struct interface **list, size_t *count)
{
    static const char *const preferences[] = {"ib", "^lo,docker,virbr", "^lo", "lo"};
    const char *pattern = users_pattern();
    size_t all = 0;
    tutti_status status = interfaces_list(0, NULL, NULL, list, &all);

    *count = 0;
    for (size_t choice = 0; choice < LENGTH_OF(preferences) && *count == 0; choice++)
        for (size_t index = 0; index < all; index++)
            if (is_selected((*list)[index].name, pattern ? pattern : preferences[choice]))
                (*list)[(*count)++] = (*list)[index];
    if (status != TUTTI_OK || *count > 0)
        return status;
    if (pattern)
        return fail(TUTTI_ERR_INVALID,
                    VARIABLE "=%.80s selects no interface that is running and has an address",
                    pattern);
    return fail(TUTTI_ERR_SYSTEM, "no network interface is running, not even lo");
}

tutti_status selected_interfaces(char **names)
{
    struct interface *list = NULL;
    size_t count = 0;
    tutti_status status = users_pattern() ? list_selected(&list, &count) : TUTTI_OK;
    char *end = *names = count > 0 ? malloc(count * IF_NAMESIZE) : NULL;

    for (size_t index = 0; end && index < count; index++)
        end = stpcpy(stpcpy(end, index > 0 ? "," : ""), list[index].name);
    free(list);
    return count > 0 && !end ? fail(TUTTI_ERR_NO_MEMORY, "no memory to list the network interfaces")
                             : status;
}

tutti_status unique_id_create(struct unique_id *id)
{
    struct interface *list = NULL;
    size_t count = 0;
    tutti_status status = list_selected(&list, &count);

    *id = (struct unique_id){.release = RELEASE};
    if (status == TUTTI_OK)
        id->address = socket_address_of(list->address, 0);
    free(list);
    if (status == TUTTI_OK && (getentropy(id->client_secret, SECRET_BYTES) != 0 ||
                               getentropy(id->listener_secret, SECRET_BYTES) != 0))
        return fail(TUTTI_ERR_SYSTEM, "cannot make a secret for the ID: %s", strerror(errno));
    return status;
}

tutti_status unique_id_read(const tutti_unique_id *given, struct unique_id *id)
{
    memcpy(id, given, sizeof *id);
    if (memcmp(id->release, RELEASE, sizeof RELEASE) == 0 &&
        (id->address.any.sa_family == AF_INET || id->address.any.sa_family == AF_INET6))
        return TUTTI_OK;
    return fail(TUTTI_ERR_INVALID,
                "the unique ID was not made by Tutti " PACKAGE_VERSION
                "; every rank must run this release, and get all 128 bytes of the ID");
}

struct address_text unique_id_address(const struct unique_id *id)
{
    const union socket_address *address = &id->address;
    bool is_ipv4 = address->any.sa_family == AF_INET;
    char host[INET6_ADDRSTRLEN] = "";
    struct address_text shown;

    inet_ntop(address->any.sa_family,
              is_ipv4 ? (const void *)&address->ipv4.sin_addr : &address->ipv6.sin6_addr, host,
              sizeof host);
    snprintf(shown.text, sizeof shown.text, "%s port %u", host,
             (unsigned)ntohs(is_ipv4 ? address->ipv4.sin_port : address->ipv6.sin6_port));
    return shown;
}
