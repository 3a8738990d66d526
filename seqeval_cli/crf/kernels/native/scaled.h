// Forward and backward in probability space, with a bound on what underflow may have cost.
#pragma once

#include "posterior.h"
#include "rows.h"

template <class L> class ScaledLattice {
    using Real = typename L::Real;
    using Vector = typename L::Vector;
    using F = Format<Real>;
    enum Edge { kStart, kEnd, kStartSurprise, kEndSurprise, kColumnSums };  // rows of job.edges
    // Rows of a token's history. The way back overwrites two of them.
    enum Kept { kAlpha, kIncoming, kRatio = kIncoming, kShortfall, kMarginal = kShortfall };

    struct State {
        Vector unsure, most_unsure;  // in every lane: an alpha under this may be inexact
        Size exponent;               // alpha has been divided by 2 to this power
        const double* onward;        // the scores of going on from gold's last tag
        double peaks, gold, surprise, relative_partition, log_likelihood;
        bool doubtful;
    };

    struct Token {
        Vector peak;            // its highest emission, in every lane
        Vector top, inherited;  // each lane's highest alpha, and highest doubt
    };

    const Job& job;
    const Team<L>& team;
    const Group<L, Real>& group;
    const Vector floor = L::all(Real(job.floor));
    State states[L::rows];

    int width() const { return L::width(job); }
    const Real* edge(Edge which) const { return static_cast<const Real*>(job.edges) + which * width(); }
    Real* current(int r) const { return team.rows + r * width(); }
    Real* product(int r) const { return current(L::rows + r); }
    Real* surprises(int r) const { return current(2 * L::rows + r); }
    Real* kept(int r, Size step, Kept which) const {
        return group.members[r].template row<Real>(step) + which * width();
    }

    ALWAYS_INLINE Vector emitted(int r, Size step, int j) const {
        return load_emissions<L>(job, group.members[r].emissions + step * L::tag_count(job), j);
    }

    ALWAYS_INLINE void multiply_into(Real* out, const void* matrix, int live) const {
        auto store = [out, width = width()](int r, int j, Vector sum) { L::store(out + r * width + j, sum); };
        advance<L, SumProduct>(job, current(0), matrix, live, store);
    }

    ALWAYS_INLINE void multiply_by(const void* factors, int live) const {
        if (!job.uniform) return multiply_into(product(0), factors, live);
        const Real* ones = static_cast<const Real*>(factors);
        for (int r = 0; r < L::rows && r < live; ++r)
            fill_row<L>(job, product(r), L::first_of(dot<L>(job, current(r), ones)));
    }

    // incoming[t, j] = Σᵢ alpha[t−1, i] × factor[i, j];  alpha[t, j] ∝ incoming[t, j] × exp(emission[t, j])
    void forward() {
        Token tokens[L::rows];
        const Vector zero = L::all(0);
        EACH_ROW(r, L::rows) {
            copy_row<L>(job, product(r), edge(kStart));
            tokens[r] = {zero, zero, zero};
            states[r] = {zero, zero, 0, job.start, 0, 0, 0, 0, 0, false};
        }
        int live = group.count;
        for (Size step = 0; live; live = group.longer_than(++step, live)) {
            EACH_ROW(r, live) tokens[r].peak = highest<L>(job, [&](int j) { return emitted(r, step, j); });
            if (step) multiply_by(job.from, live);
            EACH_ROW(r, live) emit(r, step, tokens[r]);
            EACH_ROW(r, live) rescale(r, tokens[r]), follow_gold(r, step, L::first_of(tokens[r].peak));
            if (job.backward) EACH_ROW(r, live) keep(r, step, tokens[r].peak);
            if (step + 1 < group.members[L::rows > 1 ? live - 1 : 0].length) continue;
            for (int r = 0; r < L::rows && r < live; ++r)
                if (step + 1 == group.members[r].length) finish(r);
        }
    }

    // A tag whose incoming mass is under its bound may be wrong by that bound, and passes the doubt on.
    ALWAYS_INLINE void emit(int r, Size step, Token& token) const {
        token.top = token.inherited = L::all(0);
        EACH_VECTOR(j) {
            const Vector factor = exponential<L>(emitted(r, step, j) - token.peak), incoming = L::load(product(r) + j);
            const Vector bound = L::load(edge(kColumnSums) + j) * states[r].unsure + floor;
            token.inherited = L::max(token.inherited, incoming < bound ? factor * bound : L::all(0));
            token.top = L::max(token.top, factor * incoming);
            L::store(current(r) + j, factor * incoming);
        }
    }

    // By a power of two, which rounds nothing and whose logarithm is free.
    ALWAYS_INLINE void rescale(int r, const Token& token) {
        using Unsigned = typename F::Unsigned;
        constexpr Unsigned exponent_bits = Unsigned(2 * F::bias + 1) << F::fraction_bits;
        State& state = states[r];
        const auto power = bits_as<typename L::Bits>(L::max_across(token.top)) & exponent_bits;
        const Vector scale = bits_as<Vector>((Unsigned(2 * F::bias) << F::fraction_bits) - power);
        EACH_VECTOR(j) L::store(current(r) + j, L::load(current(r) + j) * scale);
        state.unsure = (L::lanes_where(token.inherited > floor) ? L::max_across(token.inherited) : floor) * scale;
        state.most_unsure = L::max(state.unsure, state.most_unsure);
        state.exponent += Size(bits_as<Unsigned>(L::first_of(bits_as<Vector>(power))) >> F::fraction_bits) - F::bias;
    }

    ALWAYS_INLINE Size gold_tag(int r, Size step) {
        const unsigned tag = group.members[r].tags[step];
        if (tag < unsigned(L::tag_count(job))) return tag;
        states[r].doubtful = true;
        return 0;
    }

    ALWAYS_INLINE void follow_gold(int r, Size step, double peak) {
        State& state = states[r];
        const Size tag = gold_tag(r, step);
        const double entering = state.onward[tag] - (step ? job.step_shift : job.start_shift);
        state.gold += (double(group.members[r].emissions[step * L::tag_count(job) + tag]) - peak) + entering;
        state.peaks += peak;
        state.onward = job.transitions + tag * (job.uniform ? 0 : L::tag_count(job));
    }

    ALWAYS_INLINE void keep(int r, Size step, Vector peak) const {
        copy_row<L>(job, kept(r, step, kAlpha), current(r));
        copy_row<L>(job, kept(r, step, kIncoming), product(r));
        if (!job.entropy) return;
        EACH_VECTOR(j) L::store(kept(r, step, kShortfall) + j, L::max(emitted(r, step, j) - peak, L::all(-1000)));
    }

    ALWAYS_INLINE void finish(int r) {
        State& state = states[r];
        const auto& sequence = group.members[r];
        const Real total = L::first_of(dot<L>(job, current(r), edge(kEnd)));
        const Real unsure = L::first_of(state.unsure) * L::tag_count(job);
        const double ending = job.end[gold_tag(r, sequence.length - 1)] - job.end_shift;
        state.doubtful |= !(total > unsure && L::first_of(state.most_unsure) < 1);
        state.relative_partition = log(double(total)) + double(state.exponent) * 0.6931471805599453;
        state.log_likelihood = state.gold + ending - state.relative_partition;
        if (L::rank()) return;
        const double shifts = job.start_shift + job.end_shift + job.step_shift * double(sequence.length - 1);
        job.doubtful[sequence.place] = state.doubtful;
        job.log_partition[sequence.index] = state.relative_partition + state.peaks + shifts;
        job.log_likelihood[sequence.index] = smaller(state.log_likelihood, 0.0);
    }

    // ratio[t, j] = marginal[t, j] / incoming[t, j];  marginal[t−1, i] = alpha[t−1, i] × Σⱼ factor[i, j] × ratio[t, j]
    // Marginals cannot overflow, and what underflows among them is negligible: this needs no bound of its own.
    void backward() {
        EACH_ROW(r, L::rows) copy_row<L>(job, product(r), edge(kEnd));
        int live = group.count;
        for (Size done = 0; live; live = group.longer_than(++done, live)) {
            if (done) multiply_by(job.into, live);
            if (done && job.entropy && !job.uniform) multiply_into(surprises(0), job.surprises, live);
            Vector scales[L::rows];
            EACH_ROW(r, L::rows) scales[r] = L::all(0);
            auto step_of = [&](int r) { return group.members[r].length - 1 - done; };
            EACH_ROW(r, live) scales[r] = 1 / dot<L>(job, kept(r, step_of(r), kAlpha), product(r));
            if (job.entropy) EACH_ROW(r, live) states[r].surprise += expected_surprise(r, step_of(r), scales[r]);
            EACH_ROW(r, live) step_back(r, step_of(r), scales[r]);
        }
    }

    ALWAYS_INLINE Vector marginal(int r, Size step, Vector scale, int j) const {
        return L::load(kept(r, step, kAlpha) + j) * L::load(product(r) + j) * scale;
    }

    ALWAYS_INLINE void step_back(int r, Size step, Vector scale) const {
        EACH_VECTOR(j) {
            const Vector share = marginal(r, step, scale, j);
            const Vector ratio = share / L::max(L::load(kept(r, step, kIncoming) + j), L::all(F::smallest));
            L::store(kept(r, step, kMarginal) + j, share);
            L::store(kept(r, step, kRatio) + j, ratio);
            L::store(current(r) + j, ratio);
        }
    }

    // The expected shortfall from their maxima of this token's emission, of what follows it, and of the start.
    ALWAYS_INLINE double expected_surprise(int r, Size step, Vector scale) const {
        const bool last = step + 1 == group.members[r].length;
        Vector sum = L::all(0);
        EACH_VECTOR(j) {
            Vector surprise = -L::load(kept(r, step, kShortfall) + j);
            if (step == 0) surprise += L::load(edge(kStartSurprise) + j);
            if (last) surprise += L::load(edge(kEndSurprise) + j);
            else if (!job.uniform) sum += L::load(kept(r, step, kAlpha) + j) * L::load(surprises(r) + j);
            sum += marginal(r, step, scale, j) * surprise;
        }
        return sum_of<L>(sum);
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
        const double entropy = states[r].relative_partition + states[r].surprise;
        write_posterior<L>(job, team, sequence, weight, entropy, marginals, pair);
    }

public:
    ScaledLattice(const Job& job, const Team<L>& team, const Group<L, Real>& group)
        : job(job), team(team), group(group) {}

    void run() {
        forward();
        if (!job.backward) return;
        backward();
        L::sync();
        for (int r = 0; r < L::rows && r < group.count; ++r)
            if (!states[r].doubtful) write(r);
    }
};
