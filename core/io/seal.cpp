#include <fmt/format.h>

#include <maskwright/core/io/seal.h>
#include <maskwright/core/text.h>

namespace maskwright {
namespace {

constexpr std::string_view kOpening = "written by Maskwright, seal 1: ";

}  // namespace

std::string seal_for(std::string_view before, std::string_view kind, size_t after) {
  return seal_after(crc32_of(before), kind, after);
}

std::string seal_after(uint32_t checksum, std::string_view kind, size_t after) {
  return fmt::format("{}{} {:08x}", kOpening, kind, crc32_of(std::to_string(after), checksum));
}

std::string sealed(std::string before, std::string_view kind, std::string_view after) {
  return before.append(seal_for(before, kind, after.size())).append(after);
}

Recognizer sealed_as(std::string kind, Recognizer unsealed) {
  return [kind = std::move(kind), unsealed = std::move(unsealed)](std::string_view contents) {
    const size_t start = contents.rfind(kOpening);
    if (start == std::string_view::npos) return unsealed && unsealed(contents);
    const size_t length = seal_for({}, kind, 0).size();
    return contents.substr(start, length) ==
           seal_for(contents.substr(0, start), kind, contents.size() - start - length);
  };
}

Recognizer starting_with(std::string start) {
  return
      [start = std::move(start)](std::string_view contents) { return contents.starts_with(start); };
}

}  // namespace maskwright
