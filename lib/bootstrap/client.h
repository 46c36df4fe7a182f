/* A process's connection to an ID's listener, and the bootstrap over it. The first failure stays,
 * and the listener gives the same to every client. */
#ifndef TUTTI_BOOTSTRAP_CLIENT_H
#define TUTTI_BOOTSTRAP_CLIENT_H

#include "base/error.h"
#include "bootstrap/unique_id.h"

/* The caller sets the first four, and zeroes the rest. */
struct client {
    struct unique_id id;
    int size;
    /* It is called every few milliseconds of a wait. A failure ends the wait on all clients. */
    tutti_status (*check)(struct client *client);
    double warn_after;

    int socket;
    bool is_welcome;
    double waiting_since, warned_at; /* the second is 0 unless a warning has had no answer yet */
    tutti_status status;
    char text[ERROR_BYTES];

    /* These are set by client_await_roster(). A world numbers its ranks process by process. */
    int process_count;
    int *first_ranks; /* each process's first world rank, and then the size */
    int *ranks;       /* by world rank */
    struct bootstrap bootstrap;
};

tutti_status client_connect(struct client *client);

/* Announces a rank of this process. The next wait finds any failure. */
void client_announce(struct client *client, int rank);

/* Waits until all ranks have come, and makes the bootstrap. */
tutti_status client_await_roster(struct client *client);

/* Each process gives `bytes` for each of its ranks, and `all` gets them by world rank. */
tutti_status client_gather(struct client *client, const void *mine, void *all, size_t bytes);

/* Ends the creation on all clients, with the last error as its text, unless it has failed already.
 * Returns the failure that they all get. */
tutti_status client_fail(struct client *client, tutti_status status);

void client_close(struct client *client);

#endif
