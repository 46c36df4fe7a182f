#include "base/random.h"

#include "base/basics.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/random.h>
#include <unistd.h>

uint64_t random_word(void)
{
    static atomic_uint_fast64_t counter;
    uint64_t word = 0;

    if (getrandom(&word, sizeof word, GRND_NONBLOCK) != (ssize_t)sizeof word) {
        word = hash_step((uint64_t)(now() * 1e9), (uint64_t)getpid());
        word = hash_step(hash_step(word, (uintptr_t)&counter), atomic_fetch_add(&counter, 1));
    }
    return word != 0 ? word : 1;
}

static uint64_t this_process;

static void choose_process_id(void)
{
    this_process = random_word();
}

static void choose_here_and_in_children(void)
{
    choose_process_id();
    pthread_atfork(NULL, NULL, choose_process_id);
}

const uint64_t *process_id(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, choose_here_and_in_children);
    return &this_process;
}
