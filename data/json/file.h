#pragma once

#include <simdjson.h>

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

namespace maskwright {

using Json = simdjson::dom::element;

/// A JSON file that is mostly long lists of records, read from front to back. A list is cut into
/// pieces that fit the cache and are parsed on all cores, so the file is never whole in memory.
/// Text that is no JSON (cut off, NaN, not UTF-8) throws an InputError with the record and line.
class JsonFile {
 public:
  explicit JsonFile(const std::filesystem::path& file);
  ~JsonFile();

  /// The first character of the next value: '[' for a list, '{' for an object.
  [[nodiscard]] char peek();

  /// Steps to the value of the top-level object's next key. Empty after the last.
  [[nodiscard]] std::optional<std::string> next_key();

  void skip_value();

  /// Reads the list that comes next: calls `read(part, record, index)` for each record, with one
  /// fresh Part for each piece, and returns the parts in order. Pieces run side by side; of their
  /// exceptions, the one that comes first in the file is rethrown. A Part that has `shrink_to_fit`
  /// is shrunk when it is full.
  ///
  /// `shortcut(part, text)` gets each piece's text first, which is records with commas between
  /// them. If it returns false, its part is dropped and the piece is read as above.
  template <typename Part, typename Read>
  [[nodiscard]] std::vector<Part> read_list(
      const Read& read, const std::function<bool(Part&, std::string_view)>& shortcut = {}) {
    std::mutex mutex;
    std::map<size_t, Part> done;
    const auto keep = [&](size_t piece, Part& part) {
      if constexpr (requires { part.shrink_to_fit(); }) part.shrink_to_fit();
      const std::lock_guard lock(mutex);
      done.emplace(piece, std::move(part));
    };
    read_pieces(
        [&](size_t piece, size_t index, simdjson::dom::array records) {
          Part part;
          for (const Json record : records) read(part, record, index++);
          keep(piece, part);
        },
        [&](size_t piece, std::string_view text) {
          Part part;
          if (!shortcut || !shortcut(part, text)) return false;
          keep(piece, part);
          return true;
        });
    std::vector<Part> parts;
    for (auto& entry : done) parts.push_back(std::move(entry.second));
    return parts;
  }

  /// What `read_list` is made of: `read` gets a piece's number and the index of its first record.
  void read_pieces(const std::function<void(size_t, size_t, simdjson::dom::array)>& read,
                   const std::function<bool(size_t, std::string_view)>& shortcut = {});

  /// Refuses anything but white space after the top-level value.
  void expect_end();

 private:
  class Scanner;
  std::unique_ptr<Scanner> scanner_;
};

}  // namespace maskwright
