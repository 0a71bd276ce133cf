#include <algorithm>

#include <maskwright/data/names.h>

namespace maskwright {
namespace fs = std::filesystem;
namespace {

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; });
}

}  // namespace

fs::path as_stored(const fs::path& file) {
  std::error_code ignored;
  if (is_ascii(file.native()) || fs::exists(file, ignored)) return file;
  const fs::path folder = as_stored(file.parent_path());
  for (const auto form : {composed, decomposed}) {
    fs::path other = folder / form(file.filename().native());
    if (fs::exists(other, ignored)) return other;
  }
  return file;
}

}  // namespace maskwright
