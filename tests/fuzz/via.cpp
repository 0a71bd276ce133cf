#include <maskwright/tests/fuzz/labels.h>

void maskwright::fuzz(std::string_view input) { fuzz_reader(read_via, as_file(input, "via.json")); }
