// The max-plus recursion. Every back end does these operations in this order, so that ties fall alike.
//
// It keeps scores, not back pointers: the way back finds the best predecessor of one tag per token, not of all K.
#pragma once

#include "beam.h"
#include "rows.h"

template <class L> class ViterbiTrellis {
    using Real = typename L::Real;
    using Vector = typename L::Vector;
    static constexpr int centre_every = 8;  // steps; as in reference/viterbi.py

    const Job& job;
    const Team<L>& team;
    const Group<L, Real>& group;
    bool huge[L::rows] = {};  // an emission is NaN, or so large that it rounds others away

    int width() const { return L::width(job); }
    Real* current(int r) const { return team.rows + r * width(); }
    Real* incoming(int r) const { return current(L::rows + r); }
    Real* best(int r, Size step) const { return group.members[r].template row<Real>(step); }

    // From each tag, the score of going on to `following`, or to the end where that is -1.
    ALWAYS_INLINE const Real* leading_to(int following) const {
        if (following < 0) return static_cast<const Real*>(job.edges) + width();
        return static_cast<const Real*>(job.into) + (job.uniform ? 0 : following * width());
    }

    // best[t, j] = maxᵢ (best[t−1, i] + transition[i, j]) + emission[t, j]
    void forward() {
        for (int r = 0; r < L::rows; ++r) copy_row<L>(job, incoming(r), static_cast<const Real*>(job.edges));
        int live = group.count;
        for (Size step = 0; live; live = group.longer_than(++step, live)) {
            if (step && !job.uniform) advance<L, MaxPlus>(job, current(0), job.from, incoming(0), live);
            for (int r = 0; r < L::rows && r < live; ++r) {
                if (step == 1 && job.uniform) fill_row<L>(job, incoming(r), 0);
                emit(r, step);
            }
        }
    }

    ALWAYS_INLINE void emit(int r, Size step) {
        const Real* emissions = group.members[r].emissions + step * L::tag_count(job);
        Real *row = current(r), *kept = best(r, step);
        auto moderate = L::all(0) == 0;
        for (int j = 0; j < width(); j += L::size) {
            Vector emitted = load_emissions<L>(job, emissions, j), score = L::load(incoming(r) + j) + emitted;
            moderate &= emitted < Real(job.moderate);
            L::store(row + j, score);
            L::store(kept + j, score);
        }
        huge[r] |= L::lanes_where(moderate) != L::all_lanes;
        if (step == 0 || step % centre_every) return;
        Vector top = L::load(row);
        for (int j = L::size; j < width(); j += L::size) top = L::max(top, L::load(row + j));
        const Real centre = L::max_of(top);
        for (int j = 0; j < width(); j += L::size) L::store(row + j, L::load(row + j) - centre);
        copy_row<L>(job, kept, row);
    }

    // The lowest j with the highest a[j] + b[j].
    ALWAYS_INLINE int best_tag(const Real* a, const Real* b) const {
        Vector top = L::load(a) + L::load(b);
        for (int j = L::size; j < width(); j += L::size) top = L::max(top, L::load(a + j) + L::load(b + j));
        const Real highest = L::max_of(top);
        for (int base = 0; base < width(); base += 64) {
            unsigned long long found = 0;
            for (int j = base; j < smaller(base + 64, width()); j += L::size)
                found |= (unsigned long long)L::lanes_where(L::load(a + j) + L::load(b + j) == highest) << (j - base);
            if (found) return smaller(base + L::lowest_bit(found), L::tag_count(job) - 1);
        }
        return 0;  // NaN, which leaves the sequence in doubt
    }

    void trace_back() const {
        int following[L::rows], live = group.count;
        for (int r = 0; r < L::rows; ++r) following[r] = -1;
        for (Size done = 0; live; live = group.longer_than(++done, live))
            for (int r = 0; r < L::rows && r < live; ++r) {
                const Size step = group.members[r].length - 1 - done;
                following[r] = best_tag(best(r, step), leading_to(following[r]));
                if (L::rank() == 0) group.members[r].tags[step] = following[r];
            }
    }

    // One thread's work: the other paths, if any are wanted, and every path's score in float64.
    void finish(int r) const {
        const auto& sequence = group.members[r];
        auto gaps = [&](Size step, int following, double* out) {
            const Real *a = best(r, step), *b = leading_to(following);
            Real highest = a[0] + b[0];
            for (int j = 1; j < L::tag_count(job); ++j) highest = larger(highest, a[j] + b[j]);
            for (int j = 0; j < L::tag_count(job); ++j) out[j] = double(highest) - double(a[j] + b[j]);
        };
        const Size found = job.ranks == 1 ? 1 : search_beam(job, sequence, team.scratch, width() * sizeof(Real), gaps);
        double lowest = 0, better = infinity();
        for (Size rank = 0; rank < found; ++rank) {
            double score = 0;
            for_each_term(job, sequence, rank, [&](double emitted, double entering) {
                score += emitted + entering;
                lowest = smaller(lowest, smaller(emitted, entering));
            });
            job.path_scores[sequence.index * job.ranks + rank] = better = smaller(score, better);
        }
        const bool huge_model = larger(job.step_shift, larger(job.start_shift, job.end_shift)) >= job.moderate;
        job.doubtful[sequence.place] = huge[r] || huge_model || lowest <= -job.moderate || found < job.ranks;
    }

public:
    ViterbiTrellis(const Job& job, const Team<L>& team, const Group<L, Real>& group) : job(job), team(team), group(group) {}

    void run() {
        forward();
        if (job.ranks == 1) trace_back();
        L::sync();
        for (int r = 0; r < L::rows && r < group.count; ++r)
            if (L::rank() == 0) finish(r);
    }
};
