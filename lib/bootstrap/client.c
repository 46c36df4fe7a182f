#include "bootstrap/client.h"

#include "base/basics.h"
#include "base/random.h"
#include "base/sockets.h"
#include "base/waiter.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CHECK_INTERVAL_MS = 10, CONNECT_ATTEMPTS = 8 };

/* The listener has this long to add the missing ranks to a warning or a failure. */
#define ANSWER_TIME 1.0

#define LARGEST_ANSWER ((size_t)1 << 36)

#define SILENT_LISTENER                                                                            \
    "\n  missing: the process that made the unique ID, at %s, which does not answer"

static tutti_status keep_failure(struct client *client, tutti_status status)
{
    client->status = status;
    snprintf(client->text, sizeof client->text, "%s", error_text());
    return status;
}

static tutti_status kept_failure(const struct client *client)
{
    return fail(client->status, "%s", client->text);
}

static void warn_if_due(struct client *client)
{
    double time = now(), waited = time - client->waiting_since;
    char text[128];

    snprintf(text, sizeof text,
             "making a communicator of %d ranks has waited %.3g s, and keeps waiting", client->size,
             waited);
    if (client->warned_at != 0 && time > client->warned_at + ANSWER_TIME) {
        client->warned_at = 0;
        warn("%s" SILENT_LISTENER, text, unique_id_address(&client->id).text);
    }
    if (waited < client->warn_after || client->warned_at != 0)
        return;
    client->warn_after = 2 * waited;
    client->warned_at = time;
    if (client->is_welcome)
        frame_send(client->socket, FRAME_WARNING, 0, text, strlen(text));
}

/* A failure waits a moment for the connection, so that the other ranks hear of it. */
static tutti_status check(struct client *client)
{
    return client->is_welcome || now() > client->waiting_since + ANSWER_TIME ? client->check(client)
                                                                             : TUTTI_OK;
}

static bool is_ready(const struct client *client, short events)
{
    return poll(&(struct pollfd){client->socket, events, 0}, 1, CHECK_INTERVAL_MS) > 0;
}

/* Reads on. It prints warnings and keeps a failure, and is never FRAME_WHOLE for those. */
static enum frame_state receive(struct client *client, struct frame *frame)
{
    enum frame_state state = is_ready(client, POLLIN)
                                 ? frame_receive(frame, client->socket,
                                                 client->is_welcome ? LARGEST_ANSWER : SECRET_BYTES)
                                 : FRAME_PARTIAL;

    if (state != FRAME_WHOLE || !client->is_welcome || frame->header.kind < FRAME_WARNING)
        return state;
    if (frame->header.kind == FRAME_FAILURE)
        keep_failure(client, fail((tutti_status)frame->header.value, "%s", frame->payload));
    else if (frame->header.bytes > 0)
        warn("%s", frame->payload);
    client->warned_at = 0;
    frame_clear(frame);
    return FRAME_PARTIAL;
}

/* Sends a failure, and waits for the listener's own. With `frame`, an answer that was already on
 * its way comes first, so that this client finishes each round that the others finish. */
static enum frame_state send_failure(struct client *client, tutti_status status,
                                     struct frame *frame, bool takes_answer)
{
    char text[ERROR_BYTES];
    enum frame_state state = FRAME_PARTIAL;

    snprintf(text, sizeof text, "%s", error_text());
    if (client->is_welcome)
        frame_send(client->socket, FRAME_FAILURE, (int)status, text, strlen(text));
    for (double end = now() + ANSWER_TIME; client->is_welcome && state == FRAME_PARTIAL &&
                                           client->status == TUTTI_OK && now() < end;) {
        if ((state = receive(client, frame)) != FRAME_WHOLE)
            continue;
        if (takes_answer)
            return state;
        frame_clear(frame);
        state = FRAME_PARTIAL;
    }
    if (client->status == TUTTI_OK)
        keep_failure(client,
                     fail(status, "%s" SILENT_LISTENER, text, unique_id_address(&client->id).text));
    return FRAME_PARTIAL;
}

tutti_status client_fail(struct client *client, tutti_status status)
{
    struct frame frame = {0};

    if (client->status == TUTTI_OK)
        send_failure(client, status, &frame, false);
    frame_clear(&frame);
    return kept_failure(client);
}

/* Returns true if the next frame is of that kind. Otherwise the client has failed, or else the
 * connection is closed or leads to something other than the listener. */
static bool await_frame(struct client *client, enum frame_kind kind, struct frame *frame)
{
    enum frame_state state = FRAME_PARTIAL;

    while (client->status == TUTTI_OK && state == FRAME_PARTIAL) {
        tutti_status status = check(client);

        warn_if_due(client);
        state =
            status == TUTTI_OK ? receive(client, frame) : send_failure(client, status, frame, true);
    }
    return state == FRAME_WHOLE && frame->header.kind == kind;
}

static tutti_status fail_for_listener(struct client *client, tutti_status status, const char *cause)
{
    if (client->status != TUTTI_OK)
        return kept_failure(client);
    return keep_failure(
        client, fail(status, "cannot make the communicator: the unique ID's listener at %s %s",
                     unique_id_address(&client->id).text, cause));
}

