/* A library that registers a fork handler as it is loaded. In the child, the handler writes to the
 * byte that the program names. */
#include <pthread.h>
#include <stdlib.h>

char *written_in_child;

static void write_in_child(void)
{
    if (written_in_child)
        *written_in_child = 1;
}

__attribute__((constructor)) static void start(void)
{
    if (pthread_atfork(NULL, NULL, write_in_child) != 0)
        abort();
}
