// Enough of CUDA to run gpu.cu on the host. The threads of a block are fibres that take turns at each warp-wide call.
//
// Between two such calls a thread runs alone, so a missing __syncwarp() lets it read what its team has yet to write.
// Launches take turns in going up and down the threads, to show such a race from both sides.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define __global__
#define __launch_bounds__(...)
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))

// <math.h> would take longer to compile than the kernel.
template <class T> T fmax(T a, T b) { return T(__builtin_fmax(a, b)); }
template <class T> T log(T value) { return T(__builtin_log(value)); }
template <class T> T exp(T value) { return T(__builtin_exp(value)); }

static struct { unsigned x; } threadIdx, blockIdx;

namespace host {

enum Call { kSync, kBallot, kShuffle };

struct Arrival {
    long long number;
    Call call;
    unsigned mask;
    double value;
};

struct Thread {
    ucontext_t context;
    bool finished;
    long long calls;
    Arrival arrivals[2];  // a thread may be one call ahead of those that still read its last
    alignas(64) char stack[1 << 17];
};

static Thread threads[128];
static ucontext_t scheduler;
static void (*kernel)();

inline void require(bool holds, const char* rule) {
    if (!holds) fprintf(stderr, "block %u, thread %u: %s\n", blockIdx.x, threadIdx.x, rule), abort();
}

inline const Arrival& arrival_of(int lane) {
    return threads[threadIdx.x / 32 * 32 + lane].arrivals[threads[threadIdx.x].calls % 2];
}

inline void meet(Call call, unsigned mask, double value) {
    Thread& self = threads[threadIdx.x];
    require(mask >> threadIdx.x % 32 & 1, "a thread must be in its own mask");
    ++self.calls;
    self.arrivals[self.calls % 2] = {self.calls, call, mask, value};
    swapcontext(&self.context, &scheduler);
    for (unsigned rest = mask; rest; rest &= rest - 1) {
        const Arrival& other = arrival_of(__builtin_ctz(rest));
        require(other.number == self.calls && other.call == call && other.mask == mask, "a team has diverged");
    }
}

inline void run_thread() {
    kernel();
    threads[threadIdx.x].finished = true;
}

inline void launch(int blocks, int block_threads, void (*body)()) {
    static bool downwards;
    downwards = !downwards, kernel = body;
    require(block_threads <= 128, "the block is too large");
    for (blockIdx.x = 0; blockIdx.x < unsigned(blocks); ++blockIdx.x) {
        for (Thread& thread : threads) {
            thread.finished = false, thread.calls = thread.arrivals[0].number = thread.arrivals[1].number = 0;
            getcontext(&thread.context);
            thread.context.uc_stack = {.ss_sp = thread.stack, .ss_size = sizeof thread.stack};
            thread.context.uc_link = &scheduler;
            makecontext(&thread.context, run_thread, 0);
        }
        for (int running = block_threads; running;)
            for (int turn = 0; turn < block_threads; ++turn) {
                Thread& thread = threads[threadIdx.x = downwards ? block_threads - 1 - turn : turn];
                if (thread.finished) continue;
                swapcontext(&scheduler, &thread.context);
                running -= thread.finished;
            }
    }
}

}  // namespace host

inline void __syncwarp(unsigned mask) { host::meet(host::kSync, mask, 0); }
inline int __ffsll(long long bits) { return __builtin_ffsll(bits); }

inline unsigned __ballot_sync(unsigned mask, bool holds) {
    host::meet(host::kBallot, mask, holds);
    unsigned bits = 0;
    for (int lane = 0; lane < 32; ++lane) bits |= unsigned(mask >> lane & 1 && host::arrival_of(lane).value) << lane;
    return bits;
}

template <class T> T __shfl_xor_sync(unsigned mask, T value, int distance) {
    host::meet(host::kShuffle, mask, value);
    const int lane = threadIdx.x % 32 ^ distance;
    host::require(mask >> lane & 1, "a shuffle must stay within its mask");
    return T(host::arrival_of(lane).value);
}
