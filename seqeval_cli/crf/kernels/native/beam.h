// The N best paths through a trellis, on one thread.
//
// The trellis knows the best way to reach every tag, so a suffix's loss against the best path is known exactly, and
// keeping the N best suffixes at each step back finds the N best paths.
#pragma once

#include "team.h"

// Calls visit(emission, start or transition) for each token of a path, and then visit(0, end).
template <class Input, class Visit>
ALWAYS_INLINE void for_each_term(const Job& job, const Sequence<Input>& sequence, Size rank, Visit visit) {
    const int* tags = sequence.tags + rank * sequence.length;
    visit(sequence.emissions[tags[0]], job.start[tags[0]]);
    for (Size step = 1; step < sequence.length; ++step)
        visit(sequence.emissions[step * job.tag_count + tags[step]], transition(job, tags[step - 1], tags[step]));
    visit(0, job.end[tags[sequence.length - 1]]);
}

struct Link {
    int parent, tag;  // the suffix that this one extends, and the tag put before it
};

struct Suffix {
    double loss;
    Link link;
};

// Keeps the `wanted` suffixes of least loss, the earlier of equals, in their order.
inline void keep_best(Suffix* suffixes, Size count, Size wanted, double* losses) {
    for (Size i = 0; i < count; ++i) losses[i] = suffixes[i].loss;
    double limit;
    for (Size left = count;;) {  // quickselect, without branches that depend on the data
        limit = losses[left / 2];
        Size under = 0, equal = 0, kept = 0;
        for (Size i = 0; i < left; ++i) under += losses[i] < limit, equal += losses[i] == limit;
        const bool lower = wanted <= under;
        if (!lower) wanted -= under;
        if (!lower && wanted <= equal) break;
        if (!lower) wanted -= equal;
        const double sign = lower ? 1 : -1;
        for (Size i = 0; i < left; ++i) losses[kept] = losses[i], kept += sign * losses[i] < sign * limit;
        left = kept;
    }
    for (Size i = 0, kept = 0; i < count; ++i) {  // `wanted` is now the number that may equal the limit
        const Suffix suffix = suffixes[kept] = suffixes[i];
        wanted -= suffix.loss == limit;
        kept += (suffix.loss < limit) | ((suffix.loss == limit) & (wanted >= 0));
    }
}

// Shell sort, by loss and then by parent.
inline void sort_by_loss(Suffix* suffixes, Size count) {
    for (Size gap = count; gap > 1;) {
        gap = larger<Size>(gap * 4 / 9, 1);
        for (Size next = gap; next < count; ++next) {
            const Suffix moved = suffixes[next];
            Size i = next;
            for (; i >= gap; i -= gap) {
                const Suffix& other = suffixes[i - gap];
                if (other.loss < moved.loss || (other.loss == moved.loss && other.link.parent < moved.link.parent)) break;
                suffixes[i] = other;
            }
            suffixes[i] = moved;
        }
    }
}

// Writes the paths and their losses, and returns how many exist.
// gaps(step, following, out) gives what each tag loses against the best on the way to `following`, or -1 for the end.
// Each token's history has room for job.ranks links, after `kept_bytes`.
template <class Input, class Gaps>
Size search_beam(const Job& job, const Sequence<Input>& sequence, char* scratch, Size kept_bytes, Gaps gaps_at) {
    const int tag_count = int(job.tag_count);
    Suffix* beam = reinterpret_cast<Suffix*>(scratch);  // in the order of their tags from the end: the first wins a tie
    Suffix* candidates = beam + job.ranks;
    double* gaps = reinterpret_cast<double*>(candidates + job.ranks * tag_count);
    auto links = [&](Size step) { return reinterpret_cast<Link*>(sequence.template row<char>(step) + kept_bytes); };

    constexpr double largest = 0x1.fffffffffffffp1023;
    Size size = 1;
    double worst = 0;
    beam[0] = {0, {0, -1}};
    for (Size step = sequence.length - 1; step >= 0; --step) {
        const double limit = size == job.ranks ? worst : largest;  // every suffix can go on at no further loss
        Size count = 0;
        int following = -2, best = 0;
        double second = 0;
        for (int parent = 0; parent < size; ++parent) {
            const double loss = beam[parent].loss;
            if (beam[parent].link.tag != following) {
                gaps_at(step, following = beam[parent].link.tag, gaps);
                best = 0, second = infinity();
                for (int tag = tag_count - 1; tag >= 0; --tag) best = gaps[tag] == 0 ? tag : best;
                for (int tag = 0; tag < tag_count; ++tag) second = tag == best ? second : smaller(gaps[tag], second);
            }
            const bool only_best = loss + second > limit;
            for (int tag = only_best ? best : 0; tag < (only_best ? best + 1 : tag_count); ++tag) {
                candidates[count] = {loss + gaps[tag], {parent, tag}};
                count += loss + gaps[tag] <= limit;
            }
        }
        if (count > job.ranks) keep_best(candidates, count, job.ranks, gaps);
        size = smaller(count, job.ranks), worst = 0;
        for (Size i = 0; i < size; ++i) {
            beam[i] = candidates[i];
            links(step)[i] = beam[i].link;
            worst = larger(worst, beam[i].loss);
        }
    }

    for (int i = 0; i < size; ++i) beam[i].link.parent = i;
    sort_by_loss(beam, size);
    for (Size rank = 0; rank < job.ranks; ++rank) {
        job.path_losses[sequence.index * job.ranks + rank] = rank < size ? beam[rank].loss : infinity();
        Link link = {rank < size ? beam[rank].link.parent : 0, 0};
        for (Size step = 0; step < sequence.length; ++step) {
            if (rank < size) link = links(step)[link.parent];
            sequence.tags[rank * sequence.length + step] = link.tag;
        }
    }
    return size;
}
