nanobind_add_module(_counter NOMINSIZE counter.cpp)
target_compile_options(_counter PRIVATE -O3)
install(TARGETS _counter LIBRARY DESTINATION seqeval_cli/chunks)

Python_add_library(_numbering MODULE WITH_SOABI numbering.cpp)
install(TARGETS _numbering LIBRARY DESTINATION seqeval_cli/chunks)
