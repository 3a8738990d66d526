// The recursions in log space and float64, for the sequences that the fast ones leave inexact.
//
// A score is held as two numbers that add separately: `large`, for masks such as -1e30, and `small`. Masks that all the
// surviving paths share then cancel, and do not round away what tells those paths apart.
#pragma once

#include "posterior.h"
#include "ranking.h"
#include "rows.h"

// As in tables.py. Large parts are counted in units, so that no sum of them overflows.
constexpr double kLargestSmall = 0x1p20, kUnit = 0x1p40;

template <class T> struct Split {
    T large, small;
    ALWAYS_INLINE Split operator+(Split other) const { return {large + other.large, small + other.small}; }
    ALWAYS_INLINE Split operator-(Split other) const { return {large - other.large, small - other.small}; }
    ALWAYS_INLINE T value() const { return large * kUnit + small; }
};
using Score = Split<double>;

ALWAYS_INLINE Score split(double score) {
    return score > kLargestSmall || score < -kLargestSmall ? Score{score / kUnit, 0} : Score{0, score};
}

// A maximum that can be subtracted: 0 where nothing is possible.
template <class T> ALWAYS_INLINE T finite_or_zero(T top) { return top > -infinity() ? top : T{}; }

// The best of term(0) ... term(count − 1), for numbers or vectors.
template <class Term> ALWAYS_INLINE auto best_of(int count, Term term) {
    auto best = term(0);
    for (int i = 1; i < count; ++i) best.large = larger(best.large, term(i).large);
    const decltype(best) top = {finite_or_zero(best.large), {}};
    best.small = (term(0) - top).value();
    for (int i = 1; i < count; ++i) best.small = larger(best.small, (term(i) - top).value());
    best.small = finite_or_zero(best.small);
    return best;
}

// How far `score` is under `best`; -inf where either is impossible.
template <class T> ALWAYS_INLINE T relative(Split<T> score, Split<T> best) {
    return (score - Split<T>{finite_or_zero(best.large), {}}).value() - best.small;
}

// What does not depend on the emissions' type.
template <class L> class ExactLattice {
protected:
    using Vector = typename L::Vector;
    using Scores = Split<Vector>;
    enum Kept { kAlpha = 0, kIncoming = 2, kMarginal = 4 };  // rows of a token's history; scores take two

    const Job& job;
    const Team<double>& team;
    const Slot& sequence;
    Score last = {0, 0};  // the sum over the last token's tags and the end

    ExactLattice(const Job& job, const Team<double>& team, const Slot& sequence)
        : job(job), team(team), sequence(sequence) {}

    int width() const { return L::width(job); }
    int tag_count() const { return L::tag_count(job); }
    double* kept(Size step, Kept which) const { return sequence.row<double>(step) + which * width(); }
    Score score_in(const double* rows, int j) const { return {rows[j], rows[width() + j]}; }
    Scores scores_in(const double* rows, int j) const { return {L::load(rows + j), L::load(rows + width() + j)}; }
    void store(double* rows, int j, Score score) const { rows[j] = score.large, rows[width() + j] = score.small; }

    // Through tag `from` at step − 1, to each of the tags from j on.
    ALWAYS_INLINE Scores ways(Size step, int from, int j) const {
        const Score alpha = score_in(kept(step - 1, kAlpha), from);
        const double* steps = static_cast<const double*>(job.from) + (job.uniform ? 0 : Size(from) * 2 * width());
        return Scores{L::all(alpha.large), L::all(alpha.small)} + scores_in(steps, j);
    }

    Score way(Size step, int from, int to) const {
        return score_in(kept(step, kAlpha), from) + split(to < 0 ? job.end[from] : transition(job, from, to));
    }

    // incoming[t, j] = ⊕ᵢ (alpha[t−1, i] + transition[i, j]), where ⊕ is log Σ exp if `summing`, and else the maximum
    template <bool summing> OUT_OF_LINE void gather(Size step) const {
        double* incoming = kept(step, kIncoming);
        for (int j = 0; j < (job.uniform ? 1 : width()); j += L::size) {
            Scores best = best_of(tag_count(), [&](int from) { return ways(step, from, j); });
            if constexpr (summing) {
                Vector sum = L::all(0);
                for (int from = 0; from < tag_count(); ++from)
                    sum += exponential<L>(relative(ways(step, from, j), best));
                best.small += L::log(L::max(sum, L::all(1)));
            }
            for (int to = j; to < (job.uniform ? width() : j + 1); to += L::size)
                L::store(incoming + to, best.large), L::store(incoming + width() + to, best.small);
        }
    }

    // marginal[t−1, i] = Σⱼ P(i at t−1 | j at t) × marginal[t, j]. Returns the entropy, which is that of the last tag
    // and of each tag given the next.
    OUT_OF_LINE double backward(double weight) const {
        const Size end = sequence.length - 1;
        const bool possible = last.large > -infinity();
        double entropy = 0;
        for (Size step = 0; step <= end; ++step) fill_row<L>(job, kept(step, kMarginal), 0);
        for (int j = 0; possible && j < tag_count(); ++j) {
            const double surprise = smaller(-relative(way(end, j, -1), last), 1000.0), marginal = exp(-surprise);
            if (j % L::threads == L::rank()) kept(end, kMarginal)[j] = marginal;
            entropy += marginal * surprise;
        }
        Vector surprises = L::all(0);
        for (Size step = end; possible && step > 0; --step)
            for (int from = 0; from < tag_count(); ++from) {
                Vector sum = L::all(0);
                for (int j = 0; j < width(); j += L::size) {
                    const Vector share = relative(ways(step, from, j), scores_in(kept(step, kIncoming), j));
                    const Vector pair = exponential<L>(share) * L::load(kept(step, kMarginal) + j);
                    if (team.counts) L::add_to(team.counts + Size(from + 2) * width() + j, pair, weight);
                    surprises -= pair * L::max(share, L::all(-1000));
                    sum += pair;
                }
                const double marginal = sum_of<L>(sum);
                if (from % L::threads == L::rank()) kept(step - 1, kMarginal)[from] = marginal;
            }
        return entropy + sum_of<L>(surprises);
    }

    // Takes the token's best score off its alpha, and returns it.
    ALWAYS_INLINE Score centre(double* alpha) const {
        L::sync();
        Score best = best_of(tag_count(), [&](int j) { return score_in(alpha, j); });
        best.large = finite_or_zero(best.large);
        L::sync();
        for (int j = L::rank(); j < tag_count(); j += L::threads) store(alpha, j, score_in(alpha, j) - best);
        L::sync();
        return best;
    }

    OUT_OF_LINE void sum_last() {
        const Size end = sequence.length - 1;
        last = best_way(end, -1);
        double sum = 0;
        for (int j = 0; j < tag_count(); ++j) sum += exp(relative(way(end, j, -1), last));
        last.small += log(larger(sum, 1.0));
    }

    auto marginals() const {
        return [this](Size step) { return kept(step, kMarginal); };
    }

    auto pairs() const {
        return [this](Size step, int from, int to) {
            const Score incoming = score_in(kept(step, kIncoming), to);
            return exp(relative(way(step - 1, from, to), incoming)) * kept(step, kMarginal)[to];
        };
    }

    OUT_OF_LINE Score best_way(Size step, int to) const {
        return best_of(tag_count(), [&](int from) { return way(step, from, to); });
    }

    // Writes the paths and their losses. Returns how many exist.
    OUT_OF_LINE Size rank_paths() const {
        auto scores_at = [&](Size step, int following) {
            const Score best = best_way(step, following);
            return [this, step, following, best](int j) { return relative(way(step, j, following), best); };
        };
        const Ranking ranking(job, sequence, team.scratch, kMarginal * width() * sizeof(double), scores_at);
        ranking.trace(0, sequence.length);
        const Size found = ranking.find_others(), end = sequence.length - 1;
        const bool possible = way(end, sequence.tags[end], -1).large > -infinity();
        if (!possible) job.path_losses[sequence.index * job.ranks] = infinity();
        return found;
    }
};

