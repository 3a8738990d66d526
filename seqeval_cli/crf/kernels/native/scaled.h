// Forward and backward in probability space, with a bound on what underflow may have cost.
#pragma once

#include "posterior.h"
#include "rows.h"

// Rows of job.edges.
enum Edge { kStart, kEnd, kStartSurprise, kEndSurprise, kColumnSums };
// Rows of a token's history. The way back overwrites two of them.
enum Kept { kAlpha, kIncoming, kRatio = kIncoming, kShortfall, kMarginal = kShortfall };

template <class L> ALWAYS_INLINE auto edge_row(const Job& job, Edge which) {
    return static_cast<const typename L::Real*>(job.edges) + which * L::width(job);
}

// The power of two at or under `top`. Dividing by it rounds nothing, and its logarithm is free.
template <class L> struct PowerOfTwo {
    using F = Format<typename L::Real>;
    using Unsigned = typename F::Unsigned;
    typename L::Bits bits;

    ALWAYS_INLINE explicit PowerOfTwo(typename L::Vector top)
        : bits(bits_as<typename L::Bits>(top) & (Unsigned(2 * F::bias + 1) << F::fraction_bits)) {}

    ALWAYS_INLINE auto inverse() const {
        return bits_as<typename L::Vector>((Unsigned(2 * F::bias) << F::fraction_bits) - bits);
    }
};

// A sequence's sums in float64, which are taken along its gold path.
template <class L> struct Likelihood {
    using Real = typename L::Real;
    const double* onward;  // the scores of going on from gold's last tag
    double peaks, gold, relative_partition, log_likelihood;
    bool inexact;

    ALWAYS_INLINE Size gold_tag(const Job& job, const Sequence<Real>& sequence, Size step) {
        const unsigned tag = sequence.tags[step];
        if (tag < unsigned(L::tag_count(job))) return tag;
        inexact = true;
        return 0;
    }

    ALWAYS_INLINE void follow_gold(const Job& job, const Sequence<Real>& sequence, Size step, double peak) {
        const Size tag = gold_tag(job, sequence, step);
        const double entering = onward[tag] - (step ? job.step_shift : job.start_shift);
        gold += (double(sequence.emissions[step * L::tag_count(job) + tag]) - peak) + entering;
        peaks += peak;
        onward = job.transitions + tag * (job.uniform ? 0 : L::tag_count(job));
    }

    // The last token's `alpha` has been divided by 2 to the `exponent`, and may be inexact under `unsure`.
    OUT_OF_LINE void finish(const Job& job, const Sequence<Real>& sequence, const Real* alpha, Size exponent,
                            Real unsure, Real most_unsure) {
        const Real total = L::first_of(dot<L>(job, alpha, edge_row<L>(job, kEnd)));
        const double ending = job.end[gold_tag(job, sequence, sequence.length - 1)] - job.end_shift;
        inexact |= !(total > unsure * L::tag_count(job) && most_unsure < 1);
        relative_partition = log(double(total)) + double(exponent) * 0.6931471805599453;
        log_likelihood = gold + ending - relative_partition;
        if (L::rank()) return;
        const double shifts = job.start_shift + job.end_shift + job.step_shift * double(sequence.length - 1);
        job.inexact[sequence.place] = inexact;
        job.log_partition[sequence.index] = relative_partition + peaks + shifts;
        job.log_likelihood[sequence.index] = smaller(log_likelihood, 0.0);
    }
};

template <class L, class Real>
ALWAYS_INLINE Real* kept_row(const Job& job, const Sequence<Real>& of, Size step, Kept which) {
    return of.template row<Real>(step) + which * L::width(job);
}

[[maybe_unused]] constexpr Size kStretch = 64;  // tokens whose sum of pairs is left in Real

// A last block of tags reads past alpha, into the same token's history, and those sums are dropped.
// counts[i, j] += weight × factor[i, j] × Σₜ alpha[t−1, i] × ratio[t, j]
template <class L, class Real>
OUT_OF_LINE void count_pairs(const Job& job, double* team_counts, const Sequence<Real>& sequence, double weight) {
    const Size stride = job.history_per_token / Size(sizeof(Real));
    const int tag_count = L::tag_count(job), width = L::width(job), factor_stride = job.uniform ? 0 : width;
    for (Size step = 1; step < sequence.length; step += kStretch) {
        const FirstTerms steps = {int(smaller(kStretch, sequence.length - step))};
        const Real* alphas = kept_row<L>(job, sequence, step - 1, kAlpha);
        for (int i = 0; i < tag_count; i += L::rows) {
            Factors<Real> factors{alphas + i, 1, stride, kept_row<L>(job, sequence, step, kRatio), stride, steps};
            const Real* factor = static_cast<const Real*>(job.from) + Size(i) * factor_stride;
            double* counts = team_counts + Size(i + 2) * width;
            auto add = [=](int row, int j, typename L::Vector sum) {
                if (i + row >= tag_count) return;
                L::add_to(counts + row * width + j, sum * L::load(factor + row * factor_stride + j), weight);
            };
            multiply<L, SumProduct, L::rows>(factors, width, add);
        }
    }
}

