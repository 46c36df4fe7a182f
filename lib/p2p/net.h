/* The carrier of messages between nodes: UCP active messages, with one worker for the process.
 * Except for net_print() and the questions about UCX and links, these expect the mail lock. */
#ifndef TUTTI_P2P_NET_H
#define TUTTI_P2P_NET_H

#include "base/settings.h"
#include "p2p/link.h"

#include <stdio.h>

/* Whether TCP is all that this process has between nodes. */
bool net_expects_tcp(void);

/* As fabric_megabits(), for this process. `interfaces` is as in the options below. */
size_t net_tcp_megabits(const char *interfaces);

struct net_options {
    bool over_tcp; /* it must be equal on all ranks */
    /* With commas between them. They hold over TCP, unless the list is empty or the user has given
     * UCX another. */
    const char *interfaces;
    bool wants_cuda; /* UCX may initialize CUDA, if the program has not */
};

/* Loads UCX and makes the worker, once. The address stays valid until net_stop(). */
tutti_status net_start(const struct net_options *options, const void **address, size_t *bytes);

/* Fails every link for good, and ends UCX's worker and with it UCX's thread. */
void net_stop(void);

/* From net_start() to net_stop(). It needs no lock. */
bool net_is_up(void);

/* While it is on, UCX's errors are not printed. The second gives the first of them, if any. */
void net_capture_errors(bool on);
const char *net_captured_error(const char *otherwise);

/* Why the link has failed for good, or NULL if it has not. */
const char *net_link_error(const struct link *link);

/* Fails the link, and with it every flight on it. */
void net_close_link(struct link *link);

bool net_takes_device_memory(enum setting_switch wanted);

/* The largest message that is cheaper to copy than to announce, unless a tuning file knows better.
 */
size_t net_eager_bytes(void);

/* The largest piece of an eager message. */
size_t net_piece_bytes(void);

void net_send(struct fragment *fragment);

/* The flight carries nothing, and lands once all lanes of a link that has been used are connected
 * and have sent what they hold. */
void net_flush(struct fragment *fragment);

void net_fetch(void *descriptor, struct fragment *fragment);
void net_release(void *descriptor);
bool net_progress(void);

/* Gives a descriptor that turns readable when there is more to do, or -1 if there is no worker.
 * False if there is more to do already. */
bool net_arm(int *descriptor);

/* A line for tutti-info. */
void net_print(FILE *out);

#endif
