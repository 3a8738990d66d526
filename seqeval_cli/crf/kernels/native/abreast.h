// Few tags on the CPU: a sequence in each lane, so that no lane is padding and nothing is taken across lanes.
//
// These are the operations of viterbi.h and scaled.h in the same order. A result does not show which of them ran.
#pragma once

#include "scaled.h"
#include "viterbi.h"

// L::size neighbours in job.order, whose emissions become a vector for each step and tag.
template <class L> class Abreast {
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
        loaded += L::size;
    }

    ALWAYS_INLINE Vector* emissions_at(Size step) {
        while (loaded < (step + 1) * tag_count) load_square();
        return trellis + step * tag_count;
    }

    // Gives sink(j, vector) ⊕ᵢ before[i] ⊗ job.from[i, j], for each tag from j on. Blocks of 8, 5, 4 and 3 tags make
    // any K from 3, and smaller ones would have too few sums to keep the processor busy.
    template <class Ring, int block = 8, class Sink>
    ALWAYS_INLINE void advance(const Vector* before, Sink sink, int j = 0) const {
        for (; j + block == tag_count || j + block + fewest_tags <= tag_count; j += block) {
            const Factors<Real> factors{static_cast<const Real*>(job.from) + j, 1, width,
                                        reinterpret_cast<const Real*>(before), L::size, {tag_count}};
            multiply_block<L, Ring, block, 1>(factors, 0, [&](int r, int, Vector sum) { sink(j + r, sum); });
        }
        if constexpr (block > fewest_tags) advance<Ring, (block > 5 ? 5 : block - 1)>(before, sink, j);
    }

    ALWAYS_INLINE Vector highest_of(const Vector* row) const {
        Vector top = row[0];
        for (int j = 1; j < tag_count; ++j) top = L::max(top, row[j]);
        return top;
    }

    // Turns the emissions into the best scores. Returns a bit for each lane that has no huge emission and no NaN.
    ALWAYS_INLINE unsigned find_best() {
        const Real *start = static_cast<const Real*>(job.edges), limit = Real(job.moderate);
        Mask moderate = L::all(0) == 0;
        for (Size step = 0; step < steps; ++step) {
            Vector* best = emissions_at(step);
            auto emit = [&](int j, Vector incoming) { moderate &= best[j] < limit, best[j] += incoming; };
            if (step) advance<MaxPlus>(best - tag_count, emit);
            else for (int j = 0; j < tag_count; ++j) emit(j, L::all(start[j]));
            if (!step || step % kCentreEvery) continue;
            const Vector top = highest_of(best);
            for (int j = 0; j < tag_count; ++j) best[j] -= top;
        }
        return L::lanes_where(moderate);
    }

    ALWAYS_INLINE void trace_back() const {
        const Real *end = leading_to<L>(job, -1), *from = static_cast<const Real*>(job.from);
        Mask tags = {};
        for (Size step = steps - 1; step >= 0; --step) {
            const Mask following = tags, ending = lengths == int(step + 1);
            Vector top = L::all(Real(-infinity()));
            Mask tag = tags = Mask{};
            for (int i = 0; i < tag_count; ++i, tag += 1) {
                Vector onward = L::pick(from + i * width, following);
                UNROLL for (int j = L::size; j < most_tags; j += L::size) {
                    const Vector further = L::pick(from + i * width + smaller(j, width - L::size), following);
                    onward = following >= j ? further : onward;
                }
                const Vector score = trellis[step * tag_count + i] + (ending ? L::all(end[i]) : onward);
                tags = score > top ? tag : tags;
                top = L::max(score, top);
            }
            by_step[step] = Vector(tags);
        }
    }

