// Lanes of the widest vector that this file is compiled for, by GCC's and Clang's vector extensions.
#pragma once

#define UNROLL _Pragma("GCC unroll 16")
#define UNROLL_ROW  // -fpeel-loops does it where the width is known
#define UNROLL_DEPTH _Pragma("GCC unroll 2")
#define ROLLED _Pragma("GCC unroll 1")
// Compiled once, with all that it calls, and not again in each caller. This keeps the build short.
#define OUT_OF_LINE __attribute__((noinline, flatten))

#include "team.h"

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64, kRegisters = 32;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32, kRegisters = 16;
#else
constexpr int kVectorBytes = 16, kRegisters = 16;
#endif

template <class T, int count> struct VectorOf {
    typedef T Type __attribute__((vector_size(count * sizeof(T))));
};

// `vectors` is the number of them in a row, or 0 to read it from the job. Short rows gain much from knowing it.
template <class Real_, int vectors_> struct SimdLanes {
    using Real = Real_;
    using AnyWidth = SimdLanes<Real, 0>;
    static constexpr int size = kVectorBytes / sizeof(Real), threads = 1, rows = 4, vectors = vectors_;
    static constexpr unsigned all_lanes = (1u << size) - 1;
    using Vector = typename VectorOf<Real, size>::Type;
    using Mask = decltype(Vector{} < Vector{});
    using Bits = typename VectorOf<typename Format<Real>::Unsigned, size>::Type;

    // As many as leave the sums, a row of the matrix and `spare` more in registers.
    static constexpr int block_vectors(int block_rows, int spare) {
        const int most = block_rows == 1 ? 8 : kRegisters == 32 ? 4 : (kRegisters - spare) / (block_rows + 1);
        return vectors && vectors < most ? vectors : most;
    }
    static ALWAYS_INLINE int tag_count(const Job& job) { return int(job.tag_count); }
    static ALWAYS_INLINE int width(const Job& job) { return vectors ? vectors * size : int(job.width); }
    static ALWAYS_INLINE int rank() { return 0; }
    static ALWAYS_INLINE void sync() {}
    template <class T> static ALWAYS_INLINE void prefetch(const T* start, Size offset) {  // which may be past the end
        __builtin_prefetch(reinterpret_cast<const void*>(size_t(start) + offset * sizeof(T)), 0, 2);
    }
    static ALWAYS_INLINE int lowest_bit(unsigned long long bits) { return __builtin_ctzll(bits); }

    static ALWAYS_INLINE Vector all(Real value) { return value - Vector{}; }
    static ALWAYS_INLINE Vector load(const Real* from) { return *reinterpret_cast<const Unaligned*>(from); }
    static ALWAYS_INLINE void store(Real* to, Vector value) { *reinterpret_cast<Unaligned*>(to) = value; }

    // The first `count` numbers, at most `size`, and then `fill`. Memory may be read up to `end`.
    static ALWAYS_INLINE Vector load_first(int count, const Real* from, [[maybe_unused]] const Real* end, Real fill) {
        [[maybe_unused]] const Mask wanted = lane_numbers() < count;
#if defined(__AVX512F__)
        if constexpr (single) return _mm512_mask_loadu_ps(all(fill), (1 << count) - 1, from);
        else return _mm512_mask_loadu_pd(all(fill), (1 << count) - 1, from);
#elif defined(__AVX2__)
        const Mask filling = ~wanted & Mask(all(fill));
        if constexpr (single) return Vector(Mask(_mm256_maskload_ps(from, __m256i(wanted))) | filling);
        else return Vector(Mask(_mm256_maskload_pd(from, __m256i(wanted))) | filling);
#else
        if (__builtin_expect(end - from < size, 0)) return load_slowly(count, from, fill);
        return wanted ? load(from) : all(fill);
#endif
    }

    static ALWAYS_INLINE void store_first(int count, Real* to, Vector value) {
        if (count >= size) return store(to, value);
#if defined(__AVX512F__)
        if constexpr (single) _mm512_mask_storeu_ps(to, (1 << count) - 1, value);
        else _mm512_mask_storeu_pd(to, (1 << count) - 1, value);
#else  // AVX2's masked stores are slow on Zen
        UNROLL for (int lane = 0; lane < size - 1; ++lane)
            if (lane < count) to[lane] = value[lane];
#endif
    }

    static ALWAYS_INLINE void add_to(double* sums, Vector value, double weight) {
        using Doubles = SimdLanes<double, 0>;
        if constexpr (single) {
            Doubles::add_to(sums, widened<0>(value), weight);
            Doubles::add_to(sums + size / 2, widened<1>(value), weight);
        } else store(sums, load(sums) + weight * value);
    }

    // The same with a weight for each lane, into half as many sums. For float only.
    static ALWAYS_INLINE void add_folded(double* sums, Vector value, const double* weights) {
        using Doubles = SimdLanes<double, 0>;
        const auto lower = Doubles::load(sums) + Doubles::load(weights) * widened<0>(value);
        Doubles::store(sums, lower + Doubles::load(weights + size / 2) * widened<1>(value));
    }

    // b where either is NaN. GCC does not find the one instruction by itself.
    static ALWAYS_INLINE Vector max(Vector a, Vector b) {
#if defined(__AVX512F__)
        if constexpr (single) return _mm512_max_ps(a, b); else return _mm512_max_pd(a, b);
#elif defined(__AVX2__)
        if constexpr (single) return _mm256_max_ps(a, b); else return _mm256_max_pd(a, b);
#elif defined(__SSE2__)
        if constexpr (single) return _mm_max_ps(a, b); else return _mm_max_pd(a, b);
#else
        return a > b ? a : b;
#endif
    }

    // a + b. Zen runs sums and maxima on the same two units, so a × 1 + b, which rounds alike, goes to the idle ones.
    static ALWAYS_INLINE Vector add_beside_max(Vector a, Vector b) {
#if defined(__AVX2__) && !defined(__AVX512F__)
        Vector one = all(1);
        asm("" : "+x"(one));  // or the compiler would see through it
        return a * one + b;
#else
        return a + b;
#endif
    }

    static ALWAYS_INLINE Vector at_least(Real bound, Vector value) { return max(all(bound), value); }  // keeps NaN

    // A bit for each lane.
    static ALWAYS_INLINE unsigned lanes_where(Mask mask) {
#if defined(__AVX512F__)
        if constexpr (single) return _mm512_movepi32_mask(__m512i(mask));
        else return _mm512_movepi64_mask(__m512i(mask));
#elif defined(__AVX2__)
        if constexpr (single) return _mm256_movemask_ps(Vector(mask)); else return _mm256_movemask_pd(Vector(mask));
#elif defined(__SSE2__)
        if constexpr (single) return _mm_movemask_ps(Vector(mask)); else return _mm_movemask_pd(Vector(mask));
#else
        unsigned bits = 0;
        for (int lane = 0; lane < size; ++lane) bits |= unsigned(mask[lane] & 1) << lane;
        return bits;
#endif
    }

    // Of all lanes, in every lane.
    static ALWAYS_INLINE Vector max_across(Vector value) { return fold<size / 2>(value, max); }
    static ALWAYS_INLINE Vector sum_across(Vector value) { return fold<size / 2>(value, add); }
    static ALWAYS_INLINE Real first_of(Vector value) { return value[0]; }
    static ALWAYS_INLINE Mask lane_numbers() { return numbers(Lanes()); }

    // Lane l of vector v trades places with lane v of vector l.
    template <int distance = size / 2> static ALWAYS_INLINE void transpose(Vector (&square)[size]) {
        UNROLL for (int v = 0; v < size; ++v)
            if (!(v & distance)) exchange<distance>(square[v], square[v + distance], Lanes());
        if constexpr (distance > 1) transpose<distance / 2>(square);
    }

#if defined(__AVX2__)
    // In each lane, numbers[index % size]. For float only.
    static ALWAYS_INLINE Vector pick(Vector numbers, Mask index) {
#if defined(__AVX512F__)
        return _mm512_permutexvar_ps(__m512i(index), numbers);
#else
        return _mm256_permutevar8x32_ps(numbers, __m256i(index));
#endif
    }
#endif

    static Vector log(Vector value) {
        for (int lane = 0; lane < size; ++lane) value[lane] = __builtin_log(value[lane]);
        return value;
    }

private:
    typedef Real Unaligned __attribute__((vector_size(kVectorBytes), aligned(sizeof(Real))));
    using Lanes = std::make_integer_sequence<int, size>;
    static constexpr bool single = sizeof(Real) == 4;

    static ALWAYS_INLINE Vector add(Vector a, Vector b) { return a + b; }
    template <int... lane> static ALWAYS_INLINE Mask numbers(std::integer_sequence<int, lane...>) {
        return Mask{lane...};
    }

    // The lower or the upper half of the floats, as doubles.
    template <int half> static ALWAYS_INLINE typename VectorOf<double, kVectorBytes / 8>::Type widened(Vector value) {
#if defined(__AVX512F__)
        return _mm512_cvtps_pd(_mm512_extractf32x8_ps(value, half));
#elif defined(__AVX2__)
        return _mm256_cvtps_pd(_mm256_extractf128_ps(value, half));
#elif defined(__SSE2__)
        return _mm_cvtps_pd(half ? _mm_movehl_ps(value, value) : value);
#else
        return typename VectorOf<double, 2>::Type{value[2 * half], value[2 * half + 1]};
#endif
    }

    // These lanes of a and b, laid end to end.
    template <int... lane> static ALWAYS_INLINE Vector shuffled(Vector a, Vector b) {
#ifdef __clang__
        return __builtin_shufflevector(a, b, lane...);
#else
        return __builtin_shuffle(a, b, Mask{lane...});
#endif
    }

    template <int distance, int... lane>
    static ALWAYS_INLINE Vector swapped(Vector value, std::integer_sequence<int, lane...>) {
        return shuffled<(lane ^ distance)...>(value, value);
    }

    template <int distance, int... lane>
    static ALWAYS_INLINE void exchange(Vector& a, Vector& b, std::integer_sequence<int, lane...>) {
        const Vector low = shuffled<(lane & distance ? size + lane - distance : lane)...>(a, b);
        b = shuffled<(lane & distance ? size + lane : lane + distance)...>(a, b);
        a = low;
    }

    template <int distance, class Combine> static ALWAYS_INLINE Vector fold(Vector value, Combine combine) {
        if constexpr (distance == 0) return value;
        else return fold<distance / 2>(combine(value, swapped<distance>(value, Lanes())), combine);
    }

    static OUT_OF_LINE Vector load_slowly(int count, const Real* from, Real fill) {
        Real numbers[size];
        for (int lane = 0; lane < size; ++lane) numbers[lane] = lane < count ? from[lane] : fill;
        return load(numbers);
    }
};
