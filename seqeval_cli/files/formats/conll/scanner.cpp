// The two loops that take most of the time of reading CoNLL. lines.py does the same, more slowly, in array code.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace nb = nanobind;

namespace {

template <typename Value>
using Array = nb::ndarray<Value, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Positions = Array<int64_t>;
using Given = Array<const int64_t>;

inline uint64_t word_at(const void *bytes) {
    uint64_t word;
    std::memcpy(&word, bytes, 8);
    return word;
}

// A bit for each of up to 64 bytes: whether it is a space or a control character.
inline uint64_t separators(const char *text, int64_t size) {
    constexpr uint64_t gather = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? 0x0102040810204080 : 0x8040201008040201;
    uint8_t flags[64] = {};
    if (size >= 64)  // a fixed count, which vectorises
        for (int at = 0; at < 64; ++at) flags[at] = uint8_t(text[at]) <= ' ';
    else
        for (int at = 0; at < size; ++at) flags[at] = uint8_t(text[at]) <= ' ';
    uint64_t bits = 0;
    for (int at = 0; at < 64; at += 8) bits |= (word_at(flags + at) * gather) >> 56 << at;
    return bits;
}

// The whole rule, for one line. Returns the number of its fields.
int64_t split_line(const char *text, int64_t head, int64_t stop, int64_t *starts, int64_t *ends) {
    while (stop > head && (text[stop - 1] == ' ' || (text[stop - 1] >= '\t' && text[stop - 1] <= '\r'))) --stop;
    const bool tabbed = std::find(text + head, text + stop, '\t') != text + stop;
    int64_t count = 0;
    for (int64_t start = head; start < stop;) {
        const int64_t end = std::find(text + start, text + stop, tabbed ? '\t' : ' ') - text;
        if (tabbed || end > start) starts[count] = start, ends[count++] = end;
        start = end + 1;
    }
    return count;
}

// Fills the arrays of a `Lines`, and returns the numbers of fields and of lines. Every byte may end one of each.
nb::tuple split(nb::bytes block, Positions starts, Positions ends, Positions firsts, Positions counts, Positions heads,
                Array<uint8_t> initials) {
    const char *text = block.c_str();
    const int64_t size = block.size();
    const size_t room = std::min({starts.size(), ends.size(), firsts.size(), counts.size(), heads.size()});
    if (std::min(room, initials.size()) < block.size()) throw std::invalid_argument("an array is too short");

    int64_t fields = 0, lines = 0;
    {
        nb::gil_scoped_release released;
        int64_t *const start = starts.data(), *const end = ends.data(), *const first_of = firsts.data();
        int64_t *const count_of = counts.data(), *const head_of = heads.data();
        uint8_t *const initial_of = initials.data();
        // Most lines are what lies between their separators. `met` has a bit for each kind, and bit 0 for a gap.
        constexpr uint64_t feed = 1ull << '\n', tab = 1ull << '\t', space = 1ull << ' ';
        uint64_t met = 0;
        int64_t head = 0, open = 0, first = 0;
        for (int64_t base = 0; base < size; base += 64)
            for (uint64_t bits = separators(text + base, size - base); bits; bits &= bits - 1) {
                const int64_t at = base + __builtin_ctzll(bits);
                const char separator = text[at];
                met |= 1ull << separator | (at == open);
                start[fields] = open, end[fields++] = at;
                open = at + 1;
                if (separator != '\n') continue;
                if (met != (feed | space) && met != (feed | tab))
                    fields = first + split_line(text, head, at, start + first, end + first);
                head_of[lines] = head, first_of[lines] = first, count_of[lines] = fields - first;
                initial_of[lines++] = text[start[first]];
                head = open, first = fields, met = 0;
            }
    }
    return nb::make_tuple(fields, lines);
}

// Numbers strings as they first appear. Those of up to 16 bytes are found again as two words, without a loop.
class Dictionary {
public:
    std::vector<std::string_view> names;

    int32_t code(std::string_view name, size_t readable) {
        static constexpr int8_t ones[32] = {-1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1};
        if (name.size() > 16 || readable < 16) return look_up(name);
        const int8_t *mask = ones + 16 - name.size();
        const uint64_t low = word_at(name.data()) & word_at(mask), high = word_at(name.data() + 8) & word_at(mask + 8);
        Recent &slot = recent[(low + 31 * high) * 0x9e3779b97f4a7c15 >> 54];
        if ((slot.low ^ low) | (slot.high ^ high) | (slot.size ^ name.size()))
            slot = {low, high, uint32_t(name.size()), look_up(name)};
        return slot.code;
    }

private:
    struct Recent {
        uint64_t low = 0, high = 0;
        uint32_t size = 17;  // matches nothing
        int32_t code = 0;
    } recent[1 << 10];
    std::unordered_map<std::string_view, int32_t> known;

    int32_t look_up(std::string_view name) {
        const auto [entry, added] = known.try_emplace(name, names.size());
        if (added) names.push_back(name);
        return entry->second;
    }
};

// Fills `codes` for these fields, and returns the strings that they stand for.
nb::list encode(nb::bytes block, Given starts, Given ends, Given fields, Array<int32_t> codes) {
    if (starts.size() != ends.size() || fields.size() != codes.size()) throw std::invalid_argument("sizes differ");
    const char *text = block.c_str();
    const size_t size = block.size(), count = fields.size(), limit = starts.size();
    Dictionary dictionary;
    {
        nb::gil_scoped_release released;
        for (size_t index = 0; index < count; ++index) {
            const size_t field = fields.data()[index];
            if (field >= limit) throw std::out_of_range("no such field");
            const size_t start = starts.data()[field], end = ends.data()[field];
            if (end < start || end > size) throw std::out_of_range("a field lies outside the block");
            codes.data()[index] = dictionary.code({text + start, end - start}, size - start);
        }
    }
    nb::list names;
    for (const std::string_view name : dictionary.names) names.append(nb::str(name.data(), name.size()));
    return names;
}

}  // namespace

NB_MODULE(_scanner, module) {
    module.def("split", split);
    module.def("encode", encode);
}
