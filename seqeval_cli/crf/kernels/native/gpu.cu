// The GPU's kernel. NVRTC compiles one instantiation at a time, when it is first needed.
#include "thread_lanes.h"
// The lanes come first: they define the macros that the recursions use.
#include "kernels.h"

constexpr int kBlockThreads = 128;  // as in grid.py

template <Kernel kernel, class Input, int team_size, int tags>
__global__ void __launch_bounds__(kBlockThreads) run_teams(const Job job, Size teams) {
    using Real = typename Computing<kernel, Input>::Real;
    using L = ThreadLanes<Real, team_size, tags>;
    constexpr int per_block = kBlockThreads / team_size;
    constexpr int stride = (Team<Real>::row_sets * L::vectors | 1) * team_size;  // odd: teams use different banks
    __shared__ __align__(16) Real rows[per_block * stride];

    const int in_block = threadIdx.x / team_size;
    const Size number = Size(blockIdx.x) * per_block + in_block;
    if (number < teams) run_team<kernel, L, Input>(job, number, teams, tags ? rows + in_block * stride : nullptr);
}
