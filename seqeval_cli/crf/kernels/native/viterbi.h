// The max-plus recursion. Every back end does these operations in this order, so that ties fall alike.
//
// It keeps scores, not back pointers: the way back finds the best predecessor of one tag per token, not of all K.
#pragma once

#include "ranking.h"
#include "rows.h"

template <class L> class ViterbiTrellis {
    using Real = typename L::Real;
    using Vector = typename L::Vector;
    static constexpr int centre_every = 8;  // steps; as in reference/viterbi.py

    struct Choice {
        Vector score;  // in every lane
        int tag;
    };

    const Job& job;
    const Team<L>& team;
    const Group<L, Real>& group;
    typename L::Mask moderate[L::rows];  // no emission is NaN, or so large that it rounds others away

    int width() const { return L::width(job); }
    Real* recent(int r, Size step) const { return team.rows + (int(step & 1) * L::rows + r) * width(); }
    Real* best(int r, Size step) const { return group.members[r].template row<Real>(step); }

    // From each tag, the score of going on to `following`, or to the end where that is -1.
    ALWAYS_INLINE const Real* leading_to(int following) const {
        return following < 0 ? static_cast<const Real*>(job.edges) + width() : into(following);
    }

    ALWAYS_INLINE const Real* into(Size tag) const {
        return static_cast<const Real*>(job.into) + tag * (job.uniform ? 0 : width());
    }

    // best[t, j] = maxᵢ (best[t−1, i] + transition[i, j]) + emission[t, j]
    void forward() {
        const Real* start = static_cast<const Real*>(job.edges);
        EACH_ROW(r, L::rows) moderate[r] = L::all(0) == 0;
        int live = group.count;
        for (Size step = 0; live; live = group.longer_than(++step, live)) {
            auto emit = [&](int r, int j, Vector incoming) {
                if (r >= live) return;
                const Vector emitted = load_emissions<L>(job, group.members[r].emissions + step * L::tag_count(job), j);
                moderate[r] &= emitted < Real(job.moderate);
                L::store(recent(r, step) + j, incoming + emitted);
                L::store(best(r, step) + j, incoming + emitted);
            };
            if (step && !job.uniform) advance<L, MaxPlus>(job, recent(0, step - 1), job.from, live, emit);
            else EACH_ROW(r, live) EACH_VECTOR(j) emit(r, j, step ? L::all(0) : L::load(start + j));
            if (step && step % centre_every == 0) EACH_ROW(r, live) centre(r, step);
        }
    }

    ALWAYS_INLINE void centre(int r, Size step) const {
        Real* row = recent(r, step);
        const Vector top = highest<L>(job, [&](int j) { return L::load(row + j); });
        EACH_VECTOR(j) L::store(row + j, L::load(row + j) - top);
        copy_row<L>(job, best(r, step), row);
    }

    // The lowest tag with the highest score, which padding never has alone. NaN leaves the sequence in doubt anyway.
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
        EACH_ROW(r, L::rows) onward[r] = leading_to(-1);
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
                onward[r] = into(first.tag);
            }
    }

    // One thread's work: the other paths, if any are wanted, and every path's score in float64.
    void finish(const Sequence<Real>& sequence, bool huge) const {
        auto scores_at = [&](Size step, int following) {
            const Real *reached = sequence.template row<Real>(step), *onward = leading_to(following);
            return [=](int tag) { return reached[tag] + onward[tag]; };
        };
        const Size found = Ranking(job, sequence, team.scratch, width() * sizeof(Real), scores_at).find_others();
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
        job.doubtful[sequence.place] = huge || found < job.ranks;
    }

public:
    ViterbiTrellis(const Job& job, const Team<L>& team, const Group<L, Real>& group)
        : job(job), team(team), group(group) {}

    void run() {
        forward();
        unsigned huge = 0;
        EACH_ROW(r, group.count) huge |= unsigned(L::lanes_where(moderate[r]) != L::all_lanes) << r;
        if (job.ranks == 1) trace_back<false>();
        else trace_back<true>();
        L::sync();
        for (int r = 0; r < L::rows && r < group.count; ++r)
            if (L::rank() == 0) finish(group.members[r], huge >> r & 1);
    }
};
