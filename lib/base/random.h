/* Random bits for IDs, and a hash step. */
#ifndef TUTTI_BASE_RANDOM_H
#define TUTTI_BASE_RANDOM_H

#include <stddef.h>
#include <stdint.h>

/* It is one-to-one in either argument, so inputs that differ in one word never collide. */
static inline uint64_t hash_step(uint64_t state, uint64_t word)
{
    state = (state ^ word) * 0x9e3779b97f4a7c15U;
    return state ^ (state >> 29);
}

/* Hashes at most the first `bytes` of a string. */
static inline uint64_t hash_text(const char *text, size_t bytes)
{
    uint64_t hash = 1;

    for (size_t index = 0; index < bytes && text[index]; index++)
        hash = hash_step(hash, (unsigned char)text[index]);
    return hash;
}

/* Never returns zero, and never fails. */
uint64_t random_word(void);

/* Returns a random ID that distinguishes this process from every other. */
const uint64_t *process_id(void);

#endif
