// Few tags on the CPU: a sequence in each lane, so that no lane is padding and nothing is taken across lanes.
//
// The recursions over these lanes do the operations of viterbi.h and scaled.h in the same order, so a sequence's
// results do not show which of them ran.
#pragma once

#include "rows.h"

// L::size neighbours in job.order, whose emissions become a vector for each step and tag.
template <class L> class Abreast {
protected:
    using Real = typename L::Real;
    using Vector = typename L::Vector;
    using Mask = typename L::Mask;
    static constexpr int fewest_tags = 3, most_tags = 3 * L::size;

    const Job& job;
    const int tag_count = L::tag_count(job), width = L::width(job);
    const int count;
    Sequence<Real> members[L::size];  // spare lanes repeat the last
    const Real* upcoming[L::size];    // the emissions of the next group
    Mask lengths;
    Size steps, loaded = 0;
    Vector* const by_step;  // a tag or a peak
    Vector* trellis;        // [step, tag]

    // A sequence's emissions are one run of numbers, so a square holds no padding. Past its end they are 0.
    OUT_OF_LINE void load_square() {
        Vector square[L::size];
        if (loaded + L::size <= members[L::size - 1].length * tag_count) {
            UNROLL for (int lane = 0; lane < L::size; ++lane) square[lane] = L::load(members[lane].emissions + loaded);
        } else {
            UNROLL for (int lane = 0; lane < L::size; ++lane) {
                const Real* end = members[lane].emissions + members[lane].length * tag_count;
                const Size left = larger<Size>(members[lane].length * tag_count - loaded, 0);
                square[lane] = L::load_first(int(smaller<Size>(left, L::size)), end - left, end, 0);
            }
        }
        L::transpose(square);
        Vector* to = trellis + loaded;
        UNROLL for (int lane = 0; lane < L::size; ++lane) {
            L::prefetch(upcoming[lane], loaded);
            to[lane] = square[lane];
        }
        if (const void* out = job.grad_emissions ? job.grad_emissions : job.marginals)  // written in a while
            for (int lane = 0; lane < count; ++lane)
                L::prefetch(static_cast<const Real*>(out), members[lane].first * tag_count + loaded);
        loaded += L::size;
    }

    ALWAYS_INLINE Vector* emissions_at(Size step) {
        while (loaded < (step + 1) * tag_count) load_square();
        return trellis + step * tag_count;
    }

    // Gives sink(j, vector) ⊕ᵢ before[i] ⊗ matrix[i, j], for each tag from j on. Blocks of 8, 5, 4 and 3 tags make
    // any K from 3, and smaller ones would have too few sums to keep the processor busy.
    template <class Ring, int block = 8, class Sink>
    ALWAYS_INLINE void advance(const Vector* before, const void* matrix, Sink sink, int j = 0) const {
        for (; j + block == tag_count || j + block + fewest_tags <= tag_count; j += block) {
            const Factors<Real> factors{static_cast<const Real*>(matrix) + j, 1, width,
                                        reinterpret_cast<const Real*>(before), L::size, {tag_count}};
            multiply_block<L, Ring, block, 1>(factors, 0, [&](int r, int, Vector sum) { sink(j + r, sum); });
        }
        if constexpr (block > fewest_tags) advance<Ring, (block > 5 ? 5 : block - 1)>(before, matrix, sink, j);
    }

    ALWAYS_INLINE Vector highest_of(const Vector* row) const {
        Vector top = row[0];
        for (int j = 1; j < tag_count; ++j) top = L::max(top, row[j]);
        return top;
    }

public:
    // With narrower vectors, or in float64, there is too little padding to win back.
    static constexpr bool compiled = kVectorBytes >= 32 && sizeof(Real) == 4;

    // The steps of the group at this place, or 0 if it would leave too many lanes idle.
    static OUT_OF_LINE Size steps_at(const Job& job, Size place) {
        const Size steps = sequence_at<Real>(job, place).length;
        Size tokens = 0;
        for (Size next = place; next < smaller(place + L::size, job.count); ++next)
            tokens += sequence_at<Real>(job, next).length;
        return 4 * tokens >= 3 * steps * L::size && steps < 1 << 16 ? steps : 0;  // lanes count in 32 bits
    }

    static Size trellis_vectors(const Job& job, Size steps) { return steps * (job.tag_count + 1) + L::size; }

    OUT_OF_LINE Abreast(const Job& job, Size place, Vector* memory)
        : job(job), count(int(smaller<Size>(L::size, job.count - place))), by_step(memory) {
        ROLLED for (int lane = 0; lane < L::size; ++lane) {
            members[lane] = sequence_at<Real>(job, smaller(place + lane, job.count - 1));
            upcoming[lane] = emissions_after<Real>(job, place + lane, L::size);
            lengths[lane] = int(members[lane].length);
            L::prefetch(members[lane].tags, 0), L::prefetch(members[lane].tags, members[lane].length - 1);
        }
        steps = members[0].length, trellis = memory + steps;
    }
};

// Memory for a whole job.
template <class T> struct Owned {
    T* const items;
    explicit Owned(Size count) : items(new T[count]) {}
    Owned(const Owned&) = delete;
    ~Owned() { delete[] items; }
};

// Gives run_group(place, memory) each group that fills its lanes, and run_others(job) the other sequences.
template <class Group, class L, class RunGroup>
void run_abreast(const Job& job, RunGroup run_group, void run_others(const Job&)) {
    auto after_others = [&](Size place) {
        for (; place < job.count && !Group::steps_at(job, place); place += L::rows) {
            Job few = job;
            few.order += place, few.inexact += place, few.count = smaller<Size>(L::rows, job.count - place);
            run_others(few);
        }
        return place;
    };
    Size place = after_others(0);
    if (place >= job.count) return;
    const Owned<typename L::Vector> memory(Group::vectors_needed(job, Group::steps_at(job, place)));  // none is longer
    for (; place < job.count; place = after_others(place + L::size)) run_group(place, memory.items);
}
