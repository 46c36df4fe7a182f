/* A library that registers a fork handler as it is loaded. The handler writes to a large block in
 * the child, which the parent must not see. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum { BYTES = 1 << 20 };

static volatile char *block;

static void write_in_child(void)
{
    block[0] = 1;
}

__attribute__((constructor)) static void start(void)
{
    block = calloc(1, BYTES);
    if (!block || pthread_atfork(NULL, NULL, write_in_child) != 0)
        abort();
}

__attribute__((destructor)) static void check_parent(void)
{
    if (block[0] != 0)
        _exit(EXIT_FAILURE);
}
