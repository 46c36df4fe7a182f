/* The kernels on AVX2, with F16C. */
#include "data/kernel.h"

#ifdef __x86_64__
#include <immintrin.h>

#define UNIT avx2_unit
#define TARGET __attribute__((target("avx2,f16c")))
#define VECTOR_BYTES 32
#define EACH_VECTOR(X, ...) X(0, __VA_ARGS__) X(1, __VA_ARGS__)
#define STREAM(to, bits) _mm256_stream_si256((__m256i *)(to), bits)
#define EXTEND_HALVES(halves) _mm256_cvtepu16_epi32((__m128i)(halves))
#define WIDEN_FLOAT16(halves) _mm256_cvtph_ps((__m128i)(halves))
#define NARROW_FLOAT16(bits) _mm256_cvtps_ph((__m256)(bits), _MM_FROUND_TO_NEAREST_INT)
#define LOAD_QUARTERS(from) _mm_cvtepu8_epi16(_mm_loadl_epi64((const __m128i *)(from)))
#define STORE_QUARTERS store_quarters

static inline TARGET void store_quarters(char *to, __m256i lanes)
{
    __m128i halves =
        _mm_packus_epi32(_mm256_castsi256_si128(lanes), _mm256_extracti128_si256(lanes, 1));

    _mm_storel_epi64((__m128i *)to, _mm_packus_epi16(halves, halves));
}

#include "data/vector_kernels.h"
#endif
