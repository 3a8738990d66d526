nanobind_add_module(_scanner NOMINSIZE scanner.cpp)
install(TARGETS _scanner LIBRARY DESTINATION seqeval_cli/files/formats/conll)
