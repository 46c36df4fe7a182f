/* Carries questions and answers between monitors; see protocol.h. They have sockets of their own,
 * so that they work where Tutti runs no collective, and while MPI or UCX is stuck. */
#ifndef TUTTI_WATCH_SOCKETS_H
#define TUTTI_WATCH_SOCKETS_H

#include "watch/job.h"
#include "watch/protocol.h"

enum presence {
    ANSWERED,
    SILENT,       /* its host took the connection */
    STOPPED_HERE, /* it is silent, and this host says that it is stopped */
    UNREACHABLE,
    EXITED,
    NOT_ASKED
};

/* Whoever gets one frees `data`, which is followed by a zero byte. */
struct payload {
    void *data;
    size_t bytes;
};

struct query {
    int rank;
    unsigned question;
    const void *data;
    size_t bytes;
    enum presence presence;
    struct payload answer;
};

/* The monitor thread keeps answering, and calling `tick`, while it waits for answers. */
struct server {
    struct payload (*answer)(unsigned question, const void *data, size_t bytes);
    void (*tick)(void);
    double tick_seconds;
};

/* These two fill in `own`, and return false with errno set on failure. */
bool sockets_listen_locally(struct job_rank *own);
bool sockets_listen_on_network(struct job_rank *own);

/* Whether a connection to the rank can be made, though its monitor has not started. */
bool sockets_can_connect(int rank, double seconds);

void sockets_name(int rank, char *name, size_t capacity);

/* Makes this thread the one that answers. */
void sockets_set_server(const struct server *server);

/* Gives each rank `seconds` to answer. Any thread may call it. */
void sockets_ask(struct query *queries, int count, double seconds);

/* Answers until some question has come, for at most one tick. Returns false once interrupted. */
bool sockets_serve(void);

/* Ends the server's waits for good. */
void sockets_interrupt(void);
void sockets_close(void);

#endif
