/* The transport between nodes: UCP active messages, with one worker for the process. Except for
 * net_print() and the queries about UCX and links, these expect the p2p lock to be held. */
#ifndef TUTTI_P2P_NET_H
#define TUTTI_P2P_NET_H

#include "base/settings.h"
#include "p2p/link.h"

#include <stdio.h>

/* The transports between nodes that UCX offers under the user's settings. Ranks exchange it. */
struct net_transports {
    bool tcp, rdma;
    bool ud; /* even if it only connects the others */
};

/* Loads UCX and asks it, once. If UCX cannot start as it is, the answer is TCP. `wants_cuda` is as
 * in the options below. */
struct net_transports net_find_transports(bool wants_cuda);

/* Returns fabric_megabits() for this process. `interfaces` is as in the options below. */
size_t net_tcp_megabits(const char *interfaces);

struct net_options {
    bool over_tcp; /* it must be equal on all ranks */
    bool has_ud;
    int ranks, largest_node;
    /* A list with commas between the names. It applies over TCP, unless it is empty or the user has
     * given UCX another. */
    const char *interfaces;
    bool wants_cuda; /* UCX may initialize CUDA, if the program has not */
};

/* Loads UCX and makes the worker, once. The address stays valid until net_stop(). */
tutti_status net_start(const struct net_options *options, const void **address, size_t *bytes);

/* Fails every link for good, and ends UCX's worker and with it UCX's thread. */
void net_stop(void);

/* Returns true from net_start() to net_stop(). It needs no lock. */
bool net_is_up(void);

/* While capture is on, UCX's errors are not printed. The second function returns the first such
 * error, or `otherwise` if there was none. */
void net_capture_errors(bool on);
const char *net_captured_error(const char *otherwise);

/* Returns why the link has failed for good, or NULL if it has not. */
const char *net_link_error(const struct link *link);

/* Fails the link, and with it every fragment on it. */
void net_close_link(struct link *link);

bool net_takes_device_memory(enum setting_switch wanted);

/* Returns the size up to which an eager send is cheaper than a rendezvous. A tuning file may
 * override it. */
size_t net_eager_bytes(void);

/* Returns the size of the largest fragment of an eager message. */
size_t net_fragment_bytes(void);

void net_send(struct fragment *fragment);

/* The fragment has no payload. It completes once all endpoint lanes of a link that has been used
 * are connected and have sent what they hold. */
void net_flush(struct fragment *fragment);

void net_fetch(void *descriptor, struct fragment *fragment);
void net_release(void *descriptor);
bool net_progress(void);

/* Gives a file descriptor that turns readable when there is more to do, or -1 if there is no
 * worker. Returns false if there is more to do already. */
bool net_arm(int *descriptor);

/* Prints the line about UCX for tutti-info. */
void net_print(FILE *out);

#endif
