#include <maskwright/tests/fuzz/labels.h>

// With a colon it is data.yaml, and otherwise an image's rows.
void maskwright::fuzz(std::string_view input) {
  const bool is_yaml = input.find(':') != std::string_view::npos;
  as_file(is_yaml ? "0 0.5 0.5 0.2 0.2" : input, "a.txt");
  const std::filesystem::path yaml = as_file(is_yaml ? input : "nc: 3", "data.yaml");
  (void)yolo_parts(yaml);
  fuzz_reader(read_yolo, yaml);
}
