/* Makes sockets that no child process keeps, whether it calls exec or not. A child that holds a
 * rank's sockets hides that rank's death from its peers. */
#ifndef TUTTI_BASE_SOCKETS_H
#define TUTTI_BASE_SOCKETS_H

#include <sys/socket.h>

/* These work like socket() and accept(). `listener` must not block. */
int socket_open(int domain, int type, int protocol);
int socket_accept(int listener, struct sockaddr *address, socklen_t *length);

#endif
