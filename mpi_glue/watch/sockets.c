#include "watch/sockets.h"

#include "base/socket_address.h"
#include "watch/proc.h"

#include <errno.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

/* The program needs its descriptors, so few are open at once. */
enum { MOST_OUTGOING = 64, MOST_INCOMING = 32 };
enum { LOCAL, NETWORK, DOORBELL, LISTENED };

#define INCOMING_SECONDS 5.0

/* One side sends and then receives, and the other receives and then sends. */
struct monitor_connection {
    bool is_open, is_sending, is_local;
    int socket;
    struct query *query; /* NULL if it came in */
    double deadline;
    struct message_header header;
    size_t done; /* of the header and the payload */
    char *payload;
};

static struct {
    int files[LISTENED];
    atomic_bool interrupted;
    struct monitor_connection incoming[MOST_INCOMING];
} sockets = {.files = {-1, -1, -1}};

static _Thread_local const struct server *server;

union address {
    struct sockaddr any;
    struct sockaddr_un local;
    union socket_address tcp;
};

static void name_of(const struct job_rank *rank, char *name, size_t capacity)
{
    snprintf(name, capacity, SOCKET_PREFIX "%08" PRIx32 "-%016" PRIx64, job.id, rank->random);
}

void sockets_name(int rank, char *name, size_t capacity)
{
    name_of(&job.ranks[rank], name, capacity);
}

static socklen_t address_of(const struct job_rank *rank, bool is_local, union address *address)
{
    char name[64];

    name_of(rank, name, sizeof name);
    if (is_local)
        return local_address(name, &address->local);
    address->tcp = socket_address_of(rank->address, rank->port);
    return address->any.sa_family == AF_INET ? sizeof address->tcp.ipv4 : sizeof address->tcp.ipv6;
}

