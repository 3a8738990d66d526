#pragma once

#include "nanobind.h"

namespace nanobind {
template <int> struct ndim;
template <int...> struct shape;
struct c_contig;
namespace device { struct cpu; }

template <class Value, class...> struct ndarray {
    Value* values;
    size_t rows, elements;
    Value* data() const { return values; }
    size_t size() const { return elements; }
    size_t shape(int) const { return rows; }
};
}  // namespace nanobind
