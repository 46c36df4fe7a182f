/* Reads and sets the processor's floating-point mode.
 *
 * A program may flush denormals, round another way or trap on a NaN; -ffast-math and some compilers
 * do the first unasked. Results must not depend on which rank or thread does the work, so kernels
 * run in IEEE's default mode. Reading the mode is cheap, and only a program that changed it pays
 * for setting it. */
#ifndef TUTTI_DATA_FLOAT_MODE_H
#define TUTTI_DATA_FLOAT_MODE_H

#include <stdbool.h>
#include <stdint.h>

#if defined(__x86_64__)

enum { FLOAT_MODE_DEFAULT = 0x1f80, FLOAT_MODE_FLAGS = 0x3f };

static inline uint64_t float_mode_get(void)
{
    return __builtin_ia32_stmxcsr();
}

static inline void float_mode_set(uint64_t mode)
{
    __builtin_ia32_ldmxcsr((unsigned)mode);
}

#else

enum { FLOAT_MODE_DEFAULT = 0, FLOAT_MODE_FLAGS = 0 };

static inline uint64_t float_mode_get(void)
{
    uint64_t mode = FLOAT_MODE_DEFAULT;

#ifdef __aarch64__
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
#endif
    return mode;
}

static inline void float_mode_set(uint64_t mode)
{
#ifdef __aarch64__
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
#endif
    (void)mode;
}

#endif

static inline bool float_mode_is_default(uint64_t mode)
{
    return (mode & ~(uint64_t)FLOAT_MODE_FLAGS) == FLOAT_MODE_DEFAULT;
}

#endif
