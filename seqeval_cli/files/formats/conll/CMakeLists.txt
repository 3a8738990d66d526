nanobind_add_module(_scanner STABLE_ABI NOMINSIZE scanner.cpp)
install(TARGETS _scanner LIBRARY DESTINATION seqeval_cli/files/formats/conll)
