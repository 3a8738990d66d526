// What counter.cpp uses of nanobind, so that it builds without Python and ctypes can call it.
#pragma once

#include <cstddef>

namespace nanobind {
struct gil_scoped_release { ~gil_scoped_release() {} };
struct module_ { template <class... Any> void def(Any...) {} };
}  // namespace nanobind

#define NB_MODULE(name, variable) void name(nanobind::module_& variable)
