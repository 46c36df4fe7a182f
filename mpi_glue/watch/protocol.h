/* How a question reaches a monitor. tutti-status needs only this header, and no MPI.
 *
 * A connection carries one question and its answer, each a header and a payload. Every monitor
 * listens on an abstract Unix socket, and serves only its own user there. In a job that spans
 * hosts it also listens on TCP, where a question must carry the job's secret. */
#ifndef TUTTI_WATCH_PROTOCOL_H
#define TUTTI_WATCH_PROTOCOL_H

#include "base/basics.h"

#include <stdbool.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* The name goes on with the job's ID, a dash and a random number. The digit is the version. */
#define SOCKET_PREFIX "tutti1-"

enum { LARGEST_PAYLOAD = 64 << 20 };

struct message_header {
    uint64_t secret[2];
    uint32_t question, bytes;
};

/* The first question is tutti-status's, and comes with the time of its first attempt. The answer is
 * empty until it is ready. It is then a job_status, that many outside_threads, and a text. */
enum { ASK_STATUS };

struct job_status {
    uint32_t thread_count;
};

/* A thread on the answering rank's host that is outside MPI. */
struct outside_thread {
    int32_t rank, thread_id;
    char socket[48]; /* its monitor's, which tells the asker its process ID */
};

static inline socklen_t local_address(const char *name, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};

    int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "%.100s", name);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

/* Whether the process at the other end of a Unix socket is this user's. */
static inline bool is_own_user(int socket, int *pid)
{
    struct ucred peer = {0};
    socklen_t bytes = sizeof peer;
    bool is_own =
        getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &bytes) == 0 && peer.uid == geteuid();

    *pid = peer.pid;
    return is_own;
}

#endif
