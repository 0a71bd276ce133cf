#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include <maskwright/data/names.h>

namespace maskwright {
namespace fs = std::filesystem;
namespace {

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; });
}

/// Bytes that are not UTF-8 stay as they are.
std::string normalized(std::string_view name, utf8proc_option_t form) {
  if (is_ascii(name)) return std::string(name);
  utf8proc_uint8_t* bytes = nullptr;
  const utf8proc_ssize_t length =
      utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(name.data()), std::ssize(name), &bytes,
                   static_cast<utf8proc_option_t>(UTF8PROC_STABLE | form));
  const std::unique_ptr<void, void (*)(void*)> owner(bytes, std::free);
  return length < 0 ? std::string(name) : std::string(bytes, bytes + length);
}

}  // namespace

std::string composed(std::string_view name) { return normalized(name, UTF8PROC_COMPOSE); }

fs::path as_stored(const fs::path& file) {
  std::error_code ignored;
  if (is_ascii(file.native()) || fs::exists(file, ignored)) return file;
  const fs::path folder = as_stored(file.parent_path());
  for (const utf8proc_option_t form : {UTF8PROC_COMPOSE, UTF8PROC_DECOMPOSE}) {
    fs::path other = folder / normalized(file.filename().native(), form);
    if (fs::exists(other, ignored)) return other;
  }
  return file;
}

}  // namespace maskwright
