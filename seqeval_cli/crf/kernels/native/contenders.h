// The tags through which a best path may lead. With many tags, most are so far behind that Viterbi can pass them over.
//
// Let handicap[i] be the most by which transition[i, j] exceeds the lowest transition into j, for any j. A tag that is
// further than that behind the leader loses to it on the way to every j. Leaving it out changes no maximum by a bit.
#pragma once

#include "rows.h"

template <class L> class Contenders {
    using Real = typename L::Real;
    using Vector = typename L::Vector;
    enum Row { kHandicap, kGaps, kLowest };  // of the team's last set, which Viterbi leaves free
    static constexpr int rest = 15;          // steps to the next look, after one that saved little
    static constexpr int fewest_tags = 16;   // with fewer, looking costs more than it can save

    const Job& job;
    const Team<Real>& team;
    int resting = 0;

    Real* row(Row which) const { return team.rows + (2 * L::rows + which) * L::width(job); }

    // A row's leader is never beaten, so there is always one.
    ALWAYS_INLINE ListedTerms look(const Real* best, int live) const {
        Vector leaders[L::rows] = {};
        auto scores = [&](int r, int j) { return L::load(best + r * L::width(job) + j); };
        EACH_ROW(r, live) leaders[r] = highest<L>(job, [&](int j) { return scores(r, j); });
        int *gaps = reinterpret_cast<int*>(row(kGaps)), count = 0, previous = 0;
        EACH_VECTOR(j) {
            unsigned beaten = L::all_lanes;
            EACH_ROW(r, live) beaten &= L::lanes_where(scores(r, j) + L::load(row(kHandicap) + j) < leaders[r]);
            const unsigned real = L::lanes_where(L::lane_numbers() < L::tag_count(job) - j);
            for (unsigned left = real & ~beaten; left; left &= left - 1) {
                const int tag = j + L::lowest_bit(left);
                gaps[count++] = tag - previous, previous = tag;
            }
        }
        return {count, gaps};
    }

public:
    static constexpr bool worthwhile = L::threads == 1 && L::vectors == 0;  // long rows on the CPU

    Contenders(const Job& job, const Team<Real>& team) : job(job), team(team) {}

    // Once for each team.
    void prepare() const {
        if (job.uniform) return;
        auto from = [&](Size i, int j) { return L::load(static_cast<const Real*>(job.from) + i * L::width(job) + j); };
        copy_row<L>(job, row(kLowest), static_cast<const Real*>(job.from));
        for (int i = 1; i < L::tag_count(job); ++i)
            EACH_VECTOR(j) L::store(row(kLowest) + j, -L::max(-from(i, j), -L::load(row(kLowest) + j)));
        for (int i = 0; i < L::tag_count(job); ++i) {
            Vector most = L::all(0);
            EACH_VECTOR(j) most = L::max(from(i, j) - L::load(row(kLowest) + j), most);  // passes over -inf less -inf
            row(kHandicap)[i] = L::first_of(L::max_across(most)) * Real(1.001);          // past any rounding
        }
    }

    // The max-plus product of the first `live` rows of `best`. A tag that contends in any of them is a term in all.
    ALWAYS_INLINE void advance(const Real* best, int live, Real* out) {
        if (!resting && L::tag_count(job) >= fewest_tags) {
            const ListedTerms found = look(best, live);
            if (4 * found.count <= 3 * L::tag_count(job))
                return advance_far<L, MaxPlus>(job, best, job.from, found, live, out);
            resting = rest;
        }
        resting -= resting > 0;
        advance_far<L, MaxPlus>(job, best, job.from, FirstTerms{L::tag_count(job)}, live, out);
    }
};