// All that is wanted of the history that the way back has left.
template <class L, class Real>
OUT_OF_LINE void write_scaled(const Job& job, const Team<Real>& team, const Sequence<Real>& sequence,
                              double weight, double entropy) {
    const Real* factors = static_cast<const Real*>(job.from);
    auto kept = [&](Size step, Kept which) { return kept_row<L>(job, sequence, step, which); };
    auto marginals = [&](Size step) { return kept(step, kMarginal); };
    auto pair = [&](Size step, int from, int to) {
        Real factor = factors[(job.uniform ? 0 : from * L::width(job)) + to];
        return double(kept(step - 1, kAlpha)[from] * factor * kept(step, kRatio)[to]);
    };
    write_posterior<L>(job, team, sequence, weight, entropy, marginals, pair);
}

template <class L> class ScaledLattice {
    using Real = typename L::Real;
    using Vector = typename L::Vector;
    using F = Format<Real>;

    struct State {
        Vector unsure, most_unsure;  // in every lane: an alpha under this may be inexact
        Size exponent;               // alpha has been divided by 2 to this power
        Likelihood<typename L::AnyWidth> likelihood;
        double surprise;
    };

    struct Token {
        Vector top;        // each lane's highest alpha
        Vector inherited;  // and highest bound
    };

    const Job& job;
    const Team<Real>& team;
    const Group<L, Real>& group;
    const Vector floor = L::all(Real(job.floor));
    State states[L::rows];
    Vector peaks[L::rows];  // the current token's highest emission, in every lane

    int width() const { return L::width(job); }
    FirstTerms tags() const { return {L::tag_count(job)}; }
    const Real* edge(Edge which) const { return edge_row<L>(job, which); }
    Real* current(int r) const { return team.rows + r * width(); }
    Real* product(int r) const { return current(L::rows + r); }
    Real* factors(int r) const { return current(2 * L::rows + r); }  // of the emissions, on the way forward
    Real* surprises(int r) const { return factors(r); }              // on the way back
    Real* kept(int r, Size step, Kept which) const { return kept_row<L>(job, group.members[r], step, which); }

    ALWAYS_INLINE Vector emitted(int r, Size step, int j) const {
        return load_emissions<L>(job, group.members[r].emissions + step * L::tag_count(job), j);
    }

    template <bool inlined> ALWAYS_INLINE void multiply_by(const void* matrix, int live) const {
        if (!job.uniform) {
            if constexpr (!inlined) advance_far<L, SumProduct>(job, current(0), matrix, tags(), live, product(0));
            else advance<L, SumProduct>(job, current(0), matrix, tags(), live, into_rows<L>(job, product(0)));
            return;
        }
        const Real* ones = static_cast<const Real*>(matrix);
        EACH_ROW(r, live)
            fill_row<L>(job, product(r), L::first_of(dot<L>(job, current(r), ones)));
    }

    // incoming[t, j] = Σᵢ alpha[t−1, i] × factor[i, j];  alpha[t, j] ∝ incoming[t, j] × exp(emission[t, j])
    void forward() {
        const Vector zero = L::all(0);
        EACH_ROW(r, L::rows) {
            copy_row<L>(job, product(r), edge(kStart));
            states[r] = {zero, zero, 0, {job.start, 0, 0, 0, 0, false}, 0};
        }
        int live = group.count;
        for (Size step = 0; live; live = group.longer_than(++step, live)) {
            if (L::vectors && live == 1) step_forward<true>(step, 1);  // its numbers stay in registers
            else step_forward<false>(step, live);
            if (job.backward) EACH_ROW(r, live) keep(r, step);
            if (step + 1 < group.members[L::rows > 1 ? live - 1 : 0].length) continue;
            EACH_ROW(r, live)
                if (step + 1 == group.members[r].length) finish(r);
        }
    }

    // In short stages, since the processor overlaps the rows only where it can see several at once.
    template <bool alone> ALWAYS_INLINE void step_forward(Size step, int live) {
        Token tokens[L::rows];
        EACH_ROW(r, live) peaks[r] = highest<L>(job, [&](int j) { return emitted(r, step, j); });
        EACH_ROW(r, live) exponentiate(r, step);
        if (step) multiply_by<alone>(job.from, live);
        EACH_ROW(r, live) emit(r, tokens[r]);
        EACH_ROW(r, live) rescale(r, tokens[r]);
        EACH_ROW(r, live) states[r].likelihood.follow_gold(job, group.members[r], step, L::first_of(peaks[r]));
    }

    ALWAYS_INLINE void exponentiate(int r, Size step) const {
        EACH_VECTOR(j) {
            L::store(factors(r) + j, exponential<L>(emitted(r, step, j) - peaks[r]));
            L::prefetch(group.upcoming[r], step * L::tag_count(job) + j);
        }
    }

    // A tag whose incoming mass is under its bound may be wrong by that bound, and passes the error on.
    ALWAYS_INLINE void emit(int r, Token& token) const {
        const Vector unsure = states[r].unsure;
        Vector top = L::all(0), inherited = top;
        EACH_VECTOR(j) {
            const Vector factor = L::load(factors(r) + j), incoming = L::load(product(r) + j);
            const Vector bound = L::load(edge(kColumnSums) + j) * unsure + floor;
            inherited = L::max(inherited, incoming < bound ? factor * bound : L::all(0));
            top = L::max(top, factor * incoming);
            L::store(current(r) + j, factor * incoming);
        }
        token.top = top, token.inherited = inherited;
    }

    ALWAYS_INLINE void rescale(int r, const Token& token) {
        State& state = states[r];
        const PowerOfTwo<L> power(L::max_across(token.top));
        const Vector scale = power.inverse();
        EACH_VECTOR(j) L::store(current(r) + j, L::load(current(r) + j) * scale);
        state.unsure = (L::lanes_where(token.inherited > floor) ? L::max_across(token.inherited) : floor) * scale;
        state.most_unsure = L::max(state.unsure, state.most_unsure);
        const auto bits = bits_as<typename F::Unsigned>(L::first_of(bits_as<Vector>(power.bits)));
        state.exponent += Size(bits >> F::fraction_bits) - F::bias;
    }

    ALWAYS_INLINE void keep(int r, Size step) const {
        copy_row<L>(job, kept(r, step, kAlpha), current(r));
        copy_row<L>(job, kept(r, step, kIncoming), product(r));
        if (!job.entropy) return;
        EACH_VECTOR(j) L::store(kept(r, step, kShortfall) + j, L::max(emitted(r, step, j) - peaks[r], L::all(-1000)));
    }

    ALWAYS_INLINE void finish(int r) {
        State& state = states[r];
        state.likelihood.finish(job, group.members[r], current(r), state.exponent, L::first_of(state.unsure),
                                L::first_of(state.most_unsure));
    }

    // ratio[t, j] = marginal[t, j] / incoming[t, j];  marginal[t−1, i] = alpha[t−1, i] × Σⱼ factor[i, j] × ratio[t, j]
    // Marginals cannot overflow, and what underflows among them is negligible: this needs no bound of its own.
    void backward() {
        EACH_ROW(r, L::rows) copy_row<L>(job, product(r), edge(kEnd));
        int live = group.count;
        for (Size done = 0; live; live = group.longer_than(++done, live)) {
            if (done) multiply_by<false>(job.into, live);
            if (done && job.entropy && !job.uniform)
                advance_far<L, SumProduct>(job, current(0), job.surprises, tags(), live, surprises(0));
            Real scales[L::rows];
            auto step_of = [&](int r) { return group.members[r].length - 1 - done; };
            EACH_ROW(r, live) scales[r] = 1 / L::first_of(dot<L>(job, kept(r, step_of(r), kAlpha), product(r)));
            if (job.entropy) EACH_ROW(r, live) states[r].surprise += expected_surprise(r, step_of(r), scales[r]);
            EACH_ROW(r, live) step_back(r, step_of(r), scales[r]);
        }
    }

    ALWAYS_INLINE Vector marginal(int r, Size step, Real scale, int j) const {
        return L::load(kept(r, step, kAlpha) + j) * L::load(product(r) + j) * scale;
    }

    ALWAYS_INLINE void step_back(int r, Size step, Real scale) const {
        EACH_VECTOR(j) {
            const Vector share = marginal(r, step, scale, j);
            const Vector ratio = share / L::max(L::load(kept(r, step, kIncoming) + j), L::all(F::smallest));
            L::store(kept(r, step, kMarginal) + j, share);
            L::store(kept(r, step, kRatio) + j, ratio);
            L::store(current(r) + j, ratio);
        }
    }

    // The expected shortfall from their maxima of this token's emission, of what follows it, and of the start.
    ALWAYS_INLINE double expected_surprise(int r, Size step, Real scale) const {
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

public:
    ScaledLattice(const Job& job, const Team<Real>& team, const Group<L, Real>& group)
        : job(job), team(team), group(group) {}

    void run() {
        forward();
        if (!job.backward) return;
        backward();
        L::sync();
        EACH_ROW(r, group.count) {
            const auto& found = states[r].likelihood;
            if (found.inexact) continue;
            const double entropy = found.relative_partition + states[r].surprise;
            const double weight = weight_of(job, group.members[r], found.log_likelihood);
            if (team.counts && weight != 0) count_pairs<L>(job, team.counts, group.members[r], weight);
            write_scaled<typename L::AnyWidth>(job, team, group.members[r], weight, entropy);
        }
    }
};
