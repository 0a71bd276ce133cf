#include <maskwright/tests/fuzz/labels.h>

void maskwright::fuzz(std::string_view input) {
  setenv("XDG_CACHE_HOME", image_folder().c_str(), 1);
  fuzz_reader(read_labelme, as_file(input, "a.json"));
}
