// Forward and backward for few tags on the CPU, with a sequence in each lane. scaled.h has the recurrences.
#pragma once

#include "abreast.h"
#include "scaled.h"

#define EACH_PAIR(a, b) UNROLL for (int a = 0; a < pair_block; ++a) UNROLL for (int b = 0; b < pair_block; ++b)

template <class L> class AbreastLattice : public Abreast<L> {
    using Base = Abreast<L>;
    using typename Base::Mask, typename Base::Real, typename Base::Vector;
    using Base::by_step, Base::count, Base::job, Base::lengths, Base::members, Base::steps, Base::tag_count;
    using Base::emissions_at, Base::highest_of, Base::trellis, Base::width;
    using F = Format<Real>;
    static constexpr int most_tags = 2 * L::size;                // beyond that it gains nothing
    static constexpr int pair_block = kRegisters == 32 ? 5 : 3;  // tags on each side whose sums fit in registers

    // [step, tag], or one row each where there is no way back. That way turns `incomings` into the ratios, and the
    // trellis, which then holds each emission's shortfall from its peak, into the marginals.
    const Size stride = job.backward ? tag_count : 0;
    Vector* const alphas = by_step + Base::trellis_vectors(job, steps);
    Vector* const incomings = alphas + steps * stride + tag_count;
    Likelihood<L> found[L::size];
    double surprises[L::size] = {};

    ALWAYS_INLINE void forward() {
        const Vector zero = L::all(0), floor = L::all(Real(job.floor));
        Vector *alpha = alphas, *incoming = incomings, unsure = zero, most_unsure = zero;
        Mask exponent = {};
        Real last_alpha[most_tags] = {};
        int live = count;
        for (int j = 0; j < tag_count; ++j) incoming[j] = L::all(edge_row<L>(job, kStart)[j]);
        for (Size step = 0; step < steps; ++step, alpha += stride, incoming += stride) {
            Vector* const emitted = emissions_at(step);
            const Vector peak = by_step[step] = highest_of(emitted);
            if (step) multiply_by(alpha - stride, job.from, incoming);
            Vector top = zero, inherited = floor;
            for (int j = 0; j < tag_count; ++j) {
                const Vector factor = exponential<L>(emitted[j] -= peak);
                const Vector bound = edge_row<L>(job, kColumnSums)[j] * unsure + floor;
                inherited = L::max(inherited, incoming[j] < bound ? factor * bound : zero);
                top = L::max(top, alpha[j] = factor * incoming[j]);
            }
            const PowerOfTwo<L> power(top);
            for (int j = 0; j < tag_count; ++j) alpha[j] *= power.inverse();
            unsure = inherited * power.inverse(), most_unsure = L::max(unsure, most_unsure);
            exponent += Mask(power.bits >> F::fraction_bits) - F::bias;

            while (live && members[live - 1].length == step + 1) {
                const int lane = --live;
                for (int j = 0; j < tag_count; ++j) last_alpha[j] = alpha[j][lane];
                Likelihood<L> likelihood = {job.start, 0, 0, 0, 0, false};
                for (Size at = 0; at <= step; ++at) likelihood.follow_gold(job, members[lane], at, by_step[at][lane]);
                likelihood.finish(job, members[lane], last_alpha, exponent[lane], unsure[lane], most_unsure[lane]);
                found[lane] = likelihood;
            }
        }
    }

    OUT_OF_LINE void multiply_by(const Vector* row, const void* matrix, Vector* out) const {
        this->template advance<SumProduct>(row, matrix, [out](int j, Vector sum) { out[j] = sum; });
    }

    // Calls add(j, sum) for each tag, and totals the sums as a row across the lanes would be.
    template <class Add> ALWAYS_INLINE Vector summed(Add add) const {
        Vector sums[L::size];
        UNROLL for (int lane = 0; lane < L::size; ++lane) sums[lane] = L::all(0);
        for (int j = 0; j < tag_count; ++j) add(j, sums[j % L::size]);
        UNROLL for (int distance = L::size / 2; distance; distance /= 2)
            UNROLL for (int lane = 0; lane < distance; ++lane) sums[lane] += sums[lane + distance];
        return sums[0];
    }

    OUT_OF_LINE void backward() {
        const Vector zero = L::all(0);
        Vector product[most_tags], onward[most_tags];  // what follows each tag: its mass, and its expected surprise
        for (int j = 0; j < tag_count; ++j) product[j] = onward[j] = zero;
        for (Size step = steps - 1; step >= 0; --step) {
            const Mask ending = lengths == int(step + 1), running = lengths > int(step);
            const Vector* alpha = alphas + step * tag_count;
            Vector *ratio = incomings + step * tag_count, *marginal = trellis + step * tag_count;
            if (step + 1 < steps) multiply_by(ratio + tag_count, job.into, product);
            if (step + 1 < steps && job.entropy) multiply_by(ratio + tag_count, job.surprises, onward);
            const Vector scale = 1 / summed([&](int j, Vector& sum) {
                product[j] = ending ? L::all(edge_row<L>(job, kEnd)[j]) : product[j];
                sum += alpha[j] * product[j];
            });
            if (job.entropy) {
                const Vector expected = summed([&](int j, Vector& sum) {
                    Vector surprise = -L::max(marginal[j], L::all(-1000));
                    if (step == 0) surprise += edge_row<L>(job, kStartSurprise)[j];
                    surprise = ending ? surprise + edge_row<L>(job, kEndSurprise)[j] : surprise;
                    sum += alpha[j] * onward[j];  // 0 at the end, where no ratio follows
                    sum += alpha[j] * product[j] * scale * surprise;
                });
                L::add_to(surprises, running ? expected : zero, 1);
            }
            for (int j = 0; j < tag_count; ++j) {
                marginal[j] = alpha[j] * product[j] * scale;
                ratio[j] = running ? marginal[j] / L::max(ratio[j], L::all(F::smallest)) : zero;
            }
        }
    }

    // Writes every lane's marginals, times its factor, to its own run of `array`.
    OUT_OF_LINE void write_rows(void* array, Vector factors) const {
        for (Size first = 0; first < steps * tag_count; first += L::size) {
            Vector square[L::size];
            UNROLL for (int lane = 0; lane < L::size; ++lane) square[lane] = trellis[first + lane] * factors;
            L::transpose(square);
            for (int lane = 0; lane < count && first < members[lane].length * tag_count; ++lane) {
                Real* to = static_cast<Real*>(array) + members[lane].first * tag_count + first;
                L::store_first(int(smaller<Size>(members[lane].length * tag_count - first, L::size)), to, square[lane]);
            }
        }
    }

    // sums[a, b] = Σₜ alpha[t−1, i + a] × ratio[t, j + b], over some steps from `first`. Past the last tag it is junk.
    ALWAYS_INLINE void sum_pairs(Size first, int i, int j, Vector (&out)[pair_block][pair_block]) const {
        Vector sums[pair_block][pair_block];
        EACH_PAIR(a, b) sums[a][b] = L::all(0);
        const Vector *alpha = alphas + (first - 1) * tag_count + i, *ratio = incomings + first * tag_count + j;
        for (Size left = smaller(kStretch, steps - first); left; --left, alpha += tag_count, ratio += tag_count)
            EACH_PAIR(a, b) sums[a][b] += alpha[a] * ratio[b];
        EACH_PAIR(a, b) out[a][b] = sums[a][b];
    }

    // pairs[i, j] += weight × factor[i, j] × Σₜ alpha[t−1, i] × ratio[t, j], over the lanes that are `counted`
    OUT_OF_LINE void count_pairs(double* pairs, const double* weights, Mask counted) const {
        const Real* factors = static_cast<const Real*>(job.from);
        Vector sums[pair_block][pair_block];
        for (Size first = 1; first < steps; first += kStretch)
            for (int i = 0; i < tag_count; i += pair_block)
                for (int j = 0; j < tag_count; j += pair_block) {
                    sum_pairs(first, i, j, sums);
                    for (int from = i; from < smaller(i + pair_block, tag_count); ++from)
                        for (int to = j; to < smaller(j + pair_block, tag_count); ++to) {
                            const Vector sum = sums[from - i][to - j] * factors[from * width + to];
                            double* own = pairs + (from * tag_count + to) * kPairSums;
                            L::add_folded(own, counted ? sum : L::all(0), weights);
                        }
                }
    }

    OUT_OF_LINE void write_lane(int lane, double weight) const {
        struct Lane {  // of a row
            const Vector* row;
            int lane;
            Real operator[](int tag) const { return row[tag][lane]; }
        };
        auto marginals = [&](Size step) { return Lane{trellis + step * tag_count, lane}; };
        auto pair = [&](Size step, int from, int to) {
            const Real factor = static_cast<const Real*>(job.from)[from * width + to];
            const Size row = step * tag_count;
            return double(alphas[row - tag_count + from][lane] * factor * incomings[row + to][lane]);
        };
        for (int j = 0; job.counts && weight != 0 && j < tag_count; ++j) {
            job.counts[j] += weight * marginals(0)[j];
            job.counts[width + j] += weight * marginals(members[lane].length - 1)[j];
        }
        const double entropy = found[lane].relative_partition + surprises[lane];
        write_along_tags<L>(job, {nullptr, job.scratch, job.counts}, members[lane], weight, entropy, marginals, pair);
    }

public:
    static constexpr int kPairSums = L::size / 2;  // partial sums in float64, for each pair of tags

    using Base::Base;

    static bool suits(const Job& job) {
        return !job.uniform && job.tag_count >= Base::fewest_tags && job.tag_count <= most_tags;
    }

    static Size vectors_needed(const Job& job, Size steps) {
        return Base::trellis_vectors(job, steps) + 2 * (job.backward * steps + 1) * job.tag_count + pair_block;
    }

    OUT_OF_LINE void run(double* pairs) {
        forward();
        if (!job.backward) return;
        backward();
        double weights[L::size] = {};
        Vector factors = L::all(0);
        Mask counted = {};
        for (int lane = 0; lane < count; ++lane) {
            if (!found[lane].inexact) weights[lane] = weight_of(job, members[lane], found[lane].log_likelihood);
            factors[lane] = Real(weights[lane]), counted[lane] = -(weights[lane] != 0);
        }
        if (job.marginals) write_rows(job.marginals, L::all(1));
        if (job.grad_emissions) write_rows(job.grad_emissions, factors);
        if (job.counts) count_pairs(pairs, weights, counted);
        for (int lane = 0; lane < count; ++lane)
            if (!found[lane].inexact) write_lane(lane, weights[lane]);
    }
};