public:
    // With narrower vectors, or in float64, there is too little padding to win back.
    static constexpr bool compiled = kVectorBytes >= 32 && sizeof(Real) == 4;

    static bool suits(Kernel kernel, const Job& job) {
        if (job.uniform || job.tag_count < fewest_tags) return false;
        if (kernel == kPaths) return job.tag_count <= most_tags && job.ranks == 1;
        return job.tag_count <= 2 * L::size && !job.backward;  // beyond that it gains nothing
    }

    // The steps of the group at this place, or 0 if it would leave too many lanes idle.
    static OUT_OF_LINE Size steps_at(const Job& job, Size place) {
        const Size steps = sequence_at<Real>(job, place).length;
        Size tokens = 0;
        for (Size next = place; next < smaller(place + L::size, job.count); ++next)
            tokens += sequence_at<Real>(job, next).length;
        return 4 * tokens >= 3 * steps * L::size && steps < 1 << 16 ? steps : 0;  // lanes count in 32 bits
    }

    static Size vectors_needed(const Job& job, Size steps) { return steps * (job.tag_count + 1) + L::size; }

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

    OUT_OF_LINE void paths() {
        const unsigned moderate = find_best();
        trace_back();
        for (int lane = 0; lane < count; ++lane) {
            const Sequence<Real> sequence = members[lane];
            for (Size step = 0; step < sequence.length; ++step) sequence.tags[step] = Mask(by_step[step])[lane];
            job.path_losses[sequence.index] = 0;
            score_paths(job, sequence, 1, !(moderate >> lane & 1));
        }
    }

    OUT_OF_LINE void likelihoods() {
        using F = Format<Real>;
        const Vector zero = L::all(0), floor = L::all(Real(job.floor));
        Vector incoming[most_tags], alpha[most_tags], unsure = zero, most_unsure = zero;
        Mask exponent = {};
        Real last_alpha[most_tags] = {};
        int live = count;
        for (int j = 0; j < tag_count; ++j) incoming[j] = L::all(edge_row<L>(job, kStart)[j]);
        for (Size step = 0; step < steps; ++step) {
            const Vector *emitted = emissions_at(step), peak = by_step[step] = highest_of(emitted);
            if (step) advance<SumProduct>(alpha, [&](int j, Vector sum) { incoming[j] = sum; });
            Vector top = zero, inherited = floor;
            for (int j = 0; j < tag_count; ++j) {
                const Vector factor = exponential<L>(emitted[j] - peak);
                const Vector bound = edge_row<L>(job, kColumnSums)[j] * unsure + floor;
                inherited = L::max(inherited, incoming[j] < bound ? factor * bound : zero);
                top = L::max(top, alpha[j] = factor * incoming[j]);
            }
            const PowerOfTwo<L> power(top);
            for (int j = 0; j < tag_count; ++j) alpha[j] *= power.inverse();
            unsure = inherited * power.inverse(), most_unsure = L::max(unsure, most_unsure);
            exponent += Mask(power.bits >> F::fraction_bits) - F::bias;

            while (live && members[live - 1].length == step + 1) {
                const int lane = --live;
                for (int j = 0; j < tag_count; ++j) last_alpha[j] = alpha[j][lane];
                Likelihood<L> likelihood = {job.start, 0, 0, 0, 0, false};
                for (Size at = 0; at <= step; ++at) likelihood.follow_gold(job, members[lane], at, by_step[at][lane]);
                likelihood.finish(job, members[lane], last_alpha, exponent[lane], unsure[lane], most_unsure[lane]);
            }
        }
    }
};

// Runs the groups that fill their lanes, and leaves the other sequences to run_in_teams.
template <Kernel kernel, class L> void run_abreast(const Job& job, void run_in_teams(const Job&)) {
    struct Memory {
        typename L::Vector* vectors = nullptr;
        ~Memory() { delete[] vectors; }
    } memory;
    for (Size place = 0; place < job.count;) {
        if (const Size steps = Abreast<L>::steps_at(job, place)) {
            if (!memory.vectors) memory.vectors = new typename L::Vector[Abreast<L>::vectors_needed(job, steps)];
            Abreast<L> group(job, place, memory.vectors);  // no later group is longer
            if constexpr (kernel == kPaths) group.paths();
            else group.likelihoods();
            place += L::size;
        } else {
            Job few = job;
            few.order += place, few.doubtful += place, few.count = smaller<Size>(L::rows, job.count - place);
            run_in_teams(few);
            place += L::rows;
        }
    }
}
