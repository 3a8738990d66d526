// The Python module: it says which instruction sets this processor has, and runs a job on one of them.
#include <nanobind/nanobind.h>

#include <cstring>
#ifdef WITH_X86_SETS
#include <cpuid.h>
#endif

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

#ifdef WITH_X86_SETS
// By hand, since __builtin_cpu_supports needs a run-time library that Clang does not link on Windows.
struct Processor {
    bool avx2 = false, avx512 = false;

    Processor() {
        unsigned a, b, c, d, saved;  // saved: a bit for each kind of register that the system keeps for a thread
        auto has = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
        if (!__get_cpuid(1, &a, &b, &c, &d) || !has(c, bit_OSXSAVE | bit_AVX | bit_FMA)) return;
        if (!__get_cpuid_count(7, 0, &a, &b, &c, &d)) return;
        asm volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
        avx2 = has(b, bit_AVX2) && has(saved, 0x06);
        avx512 = avx2 && has(b, bit_AVX512F | bit_AVX512DQ) && has(saved, 0xe0);
    }
};
#endif

}  // namespace

NB_MODULE(_simd, module) {
    nb::dict sets;  // fastest first
#ifdef WITH_X86_SETS
    const Processor processor;
    if (processor.avx512) offer(sets, "avx512", 64, run_avx512);
    if (processor.avx2) offer(sets, "avx2", 32, run_avx2);
#endif
    offer(sets, "baseline", 16, run_baseline);
    module.attr("instruction_sets") = sets;
}
