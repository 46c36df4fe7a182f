/* Implements tutti_get_unique_id(). Each ID has a thread that listens for its ranks, and then
 * relays their set-up. The first failure goes to all clients, and ends the thread. */
#include "base/basics.h"
#include "base/error.h"
#include "base/random.h"
#include "base/sockets.h"
#include "base/text.h"
#include "base/thread.h"
#include "bootstrap/unique_id.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Of the connections that have not said hello, the oldest is closed when there are more. A client
 * whose connection that was makes another. */
enum { MOST_UNKNOWN = 64 };

#define LARGEST_PART (16 * MIB)

struct connection {
    int socket; /* -1 once it is closed */
    struct frame frame;
    bool is_client, is_own_process;
    int pid, lowest_rank;
    int number; /* in the roster */
    char host[HOST_NAME_BYTES];
    char *part; /* of this round, or NULL */
    size_t part_bytes;
    struct connection *next;
};

struct listener {
    struct unique_id id;
    int socket;                     /* -1 once all ranks have come */
    struct connection *connections; /* the oldest first */
    int connection_count, unknown_count;
    int size, arrived;
    struct connection **owners; /* by rank */
    int *scratch;               /* one for each rank */
    int client_count, part_count, closed_count;
    tutti_status status;
    char text[ERROR_BYTES];
};

#define FOR_CONNECTIONS(each, listener)                                                            \
    for (struct connection *each = (listener)->connections; each; each = each->next)

static bool all_have_come(const struct listener *listener)
{
    return listener->socket < 0;
}

/* Keeps the first failure, whose text is the last error. */
static void note_failure(struct listener *listener, tutti_status status)
{
    if (listener->status != TUTTI_OK)
        return;
    listener->status = status;
    snprintf(listener->text, sizeof listener->text, "%s", error_text());
}

#define CANNOT "cannot make the communicator: "
#define fail_all(listener, status, ...) note_failure(listener, fail(status, __VA_ARGS__))

static void fail_for_memory(struct listener *listener)
{
    fail_all(listener, TUTTI_ERR_NO_MEMORY, CANNOT "the process that made the ID has no memory");
}

static void describe_missing(const struct listener *listener, struct text *text)
{
    int count = 0;

    for (int rank = 0; rank < listener->size; rank++)
        if (!listener->owners[rank] || (all_have_come(listener) && !listener->owners[rank]->part))
            listener->scratch[count++] = rank;
    if (count == 0)
        return;
    text_add(text, "\n  missing: ");
    text_add_ranks(text, listener->scratch, count);
    const struct connection *owner = listener->owners[listener->scratch[0]];
    if (!owner)
        text_add(text, ", which %s not come with this unique ID", count == 1 ? "has" : "have");
    else if (count == 1)
        text_add(text, " (host %s, pid %d), which is still in set-up", owner->host, owner->pid);
    else
        text_add(text, ", which are still in set-up");
}

static void fail_for_loss(struct listener *listener, const struct connection *lost)
{
    fail_all(listener, TUTTI_ERR_PEER_LOST,
             CANNOT "it has lost a rank\n  lost: rank %d (host %s, pid %d), which has exited or "
                    "cannot be reached",
             lost->lowest_rank, lost->host, lost->pid);
}

/* The listener's own process gets it last, since that may exit as soon as it has it. */
static void send_to_all(struct listener *listener, enum frame_kind kind, const void *payload,
                        size_t bytes)
{
    for (int is_own = 0; is_own < 2; is_own++)
        FOR_CONNECTIONS(client, listener)
        {
            int value = kind == FRAME_FAILURE ? (int)listener->status : client->number;

            if (client->is_client && client->socket >= 0 && client->is_own_process == is_own &&
                !frame_send(client->socket, kind, value, payload, bytes))
                shutdown(client->socket, SHUT_RDWR); /* the next poll finds it closed */
        }
}

static void close_connection(struct listener *listener, struct connection *connection)
{
    socket_close(connection->socket);
    connection->socket = -1;
    listener->unknown_count -= !connection->is_client;
    listener->closed_count += connection->lowest_rank >= 0;
}

static void send_roster(struct listener *listener)
{
    socket_close(listener->socket);
    listener->socket = -1;
    for (int rank = 0; rank < listener->size; rank++) {
        struct connection *owner = listener->owners[rank];

        if (owner->lowest_rank == rank)
            owner->number = listener->client_count++;
        listener->scratch[rank] = owner->number;
    }
    FOR_CONNECTIONS(connection, listener)
    if (connection->lowest_rank < 0 && connection->socket >= 0)
        close_connection(listener, connection);
    send_to_all(listener, FRAME_ROSTER, listener->scratch, (size_t)listener->size * sizeof(int));
}