template <class L, class Input> class ExactRecursion : ExactLattice<L> {
    using Lattice = ExactLattice<L>;
    using Lattice::job, Lattice::kept, Lattice::last, Lattice::tag_count;

    const Sequence<Input>& sequence;
    Score partition = {0, 0}, gold = {0, 0};  // gold is less the same centres as alpha

    template <bool summing> void forward() {
        for (Size step = 0; step < sequence.length; ++step) {
            const Input* emissions = sequence.emissions + step * tag_count();
            double *alpha = kept(step, Lattice::kAlpha), *incoming = kept(step, Lattice::kIncoming);
            Score peak = split(emissions[0]);
            for (int j = 1; j < tag_count(); ++j) peak.large = larger(peak.large, split(emissions[j]).large);
            peak = {finite_or_zero(peak.large), 0};
            if (step) this->template gather<summing>(step);
            for (int j = L::rank(); j < tag_count(); j += L::threads) {
                const Score entering = step ? this->score_in(incoming, j) : split(job.start[j]);
                this->store(alpha, j, split(emissions[j]) - peak + entering);
            }
            const Score centre = this->centre(alpha);
            if constexpr (summing) {
                const int tag = sequence.tags[step];
                const double entering = step ? transition(job, sequence.tags[step - 1], tag) : job.start[tag];
                gold = split(emissions[tag]) - peak + (gold + split(entering)) - centre;
                partition = partition + (peak + centre);
            }
        }
    }

public:
    ExactRecursion(const Job& job, const Team<double>& team, const Sequence<Input>& sequence)
        : Lattice(job, team, sequence), sequence(sequence) {}

    void posterior() {
        forward<true>();
        this->sum_last();
        const Score ending = split(job.end[sequence.tags[sequence.length - 1]]);
        const double log_likelihood = smaller(relative(gold + ending, last), 0.0);
        if (L::rank() == 0) {
            job.log_partition[sequence.index] = (partition + last).value();
            job.log_likelihood[sequence.index] = log_likelihood;
        }
        if (!job.backward) return;
        const double weight = weight_of(job, sequence, log_likelihood), entropy = this->backward(weight);
        L::sync();
        write_posterior<L>(job, this->team, sequence, weight, entropy, this->marginals(), this->pairs());
    }

    void paths() {
        forward<false>();
        if (L::rank()) return;
        for (Size rank = 0, found = this->rank_paths(); rank < found; ++rank) {
            Score score = {0, 0};
            for_each_term(job, sequence, rank, [&](double emitted, double entering) {
                score = score + (split(emitted) + split(entering));
            });
            job.path_scores[sequence.index * job.ranks + rank] = score.value();
        }
    }
};
