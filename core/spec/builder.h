#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include <maskwright/core/spec/fields.h>

namespace maskwright::spec_detail {

/// Where a value came from.
struct Origin {
  std::string place;             // Starts its messages, such as "coco.yaml:9".
  std::filesystem::path folder;  // Relative paths start here; empty leaves them as they are.
  bool add_line = false;         // Messages add the value's line to `place`.
};

/// Fills a spec key by key. Ranges are checked last, so that an override can mend a file, and the
/// builder remembers each value's origin to name it then.
class SpecBuilder {
 public:
  explicit SpecBuilder(Spec& spec) : spec_(spec), fields_(fields_of(spec)) {}

  /// Takes a whole YAML spec. `file.place` is its name.
  void read(const Value& root, const Origin& file);

  /// `key` names a field, or a section where `value` is a map.
  void set(const std::string& key, const Value& value, const Origin& origin);

  /// As `set`, for a value as typed on a command line, where text needs no quotes.
  void set_text(const std::string& key, const std::string& text, const Origin& origin);

  void apply(const std::vector<std::string>& overrides);

  /// Refuses the first value that is out of range or at odds with another.
  void check() const;

  [[nodiscard]] bool knows(const std::string& key) const;
  [[nodiscard]] std::vector<std::string> keys() const;
  [[nodiscard]] Spec& spec() const { return spec_; }

 private:
  void reset(const std::string& key);
  void drop_replaced(const std::map<std::string, std::string>& given);

  Spec& spec_;
  std::vector<Field> fields_;
  std::map<std::string, std::string> places_;
};

/// Splits `key=value`.
[[nodiscard]] std::pair<std::string, std::string> split_override(const std::string& text);

/// A key whose value is at odds with others, and how.
struct Conflict {
  std::string key;
  std::string cause;
};

[[nodiscard]] std::vector<Conflict> find_conflicts(const Spec& spec);

}  // namespace maskwright::spec_detail
