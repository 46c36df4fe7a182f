/* What a tutti_unique_id holds, and the choice of the address in it. */
#ifndef TUTTI_BOOTSTRAP_UNIQUE_ID_H
#define TUTTI_BOOTSTRAP_UNIQUE_ID_H

#include "base/socket_address.h"
#include "bootstrap/frame.h"

/* Each side proves with its own secret that it holds the ID, since another program may get the port
 * once the listener has closed. */
struct unique_id {
    char release[24];
    union socket_address address;
    unsigned char client_secret[SECRET_BYTES], listener_secret[SECRET_BYTES];
};
_Static_assert(sizeof(struct unique_id) <= sizeof(tutti_unique_id), "it must fit");

/* Fills in all but the port. */
tutti_status unique_id_create(struct unique_id *id);

/* Fails unless the bytes are an ID of this release. */
tutti_status unique_id_read(const tutti_unique_id *given, struct unique_id *id);

/* Such as "10.0.0.1 port 4711". */
struct address_text {
    char text[INET6_ADDRSTRLEN + sizeof " port 65535"];
};
struct address_text unique_id_address(const struct unique_id *id);

/* Gives a new list of the interfaces that NCCL_SOCKET_IFNAME selects, with commas between their
 * names, or NULL if that is not set. It fails if the variable selects none. */
tutti_status selected_interfaces(char **names);

#endif
