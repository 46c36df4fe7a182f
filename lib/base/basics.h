/* Arithmetic, time and compiler hints that every layer uses. */
#ifndef TUTTI_BASE_BASICS_H
#define TUTTI_BASE_BASICS_H

#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#ifdef __SANITIZE_ADDRESS__
#define ALWAYS_INLINE static inline /* or else one file takes minutes to compile */
#else
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#endif
#define LENGTH_OF(array) (sizeof(array) / sizeof *(array))

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

/* Processors fetch cache lines in pairs, so different writers stay a pair apart. */
enum { CACHE_LINE = 64, LINE_PAIR = 128 };

static inline size_t min_size(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t max_size(size_t a, size_t b)
{
    return a > b ? a : b;
}

/* Returns the largest power of two that does not exceed `value`, or 0 for 0. */
static inline int highest_bit(int value)
{
    return value > 0 ? 1 << (31 - __builtin_clz((unsigned)value)) : 0;
}

static inline size_t divide_up(size_t value, size_t unit)
{
    return value / unit + (value % unit != 0);
}

static inline size_t round_up(size_t value, size_t unit)
{
    return divide_up(value, unit) * unit;
}

/* Returns the length of the piece at `offset` when `total` is cut into pieces of `width`. */
static inline size_t piece_length(size_t total, size_t offset, size_t width)
{
    return offset < total ? min_size(total - offset, width) : 0;
}

/* Returns the seconds on a clock that all processes of a host share. */
static inline double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static inline void fetch_for_writing(const void *start, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += CACHE_LINE)
#ifdef __x86_64__
        __asm__("prefetchw %0" : : "m"(((const char *)start)[at]));
#else
        __builtin_prefetch((const char *)start + at, 1);
#endif
}

static inline void cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb" ::: "memory");
#endif
}

#endif
