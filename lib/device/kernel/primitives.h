/* The threads, loads, stores and atomics of the kernel, on a GPU and on the host.
 *
 * The files of this folder compile as CUDA C++ for the GPU, and as C11 for tests, where host
 * threads run the blocks. Every access that orders others between ranks or with the host has system
 * scope. Those between the blocks of one rank have the scope of its GPU. */
#ifndef TUTTI_DEVICE_KERNEL_PRIMITIVES_H
#define TUTTI_DEVICE_KERNEL_PRIMITIVES_H

#include "device/command.h"

#include <string.h>

/* A GPU fetches a kernel's instructions anew for each launch, and a small call spends most of its
 * time on that. So the kernel is compiled once more for plain launches, where this is true and the
 * code for all others falls away. See launch_is_plain(). */
#ifndef IS_PLAIN
#define IS_PLAIN false
#endif

struct data_unit {
    alignas(UNIT_BYTES) uint32_t words[4];
};

#ifdef __CUDACC__

enum { BLOCK_THREADS = KERNEL_THREADS };
#define KERNEL_INLINE static __device__ __forceinline__
#define KERNEL_OUTLINE static __device__ __noinline__
#if IS_PLAIN
#define KERNEL_LOOP KERNEL_INLINE /* It is short there, and has few callers. */
#else
#define KERNEL_LOOP KERNEL_OUTLINE
#endif
#define UNROLLED _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
#define THIS_THREAD threadIdx.x

KERNEL_INLINE void block_sync(void)
{
    __syncthreads();
}

/* As block_sync(), and tells every thread whether any gave true. */
KERNEL_INLINE bool block_any(bool value)
{
    return __syncthreads_or(value);
}

#define DEFINE_LOAD(name, Flag, Value, instruction, letter)                                        \
    KERNEL_INLINE Value name(const Flag *flag)                                                     \
    {                                                                                              \
        Value value;                                                                               \
        asm volatile(instruction " %0, [%1];" : "=" letter(value) : "l"(flag) : "memory");         \
        return value;                                                                              \
    }
#define DEFINE_STORE(name, Flag, Value, instruction, letter)                                       \
    KERNEL_INLINE void name(Flag *flag, Value value)                                               \
    {                                                                                              \
        asm volatile(instruction " [%0], %1;" : : "l"(flag), letter(value) : "memory");            \
    }
DEFINE_LOAD(flag_load, device_flag, uint32_t, "ld.relaxed.sys.global.u32", "r")
DEFINE_LOAD(flag_acquire, device_flag, uint32_t, "ld.acquire.sys.global.u32", "r")
DEFINE_LOAD(wide_load, device_wide_flag, uint64_t, "ld.relaxed.sys.global.u64", "l")
DEFINE_LOAD(wide_acquire, device_wide_flag, uint64_t, "ld.acquire.sys.global.u64", "l")
DEFINE_STORE(flag_store, device_flag, uint32_t, "st.relaxed.sys.global.u32", "r")
DEFINE_STORE(flag_release, device_flag, uint32_t, "st.release.sys.global.u32", "r")
DEFINE_STORE(wide_store, device_wide_flag, uint64_t, "st.relaxed.sys.global.u64", "l")
DEFINE_STORE(wide_release, device_wide_flag, uint64_t, "st.release.sys.global.u64", "l")
/* A release of the block's loads alone, for after a barrier. Their values have been used by then,
 * so it needs no fence, which would also wait for the stores to the output. */
#define wide_release_loads wide_store
DEFINE_STORE(flag_unlock, device_flag, uint32_t, "st.release.gpu.global.u32", "r")

/* Orders this block's earlier stores before this thread's later loads and stores. */
KERNEL_INLINE void fence_system(void)
{
    asm volatile("fence.sc.sys;" ::: "memory");
}

KERNEL_INLINE bool flag_try_lock(device_flag *flag)
{
    uint32_t was;

    asm volatile("atom.acquire.gpu.global.exch.b32 %0, [%1], 1;"
                 : "=r"(was)
                 : "l"(flag)
                 : "memory");
    return was == 0;
}

KERNEL_INLINE uint64_t counter_add(device_wide_flag *counter, uint64_t amount, bool orders)
{
    uint64_t was;

    if (orders)
        asm volatile("atom.acq_rel.gpu.global.add.u64 %0, [%1], %2;"
                     : "=l"(was)
                     : "l"(counter), "l"(amount)
                     : "memory");
    else
        asm volatile("atom.relaxed.gpu.global.add.u64 %0, [%1], %2;"
                     : "=l"(was)
                     : "l"(counter), "l"(amount)
                     : "memory");
    return was;
}

/* Two adjacent words. Each is atomic by itself, which is all that a packet relies on. */
KERNEL_INLINE void pair_store(device_wide_flag *pair, uint64_t first, uint64_t second)
{
    asm volatile("st.relaxed.sys.global.v2.u64 [%0], {%1, %2};"
                 :
                 : "l"(pair), "l"(first), "l"(second));
}

KERNEL_INLINE void pair_load(const device_wide_flag *pair, uint64_t *words)
{
    asm volatile("ld.relaxed.sys.global.v2.u64 {%0, %1}, [%2];"
                 : "=l"(words[0]), "=l"(words[1])
                 : "l"(pair));
}

