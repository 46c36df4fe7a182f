/* Reductions. A thread loads the same bytes of every input, combines them in the host's tree, and
 * stores the result in every output, so an output may be an input.
 *
 * A type has two kernels, which choose the op and the number of operands at run time: all threads
 * branch alike, and memory sets the pace. Arrays take constant indices only, to stay in registers.
 */
#include "data/scalar.h"
#include "kernel.cuh"

enum { GROUP_LEVELS = 3 };
static_assert(2 * (GROUP_OPERANDS << GROUP_LEVELS) == WIDE_POINTERS, "levels must span all groups");

template <int VALUE> struct constant {
    static constexpr int value = VALUE;
};

/* ---- Loads and stores ---- */

/* Raw bytes. They are taken apart only once all loads are under way. */
template <int BYTES> struct word_chunk {
    uint32_t words[(BYTES + 3) / 4];
};

/* What a unit takes in memory, where a pair has no padding. */
template <class Unit, class = void> struct packing {
    static constexpr bool PAIR = false;
    static constexpr int BYTES = sizeof(Unit);
};
template <class Unit> struct packing<Unit, decltype((void)Unit::index)> {
    static constexpr bool PAIR = true;
    static constexpr int BYTES = sizeof(Unit::value) + sizeof(Unit::index);
};

/* `at` counts bytes. Only a unit of four can straddle two words, and then by halves. Those are
 * joined by __byte_perm(), since nvcc 13.0 can turn `low | high << 16` into `low | low << 16`. */
template <class Unit, int BYTES> INLINE Unit get_at(const word_chunk<BYTES> &from, int at)
{
    Unit unit;

    if constexpr (packing<Unit>::PAIR) {
        unit.value = get_at<decltype(unit.value)>(from, at);
        unit.index = get_at<decltype(unit.index)>(from, at + sizeof unit.value);
    } else if constexpr (sizeof unit < 4) {
        unit = (Unit)(from.words[at / 4] >> at % 4 * 8);
    } else if (at % 4 == 0) {
        memcpy(&unit, &from.words[at / 4], sizeof unit);
    } else if constexpr (sizeof unit == 4) {
        uint32_t word = __byte_perm(from.words[at / 4], from.words[at / 4 + 1], 0x5432);

        memcpy(&unit, &word, sizeof unit);
    }
    return unit;
}

/* The chunk starts as zeros, and is filled upwards. */
template <class Unit, int BYTES> INLINE void put_at(word_chunk<BYTES> &to, int at, Unit unit)
{
    if constexpr (packing<Unit>::PAIR) {
        put_at(to, at, unit.value);
        put_at(to, at + sizeof unit.value, unit.index);
    } else if constexpr (sizeof unit < 4) {
        to.words[at / 4] |= ((uint32_t)unit & ((1U << sizeof unit * 8) - 1)) << at % 4 * 8;
    } else if (at % 4 == 0) {
        memcpy(&to.words[at / 4], &unit, sizeof unit);
    } else if constexpr (sizeof unit == 4) {
        uint32_t word;

        memcpy(&word, &unit, sizeof unit);
        to.words[at / 4] = __byte_perm(to.words[at / 4], word, 0x5410);
        to.words[at / 4 + 1] = word >> 16;
    }
}

template <class Unit, int BYTES> INLINE Unit get(const word_chunk<BYTES> &from, int index)
{
    return get_at<Unit>(from, index * packing<Unit>::BYTES);
}

template <class Unit, int BYTES> INLINE void put(word_chunk<BYTES> &to, int index, Unit unit)
{
    put_at(to, index * packing<Unit>::BYTES, unit);
}

/* A load under a predicate. Given branches instead, the compiler multiplies the code after them. */
template <class Word> INLINE Word load_if(bool wanted, const char *from)
{
#define LOAD(instruction)                                                                          \
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %4, 0; @p ld.global." instruction ", [%5]; }"     \
                 : "+r"(raw.words[0]), "+r"(raw.words[1]), "+r"(raw.words[2]), "+r"(raw.words[3])  \
                 : "r"((unsigned)wanted), "l"(__cvta_generic_to_global(from))                      \
                 : "memory")
    word_chunk<VECTOR_BYTES> raw = {};

    if constexpr (sizeof(Word) == 1)
        LOAD("u8 %0");
    else if constexpr (sizeof(Word) == 2)
        LOAD("u16 %0");
    else if constexpr (sizeof(Word) == 4)
        LOAD("u32 %0");
    else if constexpr (sizeof(Word) == 8)
        LOAD("v2.u32 {%0, %1}");
    else
        LOAD("v4.u32 {%0, %1, %2, %3}");
    return get<Word>(raw, 0);
