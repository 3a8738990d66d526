// Forward and backward in probability space, with a bound on what underflow may have cost.
#pragma once

#include "posterior.h"
#include "rows.h"

template <class L> class ScaledLattice {
    using Real = typename L::Real;
    using Vector = typename L::Vector;
    using F = Format<Real>;
    enum Edge { kStart, kEnd, kStartSurprise, kEndSurprise, kColumnSums };  // rows of job.edges
    enum Kept { kAlpha, kIncoming, kRatio = kIncoming, kMarginal };         // rows of a token's history

    struct State {
        double peaks = 0, gold = 0, surprise = 0, relative_partition = 0, log_likelihood = 0;
        Size exponent = 0;  // alpha has been divided by 2 to this power
        Real unsure = 0;    // an alpha under this may be inexact
        int tag = 0;
        bool doubtful = false;
    };

    const Job& job;
    const Team<L>& team;
    const Group<L, Real>& group;
    State states[L::rows];

    int width() const { return L::width(job); }
    const Real* edge(Edge which) const { return static_cast<const Real*>(job.edges) + which * width(); }
    Real* current(int r) const { return team.rows + r * width(); }
    Real* product(int r) const { return current(L::rows + r); }
    Real* surprises(int r) const { return current(2 * L::rows + r); }
    Real* kept(int r, Size step, Kept which) const { return group.members[r].template row<Real>(step) + which * width(); }

    ALWAYS_INLINE void multiply_by(const void* factors, int live) const {
        if (!job.uniform) return advance<L, SumProduct>(job, current(0), factors, product(0), live);
        const Real* ones = static_cast<const Real*>(factors);
        for (int r = 0; r < L::rows && r < live; ++r) fill_row<L>(job, product(r), dot<L>(job, current(r), ones));
    }

    // incoming[t, j] = Σᵢ alpha[t−1, i] × factor[i, j];  alpha[t, j] ∝ incoming[t, j] × exp(emission[t, j])
    void forward() {
        for (int r = 0; r < L::rows; ++r) copy_row<L>(job, product(r), edge(kStart));
        int live = group.count;
        for (Size step = 0; live; live = group.longer_than(++step, live)) {
            if (step) multiply_by(job.from, live);
            for (int r = 0; r < L::rows && r < live; ++r) {
                emit(r, step);
                if (step + 1 == group.members[r].length) finish(r);
            }
        }
    }

    ALWAYS_INLINE void emit(int r, Size step) {
        State& state = states[r];
        const Real* emissions = group.members[r].emissions + step * L::tag_count(job);
        Vector top = load_emissions<L>(job, emissions, 0);
        for (int j = L::size; j < width(); j += L::size) top = L::max(top, load_emissions<L>(job, emissions, j));
        const Real peak = L::max_of(top), floor = Real(job.floor);

        // A tag whose incoming mass is under its bound may be wrong by that bound, and passes the doubt on.
        Vector inherited = top = L::all(0);
        for (int j = 0; j < width(); j += L::size) {
            Vector factor = exponential<L>(load_emissions<L>(job, emissions, j) - peak);
            Vector incoming = L::load(product(r) + j), bound = L::load(edge(kColumnSums) + j) * state.unsure + floor;
            inherited = L::max(inherited, incoming < bound ? factor * bound : L::all(0));
            top = L::max(top, factor * incoming);
            L::store(current(r) + j, factor * incoming);
        }
        const auto exponent = bits_as<typename F::Bits>(L::max_of(top)) >> F::fraction_bits & (2 * F::bias + 1);
        const Real scale = bits_as<Real>(larger<typename F::Bits>(2 * F::bias - exponent, 0) << F::fraction_bits);
        for (int j = 0; j < width(); j += L::size) L::store(current(r) + j, L::load(current(r) + j) * scale);
        state.unsure = (L::lanes_where(inherited > floor) ? L::max_of(inherited) : floor) * scale;
        state.exponent += exponent - F::bias;
        state.peaks += peak;
        if (job.backward) {
            copy_row<L>(job, kept(r, step, kAlpha), current(r));
            copy_row<L>(job, kept(r, step, kIncoming), product(r));
        }

        int tag = group.members[r].tags[step];
        if (unsigned(tag) >= unsigned(L::tag_count(job)) || !(state.unsure < 1)) state.doubtful = true, tag = 0;
        double entering = step ? transition(job, state.tag, tag) - job.step_shift : job.start[tag] - job.start_shift;
        state.gold += (double(emissions[tag]) - peak) + entering;
        state.tag = tag;
    }

    ALWAYS_INLINE void finish(int r) {
        State& state = states[r];
        const auto& sequence = group.members[r];
        const Real total = dot<L>(job, current(r), edge(kEnd));
        state.doubtful |= !(total > state.unsure * L::tag_count(job));
        state.relative_partition = log(double(total)) + double(state.exponent) * 0.6931471805599453;
        state.log_likelihood = state.gold + (job.end[state.tag] - job.end_shift) - state.relative_partition;
        if (L::rank()) return;
        const double shifts = job.start_shift + job.end_shift + job.step_shift * double(sequence.length - 1);
        job.doubtful[sequence.place] = state.doubtful;
        job.log_partition[sequence.index] = state.relative_partition + state.peaks + shifts;
        job.log_likelihood[sequence.index] = smaller(state.log_likelihood, 0.0);
    }

    // ratio[t, j] = marginal[t, j] / incoming[t, j];  marginal[t−1, i] = alpha[t−1, i] × Σⱼ factor[i, j] × ratio[t, j]
    // Marginals cannot overflow, and what underflows among them is negligible: this needs no bound of its own.
    void backward() {
        for (int r = 0; r < L::rows; ++r) copy_row<L>(job, product(r), edge(kEnd));
        int live = group.count;
        for (Size done = 0; live; live = group.longer_than(++done, live)) {
            if (done) multiply_by(job.into, live);
            if (done && job.entropy && !job.uniform)
                advance<L, SumProduct>(job, current(0), job.surprises, surprises(0), live);
            for (int r = 0; r < L::rows && r < live; ++r) step_back(r, group.members[r].length - 1 - done);
        }
    }

    ALWAYS_INLINE void step_back(int r, Size step) {
        const Real* alpha = kept(r, step, kAlpha);
        const Real total = dot<L>(job, alpha, product(r));
        for (int j = 0; j < width(); j += L::size) {
            Vector marginal = L::load(alpha + j) * L::load(product(r) + j) * (1 / total);
            Vector ratio = marginal / L::max(L::load(kept(r, step, kIncoming) + j), L::all(F::smallest));
            L::store(kept(r, step, kMarginal) + j, marginal);
            L::store(kept(r, step, kRatio) + j, ratio);
            L::store(current(r) + j, ratio);
        }
        if (job.entropy) states[r].surprise += expected_surprise(r, step);
    }

    // The expected shortfall from their maxima of this token's emission and of what follows it.
    ALWAYS_INLINE double expected_surprise(int r, Size step) const {
        const Real* emissions = group.members[r].emissions + step * L::tag_count(job);
        const Real* marginals = kept(r, step, kMarginal);
        const bool last = step + 1 == group.members[r].length;
        Vector top = load_emissions<L>(job, emissions, 0), sum = L::all(0);
        for (int j = L::size; j < width(); j += L::size) top = L::max(top, load_emissions<L>(job, emissions, j));
        const Real peak = L::max_of(top);
        for (int j = 0; j < width(); j += L::size) {
            sum -= L::load(marginals + j) * L::max(load_emissions<L>(job, emissions, j) - peak, L::all(-1000));
            if (last) sum += L::load(marginals + j) * L::load(edge(kEndSurprise) + j);
            else if (!job.uniform) sum += L::load(kept(r, step, kAlpha) + j) * L::load(surprises(r) + j);
        }
        return double(L::sum_of(sum)) + (step ? 0 : dot<L>(job, marginals, edge(kStartSurprise)));
    }

    // counts[i, j] += weight × factor[i, j] × Σₜ alpha[t−1, i] × ratio[t, j]
    void count_pairs(int r, double weight) const {
        constexpr Size stretch = 64;  // tokens whose sum is left in Real
        const Size length = group.members[r].length, stride = job.history_per_token / Size(sizeof(Real));
        const int tag_count = L::tag_count(job), factor_stride = job.uniform ? 0 : width();
        for (Size step = 1; step < length; step += stretch) {
            const int depth = int(smaller(stretch, length - step));
            for (int i = 0; i < tag_count;) {
                Factors<Real> factors{kept(r, step - 1, kAlpha) + i, 1, stride, kept(r, step, kRatio), stride, depth};
                const Real* factor = static_cast<const Real*>(job.from) + Size(i) * factor_stride;
                double* counts = team.counts + Size(i + 2) * width();
                auto add = [=, width = width()](int row, int j, Vector sum) {
                    L::add_to(counts + row * width + j, sum * L::load(factor + row * factor_stride + j), weight);
                };
                if (i + L::rows <= tag_count) multiply<L, SumProduct, L::rows>(factors, width(), add), i += L::rows;
                else multiply<L, SumProduct, 1>(factors, width(), add), ++i;
            }
        }
    }

    void write(int r) const {
        const auto& sequence = group.members[r];
        const double weight = weight_of(job, sequence, states[r].log_likelihood);
        const Real* factors = static_cast<const Real*>(job.from);
        auto marginals = [&](Size step) { return kept(r, step, kMarginal); };
        auto pair = [&](Size step, int from, int to) {
            Real factor = factors[(job.uniform ? 0 : from * width()) + to];
            return double(kept(r, step - 1, kAlpha)[from] * factor * kept(r, step, kRatio)[to]);
        };
        if (team.counts && weight != 0) count_pairs(r, weight);
        write_posterior<L>(job, team, sequence, weight, states[r].relative_partition + states[r].surprise, marginals, pair);
    }

public:
    ScaledLattice(const Job& job, const Team<L>& team, const Group<L, Real>& group) : job(job), team(team), group(group) {}

    void run() {
        forward();
        if (!job.backward) return;
        backward();
        L::sync();
        for (int r = 0; r < L::rows && r < group.count; ++r)
            if (!states[r].doubtful) write(r);
    }
};
