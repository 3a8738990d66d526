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

// Unrolled, so that each row's state stays in registers, and one row's work fills the waits of another.
#define EACH_ROW(r, live) UNROLL for (int r = 0; r < L::rows; ++r) if (r < (live))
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

template <class Input> struct Sequence {
    Size index, place;  // in the batch, and in job.order
    Size first, length;
    const Input* emissions;
    int* tags;
    char* history;
    Size history_per_token;

    template <class T> T* row(Size step) const { return reinterpret_cast<T*>(history + step * history_per_token); }
};

// The sequences that a team runs side by side, longest first.
template <class L, class Input> struct Group {
    int count;
    Sequence<Input> members[L::rows];

    Group(const Job& job, Size place) : count(int(smaller<Size>(L::rows, job.count - place))) {
        Size used = 0;
        for (int r = 0; r < L::rows && r < count; ++r) {
            Size index = job.order[place + r], first = job.offsets[index], length = job.offsets[index + 1] - first;
            Size start = job.history_offsets ? job.history_offsets[index] : used;
            members[r] = {index, place + r, first, length,
                          static_cast<const Input*>(job.emissions) + first * job.tag_count,
                          job.tags + first * job.ranks,
                          job.history + start * job.history_per_token, job.history_per_token};
            used += length;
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
template <class L> struct Team {
    static constexpr int row_sets = 3;
    typename L::Real* rows;  // [row_sets, L::rows, width]; in shared memory where the GPU has room
    char* scratch;
    double* counts;
};

// The score of going from one tag to the next, as the model has it.
ALWAYS_INLINE double transition(const Job& job, int from, int to) {
    return job.transitions[(job.uniform ? 0 : from * int(job.tag_count)) + to];
}
