cmake_minimum_required(VERSION 3.18)
project(seqeval_cli LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

set(native seqeval_cli/crf/kernels/native)
nanobind_add_module(_simd ${native}/module.cpp)
install(TARGETS _simd LIBRARY DESTINATION seqeval_cli/crf/kernels)

# The kernels are built once per instruction set, and module.cpp offers those that the processor has.
function(add_instruction_set name)
  add_library(${name} OBJECT ${native}/cpu.cpp)
  target_compile_definitions(${name} PRIVATE ENTRY=run_${name})
  target_compile_options(${name} PRIVATE -O2 -fpeel-loops -ftree-vectorize -ffp-contract=fast -fno-math-errno ${ARGN})
  target_link_libraries(_simd PRIVATE ${name})
endfunction()

add_instruction_set(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64|AMD64)$" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  add_instruction_set(avx2 -mavx2 -mfma)
  add_instruction_set(avx512 -mavx512f -mavx512dq -mfma)
  target_compile_definitions(_simd PRIVATE WITH_X86_SETS)
endif()

add_subdirectory(seqeval_cli/chunks)
add_subdirectory(seqeval_cli/files/formats/conll)
