// The four kernels, as seen by one team among `teams`.
#pragma once

#include "exact.h"
#include "scaled.h"
#include "viterbi.h"

// The exact kernels compute in double, whatever the emissions are.
template <Kernel kernel, class Input> struct Computing { using Real = double; };
template <class Input> struct Computing<kPaths, Input> { using Real = Input; };
template <class Input> struct Computing<kPosterior, Input> { using Real = Input; };

// A team's scratch begins with its rows, unless `fast_rows` offers a better place for them.
template <Kernel kernel, class L, class Input>
ALWAYS_INLINE void run_team(const Job& job, Size number, Size teams, typename L::Real* fast_rows) {
    using Real = typename L::Real;
    Real* rows = reinterpret_cast<Real*>(job.scratch + number * job.scratch_per_team);
    const Team<Real> team = {fast_rows ? fast_rows : rows,
                             reinterpret_cast<char*>(rows + Team<Real>::row_sets * L::rows * L::width(job)),
                             job.counts ? job.counts + number * (job.tag_count + 2) * job.width : nullptr};
    ROLLED for (int r = 0; r < Team<Real>::row_sets * L::rows; ++r) fill_row<L>(job, team.rows + r * L::width(job), 0);
    if constexpr (kernel == kPaths && Contenders<L>::worthwhile) Contenders<L>(job, team).prepare();

    for (Size place = number * L::rows; place < job.count; place += teams * L::rows) {
        const Group<L, Input> group(job, place);
        if constexpr (kernel == kPaths) ViterbiTrellis<L>(job, team, group).run();
        else if constexpr (kernel == kPosterior) ScaledLattice<L>(job, team, group).run();
        else EACH_ROW(r, group.count) {
            ExactRecursion<L, Input> recursion(job, team, group.members[r]);
            if constexpr (kernel == kExactPaths) recursion.paths();
            else recursion.posterior();
        }
    }
}
