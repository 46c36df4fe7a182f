#include "bootstrap/frame.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { SEND_TIMEOUT_MS = 30000 };

static enum frame_state receive_up_to(struct frame *frame, int socket, char *end, size_t total)
{
    while (frame->received < total) {
        size_t left = total - frame->received;
        ssize_t got = recv(socket, end - left, left, MSG_DONTWAIT);

        if (got <= 0)
            return got < 0 && (errno == EAGAIN || errno == EINTR) ? FRAME_PARTIAL : FRAME_CLOSED;
        frame->received += (size_t)got;
    }
    return FRAME_WHOLE;
}

enum frame_state frame_receive(struct frame *frame, int socket, size_t limit)
{
    struct frame_header *header = &frame->header;
    enum frame_state state = receive_up_to(frame, socket, (char *)(header + 1), sizeof *header);

    if (state != FRAME_WHOLE)
        return state;
    if (header->kind < FRAME_HELLO || header->kind > FRAME_FAILURE || header->bytes > limit ||
        (!frame->payload && !(frame->payload = calloc(header->bytes + 1, 1))))
        return FRAME_BAD;
    return receive_up_to(frame, socket, frame->payload + header->bytes,
                         sizeof *header + header->bytes);
}

void frame_clear(struct frame *frame)
{
    free(frame->payload);
    *frame = (struct frame){0};
}

static bool send_all(int socket, const char *data, size_t bytes, int flags)
{
    while (bytes > 0) {
        ssize_t sent = send(socket, data, bytes, flags | MSG_DONTWAIT | MSG_NOSIGNAL);

        if (sent >= 0) {
            data += sent;
            bytes -= (size_t)sent;
        } else if (errno != EAGAIN ||
                   poll(&(struct pollfd){socket, POLLOUT, 0}, 1, SEND_TIMEOUT_MS) == 0) {
            return false;
        }
    }
    return true;
}

bool frame_send(int socket, enum frame_kind kind, int value, const void *payload, size_t bytes)
{
    struct frame_header header = {kind, value, bytes};

    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return send_all(socket, (const char *)&header, sizeof header, bytes > 0 ? MSG_MORE : 0) &&
           send_all(socket, payload, bytes, 0);
}

bool secrets_equal(const void *first, const void *second)
{
    unsigned char difference = 0;

    for (size_t index = 0; index < SECRET_BYTES; index++)
        difference |=
            ((const unsigned char *)first)[index] ^ ((const unsigned char *)second)[index];
    return difference == 0;
}

void socket_close(int socket)
{
    if (socket < 0)
        return;
    shutdown(socket, SHUT_RDWR);
    close(socket);
}
