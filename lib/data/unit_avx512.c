/* The kernels on AVX-512. */
#include "data/kernel.h"

#ifdef __x86_64__
#include <immintrin.h>

#define UNIT avx512_unit
#define TARGET __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl")))
#define VECTOR_BYTES 64
#define EACH_VECTOR(X, ...) X(0, __VA_ARGS__)
#define STREAM(to, bits) _mm512_stream_si512((__m512i *)(to), bits)
#define EXTEND_HALVES(halves) _mm512_cvtepu16_epi32((__m256i)(halves))
#define WIDEN_FLOAT16(halves) _mm512_cvtph_ps((__m256i)(halves))
#define NARROW_FLOAT16(bits)                                                                       \
    _mm512_maskz_cvtps_ph(0xffff, (__m512)(bits), _MM_FROUND_TO_NEAREST_INT)
#define LOAD_QUARTERS(from) _mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i *)(from)))
#define STORE_QUARTERS(to, lanes) _mm_storeu_si128((__m128i *)(to), _mm512_cvtepi32_epi8(lanes))

#include "data/vector_kernels.h"
#endif