static bool take_rank(struct listener *listener, struct connection *client)
{
    int rank = client->frame.header.value, size = 0;

    if (client->frame.header.bytes == sizeof size)
        memcpy(&size, client->frame.payload, sizeof size);
    if (size > MOST_RANKS || rank < 0 || rank >= size)
        return false;
    if (listener->size == 0) {
        listener->owners = calloc((size_t)size, sizeof *listener->owners);
        listener->scratch = calloc((size_t)size, sizeof *listener->scratch);
        listener->size = listener->owners && listener->scratch ? size : 0;
    }
    if (listener->size == 0) {
        fail_for_memory(listener);
    } else if (size != listener->size) {
        fail_all(listener, TUTTI_ERR_MISMATCH,
                 CANNOT "rank %d (host %s, pid %d) says that it has %d ranks, and those before it "
                        "said %d",
                 rank, client->host, client->pid, size, listener->size);
    } else if (listener->owners[rank]) {
        fail_all(listener, TUTTI_ERR_MISMATCH,
                 CANNOT "rank %d has come twice, from host %s, pid %d, and from host %s, pid %d",
                 rank, listener->owners[rank]->host, listener->owners[rank]->pid, client->host,
                 client->pid);
    } else {
        listener->owners[rank] = client;
        if (client->lowest_rank < 0 || rank < client->lowest_rank)
            client->lowest_rank = rank;
        if (++listener->arrived == size)
            send_roster(listener);
    }
    return true;
}

static void finish_round(struct listener *listener)
{
    size_t bytes = 0;

    FOR_CONNECTIONS(client, listener) bytes += client->part_bytes;
    char *parts = malloc(bytes + 1), *next = parts;
    if (!parts) {
        fail_for_memory(listener);
        return;
    }
    for (int rank = 0; rank < listener->size; rank++) {
        struct connection *owner = listener->owners[rank];

        if (!owner->part)
            continue;
        next = mempcpy(next, owner->part, owner->part_bytes);
        free(owner->part);
        owner->part = NULL;
    }
    listener->part_count = 0;
    send_to_all(listener, FRAME_PARTS, parts, bytes);
    free(parts);
}

static bool take_part(struct listener *listener, struct connection *client)
{
    if (!all_have_come(listener) || client->part)
        return false;
    client->part = client->frame.payload;
    client->part_bytes = client->frame.header.bytes;
    client->frame.payload = NULL;
    if (++listener->part_count == listener->client_count)
        finish_round(listener);
    return true;
}

/* The client that has waited longest prints the warnings. */
static bool speaks_for_all(const struct listener *listener, const struct connection *client)
{
    FOR_CONNECTIONS(other, listener)
    if (all_have_come(listener) ? other->part != NULL : other->lowest_rank >= 0)
        return other == client;
    return false;
}

static bool take_text(struct listener *listener, struct connection *client)
{
    const struct frame_header *header = &client->frame.header;
    char buffer[ERROR_BYTES];
    struct text text = text_in(buffer, sizeof buffer);

    text_add(&text, "%s", client->frame.payload);
    describe_missing(listener, &text);
    if (header->kind == FRAME_WARNING)
        return frame_send(client->socket, FRAME_WARNING, 0, buffer,
                          speaks_for_all(listener, client) ? text.used : 0);
    if (header->value <= TUTTI_OK || header->value > TUTTI_ERR_SYSTEM)
        return false;
    fail_all(listener, (tutti_status)header->value, "%s", buffer);
    return true;
}

static bool take_hello(struct listener *listener, struct connection *connection)
{
    const struct frame *frame = &connection->frame;
    const struct hello *hello = (const struct hello *)frame->payload;

    if (frame->header.kind != FRAME_HELLO || frame->header.bytes != sizeof *hello ||
        !secrets_equal(hello->secret, listener->id.client_secret))
        return false;
    connection->is_client = true;
    listener->unknown_count--;
    connection->is_own_process = hello->process == *process_id();
    connection->pid = frame->header.value;
    memcpy(connection->host, hello->host, sizeof connection->host - 1);
    return frame_send(connection->socket, FRAME_WELCOME, 0, listener->id.listener_secret,
                      SECRET_BYTES);
}

/* Returns false if the frame has no place here. */
static bool take_frame(struct listener *listener, struct connection *connection)
{
    if (!connection->is_client)
        return take_hello(listener, connection);
    switch (connection->frame.header.kind) {
    case FRAME_RANK:
        return take_rank(listener, connection);
    case FRAME_PART:
        return take_part(listener, connection);
    case FRAME_WARNING:
    case FRAME_FAILURE:
        return take_text(listener, connection);
    default:
        return false;
    }
}

static void serve_connection(struct listener *listener, struct connection *connection)
{
    enum frame_state state =
        frame_receive(&connection->frame, connection->socket,
                      connection->is_client ? LARGEST_PART : sizeof(struct hello));

    if (state == FRAME_PARTIAL)
        return;
    if ((state != FRAME_WHOLE || !take_frame(listener, connection)) && connection->socket >= 0)
        close_connection(listener, connection);
    frame_clear(&connection->frame);
}

/* Clients close after the last round. Closing at any other time is a loss. */
static void check_for_loss(struct listener *listener)
{
    if (listener->closed_count == 0 || (all_have_come(listener) && listener->part_count == 0))
        return;
    FOR_CONNECTIONS(client, listener)
    if (client->socket < 0 && client->lowest_rank >= 0)
        fail_for_loss(listener, client);
}

