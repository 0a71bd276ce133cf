#include <maskwright/core/spec.h>
#include <maskwright/tests/fuzz/target.h>

// load_spec tells YAML from TAO's text format; the seeds lead into both parsers.
void maskwright::fuzz(std::string_view input) {
  const auto file = as_file(input, "spec.txt");
  const std::string yaml = to_yaml(load_spec(file));
  try {
    expect(to_yaml(parse_yaml_spec(yaml, file)) == yaml);
  } catch (const InputError&) {
    expect(false);  // What we write, we must read.
  }
}