/* Returns 0 or an errno. */
static int open_connection(struct client *client)
{
    const union socket_address *address = &client->id.address;
    socklen_t length = sizeof(int);
    int error = 0;

    client->socket = socket_open(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (client->socket < 0 ||
        (connect(client->socket, &address->any, sizeof *address) != 0 && errno != EINPROGRESS))
        return errno;
    while (!is_ready(client, POLLOUT)) {
        tutti_status status = check(client);

        if (status != TUTTI_OK) {
            client_fail(client, status);
            return ECANCELED;
        }
        warn_if_due(client);
    }
    getsockopt(client->socket, SOL_SOCKET, SO_ERROR, &error, &length);
    return error;
}

static bool say_hello(struct client *client)
{
    struct hello hello = {.process = *process_id()};
    struct frame frame = {0};

    memcpy(hello.secret, client->id.client_secret, SECRET_BYTES);
    gethostname(hello.host, sizeof hello.host - 1);
    client->is_welcome = frame_send(client->socket, FRAME_HELLO, getpid(), &hello, sizeof hello) &&
                         await_frame(client, FRAME_WELCOME, &frame) &&
                         frame.header.bytes == SECRET_BYTES &&
                         secrets_equal(frame.payload, client->id.listener_secret);
    frame_clear(&frame);
    return client->is_welcome;
}

tutti_status client_connect(struct client *client)
{
    char cause[256];
    int error = 0;

    client->waiting_since = now();
    for (int attempt = 0; attempt < CONNECT_ATTEMPTS && client->status == TUTTI_OK; attempt++) {
        if ((error = open_connection(client)) == 0 && say_hello(client))
            return TUTTI_OK;
        socket_close(client->socket);
        client->socket = -1;
        if (error != 0 && error != ECONNRESET)
            break;
        sleep_for(1e-3 * (1 << attempt));
    }
    if (error == 0)
        return fail_for_listener(client, TUTTI_ERR_INVALID,
                                 "refuses this rank: the ID is damaged, or has been used");
    snprintf(cause, sizeof cause, "cannot be reached: %s; %s", strerror(error),
             error == ECONNREFUSED
                 ? "the ID has been used, its communicator has failed, or its process has exited"
                 : "NCCL_SOCKET_IFNAME chooses the interface where the ID is made");
    return fail_for_listener(client, TUTTI_ERR_SYSTEM, cause);
}

void client_announce(struct client *client, int rank)
{
    frame_send(client->socket, FRAME_RANK, rank, &client->size, sizeof client->size);
}

/* On success, the frame holds an answer of exactly `bytes`. */
static tutti_status await_answer(struct client *client, enum frame_kind kind, size_t bytes,
                                 struct frame *frame)
{
    if (await_frame(client, kind, frame) && frame->header.bytes == bytes)
        return TUTTI_OK;
    frame_clear(frame);
    return fail_for_listener(client, TUTTI_ERR_PEER_LOST,
                             "has closed the connection: the ID has been used, or its process has "
                             "exited");
}

static tutti_status run_round(struct client *client, const void *part, size_t bytes, void *parts,
                              size_t total)
{
    struct frame frame = {0};

    client->waiting_since = now();
    frame_send(client->socket, FRAME_PART, 0, part, bytes);
    tutti_status status = await_answer(client, FRAME_PARTS, total, &frame);
    if (status == TUTTI_OK)
        memcpy(parts, frame.payload, total);
    frame_clear(&frame);
    return status;
}

tutti_status client_gather(struct client *client, const void *mine, void *all, size_t bytes)
{
    return run_round(client, mine, (size_t)(1 + client->bootstrap.extra_ranks) * bytes, all,
                     (size_t)client->size * bytes);
}

static tutti_status allgather(void *context, const void *mine, void *all, size_t bytes)
{
    struct client *client = context;
    tutti_status status = run_round(client, mine, bytes, all, client->process_count * bytes);

    /* Backwards, so that no process's part is overwritten before it has been copied. */
    for (int process = client->process_count - 1; process >= 0 && status == TUTTI_OK; process--)
        for (int rank = client->first_ranks[process]; rank < client->first_ranks[process + 1];
             rank++)
            memmove((char *)all + rank * bytes, (char *)all + process * bytes, bytes);
    return status;
}

static tutti_status broadcast(void *context, void *data, size_t bytes)
{
    struct client *client = context;

    return run_round(client, data, client->bootstrap.rank == 0 ? bytes : 0, data, bytes);
}

/* A counting sort of the ranks by process. */
static void number_world(struct client *client, const int *processes)
{
    int *first = client->first_ranks;

    for (int rank = 0; rank < client->size; rank++)
        client->process_count += first[processes[rank]]++ == 0;
    for (int process = 1; process <= client->process_count; process++)
        first[process] += first[process - 1];
    for (int rank = client->size - 1; rank >= 0; rank--)
        client->ranks[--first[processes[rank]]] = rank;
}

tutti_status client_await_roster(struct client *client)
{
    size_t size = (size_t)client->size;
    struct frame frame = {0};
    tutti_status status = await_answer(client, FRAME_ROSTER, size * sizeof(int), &frame);

    if (status != TUTTI_OK)
        return status;
    client->ranks = calloc(2 * size + 1, sizeof(int));
    if (client->ranks) {
        const int *first = (client->first_ranks = client->ranks + size) + frame.header.value;

        number_world(client, (const int *)frame.payload);
        client->bootstrap = (struct bootstrap){.rank = first[0],
                                               .size = client->size,
                                               .extra_ranks = first[1] - first[0] - 1,
                                               .job_rank = client->ranks[first[0]],
                                               .job_ranks = client->ranks,
                                               .context = client,
                                               .allgather = allgather,
                                               .broadcast = broadcast};
    }
    frame_clear(&frame);
    return client->ranks ? TUTTI_OK
                         : client_fail(client, fail(TUTTI_ERR_NO_MEMORY,
                                                    "no memory to list %zu ranks", size));
}

void client_close(struct client *client)
{
    socket_close(client->socket);
    free(client->ranks);
}
