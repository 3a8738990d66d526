// Exact matches of lenient chunks: the usual evaluation, over which array code takes as long as reading the file.
// Block by block, plain loops that vectorise find where chunks begin, and only those few tokens are looked at singly.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <stdexcept>

namespace nb = nanobind;

namespace {

template <typename Value, typename Shape = nb::ndim<1>>
using Array = nb::ndarray<Value, Shape, nb::c_contig, nb::device::cpu>;

// A tag's code, made by compiled.py: type's slot << 2 | leaves open << 1 | continues. That of O is 0.
using Code = uint16_t;
using Id = int16_t;
constexpr Code CONTINUES = 1;
constexpr int64_t BLOCK = 2048;
enum { GOLD, PRED, CORRECT, SIDES };

inline uint8_t begins(Code previous, Code current) {
    const Code other_type = (previous ^ current) >> 2, closed = ~((previous >> 1) & current) & 1;
    return Code(other_type | closed) != 0;
}

inline void look_up(const Code *codes, const Id *ids, int64_t size, Code *found) {
#pragma GCC unroll 8
    for (int64_t at = 0; at < size; ++at) found[at] = codes[ids[at]];
}

// 64 bytes, each 0 or 1, as the bits of one word.
inline uint64_t as_bits(const uint8_t *bytes) {
    constexpr uint64_t gather = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? 0x0102040810204080 : 0x8040201008040201;
    uint64_t bits = 0, word;
    for (int at = 0; at < 64; at += 8) {
        std::memcpy(&word, bytes + at, 8);
        bits |= (word * gather) >> 56 << at;
    }
    return bits;
}

// Whether every value is from 0 and below `limit`.
template <typename Value>
bool within(const Array<const Value> &array, size_t limit) {
    const Value *values = array.data();
    Value least = 0, most = 0;
    for (size_t at = 0, size = array.size(); at < size; ++at)
        least = std::min(least, values[at]), most = std::max(most, values[at]);
    return !array.size() || (least == 0 && size_t(most) < limit);
}

// Adds the chunks to by_slot[slot][side], and F1's numerator and denominator to by_sequence, unless that is empty.
void count(Array<const Id> gold_ids, Array<const Id> pred_ids, Array<const int64_t> offset_array,
           Array<const Code> code_array, Array<int64_t, nb::shape<-1, SIDES>> slot_array,
           Array<int64_t, nb::shape<-1, 2>> sequence_array) {
    nb::gil_scoped_release unlocked;
    const int64_t tokens = gold_ids.size(), sequences = int64_t(offset_array.size()) - 1;
    const int64_t *offsets = offset_array.data();
    const Code *codes = code_array.data();
    int64_t *by_slot = slot_array.data(), *by_sequence = sequence_array.size() ? sequence_array.data() : nullptr;
    if (int64_t(pred_ids.size()) != tokens || sequences < 0 || offsets[0] != 0 || offsets[sequences] != tokens ||
        !std::is_sorted(offsets, offsets + sequences + 1) ||
        (by_sequence && int64_t(sequence_array.shape(0)) != sequences))
        throw std::invalid_argument("the offsets do not fit the tags");
    if (!within(gold_ids, code_array.size()) || !within(pred_ids, code_array.size()) ||
        !within(code_array, slot_array.shape(0) << 2))
        throw std::invalid_argument("an id is out of range");

    Code gold[BLOCK + 1] = {}, pred[BLOCK + 1] = {};  // entry 0 is the token before the block
    uint8_t gold_begins[BLOCK], pred_begins[BLOCK], eventful[BLOCK + 64];
    int64_t edge = 0, sequence = 0, agreed = 0;  // agreed: the slot of two open chunks that began together, or 0
    for (int64_t first = 0; first < tokens; first += BLOCK) {
        const int64_t size = std::min(BLOCK, tokens - first);
        const Id *gold_block = gold_ids.data() + first, *pred_block = pred_ids.data() + first;
        gold[0] = gold[BLOCK], pred[0] = pred[BLOCK];
        look_up(codes, gold_block, size, gold + 1);
        look_up(codes, pred_block, size, pred + 1);
        for (; offsets[edge] < first + size; ++edge) {
            gold[offsets[edge] - first + 1] &= ~CONTINUES;
            pred[offsets[edge] - first + 1] &= ~CONTINUES;
        }
        for (int64_t at = 0; at < size; ++at) {
            gold_begins[at] = begins(gold[at], gold[at + 1]);
            pred_begins[at] = begins(pred[at], pred[at + 1]);
            eventful[at] = (gold_begins[at] | pred_begins[at]) & (Code(gold[at + 1] | pred[at + 1]) != 0);
        }
        std::memset(eventful + size, 0, 64);
        for (int64_t word = 0; word < size; word += 64)
            for (uint64_t bits = as_bits(eventful + word); bits; bits &= bits - 1) {
                const int64_t at = word + __builtin_ctzll(bits);
                const int64_t gold_slot = gold[at + 1] >> 2, pred_slot = pred[at + 1] >> 2;
                // Credit is given where two chunks begin together, and taken back where one goes on alone.
                const int64_t together = gold_begins[at] & pred_begins[at];
                const int64_t judged = (gold_slot & -together) | (agreed & (together - 1));
                const int64_t given = together & (gold_slot == pred_slot);
                const int64_t credit = given - ((together ^ 1) & (agreed != 0));
                const int64_t in_gold = gold_begins[at] & (gold_slot != 0);
                const int64_t in_pred = pred_begins[at] & (pred_slot != 0);
                agreed = gold_slot & -given;
                by_slot[gold_slot * SIDES + GOLD] += in_gold;
                by_slot[pred_slot * SIDES + PRED] += in_pred;
                by_slot[judged * SIDES + CORRECT] += credit;
                if (by_sequence) {
                    while (offsets[sequence + 1] <= first + at) ++sequence;
                    by_sequence[2 * sequence] += 2 * credit;
                    by_sequence[2 * sequence + 1] += in_gold + in_pred;
                }
            }
    }
}

}  // namespace

NB_MODULE(_counter, module) { module.def("count", count); }
