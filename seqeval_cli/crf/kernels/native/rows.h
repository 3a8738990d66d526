// Vector primitives on padded rows of tags.
#pragma once

#include "team.h"

// Tags j up to j + L::size of one token's emissions, with -inf for padding.
template <class L> ALWAYS_INLINE auto load_emissions(const Job& job, const typename L::Real* token, int j) {
    using Real = typename L::Real;
    if (j + L::size < L::width(job)) return L::load(token + j);
    const Real* end = static_cast<const Real*>(job.emissions) + job.tokens * job.tag_count;
    return L::load_first(L::tag_count(job) - j, token + j, end, Real(-infinity()));
}

// exp(x) for x ≤ 0, to the last digit or two; exactly 0 where it would be subnormal, and NaN for NaN.
template <class L> ALWAYS_INLINE auto exponential(typename L::Vector x) {
    using Real = typename L::Real;
    using Vector = typename L::Vector;
    using F = Format<Real>;
    constexpr Real log2_high = 0.693145751953125, log2_low = 1.42860682030941723212e-6, per_log2 = 1.4426950408889634;
    constexpr Real rounder = 1.5 * (1LL << F::fraction_bits) + F::bias;  // leaves the biased exponent in the low bits
    x = L::at_least(-F::bias * log2_high, x);
    Vector exponent = x * per_log2 + rounder, whole = exponent - rounder;
    Vector rest = x - whole * log2_high - whole * log2_low;
    constexpr int degree = sizeof(Real) == 4 ? 6 : 12;
    double coefficient = 1.0 / (degree == 6 ? 720 : 479001600);  // Taylor's, from 1 / degree!
    Vector sum = L::all(Real(coefficient));
    UNROLL for (int power = degree; power > 0; --power) sum = sum * rest + Real(coefficient *= power);
    return sum * bits_as<Vector>(bits_as<typename L::Bits>(exponent) << F::fraction_bits);
}

// The two semirings.
struct SumProduct {
    static constexpr int spare_registers = 1;  // where the two operations are one instruction
    template <class L, class V> static ALWAYS_INLINE V times(V a, V b) { return a * b; }
    template <class L, class V> static ALWAYS_INLINE V plus(V a, V b) { return a + b; }
};
struct MaxPlus {
    static constexpr int spare_registers = 3;
    template <class L, class V> static ALWAYS_INLINE V times(V a, V b) { return L::add_beside_max(a, b); }
    template <class L, class V> static ALWAYS_INLINE V plus(V a, V b) { return L::max(a, b); }
};

// Which terms a product's sums have: the first `count`, or those in a list.
struct FirstTerms {
    int count;
    ALWAYS_INLINE Size first() const { return 0; }
    ALWAYS_INLINE Size gap_before(int) const { return 1; }
};
struct ListedTerms {
    int count;
    const int* gaps;  // from each to the next; the first is from 0
    ALWAYS_INLINE Size first() const { return gaps[0]; }
    ALWAYS_INLINE Size gap_before(int n) const { return gaps[n]; }
};

// A product whose left factor is read number by number, and whose right factor is read in vectors.
template <class Real, class Terms = FirstTerms> struct Factors {
    const Real* left;
    Size left_row, left_step;  // strides
    const Real* right;
    Size right_step;
    Terms terms;
};

// The block of the product that fits in registers, from column j on.
template <class L, class Ring, int rows, int vectors, class Terms, class Sink>
ALWAYS_INLINE void multiply_block(const Factors<typename L::Real, Terms> f, int j, Sink sink) {
    typename L::Vector sums[rows][vectors];
    const auto *lefts = f.left, *rights = f.right + j;
    auto move_by = [&](Size gap) { lefts += gap * f.left_step, rights += gap * f.right_step; };
    move_by(f.terms.first());
    UNROLL for (int r = 0; r < rows; ++r)
        UNROLL for (int v = 0; v < vectors; ++v)
            sums[r][v] = Ring::template times<L>(L::all(lefts[r * f.left_row]), L::load(rights + v * L::size));
    auto add_term = [&](int n) {
        move_by(f.terms.gap_before(n));
        typename L::Vector right[vectors];
        UNROLL for (int v = 0; v < vectors; ++v) right[v] = L::load(rights + v * L::size);
        UNROLL for (int r = 0; r < rows; ++r) {
            auto left = L::all(lefts[r * f.left_row]);
            UNROLL for (int v = 0; v < vectors; ++v)
                sums[r][v] = Ring::template plus<L>(sums[r][v], Ring::template times<L>(left, right[v]));
        }
    };
    // One row on the CPU waits for its sums anyway, and gains nothing by unrolling.
    if constexpr (rows == 1 && L::rows > 1) for (int n = 1; n < f.terms.count; ++n) add_term(n);
    else { UNROLL_DEPTH for (int n = 1; n < f.terms.count; ++n) add_term(n); }
    UNROLL for (int r = 0; r < rows; ++r)
        UNROLL for (int v = 0; v < vectors; ++v) sink(r, j + v * L::size, sums[r][v]);
}

