#include <maskwright/core/checkpoint.h>
#include <maskwright/core/io/safetensors.h>
#include <maskwright/tests/fuzz/target.h>

// The input is a header, which gets its length and some tensor bytes; or, if it starts with no
// brace, a whole file.
void maskwright::fuzz(std::string_view input) {
  std::string contents(input);
  if (input.starts_with('{')) {
    const uint64_t length = input.size();
    contents.insert(0, reinterpret_cast<const char*>(&length), sizeof length);
    contents.append(32, '\1');
  }
  const auto file = as_file(contents, "model.safetensors");
  (void)read_safetensors(file);
  (void)read_checkpoint(file);
}
