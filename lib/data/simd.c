/* Chooses the SIMD instruction set, and makes long copies. */
#include "base/basics.h"
#include "base/error.h"
#include "data/copy.h"
#include "data/kernel.h"

#include <stdatomic.h>
#include <string.h>
#include <strings.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

enum width { AVX512, AVX2, PORTABLE, WIDTHS };

static const char *const names[WIDTHS] = {"avx512", "avx2", "portable"};

static const struct vector_unit *const units[WIDTHS] = {
#ifdef __x86_64__
    [AVX512] = &avx512_unit,
    [AVX2] = &avx2_unit,
#endif
    [PORTABLE] = &portable_unit};

/* This is WIDTHS until it is first needed. */
static _Atomic int chosen = WIDTHS;

static int widest_present(void)
{
#ifdef __x86_64__
    unsigned eax, ebx, ecx, edx;

    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__get_cpuid(1, &eax, &ebx, &ecx, &edx) ||
        !(ecx & bit_F16C))
        return PORTABLE;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        return AVX512;
    return AVX2;
#else
    return PORTABLE;
#endif
}

static int width_in_use(void)
{
    int width = atomic_load_explicit(&chosen, memory_order_relaxed);

    if (unlikely(width == WIDTHS)) {
        int widest = widest_present();

        if (atomic_compare_exchange_strong(&chosen, &width, widest))
            return widest;
    }
    return width;
}

const struct vector_unit *vector_unit(void)
{
    return units[width_in_use()];
}

const char *simd_name(void)
{
    return names[width_in_use()];
}

tutti_status simd_limit(const char *name)
{
    int limit = AVX512, widest = widest_present();

    if (name && *name && strcasecmp(name, "auto") != 0)
        while (limit < WIDTHS && strcasecmp(name, names[limit]) != 0)
            limit++;
    if (limit == WIDTHS)
        return fail(TUTTI_ERR_INVALID,
                    "TUTTI_SIMD is \"%s\"; it takes auto, avx512, avx2 or portable", name);
    atomic_store(&chosen, limit > widest ? limit : widest);
    return TUTTI_OK;
}

static inline void copy_by_lines(copy_function *copy_lines, char *to, const char *from,
                                 size_t bytes)
{
    size_t head = min_size(-(uintptr_t)to % CACHE_LINE, bytes);
    size_t end = bytes - (bytes - head) % CACHE_LINE;

    if (head > 0)
        memcpy(to, from, head);
    if (end > head)
        copy_lines(to + head, from + head, end - head);
    if (bytes > end)
        memcpy(to + end, from + end, bytes - end);
}

/* The C library copies with `rep movsb`. On Zen 3 and Zen 4 that takes several times as long if the
 * target lies a few bytes further into its page than the source, as a block from malloc does
 * against a staging buffer. On a Xeon it is slower between cores than a loop that prefetches. On
 * Zen 5 it beats that loop. */
static bool vectors_beat_memcpy(void)
{
#ifdef __x86_64__
    enum { ZEN_3_AND_4 = 0x19 };
    static _Atomic enum { UNKNOWN, NO, YES } answer;
    unsigned eax = 0, ebx, ecx, edx;

    if (unlikely(answer == UNKNOWN)) {
        __get_cpuid(1, &eax, &ebx, &ecx, &edx);
        unsigned family = (eax >> 8 & 0xf) + (eax >> 20 & 0xff);
        bool is_xeon = widest_present() == AVX512 && __builtin_cpu_is("intel");

        answer = is_xeon || family == ZEN_3_AND_4 ? YES : NO;
    }
    return answer == YES;
#else
    return false;
#endif
}

void copy_with_vectors(void *to, const void *from, size_t bytes)
{
    copy_by_lines(vector_unit()->copy_lines, to, from, bytes);
}

void copy_long(void *to, const void *from, size_t bytes)
{
    if (vectors_beat_memcpy())
        copy_with_vectors(to, from, bytes);
    else
        memcpy(to, from, bytes);
}

void bypass_copy(char *to, const char *from, size_t bytes)
{
    copy_by_lines(vector_unit()->stream_lines, to, from, bytes);
}

void bypass_fence(void)
{
#ifdef __x86_64__
    __builtin_ia32_sfence();
#endif
}

void copy_bypassing_cache(void *to, const void *from, size_t bytes)
{
    bypass_copy(to, from, bytes);
    bypass_fence();
}