#undef LOAD
}

template <class Word, int BYTES>
INLINE void load_group(word_chunk<BYTES> (&group)[GROUP_OPERANDS], char *const *inputs,
                       int operands, size_t offset)
{
#pragma unroll
    for (int operand = 0; operand < GROUP_OPERANDS; operand++) {
        const char *from = inputs[operand] + offset;

#pragma unroll
        for (int i = 0; i < BYTES / (int)sizeof(Word); i++)
            put(group[operand], i, load_if<Word>(operand < operands, from + i * sizeof(Word)));
    }
}

template <class Word, int BYTES>
INLINE void store_all(const word_chunk<BYTES> &result, char *const *outputs, int results,
                      size_t offset)
{
#pragma unroll 1
    for (int output = 0; output < results; output++) {
#pragma unroll
        for (int i = 0; i < BYTES / (int)sizeof(Word); i++)
            ((Word *)(outputs[output] + offset))[i] = get<Word>(result, i);
    }
}

/* ---- The tree ---- */

/* The partial results of one thread. */
template <class Type, int LANES> using partials = list<typename Type::partial, LANES>;

template <class Type, int OP, int LANES>
INLINE partials<Type, LANES> combine(partials<Type, LANES> left, const partials<Type, LANES> &right)
{
#pragma unroll
    for (int lane = 0; lane < LANES; lane++)
        left.items[lane] = Type::combine(OP, left.items[lane], right.items[lane]);
    return left;
}

/* T(FIRST, min(FIRST + WIDTH, operands)) of a group. */
template <class Type, int OP, int LANES, int FIRST, int WIDTH, class Chunk>
INLINE partials<Type, LANES> subtree(const Chunk *group, int operands)
{
    constexpr int HALF = WIDTH / 2;
    partials<Type, LANES> value;

    if constexpr (WIDTH == 1) {
#pragma unroll
        for (int lane = 0; lane < LANES; lane++)
            value.items[lane] = Type::widen(get<typename Type::element>(group[FIRST], lane));
    } else {
        value = subtree<Type, OP, LANES, FIRST, HALF>(group, operands);
        if (FIRST + HALF < operands)
            value = combine<Type, OP>(
                value, subtree<Type, OP, LANES, FIRST + HALF, HALF>(group, operands));
    }
    return value;
}

/* Groups combine as a binary counter carries: `waiting[level]` holds 2^level groups while that bit
 * of the group's number is set. The last group takes up all that wait, the smallest first. */
template <class Type, int OP, class Partials>
INLINE Partials carry(Partials value, Partials (&waiting)[GROUP_LEVELS], int group, bool last)
{
    bool rising = true;

#pragma unroll
    for (int level = 0; level < GROUP_LEVELS; level++) {
        if (rising && (group >> level & 1)) {
            value = combine<Type, OP>(waiting[level], value);
        } else if (rising && !last) {
            waiting[level] = value;
            rising = false;
        }
    }
    return value;
}

/* Reduces the LANES elements at `offset`. */
template <class Type, bool WIDE, int LANES, class Word>
INLINE void reduce_chunk(const reduce_part &job, char *const *pointers, size_t offset,
                         bool by_bytes)
{
    using Chunk = word_chunk<LANES * packing<typename Type::element>::BYTES>;
    partials<Type, LANES> waiting[GROUP_LEVELS] = {};
    Chunk result = {};
    bool last = false;

    for (int number = 0; !last; number++) {
        int operands = job.operands - number * GROUP_OPERANDS;
        Chunk group[GROUP_OPERANDS] = {};

        last = !WIDE || operands <= GROUP_OPERANDS;
        if (by_bytes)
            load_group<uint8_t>(group, pointers + number * GROUP_OPERANDS, operands, offset);
        else
            load_group<Word>(group, pointers + number * GROUP_OPERANDS, operands, offset);
        Type::with_op(job.op, [&](auto op) {
            constexpr int OP = decltype(op)::value;
            auto value = subtree<Type, OP, LANES, 0, GROUP_OPERANDS>(group, operands);

            if (WIDE)
                value = carry<Type, OP>(value, waiting, number, last);
            if (!last)
                return;
#pragma unroll
            for (int lane = 0; lane < LANES; lane++)
                put(result, lane, Type::finish(OP, value.items[lane], job.divisor));
        });
        if (WIDE && job.operands == 1) /* it is only copied */
            result = group[0];
    }
    if (by_bytes)
        store_all<uint8_t>(result, pointers + job.operands, job.results, offset);
    else
        store_all<Word>(result, pointers + job.operands, job.results, offset);
}