static int open_socket(const union address *address)
{
    return socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static bool listen_at(int which, struct job_rank *own)
{
    union address address;
    socklen_t bytes = address_of(own, which == LOCAL, &address);
    int file = sockets.files[which] = open_socket(&address);

    if (file < 0 || bind(file, &address.any, bytes) != 0 || listen(file, SOMAXCONN) != 0 ||
        getsockname(file, &address.any, &bytes) != 0)
        return false;
    if (which == NETWORK)
        own->port = address.tcp.ipv4.sin_port; /* IPv6 has it in the same place */
    return true;
}

bool sockets_listen_locally(struct job_rank *own)
{
    sockets.files[DOORBELL] = eventfd(0, EFD_CLOEXEC);
    return sockets.files[DOORBELL] >= 0 && listen_at(LOCAL, own);
}

/* The kernel holds a connection back until its first bytes have come. */
bool sockets_listen_on_network(struct job_rank *own)
{
    const int seconds = (int)INCOMING_SECONDS;

    return listen_at(NETWORK, own) && setsockopt(sockets.files[NETWORK], IPPROTO_TCP,
                                                 TCP_DEFER_ACCEPT, &seconds, sizeof seconds) == 0;
}

static void close_connection(struct monitor_connection *connection)
{
    if (connection->socket >= 0)
        close(connection->socket);
    if (!connection->query || !connection->is_sending)
        free(connection->payload);
    *connection = (struct monitor_connection){0};
}

static void begin_sending(struct monitor_connection *connection, const void *data, size_t bytes)
{
    connection->is_sending = true;
    connection->done = 0;
    connection->payload = (char *)data;
    connection->header.bytes = (uint32_t)bytes;
}

static void give_up(struct monitor_connection *connection, int error)
{
    struct query *query = connection->query;
    bool was_taken = connection->is_local || !connection->is_sending || connection->done > 0;

    if (query)
        query->presence = error == ECONNREFUSED ? EXITED : was_taken ? SILENT : UNREACHABLE;
    if (query && query->presence == SILENT && connection->is_local &&
        proc_is_stopped(job.ranks[query->rank].pid))
        query->presence = STOPPED_HERE;
    close_connection(connection);
}

static void open_connection(struct monitor_connection *connection, struct query *query,
                            double seconds)
{
    union address address;
    bool is_local = job_shares_host(query->rank);
    socklen_t bytes = address_of(&job.ranks[query->rank], is_local, &address);
    int pid;

    *connection =
        (struct monitor_connection){.is_open = true,
                                    .is_local = is_local,
                                    .socket = open_socket(&address),
                                    .query = query,
                                    .deadline = now() + seconds,
                                    .header = {{job.secret[0], job.secret[1]}, query->question, 0}};
    begin_sending(connection, query->data, query->bytes);
    if (connection->socket < 0)
        close_connection(connection);
    else if (connect(connection->socket, &address.any, bytes) != 0 && errno != EINPROGRESS)
        give_up(connection, errno);
    else if (is_local && !is_own_user(connection->socket, &pid))
        give_up(connection, ECONNREFUSED);
}

bool sockets_can_connect(int rank, double seconds)
{
    struct monitor_connection connection;
    struct query query = {.rank = rank};

    open_connection(&connection, &query, seconds);
    if (!connection.is_open)
        return false;

    struct pollfd file = {.fd = connection.socket, .events = POLLOUT};
    while (poll(&file, 1, 100) <= 0 && now() < connection.deadline)
        ;
    close_connection(&connection);
    return file.revents == POLLOUT;
}

/* The comparison takes the same time wherever the secrets differ. */
static bool accept_header(struct monitor_connection *connection)
{
    const struct message_header *header = &connection->header;
    bool has_secret =
        ((header->secret[0] ^ job.secret[0]) | (header->secret[1] ^ job.secret[1])) == 0;
    bool is_status = connection->is_local && header->question == ASK_STATUS;

    return (has_secret || is_status) && header->bytes <= LARGEST_PAYLOAD &&
           (connection->payload = calloc((size_t)header->bytes + 1, 1));
}

/* Returns 0 once the whole message has moved, EAGAIN if it must wait, or another error. */
static int transfer(struct monitor_connection *connection)
{
    const size_t header_bytes = sizeof connection->header;

    while (connection->done < header_bytes + connection->header.bytes) {
        bool in_header = connection->done < header_bytes;
        char *next = in_header ? (char *)&connection->header + connection->done
                               : connection->payload + (connection->done - header_bytes);
        size_t left = header_bytes + (in_header ? 0 : connection->header.bytes) - connection->done;
        int more = in_header && connection->header.bytes > 0 ? MSG_MORE : 0;
        ssize_t moved = connection->is_sending
                            ? send(connection->socket, next, left, MSG_NOSIGNAL | more)
                            : recv(connection->socket, next, left, 0);

        if (moved <= 0)
            return moved == 0 ? ECONNRESET : errno == EINTR ? EAGAIN : errno;
        connection->done += (size_t)moved;
        if (!connection->is_sending && connection->done == header_bytes &&
            !accept_header(connection))
            return EPROTO;
    }
    return 0;
}

static void finish_message(struct monitor_connection *connection)
{
    struct query *query = connection->query;

    if (query && connection->is_sending) {
        connection->is_sending = false;
        connection->done = 0;
        connection->payload = NULL;
    } else if (query) {
        query->presence = ANSWERED;
        query->answer = (struct payload){connection->payload, connection->header.bytes};
        connection->payload = NULL;
        close_connection(connection);
    } else if (connection->is_sending || !server) {
        close_connection(connection);
    } else {
        struct payload answer = server->answer(connection->header.question, connection->payload,
                                               connection->header.bytes);

        free(connection->payload);
        begin_sending(connection, answer.data, answer.data ? answer.bytes : 0);
    }
}

static void advance(struct monitor_connection *connection, bool is_ready, double time)
{
    int error = EAGAIN;

    while (is_ready && connection->is_open && (error = transfer(connection)) == 0)
        finish_message(connection);
    if (connection->is_open && (error != EAGAIN || time > connection->deadline))
        give_up(connection, error);
}

static struct monitor_connection *free_place(struct monitor_connection *connections, int count)
{
    for (int i = 0; i < count; i++)
        if (!connections[i].is_open)
            return &connections[i];
    return NULL;
}

/* A monitor sends its header in one piece. So a connection from the network that does not show the
 * secret at once is a stranger's, and gets no place. */
static void admit(struct monitor_connection *connection)
{
    int pid;

    if (connection->is_local && !is_own_user(connection->socket, &pid)) {
        close_connection(connection);
        return;
    }
    advance(connection, true, now());
    if (connection->is_open && !connection->is_local && !connection->is_sending &&
        !connection->payload)
        close_connection(connection);
}

/* Returns false if the process is out of descriptors. */
static bool accept_connections(int which)
{
    for (struct monitor_connection *place = sockets.incoming;
         place < sockets.incoming + MOST_INCOMING; place++) {
        if (place->is_open)
            continue;

        int file = accept4(sockets.files[which], NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (file < 0)
            return errno == EAGAIN;
        *place = (struct monitor_connection){.is_open = true,
                                             .is_local = which == LOCAL,
                                             .socket = file,
                                             .deadline = now() + INCOMING_SECONDS};
        admit(place);
    }
    return true;
}

static void poll_once(struct monitor_connection *outgoing, int outgoing_count)
{
    struct pollfd files[LISTENED + MOST_INCOMING + MOST_OUTGOING];
    int incoming_count = server ? MOST_INCOMING : 0, count = LISTENED;
    double time = now(), seconds = server ? server->tick_seconds : INCOMING_SECONDS;
    bool has_room = server && free_place(sockets.incoming, MOST_INCOMING);

    for (int which = 0; which < LISTENED; which++)
        files[which] = (struct pollfd){
            has_room || (server && which == DOORBELL) ? sockets.files[which] : -1, POLLIN, 0};
    for (int i = 0; i < incoming_count + outgoing_count; i++) {
        const struct monitor_connection *connection =
            i < incoming_count ? &sockets.incoming[i] : &outgoing[i - incoming_count];

        if (!connection->is_open)
            continue;
        files[count++] =
            (struct pollfd){connection->socket, connection->is_sending ? POLLOUT : POLLIN, 0};
        seconds = shorter(seconds, longer(connection->deadline - time, 0));
    }
    poll(files, (nfds_t)count, (int)(seconds * 1e3) + 1);

    /* The time is read first, so that a slow answer to one rank does not count against another. */
    time = now();
    count = LISTENED;
    for (int i = 0; i < incoming_count + outgoing_count; i++) {
        struct monitor_connection *connection =
            i < incoming_count ? &sockets.incoming[i] : &outgoing[i - incoming_count];

        if (connection->is_open)
            advance(connection, files[count++].revents, time);
    }
    for (int which = LOCAL; which <= NETWORK; which++)
        if (files[which].revents && !accept_connections(which))
            poll(NULL, 0, 100);
    if (server)
        server->tick();
}

void sockets_set_server(const struct server *new_server)
{
    server = new_server;
}

bool sockets_serve(void)
{
    if (!sockets.interrupted) {
        poll_once(NULL, 0);
        return true;
    }
    for (int i = 0; i < MOST_INCOMING; i++)
        if (sockets.incoming[i].is_open)
            close_connection(&sockets.incoming[i]);
    return false;
}

void sockets_ask(struct query *queries, int count, double seconds)
{
    int width = count < MOST_OUTGOING ? count : MOST_OUTGOING, started = 0;
    struct monitor_connection *outgoing = calloc((size_t)width + 1, sizeof *outgoing);

    for (int i = 0; i < count; i++) {
        queries[i].presence = NOT_ASKED;
        queries[i].answer = (struct payload){0};
    }
    while (outgoing && !sockets.interrupted) {
        bool is_waiting = false;

        for (struct monitor_connection *place;
             started < count && (place = free_place(outgoing, width));)
            open_connection(place, &queries[started++], seconds);
        for (int i = 0; i < width; i++)
            is_waiting |= outgoing[i].is_open;
        if (!is_waiting)
            break;
        poll_once(outgoing, width);
    }
    for (int i = 0; outgoing && i < width; i++)
        if (outgoing[i].is_open)
            close_connection(&outgoing[i]);
    free(outgoing);
}

void sockets_interrupt(void)
{
    sockets.interrupted = true;
    eventfd_write(sockets.files[DOORBELL], 1);
}

void sockets_close(void)
{
    for (int which = 0; which < LISTENED; which++) {
        if (sockets.files[which] >= 0)
            close(sockets.files[which]);
        sockets.files[which] = -1;
    }
}
