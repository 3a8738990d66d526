// The kernels for one instruction set. CMake compiles this file once for each, with ENTRY naming the result.
#include <math.h>
#include <string.h>

#include <utility>
#ifdef __SSE2__
#include <immintrin.h>
#endif

#include "job.h"

// Unnamed, lest the linker serve one instruction set's build with another's copy of a template.
namespace {

#include "simd_lanes.h"
// The lanes come first: they define the macros that the recursions use.
#include "kernels.h"

template <Kernel kernel, class Input, int vectors> __attribute__((noinline, flatten)) void run_with(const Job job) {
    run_team<kernel, SimdLanes<typename Computing<kernel, Input>::Real, vectors>, Input>(job, 0, 1, nullptr);
}

template <Kernel kernel, class Input> void run_fast(const Job& job) {
    switch (job.width / SimdLanes<Input, 0>::size) {
        case 1: return run_with<kernel, Input, 1>(job);
        case 2: return run_with<kernel, Input, 2>(job);
        case 3: return run_with<kernel, Input, 3>(job);
        default: return run_with<kernel, Input, 0>(job);
    }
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
