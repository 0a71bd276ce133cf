#include <maskwright/tests/fuzz/labels.h>

void maskwright::fuzz(std::string_view input) {
  fuzz_reader(read_label_studio, as_file(input, "tasks.json"));
}
