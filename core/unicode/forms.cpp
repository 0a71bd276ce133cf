#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include <maskwright/core/unicode/forms.h>

namespace maskwright {
namespace {

std::string normalized(std::string_view name, utf8proc_option_t form) {
  if (std::ranges::all_of(name, [](unsigned char c) { return c < 0x80; })) return std::string(name);
  utf8proc_uint8_t* bytes = nullptr;
  const utf8proc_ssize_t length =
      utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(name.data()), std::ssize(name), &bytes,
                   static_cast<utf8proc_option_t>(UTF8PROC_STABLE | form));
  const std::unique_ptr<void, void (*)(void*)> owner(bytes, std::free);
  return length < 0 ? std::string(name) : std::string(bytes, bytes + length);
}

}  // namespace

std::string composed(std::string_view name) { return normalized(name, UTF8PROC_COMPOSE); }

std::string decomposed(std::string_view name) { return normalized(name, UTF8PROC_DECOMPOSE); }

}  // namespace maskwright