template <class Type, bool WIDE>
INLINE void reduce_share(const reduce_part &job, char *const *pointers, unsigned block,
                         unsigned blocks)
{
    constexpr int BYTES = packing<typename Type::element>::BYTES;
    using Word = typename word_of<ELEMENT_ALIGNMENT(BYTES)>::type;
    unsigned thread = block * BLOCK_THREADS + threadIdx.x, threads = blocks * BLOCK_THREADS;

    if constexpr (VECTOR_BYTES % BYTES == 0) {
        /* A wide kernel keeps partial results for each lane, and has registers for four. */
        constexpr int STEP = WIDE && BYTES < 4 ? 4 * BYTES : VECTOR_BYTES;

#pragma unroll 1
        for (size_t i = thread; i < job.vectors * (VECTOR_BYTES / STEP); i += threads)
            reduce_chunk<Type, WIDE, STEP / BYTES, typename word_of<STEP>::type>(
                job, pointers, job.head * BYTES + i * STEP, false);
    }
#pragma unroll 1
    for (size_t i = thread; i < job.singles; i += threads) {
        size_t offset = i * BYTES + (i < job.head ? 0 : job.vectors * VECTOR_BYTES);

        reduce_chunk<Type, WIDE, 1, Word>(job, pointers, offset, BYTES > 1 && job.misaligned);
    }
}

template <class Type, bool WIDE, class Parameters>
INLINE void reduce_all(const Parameters &job, char *const *pointers)
{
    unsigned parts = WIDE ? job.count : 1;
    const reduce_part &part = job.parts[blockIdx.x % parts];

    if (!is_vetoed(job.completion))
        reduce_share<Type, WIDE>(part, pointers + (WIDE ? part.first_pointer : 0),
                                 blockIdx.x / parts, gridDim.x / parts);
    signal_completion(job.completion);
}

/* ---- The kernels ---- */

/* Sixteen lanes, or 16-byte elements loaded bytewise, need more than 64 registers. */
constexpr int narrow_blocks(size_t element_bytes)
{
    return element_bytes == 1 ? 2 : element_bytes == VECTOR_BYTES ? 3 : 4;
}

#define AS_CASE(id, function)                                                                      \
    case OP_##id:                                                                                  \
        return function(constant<OP_##id>());

#define DEFINE_KERNELS(id, name, family)                                                           \
    struct name##_type {                                                                           \
        using element = name##_element;                                                            \
        using partial = name##_partial;                                                            \
        static INLINE partial widen(element value)                                                 \
        {                                                                                          \
            return name##_widen(value);                                                            \
        }                                                                                          \
        static INLINE partial combine(int op, partial left, partial right)                         \
        {                                                                                          \
            return name##_combine(op, left, right);                                                \
        }                                                                                          \
        static INLINE element finish(int op, partial value, int divisor)                           \
        {                                                                                          \
            return name##_finish(op, value, divisor);                                              \
        }                                                                                          \
        template <class Function> static INLINE void with_op(int op, Function function)            \
        {                                                                                          \
            switch (op) {                                                                          \
                family##_OPS(AS_CASE, function)                                                    \
            }                                                                                      \
        }                                                                                          \
    };                                                                                             \
    KERNEL(narrow_blocks(packing<name##_element>::BYTES))                                          \
    reduce_narrow_##name(PARAMETER narrow_parameters job,                                          \
                         PARAMETER list<char *, NARROW_POINTERS> pointers)                         \
    {                                                                                              \
        reduce_all<name##_type, false>(job, pointers.items);                                       \
    }                                                                                              \
    KERNEL(2)                                                                                      \
    reduce_wide_##name(PARAMETER reduce_parameters job,                                            \
                       PARAMETER list<char *, WIDE_POINTERS> pointers)                             \
    {                                                                                              \
        reduce_all<name##_type, true>(job, pointers.items);                                        \
    }

DEVICE_TYPES(DEFINE_KERNELS)
