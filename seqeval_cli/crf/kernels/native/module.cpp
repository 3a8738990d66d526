// The Python module: it says which instruction sets this processor has, and runs a job on one of them.
#include <nanobind/nanobind.h>

#include <cstring>

#include "job.h"

namespace nb = nanobind;

using Entry = void(Kernel, bool single, const Job&);
extern "C" Entry run_baseline, run_avx2, run_avx512;

namespace {

void offer(nb::dict sets, const char* name, int vector_bytes, Entry* entry) {
    auto run = [entry](int kernel, bool single, nb::bytes packed) {
        Job job;
        if (packed.size() != sizeof job) throw nb::value_error("The compiled kernels are of another version.");
        std::memcpy(&job, packed.c_str(), sizeof job);
        nb::gil_scoped_release released;
        entry(Kernel(kernel), single, job);
    };
    sets[name] = nb::make_tuple(vector_bytes, nb::cpp_function(run));
}

}  // namespace

NB_MODULE(_simd, module) {
    nb::dict sets;  // fastest first
#ifdef WITH_X86_SETS
    const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq");
    if (avx512) offer(sets, "avx512", 64, run_avx512);
    if (avx2) offer(sets, "avx2", 32, run_avx2);
#endif
    offer(sets, "baseline", 16, run_baseline);
    module.attr("instruction_sets") = sets;
}