#define count_bits __popcll

KERNEL_INLINE void spin_pause(uint32_t spins)
{
    if (spins > 4096)
        __nanosleep(1000);
}

/* Reads of host memory queue up behind each other. So each warp makes one only every few
 * milliseconds of a wait, and not when the others do. */
KERNEL_INLINE bool is_time_to_read_host(uint32_t spins)
{
    return spins % 4096 == 2048 + (blockIdx.x * BLOCK_THREADS + threadIdx.x) / 32 * 4 % 2048;
}

KERNEL_INLINE void delay_at_random(void)
{
    uint32_t random = ((uint32_t)clock() + blockIdx.x) * 0x9e3779b1U;

    /* One delay in 64 is long enough for the host to get ahead. */
    __nanosleep(random >> 26 == 0 ? 1000000 : random >> 18);
}

/* From Hopper on, a plain launch starts while the kernel before it is still ending. */
KERNEL_INLINE void await_earlier_kernel(void)
{
#if IS_PLAIN && __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

KERNEL_INLINE void let_next_kernel_start(void)
{
#if IS_PLAIN && __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

#define REACH(pointer, bytes) (pointer)

/* A program's data is used once, so it should not push the staging buffers out of the cache. */
KERNEL_INLINE struct data_unit stream_load(const char *from)
{
    uint4 vector = __ldcs((const uint4 *)from);

    return {{vector.x, vector.y, vector.z, vector.w}};
}

KERNEL_INLINE void stream_store(char *to, struct data_unit unit)
{
    __stcs((uint4 *)to, make_uint4(unit.words[0], unit.words[1], unit.words[2], unit.words[3]));
}

#else

#include <stdatomic.h>

/* A block is one thread, unless the includer defines HOST_BLOCK_THREADS and supplies the rest. */
#ifdef HOST_BLOCK_THREADS
enum { BLOCK_THREADS = HOST_BLOCK_THREADS };
extern _Thread_local uint32_t host_kernel_thread;
bool host_kernel_barrier(bool value, int line);
#define THIS_THREAD host_kernel_thread
#define block_any(value) host_kernel_barrier(value, __LINE__)
#else
enum { BLOCK_THREADS = 1 };
#define THIS_THREAD 0U
#define block_any(value) (value)
#endif

#define KERNEL_INLINE static inline
#define KERNEL_OUTLINE static
#define KERNEL_LOOP static
#define UNROLLED
#define ROLLED

/* Whoever runs the kernel on the host supplies these. The first returns where host code finds the
 * bytes that a kernel would find at `pointer`. */
void *host_kernel_reach(const void *pointer, size_t bytes);
void spin_pause(uint32_t spins);
void delay_at_random(void);

#define REACH(pointer, bytes) ((__typeof__(pointer))host_kernel_reach(pointer, bytes))
#define AT(flag) REACH(flag, sizeof *(flag))

enum { SPINS_BETWEEN_CHECKS = 64 };
#define is_time_to_read_host(spins) ((spins) % SPINS_BETWEEN_CHECKS == 0)

#define await_earlier_kernel() (void)0
#define let_next_kernel_start() (void)0
#define count_bits __builtin_popcountll
#define block_sync() ((void)block_any(false))
#define flag_load(flag) atomic_load_explicit(AT(flag), memory_order_relaxed)
#define flag_acquire(flag) atomic_load_explicit(AT(flag), memory_order_acquire)
#define flag_store(flag, value) atomic_store_explicit(AT(flag), value, memory_order_relaxed)
#define flag_release(flag, value) atomic_store_explicit(AT(flag), value, memory_order_release)
#define wide_load flag_load
#define wide_acquire flag_acquire
#define wide_store flag_store
#define wide_release flag_release
#define wide_release_loads flag_release
#define flag_unlock flag_release
#define fence_system() atomic_thread_fence(memory_order_seq_cst)
#define flag_try_lock(flag) (atomic_exchange_explicit(AT(flag), 1, memory_order_acquire) == 0)
#define counter_add(counter, amount, orders)                                                       \
    atomic_fetch_add_explicit(AT(counter), amount,                                                 \
                              (orders) ? memory_order_acq_rel : memory_order_relaxed)
#define pair_store(pair, first, second) (wide_store(pair, first), wide_store((pair) + 1, second))
#define pair_load(pair, words) ((words)[0] = wide_load(pair), (words)[1] = wide_load((pair) + 1))
#define stream_load(from) (*(const struct data_unit *)REACH(from, UNIT_BYTES))
#define stream_store(to, unit) (*(struct data_unit *)REACH(to, UNIT_BYTES) = (unit))

#endif

/* The threads of a block share the values of `index` from 0 up to `count`. */
#define FOR_THREADS(index, count)                                                                  \
    ROLLED for (uint32_t index = THIS_THREAD; (index) < (count); (index) += BLOCK_THREADS)

/* Thread 0, and one in another warp, whose slow reads of host memory then delay no other. */
#define IS_FIRST_THREAD (THIS_THREAD == 0)
#define IS_LAST_THREAD (THIS_THREAD == BLOCK_THREADS - 1)

/* A plain access to the object at `pointer`. */
#define OBJECT(pointer) (*REACH(pointer, sizeof *(pointer)))

KERNEL_INLINE size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

#endif
