// The recursions are written over a lane type L, which spreads a row of tags over L::size lanes.
//
// On the CPU (simd_lanes.h) the lanes are those of a SIMD vector, and a team is one thread. On the GPU
// (thread_lanes.h) a lane is a thread, a Vector is that thread's one number, and a team is part of a warp. Either way
// a team runs L::rows sequences side by side. Scalar code runs on all of a team's threads alike.
//
// NVRTC compiles these headers too, and has no standard library.
#pragma once

#include "job.h"

#ifndef ALWAYS_INLINE  // the tests' own builds are far quicker without
#define ALWAYS_INLINE inline __attribute__((always_inline))
#endif

// One row's work fills the waits of another. At least one is live.
#define EACH_ROW(r, live) ROLLED for (int r = 0, rows = L::rows == 1 ? 1 : (live); r < rows; ++r)
#define EACH_VECTOR(j) UNROLL_ROW for (int j = 0; j < L::width(job); j += L::size)

template <class Real> struct Format;
template <> struct Format<float> {
    using Bits = int;
    using Unsigned = unsigned;
    static constexpr int fraction_bits = 23, bias = 127;
    static constexpr float smallest = 0x1p-126f;
};
template <> struct Format<double> {
    using Bits = long long;
    using Unsigned = unsigned long long;
    static constexpr int fraction_bits = 52, bias = 1023;
    static constexpr double smallest = 0x1p-1022;
};

template <class To, class From> ALWAYS_INLINE To bits_as(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

ALWAYS_INLINE double infinity() { return bits_as<double>(0x7ffLL << 52); }

template <class T> ALWAYS_INLINE T larger(T a, T b) { return a > b ? a : b; }
template <class T> ALWAYS_INLINE T smaller(T a, T b) { return a < b ? a : b; }

// Where a sequence's results and history go.
struct Slot {
    Size index, place;  // in the batch, and in job.order
    Size first, length;
    int* tags;
    char* history;
    Size history_per_token;

    template <class T> T* row(Size step) const { return reinterpret_cast<T*>(history + step * history_per_token); }
};

template <class Input> struct Sequence : Slot {
    const Input* emissions;
};

// The sequence at this place in job.order, whose history begins with that of token `kept_from`.
template <class Input> ALWAYS_INLINE Sequence<Input> sequence_at(const Job& job, Size place, Size kept_from = 0) {
    const Size index = job.order[place], first = job.offsets[index];
    const Slot slot = {index, place, first, job.offsets[index + 1] - first, job.tags + first * job.ranks,
                       job.history + kept_from * job.history_per_token, job.history_per_token};
    return {slot, static_cast<const Input*>(job.emissions) + first * job.tag_count};
}

// Sorted by length, the sequences lie all over the batch, where the processor would not look for them. So each
// prefetches the emissions of the one that comes `places` later.
template <class Input> ALWAYS_INLINE const Input* emissions_after(const Job& job, Size place, int places) {
    return sequence_at<Input>(job, smaller(place + places, job.count - 1)).emissions;
}

// The sequences that a team runs side by side, longest first.
template <class L, class Input> struct Group {
    int count;
    Sequence<Input> members[L::rows];
    const Input* upcoming[L::rows];

    OUT_OF_LINE Group(const Job& job, Size place) : count(int(smaller<Size>(L::rows, job.count - place))) {
        Size used = 0;
        EACH_ROW(r, count) {
            const Size kept_from = job.history_offsets ? job.history_offsets[job.order[place + r]] : used;
            members[r] = sequence_at<Input>(job, place + r, kept_from);
            upcoming[r] = emissions_after<Input>(job, place + r, L::rows);
            L::prefetch(members[r].tags, 0);
            used += members[r].length;
        }
    }

    // How many members have more than `steps` tokens, given that `live` had at the step before.
    ALWAYS_INLINE int longer_than(Size steps, int live) const {
        if constexpr (L::rows == 1) live = members[0].length > steps;
        else while (live && members[live - 1].length <= steps) --live;
        return live;
    }
};

// A team's own memory.
template <class Real> struct Team {
    static constexpr int row_sets = 3;
    Real* rows;  // [row_sets, L::rows, width]; in shared memory where the GPU has room
    char* scratch;
    double* counts;
};

// The score of going from one tag to the next, as the model has it.
ALWAYS_INLINE double transition(const Job& job, int from, int to) {
    return job.transitions[(job.uniform ? 0 : from * int(job.tag_count)) + to];
}