static bool close_oldest_unknown(struct listener *listener)
{
    FOR_CONNECTIONS(connection, listener)
    {
        if (!connection->is_client && connection->socket >= 0) {
            close_connection(listener, connection);
            return true;
        }
    }
    return false;
}

static void accept_connection(struct listener *listener)
{
    struct connection **link = &listener->connections;
    int socket = socket_accept(listener->socket, NULL, NULL);

    if (socket < 0) {
        int error = errno;

        if ((error != EMFILE && error != ENFILE) || close_oldest_unknown(listener))
            return;
        fail_all(listener, TUTTI_ERR_SYSTEM,
                 CANNOT "the process that made the ID needs a file descriptor for each process "
                        "that joins: %s; raise `ulimit -n`",
                 strerror(error));
        if (listener->arrived == 0)
            warn("%s", listener->text); /* no rank can be told */
        return;
    }
    if (listener->unknown_count == MOST_UNKNOWN)
        close_oldest_unknown(listener);
    while (*link)
        link = &(*link)->next;
    if (!(*link = malloc(sizeof **link))) {
        close(socket);
        return;
    }
    **link = (struct connection){.socket = socket, .lowest_rank = -1};
    listener->connection_count++;
    listener->unknown_count++;
}

/* Frees the closed connections that own no rank, or with `all` every connection. */
static void free_connections(struct listener *listener, bool all)
{
    for (struct connection **link = &listener->connections, *connection = NULL;
         (connection = *link);) {
        if (!all && (connection->socket >= 0 || connection->lowest_rank >= 0)) {
            link = &connection->next;
            continue;
        }
        *link = connection->next;
        listener->connection_count--;
        socket_close(connection->socket);
        frame_clear(&connection->frame);
        free(connection->part);
        free(connection);
    }
}

static void serve_once(struct listener *listener)
{
    struct pollfd *files = calloc((size_t)listener->connection_count + 1, sizeof *files);
    size_t count = 1;

    if (!files) {
        fail_for_memory(listener);
        return;
    }
    files[0] = (struct pollfd){listener->socket, POLLIN, 0};
    FOR_CONNECTIONS(connection, listener)
    files[count++] = (struct pollfd){connection->socket, POLLIN, 0};
    if (poll(files, count, -1) < 0 && errno != EINTR)
        fail_all(listener, TUTTI_ERR_SYSTEM, CANNOT "its listener cannot poll: %s",
                 strerror(errno));
    count = 1;
    FOR_CONNECTIONS(connection, listener)
    if (files[count++].revents && connection->socket >= 0 && listener->status == TUTTI_OK)
        serve_connection(listener, connection);
    if (files[0].revents && !all_have_come(listener))
        accept_connection(listener);
    free(files);
    check_for_loss(listener);
    free_connections(listener, false);
}

static void *run_listener(void *argument)
{
    struct listener *listener = argument;

    pthread_setname_np(pthread_self(), "tutti-listener");
    while (listener->status == TUTTI_OK &&
           !(all_have_come(listener) && listener->closed_count == listener->client_count))
        serve_once(listener);
    socket_close(listener->socket);
    if (listener->status != TUTTI_OK)
        send_to_all(listener, FRAME_FAILURE, listener->text, strlen(listener->text));
    free_connections(listener, true);
    free((void *)listener->owners);
    free(listener->scratch);
    free(listener);
    return NULL;
}

/* Adds the port to the ID. */
static tutti_status start_listening(struct listener *listener)
{
    union socket_address *address = &listener->id.address;
    socklen_t length = sizeof *address;

    listener->socket = socket_open(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (listener->socket >= 0 && bind(listener->socket, &address->any, length) == 0 &&
        listen(listener->socket, SOMAXCONN) == 0 &&
        getsockname(listener->socket, &address->any, &length) == 0)
        return TUTTI_OK;
    const char *cause = strerror(errno);
    return fail(TUTTI_ERR_SYSTEM, "cannot listen for the ranks of a unique ID at %s: %s",
                unique_id_address(&listener->id).text, cause);
}

tutti_status tutti_get_unique_id(tutti_unique_id *id)
{
    pthread_t thread;

    if (!id)
        return fail(TUTTI_ERR_INVALID, "tutti_get_unique_id: the place for the ID is NULL");
    *id = (tutti_unique_id){{0}};
    struct listener *listener = calloc(1, sizeof *listener);
    if (!listener)
        return fail(TUTTI_ERR_NO_MEMORY, "tutti_get_unique_id: no memory");
    listener->socket = -1;
    tutti_status status = unique_id_create(&listener->id);
    if (status == TUTTI_OK)
        status = start_listening(listener);
    if (status == TUTTI_OK) {
        struct unique_id made = listener->id;
        int error = thread_start(&thread, run_listener, listener);

        if (error == 0) {
            pthread_detach(thread);
            memcpy(id, &made, sizeof made);
            return TUTTI_OK;
        }
        status = fail(TUTTI_ERR_SYSTEM, "cannot start the ID's listener: %s", strerror(error));
    }
    socket_close(listener->socket);
    free(listener);
    return status;
}
