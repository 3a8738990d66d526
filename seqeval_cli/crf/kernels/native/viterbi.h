// The max-plus recursion. Every back end does these operations in this order, so that ties fall alike.
//
// It keeps scores, not back pointers: the way back finds the best predecessor of one tag per token, not of all K.
#pragma once

#include "contenders.h"
#include "ranking.h"
#include "rows.h"

[[maybe_unused]] constexpr int kCentreEvery = 8;  // steps; as in reference/viterbi.py

// Adds up the `found` paths' scores in float64, and says whether rounding may have chosen them.
template <class Real>
ALWAYS_INLINE void score_paths(const Job& job, const Sequence<Real>& sequence, Size found, bool huge) {
    double better = infinity(), lowest_step = 0;
    Real lowest_emission = 0;
    for (Size rank = 0; rank < found; ++rank) {
        double score = 0;
        for_each_term(job, sequence, rank, [&](Real emitted, double entering) {
            score += emitted + entering;
            lowest_emission = smaller(lowest_emission, emitted), lowest_step = smaller(lowest_step, entering);
        });
        job.path_scores[sequence.index * job.ranks + rank] = better = smaller(score, better);
    }
    huge |= larger(job.step_shift, larger(job.start_shift, job.end_shift)) >= job.moderate;
    huge |= smaller<double>(lowest_emission, lowest_step) <= -job.moderate;
    job.inexact[sequence.place] = huge || found < job.ranks;
}

// From each tag, the score of going on to `following`, or to the end where that is -1.
template <class L> ALWAYS_INLINE auto leading_to(const Job& job, Size following) {
    using Real = typename L::Real;
    if (following < 0) return static_cast<const Real*>(job.edges) + L::width(job);
    return static_cast<const Real*>(job.into) + following * (job.uniform ? 0 : L::width(job));
}

// One thread's work after the best path: the others, if any are wanted, and every path's score.
template <class L, class Real>
OUT_OF_LINE void finish_paths(const Job& job, const Sequence<Real>& sequence, char* scratch, bool huge) {
    auto scores_at = [&](Size step, int following) {
        const Real *reached = sequence.template row<Real>(step), *onward = leading_to<L>(job, following);
        return [=](int tag) { return reached[tag] + onward[tag]; };
    };
    const Size found = Ranking(job, sequence, scratch, L::width(job) * sizeof(Real), scores_at).find_others();
    score_paths(job, sequence, found, huge);
}

template <class L> class ViterbiTrellis {
    using Real = typename L::Real;
    using Vector = typename L::Vector;

    struct Choice {
        Vector score;  // in every lane
        int tag;
    };

    const Job& job;
    const Team<Real>& team;
    const Group<L, Real>& group;
    typename L::Mask moderate[L::rows];  // no emission is NaN, or so large that it rounds others away

    int width() const { return L::width(job); }
    Real* recent(int r, Size step) const { return team.rows + (int(step & 1) * L::rows + r) * width(); }
    Real* best(int r, Size step) const { return group.members[r].template row<Real>(step); }

    // best[t, j] = maxᵢ (best[t−1, i] + transition[i, j]) + emission[t, j]
    void forward() {
        const Real* start = static_cast<const Real*>(job.edges);
        const Real limit = Real(job.moderate);
        EACH_ROW(r, L::rows) moderate[r] = L::all(0) == 0;
        Contenders<L> contenders(job, team);
        int live = group.count;
        for (Size step = 0; live; live = group.longer_than(++step, live)) {
            auto emit = [&](int r, int j, Vector incoming) {
                if (r >= live) return;
                const Vector emitted = load_emissions<L>(job, group.members[r].emissions + step * L::tag_count(job), j);
                L::prefetch(group.upcoming[r], step * L::tag_count(job) + j);
                moderate[r] &= emitted < limit;
                L::store(recent(r, step) + j, incoming + emitted);
                L::store(best(r, step) + j, incoming + emitted);
            };
            if (step == 0 || job.uniform) {
                EACH_ROW(r, live) EACH_VECTOR(j) emit(r, j, step ? L::all(0) : L::load(start + j));
            } else if constexpr (Contenders<L>::worthwhile) {
                contenders.advance(recent(0, step - 1), live, recent(0, step));
                EACH_ROW(r, live) EACH_VECTOR(j) emit(r, j, L::load(recent(r, step) + j));
            } else {
                advance<L, MaxPlus>(job, recent(0, step - 1), job.from, FirstTerms{L::tag_count(job)}, live, emit);
            }
            if (step && step % kCentreEvery == 0) EACH_ROW(r, live) centre(r, step);
        }
    }

    ALWAYS_INLINE void centre(int r, Size step) const {
        Real* row = recent(r, step);
        const Vector top = highest<L>(job, [&](int j) { return L::load(row + j); });
        EACH_VECTOR(j) L::store(row + j, L::load(row + j) - top);
        copy_row<L>(job, best(r, step), row);
    }

    // The lowest tag with the highest score, which padding never has alone. NaN leaves the sequence inexact anyway.
    template <class Scores> ALWAYS_INLINE Choice choose(Scores scores) const {
        const Vector top = highest<L>(job, scores);
        for (int base = 0;; base += 64) {
            const bool last = base + 64 >= width();
            unsigned long long found = last ? 1ULL << (L::tag_count(job) - 1) % 64 : 0;  // so that there is a tag
            UNROLL_ROW for (int j = base; j < smaller(base + 64, width()); j += L::size)
                found |= (unsigned long long)L::lanes_where(scores(j) == top) << (j - base);
            if (found || last) return {top, base + L::lowest_bit(found)};
        }
    }

    // With `turning`, it also keeps the second best tag at each step, for the paths that come next.
    template <bool turning> void trace_back() const {
        const Real* onward[L::rows];
        EACH_ROW(r, L::rows) onward[r] = leading_to<L>(job, -1);
        for (Size step = group.members[0].length - 1; step >= 0; --step)
            EACH_ROW(r, group.count) {
                if (step >= group.members[r].length) continue;
                auto scores = [&](int j) { return L::load(best(r, step) + j) + L::load(onward[r] + j); };
                const Choice first = choose(scores);
                if (L::rank() == 0) group.members[r].tags[step] = first.tag;
                if constexpr (turning) {
                    const Choice second = choose([&](int j) {
                        return L::lane_numbers() == first.tag - j ? L::all(Real(-infinity())) : scores(j);
                    });
                    const double gap = double(L::first_of(first.score)) - double(L::first_of(second.score));
                    if (L::rank() == 0) *reinterpret_cast<Turn*>(best(r, step) + width()) = {gap, second.tag};
                }
                onward[r] = leading_to<L>(job, unsigned(first.tag));
            }
    }

public:
    ViterbiTrellis(const Job& job, const Team<Real>& team, const Group<L, Real>& group)
        : job(job), team(team), group(group) {}

    void run() {
        forward();
        unsigned huge = 0;
        EACH_ROW(r, group.count) huge |= unsigned(L::lanes_where(moderate[r]) != L::all_lanes) << r;
        if (job.ranks == 1) trace_back<false>();
        else trace_back<true>();
        L::sync();
        EACH_ROW(r, group.count)
            if (L::rank() == 0) finish_paths<typename L::AnyWidth>(job, group.members[r], team.scratch, huge >> r & 1);
    }
};
