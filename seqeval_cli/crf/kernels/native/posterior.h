// What follows from a sequence's marginals, whichever recursion found them.
//
// marginals(step) is a padded row. pair(step, from, to) is the probability of `from` at step − 1 and `to` at step.
#pragma once

#include "team.h"

// A tag's part in the lenient reading of chunks. The tags of one type form a list.
struct ChunkRole {
    int first, next;  // -1 for none: O has no first
    int leaves_open, continues;
};

ALWAYS_INLINE double weight_of(const Job& job, const Slot& sequence, double log_likelihood) {
    return log_likelihood > -infinity() ? job.weights ? job.weights[sequence.index] : 1 : 0;
}

// The probability of each chunk of the best path: that of every way to tag its tokens as one chunk of its type,
// less the ways in which that chunk runs on to the right, or began further left.
template <class Marginals, class Pair>
OUT_OF_LINE void write_chunks(const Job& job, const Slot& sequence, double* scratch, Marginals marginals, Pair pair) {
    const ChunkRole* roles = reinterpret_cast<const ChunkRole*>(job.chunk_roles);
    double* reaching = scratch;                // by tag: the probability of staying in one chunk exactly to its end
    double* shares = scratch + job.tag_count;  // the same, as a share of the tag's marginal
    for (Size step = sequence.length - 1; step >= 0; --step) {
        const int first = roles[sequence.tags[step]].first;
        if (first < 0) continue;
        auto joined = [&](Size to_step, int from) {
            double sum = 0;
            if (roles[from].leaves_open && to_step > 0 && to_step < sequence.length)
                for (int to = first; to >= 0; to = roles[to].next)
                    if (roles[to].continues) sum += pair(to_step, from, to) * shares[to];
            return sum;
        };
        for (int tag = first; tag >= 0; tag = roles[tag].next) shares[tag] = 1;
        for (int tag = first; tag >= 0; tag = roles[tag].next)
            reaching[tag] = marginals(step)[tag] - joined(step + 1, tag);
        for (;; --step) {
            double probability = 0;
            for (int tag = first; tag >= 0; tag = roles[tag].next) {
                probability += reaching[tag];
                if (roles[tag].continues) shares[tag] = reaching[tag] / larger<double>(marginals(step)[tag], 1e-300);
            }
            for (int tag = first; tag >= 0; tag = roles[tag].next) probability -= reaching[tag] = joined(step, tag);
            const ChunkRole before = roles[sequence.tags[step ? step - 1 : 0]];
            if (step && before.first == first && before.leaves_open && roles[sequence.tags[step]].continues) continue;
            job.chunk_probability[sequence.first + step] = smaller(larger(probability, 0.0), 1.0);
            break;
        }
    }
}

// A padded row times `factor`, without its padding.
template <class L, class Input>
ALWAYS_INLINE void write_row(const Job& job, Input* out, const typename L::Real* row, double factor) {
    if constexpr (sizeof(Input) == sizeof *row)
        EACH_VECTOR(j) L::store_first(L::tag_count(job) - j, out + j, L::load(row + j) * Input(factor));
    else
        for (int j = L::rank(); j < L::tag_count(job); j += L::threads) out[j] = Input(row[j]) * Input(factor);
}

// What follows the sequence's own tags, once its rows are written: gold's part of the gradients, and the confidences.
// Each thread owns its columns. Here marginals(step) need only be indexed by tag.
template <class L, class Input, class Marginals, class Pair>
ALWAYS_INLINE void write_along_tags(const Job& job, const Team<typename L::Real>& team, const Sequence<Input>& sequence,
                                    double weight, double entropy, Marginals marginals, Pair pair) {
    for (Size step = 0; job.grad_emissions && step < sequence.length; ++step) {
        Input* out = static_cast<Input*>(job.grad_emissions) + (sequence.first + step) * L::tag_count(job);
        const int gold = sequence.tags[step];
        if (gold % L::threads == L::rank()) out[gold] = Input(marginals(step)[gold] - 1) * Input(weight);
    }
    for (Size step = 0; team.counts && weight != 0 && step <= sequence.length; ++step) {
        const int row = step == 0 ? 0 : step == sequence.length ? 1 : sequence.tags[step - 1] + 2;
        const int tag = sequence.tags[smaller(step, sequence.length - 1)];
        if (tag % L::threads == L::rank()) team.counts[Size(row) * L::width(job) + tag] -= weight;
    }
    if (job.confidence) {
        Input* out = static_cast<Input*>(job.confidence) + sequence.first * job.ranks;
        for (Size path = 0; path < job.ranks * sequence.length; path += sequence.length)
            for (Size step = L::rank(); step < sequence.length; step += L::threads)
                out[path + step] = Input(marginals(step)[sequence.tags[path + step]]);
    }
    if (L::rank()) return;
    if (job.entropy) job.entropy[sequence.index] = larger(entropy, 0.0);
    if (job.chunk_probability) write_chunks(job, sequence, reinterpret_cast<double*>(team.scratch), marginals, pair);
}

template <class L, class Input, class Marginals, class Pair>
void write_posterior(const Job& job, const Team<typename L::Real>& team, const Sequence<Input>& sequence, double weight,
                     double entropy, Marginals marginals, Pair pair) {
    auto write_rows = [&](void* to, double factor) {
        for (Size step = 0, token = sequence.first; to && step < sequence.length; ++step, ++token)
            write_row<L>(job, static_cast<Input*>(to) + token * L::tag_count(job), marginals(step), factor);
    };
    write_rows(job.marginals, 1);
    write_rows(job.grad_emissions, weight);
    for (int j = 0; team.counts && weight != 0 && j < L::width(job); j += L::size) {  // the expected start and end
        L::add_to(team.counts + j, L::load(marginals(0) + j), weight);
        L::add_to(team.counts + L::width(job) + j, L::load(marginals(sequence.length - 1) + j), weight);
    }
    write_along_tags<L>(job, team, sequence, weight, entropy, marginals, pair);
}
