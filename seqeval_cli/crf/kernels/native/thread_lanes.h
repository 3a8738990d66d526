// Lanes that are GPU threads: a team is `size` neighbours in a warp.
#pragma once

#define UNROLL _Pragma("unroll")
#define UNROLL_ROW _Pragma("unroll (L::vectors ? L::vectors : 1)")
#define UNROLL_DEPTH _Pragma("unroll 8")
#define ROLLED
#define OUT_OF_LINE ALWAYS_INLINE  // each kernel is compiled alone, so there is nothing to share

#include "team.h"

// `tags` is K, or 0 to read it from the job.
template <class Real_, int size_, int tags> struct ThreadLanes {
    using Real = Real_;
    using AnyWidth = ThreadLanes;
    using Vector = Real;
    using Mask = bool;
    using Bits = typename Format<Real>::Unsigned;
    static constexpr int size = size_, threads = size, rows = 1, vectors = (tags + size - 1) / size;
    static constexpr unsigned all_lanes = ~0u >> (32 - size);

    static constexpr int block_vectors(int, int) { return vectors ? vectors : 4; }
    static ALWAYS_INLINE int tag_count(const Job& job) { return tags ? tags : int(job.tag_count); }
    static ALWAYS_INLINE int width(const Job& job) { return tags ? vectors * size : int(job.width); }
    static ALWAYS_INLINE int rank() { return threadIdx.x % size; }
    static ALWAYS_INLINE void sync() { __syncwarp(members()); }
    static ALWAYS_INLINE void prefetch(const void*, Size) {}
    static ALWAYS_INLINE int lowest_bit(unsigned long long bits) { return __ffsll(bits) - 1; }

    static ALWAYS_INLINE int lane_numbers() { return rank(); }
    static ALWAYS_INLINE Real first_of(Real value) { return value; }
    static ALWAYS_INLINE Real all(Real value) { return value; }
    static ALWAYS_INLINE Real load(const Real* from) { return from[rank()]; }
    static ALWAYS_INLINE void store(Real* to, Real value) { to[rank()] = value; }
    static ALWAYS_INLINE Real load_first(int count, const Real* from, const Real*, Real fill) {
        return rank() < count ? load(from) : fill;
    }
    static ALWAYS_INLINE void store_first(int count, Real* to, Real value) {
        if (rank() < count) store(to, value);
    }
    static ALWAYS_INLINE void add_to(double* sums, Real value, double weight) { sums[rank()] += weight * value; }
    static ALWAYS_INLINE Real log(Real value) { return ::log(value); }

    // It ignores a NaN on either side, so all of a team's threads get one result from max_across and branch alike.
    static ALWAYS_INLINE Real max(Real a, Real b) { return fmax(a, b); }
    static ALWAYS_INLINE Real add_beside_max(Real a, Real b) { return a + b; }
    static ALWAYS_INLINE Real at_least(Real bound, Real value) { return bound > value ? bound : value; }

    static ALWAYS_INLINE unsigned lanes_where(bool holds) {
        return __ballot_sync(members(), holds) >> first() & all_lanes;
    }

    static ALWAYS_INLINE Real max_across(Real value) {
        UNROLL for (int distance = size / 2; distance; distance /= 2) value = max(value, swapped(value, distance));
        return value;
    }

    static ALWAYS_INLINE Real sum_across(Real value) {
        UNROLL for (int distance = size / 2; distance; distance /= 2) value += swapped(value, distance);
        return value;
    }

private:
    static ALWAYS_INLINE int first() { return threadIdx.x % 32 / size * size; }
    static ALWAYS_INLINE unsigned members() { return all_lanes << first(); }
    static ALWAYS_INLINE Real swapped(Real value, int distance) { return __shfl_xor_sync(members(), value, distance); }
};