// Gives sink(row, j, vector) every vector of the product. Each is summed in the same order, whatever the blocks.
template <class L, class Ring, int rows, int vectors = L::block_vectors(rows, Ring::spare_registers), class F, class Sink>
ALWAYS_INLINE void multiply(const F& factors, int width, Sink sink, int j = 0) {
    // A last block of one vector would have too few sums to keep the processor busy.
    const int awkward = rows > 1 && vectors > 2 ? width - (vectors + 1) * L::size : -1;
    for (; j + vectors * L::size <= width && j != awkward; j += vectors * L::size)
        multiply_block<L, Ring, rows, vectors>(factors, j, sink);
    if constexpr (vectors > 1 && vectors != L::vectors)
        multiply<L, Ring, rows, (rows > 1 ? vectors - 1 : (vectors + 1) / 2)>(factors, width, sink, j);
}

// Gives sink(r, j, vector) ⊕ᵢ in[r, i] ⊗ matrix[i, j], over the tags i in `terms`, for at least the first `live` rows.
template <class L, class Ring, class Terms, class Real, class Sink>
ALWAYS_INLINE void advance(const Job& job, const Real* in, const void* matrix, Terms terms, int live, Sink sink) {
    const int width = L::width(job);
    const Factors<Real, Terms> factors{in, width, 1, static_cast<const Real*>(matrix), width, terms};
    L::sync();
    if (live == 1) multiply<L, Ring, 1>(factors, width, sink);
    else multiply<L, Ring, L::rows>(factors, width, sink);
    L::sync();
}

// The sink that fills rows from `out` on.
template <class L> ALWAYS_INLINE auto into_rows(const Job& job, typename L::Real* out) {
    return [out, width = L::width(job)](int r, int j, typename L::Vector sum) { L::store(out + r * width + j, sum); };
}

// `advance` into rows, as a call.
template <class L, class Ring, class Terms, class Real>
OUT_OF_LINE void advance_far(const Job& job, const Real* in, const void* matrix, Terms terms, int live, Real* out) {
    advance<L, Ring>(job, in, matrix, terms, live, into_rows<L>(job, out));
}

template <class L> ALWAYS_INLINE void fill_row(const Job& job, typename L::Real* row, typename L::Real value) {
    EACH_VECTOR(j) L::store(row + j, L::all(value));
}

template <class L> ALWAYS_INLINE void copy_row(const Job& job, typename L::Real* to, const typename L::Real* from) {
    EACH_VECTOR(j) L::store(to + j, L::load(from + j));
}

template <class L> ALWAYS_INLINE auto sum_of(typename L::Vector value) { return L::first_of(L::sum_across(value)); }

// The maximum of the row whose vectors are vector_at(j), in every lane.
template <class L, class VectorAt> ALWAYS_INLINE auto highest(const Job& job, VectorAt vector_at) {
    typename L::Vector top = vector_at(0);
    UNROLL_ROW for (int j = L::size; j < L::width(job); j += L::size) top = L::max(top, vector_at(j));
    return L::max_across(top);
}

// In every lane.
template <class L> ALWAYS_INLINE auto dot(const Job& job, const typename L::Real* a, const typename L::Real* b) {
    auto sum = L::all(0);
    EACH_VECTOR(j) sum += L::load(a + j) * L::load(b + j);
    return L::sum_across(sum);
}
