/* The address of a TCP socket, in either family. */
#ifndef TUTTI_BASE_SOCKET_ADDRESS_H
#define TUTTI_BASE_SOCKET_ADDRESS_H

#include <netinet/in.h>
#include <string.h>

union socket_address {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
};

/* `host` is an IPv6 address, or an IPv4 address that is mapped to one. `port` is in network order.
 */
static inline union socket_address socket_address_of(const uint8_t host[static 16], in_port_t port)
{
    union socket_address address = {.ipv6 = {.sin6_family = AF_INET6, .sin6_port = port}};

    memcpy(&address.ipv6.sin6_addr, host, sizeof address.ipv6.sin6_addr);
    if (IN6_IS_ADDR_V4MAPPED(&address.ipv6.sin6_addr))
        address.ipv4 = (struct sockaddr_in){.sin_family = AF_INET,
                                            .sin_port = port,
                                            .sin_addr = {address.ipv6.sin6_addr.s6_addr32[3]}};
    return address;
}

#endif
