#include "base/sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <unistd.h>

/* A socket is marked by naming this as its signal for O_ASYNC, which is off. Unlike an entry in a
 * table of descriptors, the mark goes when the socket is closed. */
#define MARK SIGSTKFLT

/* The lock is held across fork(), so that no child gets a socket that is not marked yet. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int highest_socket = -1;

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void release_lock(void)
{
    pthread_mutex_unlock(&lock);
}

static void close_in_child(void)
{
    int saved_errno = errno;

    for (int descriptor = 0; descriptor <= highest_socket; descriptor++)
        if (fcntl(descriptor, F_GETSIG) == MARK)
            close(descriptor);
    errno = saved_errno;
    release_lock();
}

static int mark_and_release_lock(int descriptor)
{
    if (descriptor >= 0)
        fcntl(descriptor, F_SETSIG, MARK);
    if (descriptor > highest_socket)
        highest_socket = descriptor;
    release_lock();
    return descriptor;
}

static int fork_handler_error;

static void watch_forks(void)
{
    fork_handler_error = pthread_atfork(take_lock, release_lock, close_in_child);
}

/* Returns false and sets errno if sockets cannot be kept from children. */
static bool watch_forks_and_lock(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, watch_forks);
    if (fork_handler_error != 0) {
        errno = fork_handler_error;
        return false;
    }
    take_lock();
    return true;
}

int socket_open(int domain, int type, int protocol)
{
    if (!watch_forks_and_lock())
        return -1;
    return mark_and_release_lock(socket(domain, type | SOCK_CLOEXEC, protocol));
}

int socket_accept(int listener, struct sockaddr *address, socklen_t *length)
{
    if (!watch_forks_and_lock())
        return -1;
    return mark_and_release_lock(accept4(listener, address, length, SOCK_CLOEXEC));
}
