/* The messages between an ID's listener and its clients, and their parser. A client is a process,
 * with one rank or several. All hosts of a job have one byte order. */
#ifndef TUTTI_BOOTSTRAP_FRAME_H
#define TUTTI_BOOTSTRAP_FRAME_H

#include "comm/world.h"

enum { SECRET_BYTES = 16, MOST_RANKS = 1 << 20 };

/* A client says hello, announces its ranks, and gets the roster once all have come. In each round
 * after that, every client sends a part and gets all parts. It leaves by closing its connection. */
enum frame_kind {
    /* From a client. */
    FRAME_HELLO = 0x74757401, /* struct hello; the value is its pid */
    FRAME_RANK,               /* the number of ranks, as an int; the value is the rank */
    FRAME_PART,
    /* From the listener. */
    FRAME_WELCOME, /* the listener's secret */
    FRAME_ROSTER,  /* each rank's client, as an int; the value is the receiver's own number */
    FRAME_PARTS,   /* in the order of the clients, which is that of their lowest ranks */
    /* A client sends a text, to which the listener adds the missing ranks. A warning goes back to
     * its sender if that is to print it. A failure goes to all, and its value is a status. */
    FRAME_WARNING,
    FRAME_FAILURE
};

struct frame_header {
    uint32_t kind;
    int32_t value;
    uint64_t bytes;
};

struct hello {
    unsigned char secret[SECRET_BYTES];
    uint64_t process; /* its process_id(), since pids repeat across hosts and containers */
    char host[HOST_NAME_BYTES];
};

/* It is zeroed at first. */
struct frame {
    struct frame_header header;
    size_t received; /* of the header and the payload */
    char *payload;   /* a zero follows it, so that it can be read as text */
};

enum frame_state { FRAME_PARTIAL, FRAME_WHOLE, FRAME_CLOSED, FRAME_BAD };

/* Reads what has arrived of one frame, and never blocks. A frame is bad if its kind is unknown, if
 * its payload is longer than `limit`, or if there is no memory for it. */
enum frame_state frame_receive(struct frame *frame, int socket, size_t limit);

/* Makes it ready for the next one. */
void frame_clear(struct frame *frame);

/* Returns false if the connection is broken, or its other end has long stopped reading. */
bool frame_send(int socket, enum frame_kind kind, int value, const void *payload, size_t bytes);

/* Takes the same time wherever they differ. */
bool secrets_equal(const void *first, const void *second);

/* Closes a socket even if a child that is just starting still has a copy of it. It accepts -1. */
void socket_close(int socket);

#endif
