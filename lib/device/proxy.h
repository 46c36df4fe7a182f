/* The host's end of a proxy queue. An operation that a stream waits for can make no CUDA call, so
 * it gives its commands to a kernel that was launched with it. One thread uses it at a time. */
#ifndef TUTTI_DEVICE_PROXY_H
#define TUTTI_DEVICE_PROXY_H

#include "device/pools.h"

/* Where processes take turns on a GPU, a kernel that waits for the host holds the others up. There
 * the stream waits for a doorbell before each of two launches. The first runs the commands that
 * have been posted and leaves, and the second stays to the end. */
enum { DOORBELL_FIRST = 1, DOORBELL_LAST = 3 };

struct proxy {
    struct proxy_ring *ring;
    int device;
    unsigned blocks;
    bool shares_flag;      /* see base/planted.h */
    device_flag *doorbell; /* or NULL */
    int members;           /* the operations that use it */
    atomic_int users;      /* those of them that are not over, and whoever launches it */
    uint32_t posted, posted_at_stop;
    _Atomic uint32_t stops; /* how often its kernel has been told to leave */
    double waiting_since;
    struct proxy *next;
};

/* The caller is its first user. Returns NULL and sets the last error on failure. */
struct proxy *proxy_create(int device);
void proxy_destroy(struct proxy *proxy);

/* Call it once all members are added, just before the launch. It drops the first user. */
void proxy_launch(struct proxy *proxy, unsigned blocks, device_flag *doorbell);

bool proxy_has_room(const struct proxy *proxy);

/* Returns the command's number. */
uint32_t proxy_post(struct proxy *proxy, const struct command *command);

/* Whether every block has run the command with that number. */
bool proxy_has_run(struct proxy *proxy, uint32_t number);

/* The last user stops the kernel. A graph may then launch it again, for all members. */
void proxy_leave(struct proxy *proxy);

/* Whether the kernel has left. */
bool proxy_has_stopped(struct proxy *proxy);

#endif
