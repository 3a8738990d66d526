// The best path for few tags on the CPU: of many sequences abreast, or of one alone.
#pragma once

#include "abreast.h"
#include "viterbi.h"

template <class L> class AbreastViterbi : public Abreast<L> {
    using Base = Abreast<L>;
    using typename Base::Mask, typename Base::Real, typename Base::Vector;
    using Base::by_step, Base::count, Base::job, Base::lengths, Base::members, Base::steps, Base::tag_count;
    using Base::emissions_at, Base::highest_of, Base::most_tags, Base::trellis, Base::width;

    // Turns the emissions into the best scores. Returns a bit for each lane that has no huge emission and no NaN.
    ALWAYS_INLINE unsigned find_best() {
        const Real *start = static_cast<const Real*>(job.edges), limit = Real(job.moderate);
        Mask moderate = L::all(0) == 0;
        for (Size step = 0; step < steps; ++step) {
            Vector* best = emissions_at(step);
            auto emit = [&](int j, Vector incoming) { moderate &= best[j] < limit, best[j] += incoming; };
            if (step) this->template advance<MaxPlus>(best - tag_count, job.from, emit);
            else for (int j = 0; j < tag_count; ++j) emit(j, L::all(start[j]));
            if (!step || step % kCentreEvery) continue;
            const Vector top = highest_of(best);
            for (int j = 0; j < tag_count; ++j) best[j] -= top;
        }
        return L::lanes_where(moderate);
    }

    ALWAYS_INLINE void trace_back() const {
        const Real *end = leading_to<L>(job, -1), *from = static_cast<const Real*>(job.from);
        Mask tags = {};
        for (Size step = steps - 1; step >= 0; --step) {
            const Mask following = tags, ending = lengths == int(step + 1);
            Vector top = L::all(Real(-infinity()));
            Mask tag = tags = Mask{};
            for (int i = 0; i < tag_count; ++i, tag += 1) {
                Vector onward = L::pick(L::load(from + i * width), following);
                UNROLL for (int j = L::size; j < most_tags; j += L::size) {
                    const Vector further = L::pick(L::load(from + i * width + smaller(j, width - L::size)), following);
                    onward = following >= j ? further : onward;
                }
                const Vector score = trellis[step * tag_count + i] + (ending ? L::all(end[i]) : onward);
                tags = score > top ? tag : tags;
                top = L::max(score, top);
            }
            by_step[step] = Vector(tags);
        }
    }

public:
    using Base::Base;

    static bool suits(const Job& job) {
        return !job.uniform && job.ranks == 1 && job.tag_count >= Base::fewest_tags && job.tag_count <= most_tags;
    }

    static Size vectors_needed(const Job& job, Size steps) { return Base::trellis_vectors(job, steps); }

    OUT_OF_LINE void run() {
        const unsigned moderate = find_best();
        trace_back();
        for (int lane = 0; lane < count; ++lane) {
            const Sequence<Real> sequence = members[lane];
            for (Size step = 0; step < sequence.length; ++step) sequence.tags[step] = Mask(by_step[step])[lane];
            job.path_losses[sequence.index] = 0;
            score_paths(job, sequence, 1, !(moderate >> lane & 1));
        }
    }
};

// A sequence with no others to fill its waits. Its row of `vectors` stays in registers, and the best tag before each
// tag is kept as a byte, so that the way back is one load a token.
template <class L, int vectors> OUT_OF_LINE void run_alone(const Job job, Size place) {
    using Real = typename L::Real;
    using Vector = typename L::Vector;
    using Mask = typename L::Mask;
    using Bytes = typename VectorOf<unsigned char, L::size>::Type;
    using Row = SimdLanes<Real, vectors>;
    const Sequence<Real> sequence = sequence_at<Real>(job, place);
    const Real *start = static_cast<const Real*>(job.edges), *end = leading_to<Row>(job, -1);
    const int tag_count = L::tag_count(job), width = Row::width(job);
    Vector best[vectors], incoming[vectors];
    Mask moderate = L::all(0) == 0;
    UNROLL for (int v = 0; v < vectors; ++v) incoming[v] = L::load(start + v * L::size);

    for (Size step = 0;; ++step) {
        UNROLL for (int v = 0; v < vectors; ++v) {
            const Vector emitted = load_emissions<Row>(job, sequence.emissions + step * tag_count, v * L::size);
            L::prefetch(sequence.emissions, (step + 64) * tag_count + v * L::size);
            moderate &= emitted < Real(job.moderate), best[v] = incoming[v] + emitted;
        }
        if (step && step % kCentreEvery == 0) {
            const Vector top = highest<Row>(job, [&](int j) { return best[j / L::size]; });
            UNROLL for (int v = 0; v < vectors; ++v) best[v] -= top;
        }
        if (step + 1 == sequence.length) break;

        const Real* from = static_cast<const Real*>(job.from);
        Mask before[vectors] = {}, tag = {};
        UNROLL for (int v = 0; v < vectors; ++v) incoming[v] = L::all(Real(-infinity()));
        UNROLL for (int u = 0; u < vectors; ++u)
            for (int i = smaller(L::size, tag_count - u * L::size); i > 0; --i, tag += 1, from += width) {
                const Vector reached = L::pick(best[u], tag);
                UNROLL for (int v = 0; v < vectors; ++v) {
                    const Vector score = reached + L::load(from + v * L::size);
                    before[v] = score > incoming[v] ? tag : before[v];
                    incoming[v] = L::max(score, incoming[v]);
                }
            }
        Bytes* kept = reinterpret_cast<Bytes*>(sequence.history + step * width);
        UNROLL for (int v = 0; v < vectors; ++v) kept[v] = __builtin_convertvector(before[v], Bytes);
    }

    Real last[vectors * L::size];
    UNROLL for (int v = 0; v < vectors; ++v) L::store(last + v * L::size, best[v] + L::load(end + v * L::size));
    int tag = 0;
    for (int other = 1; other < tag_count; ++other) tag = last[other] > last[tag] ? other : tag;
    for (Size step = sequence.length - 1; sequence.tags[step] = tag, step; --step)
        tag = sequence.history[(step - 1) * width + tag];
    job.path_losses[sequence.index] = 0;
    score_paths(job, sequence, 1, L::lanes_where(moderate) != L::all_lanes);
}
