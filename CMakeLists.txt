cmake_minimum_required(VERSION 3.18)
project(seqeval_cli LANGUAGES CXX)

if(MSVC)
  message(FATAL_ERROR "The kernels use the vector extensions of GCC and Clang. On Windows, set CXX=clang++ and "
                      "CMAKE_GENERATOR=Ninja.")
endif()

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# From Python 3.12 on, the modules use the stable ABI: see wheel.py-api in pyproject.toml.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

set(native seqeval_cli/crf/kernels/native)
nanobind_add_module(_simd STABLE_ABI ${native}/module.cpp)
install(TARGETS _simd LIBRARY DESTINATION seqeval_cli/crf/kernels)

# The kernels are built once per instruction set, and module.cpp offers those that the processor has.
# They are vectorised and unrolled by hand, so -O3 and the passes turned off here would only make the build longer.
set(gcc_options -fpeel-loops -falign-loops=32
    -fno-gcse -fno-schedule-insns2 -fno-thread-jumps -fno-tree-pre -fno-code-hoisting -fno-tree-vrp)
function(add_instruction_set name)
  add_library(${name} OBJECT ${native}/cpu.cpp)
  target_compile_definitions(${name} PRIVATE ENTRY=run_${name})
  target_compile_options(${name} PRIVATE -O2 -fno-tree-vectorize -ffp-contract=fast -fno-math-errno ${ARGN}
                         "$<$<CXX_COMPILER_ID:GNU>:${gcc_options}>")
  target_link_libraries(_simd PRIVATE ${name})
endfunction()

add_instruction_set(baseline)
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" FOR_X86)  # the compiler's target, which may not be this machine
if(FOR_X86)
  add_instruction_set(avx2 -mavx2 -mfma)
  add_instruction_set(avx512 -mavx512f -mavx512dq -mfma)
  target_compile_definitions(_simd PRIVATE WITH_X86_SETS)
endif()

add_subdirectory(seqeval_cli/chunks)
add_subdirectory(seqeval_cli/files/formats/conll)

# nanobind's own library only passes our arguments on. As one file at -O1 it compiles in a quarter of the time.
foreach(library nanobind-static nanobind-static-abi3)
  if(TARGET ${library})
    set_target_properties(${library} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
    target_compile_options(${library} PRIVATE -O1)
  endif()
endforeach()
