// The kernels for one instruction set. CMake compiles this file once for each, with ENTRY naming the result.
#include <string.h>

#include <utility>
#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__SSE2__)
#include <emmintrin.h>
#endif

#include "job.h"

// Unnamed, lest the linker serve one instruction set's build with another's copy of a template.
namespace {

// <math.h> is slow to compile.
double log(double value) { return __builtin_log(value); }
double exp(double value) { return __builtin_exp(value); }

#include "simd_lanes.h"
// The lanes come first: they define the macros that the recursions use.
#include "abreast_scaled.h"
#include "abreast_viterbi.h"
#include "kernels.h"

template <Kernel kernel, class Input, int vectors> OUT_OF_LINE void run_with(const Job job) {
    run_team<kernel, SimdLanes<typename Computing<kernel, Input>::Real, vectors>, Input>(job, 0, 1, nullptr);
}

template <Kernel kernel, class Input> void run_in_teams(const Job& job) {
    constexpr int size = SimdLanes<Input, 0>::size;
    if constexpr (size > 2)  // two tags are not worth a kernel of their own
        if (job.width == size) return run_with<kernel, Input, 1>(job);
    if (job.width == 2 * size) return run_with<kernel, Input, 2>(job);
    if (job.width == 3 * size) return run_with<kernel, Input, 3>(job);
    run_with<kernel, Input, 0>(job);
}

// The best paths of the few sequences that have no neighbours of their length.
template <class L> void run_stragglers(const Job& job) {
    if (job.width > 2 * L::size) return run_in_teams<kPaths, typename L::Real>(job);
    for (Size place = 0; place < job.count; ++place)
        (job.width == L::size ? run_alone<L, 1> : run_alone<L, 2>)(job, place);
}

template <class L> void run_paths_abreast(const Job& job) {
    auto run_group = [&](Size place, typename L::Vector* memory) { AbreastViterbi<L>(job, place, memory).run(); };
    run_abreast<AbreastViterbi<L>, L>(job, run_group, run_stragglers<L>);
}

template <class L> void run_posterior_abreast(const Job& job) {
    using Lattice = AbreastLattice<L>;
    const Size count = job.counts && job.count > L::size / 2 ? job.tag_count * job.tag_count * Lattice::kPairSums : 0;
    const Owned<double> pairs(count);
    memset(pairs.items, 0, count * sizeof(double));
    auto run_group = [&](Size place, typename L::Vector* memory) { Lattice(job, place, memory).run(pairs.items); };
    run_abreast<Lattice, L>(job, run_group, run_in_teams<kPosterior, typename L::Real>);
    const double* part = pairs.items;
    for (Size from = 0; count && from < job.tag_count; ++from)
        for (Size to = 0; to < job.tag_count * Lattice::kPairSums; ++to)
            job.counts[(from + 2) * job.width + to / Lattice::kPairSums] += *part++;
}

template <Kernel kernel, class Input> void run_fast(const Job& job) {
    using L = SimdLanes<Input, 0>;
    if constexpr (Abreast<L>::compiled && kernel == kPaths)
        if (AbreastViterbi<L>::suits(job)) return run_paths_abreast<L>(job);
    if constexpr (Abreast<L>::compiled && kernel == kPosterior)
        if (AbreastLattice<L>::suits(job)) return run_posterior_abreast<L>(job);
    run_in_teams<kernel, Input>(job);
}

// Arithmetic on subnormal numbers is very slow on some processors, and the forward pass counts them as lost anyway.
struct FlushingSubnormals {
#ifdef __SSE2__
    const unsigned saved = _mm_getcsr();
    FlushingSubnormals() { _mm_setcsr(saved | _MM_FLUSH_ZERO_ON); }
    ~FlushingSubnormals() { _mm_setcsr(saved); }
#endif
};

template <class Input> void run(Kernel kernel, const Job& job) {
    if (kernel == kPaths) return run_fast<kPaths, Input>(job);
    if (kernel == kExactPaths) return run_with<kExactPaths, Input, 0>(job);
    [[maybe_unused]] FlushingSubnormals flushing;
    if (kernel == kPosterior) return run_fast<kPosterior, Input>(job);
    run_with<kExactPosterior, Input, 0>(job);
}

}  // namespace

extern "C" void ENTRY(Kernel kernel, bool single, const Job& job) {
    if (single) run<float>(kernel, job);
    else run<double>(kernel, job);
}
