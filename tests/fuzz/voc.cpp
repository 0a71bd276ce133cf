#include <maskwright/tests/fuzz/labels.h>

void maskwright::fuzz(std::string_view input) { fuzz_reader(read_voc, as_file(input, "a.xml")); }
