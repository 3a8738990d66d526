// The N best paths through a trellis, on one thread.
//
// The trellis knows the best way to reach every tag. So, read from its end, every path follows a better one, turns off
// at some step for a loss that is known exactly, and then goes the best way. The next path is the cheapest turn left.
#pragma once

#include "team.h"

// Calls visit(emission, start or transition) for each token of a path, and then visit(0, end).
template <class Input, class Visit>
ALWAYS_INLINE void for_each_term(const Job& job, const Sequence<Input>& sequence, Size rank, Visit visit) {
    const int* tags = sequence.tags + rank * sequence.length;
    const Size stride = job.uniform ? 0 : job.tag_count;
    const double* entering = job.start;
    for (Size step = 0; step < sequence.length; entering = job.transitions + tags[step++] * stride)
        visit(sequence.emissions[step * job.tag_count + tags[step]], entering[tags[step]]);
    visit(0, job.end[tags[sequence.length - 1]]);
}

struct Turn {
    double gap;  // what it loses against the best tag; inf or NaN where there is no such turn
    int tag;
};

// scores_at(step, following) is a function that scores each tag on the way to `following`, or to the end if that is -1.
// Each token's history has room for job.ranks turns after `kept_bytes`, and the scratch for as many branches.
template <class ScoresAt> class Ranking {
    struct Branch {  // a path's cheapest turn
        double loss;
        Size rank, step;
        Size own_steps;  // turns from here on belong to the path that this one left
    };

    const Job& job;
    const Slot& sequence;
    Branch* heap;
    Size kept_bytes;
    ScoresAt scores_at;

    int* path(Size rank) const { return sequence.tags + rank * sequence.length; }
    double& loss(Size rank) const { return job.path_losses[sequence.index * job.ranks + rank]; }
    int following(Size rank, Size step) const { return step + 1 < sequence.length ? path(rank)[step + 1] : -1; }
    Turn& turn(Size rank, Size step) const {
        return reinterpret_cast<Turn*>(sequence.row<char>(step) + kept_bytes)[rank];
    }
    // The last path needs no turns, so its room keeps those of the first as they were before any was taken.
    Turn& original_turn(Size step) const { return turn(job.ranks - 1, step); }

    // The best tag that is worse than `taken`, where of two equals the higher is worse. After -1 comes the best of all.
    ALWAYS_INLINE Turn after(int taken, Size rank, Size step) const {
        const auto score_of = scores_at(step, following(rank, step));
        using Score = decltype(score_of(0));
        const Score never = Score(-infinity()), bound = taken < 0 ? -never : score_of(taken);
        Score top = never, chosen = never;
        int choice = 0;
        for (int tag = 0; tag < job.tag_count; ++tag) {
            const Score score = score_of(tag);
            const bool better = ((score < bound) | ((score == bound) & (tag > taken))) & (score > chosen);
            top = larger(score, top), chosen = better ? score : chosen, choice = better ? tag : choice;
        }
        return {double(top) - double(chosen), choice};
    }

    // Of equal turns, one to a lower tag precedes those before it in the sequence, and one to a higher tag follows.
    Branch cheapest(Size rank, Size own_steps) const {
        double gap = infinity();
        Size chosen = 0;
        for (Size step = 0; step < own_steps; ++step) {
            const Turn& here = turn(rank, step);
            const bool better = (here.gap < gap) | ((here.gap == gap) & (here.tag < path(rank)[step]));
            gap = smaller(here.gap, gap), chosen = better ? step : chosen;
        }
        return {loss(rank) + gap, rank, chosen, own_steps};
    }

    bool precedes(const Branch& a, const Branch& b) const {
        if (a.loss != b.loss || a.loss == infinity()) return a.loss < b.loss;
        auto tag = [&](const Branch& of, Size step) {
            return step == of.step ? turn(of.rank, step).tag : path(of.rank)[step];
        };
        Size step = sequence.length - 1;
        while (step > larger(a.step, b.step) && tag(a, step) == tag(b, step)) --step;
        return tag(a, step) < tag(b, step);
    }

    void replace_top(Branch branch, Size size) const {
        Size place = 0;
        for (Size child; (child = 2 * place + 1) < size; heap[place] = heap[child], place = child) {
            child += child + 1 < size && precedes(heap[child + 1], heap[child]);
            if (!precedes(heap[child], branch)) break;
        }
        heap[place] = branch;
    }

    void push(Branch branch, Size place) const {
        for (; place && precedes(branch, heap[(place - 1) / 2]); place = (place - 1) / 2)
            heap[place] = heap[(place - 1) / 2];
        heap[place] = branch;
    }

public:
    Ranking(const Job& job, const Slot& sequence, char* scratch, Size kept_bytes, ScoresAt scores_at)
        : job(job), sequence(sequence), heap(reinterpret_cast<Branch*>(scratch)), kept_bytes(kept_bytes),
          scores_at(scores_at) {}

    // Gives the first `steps` of a path the best way back, and their turns. Once it meets the first path, it is that.
    void trace(Size rank, Size steps) const {
        const bool turning = rank < job.ranks - 1;
        Size step = steps - 1;
        for (; step >= 0 && (!rank || following(rank, step) != following(0, step)); --step) {
            path(rank)[step] = after(-1, rank, step).tag;
            if (turning) turn(rank, step) = after(path(rank)[step], rank, step);
        }
        for (; step >= 0; --step) {
            path(rank)[step] = path(0)[step];
            if (turning) turn(rank, step) = original_turn(step);
        }
    }

    // Given the first path and its turns, writes the others and their losses. Returns how many paths exist.
    Size find_others() const {
        loss(0) = 0;
        if (job.ranks == 1) return 1;
        for (Size step = 0; step < sequence.length; ++step) original_turn(step) = turn(0, step);
        heap[0] = cheapest(0, sequence.length);
        Size found = 1;
        for (; found < job.ranks && heap[0].loss < infinity(); ++found) {
            const Branch taken = heap[0];
            Turn& turned = turn(taken.rank, taken.step);
            for (Size step = taken.step; step < sequence.length; ++step) path(found)[step] = path(taken.rank)[step];
            path(found)[taken.step] = turned.tag, loss(found) = taken.loss;
            trace(found, taken.step);
            if (found == job.ranks - 1) continue;
            turned = after(turned.tag, taken.rank, taken.step);
            replace_top(cheapest(taken.rank, taken.own_steps), found);
            push(cheapest(found, taken.step), found);
        }
        for (Size rank = found; rank < job.ranks; ++rank) {
            loss(rank) = infinity();
            for (Size step = 0; step < sequence.length; ++step) path(rank)[step] = 0;
        }
        return found;
    }
};
