#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <maskwright/core/spec/builder.h>

namespace maskwright::spec_detail {

/// The name of the task if `text` is a TAO spec, and else nothing.
[[nodiscard]] std::string_view tao_task(std::string_view text);

/// Fills the builder's spec. Overrides take our keys and TAO's field names.
void read_tao_spec(std::string_view text, const Origin& file,
                   const std::vector<std::string>& overrides, SpecBuilder& builder);

/// Protobuf's text format as a map in which a key may repeat. Curly quotes count as quotes.
[[nodiscard]] Value parse_tao_text(std::string_view text, const std::string& source);

struct TaoField {
  std::string_view name;     // With its blocks, such as data_config.image_size.
  std::string_view key;      // Our key that takes its value as it is; empty if there is none.
  std::string_view omitted;  // Its value where it is not given. After "=", 0 and "" mean it too.
  std::string_view idle;     // Why it has no effect here; empty if it has one.
};

/// A TAO spec's values by field name, and the way to pass them on to our keys.
class TaoSpec {
 public:
  struct Entry {
    Value value;
    Origin origin;
  };

  TaoSpec(std::span<const TaoField> table, SpecBuilder& builder, std::string file)
      : table_(table), builder_(builder), file_(std::move(file)) {}

  void read(const Value& block, const std::string& prefix, const std::filesystem::path& folder);

  /// `name` may lack its blocks where that leaves no doubt.
  void override_field(const std::string& name, const std::string& text);

  /// Passes on each field that has a key, and warns of each given one that has no effect.
  void copy_fields();

  [[nodiscard]] bool has(std::string_view name) const { return !all(name).empty(); }
  [[nodiscard]] bool overridden(std::string_view name) const;
  /// Every value of a repeated field.
  [[nodiscard]] std::span<const Entry> all(std::string_view name) const;
  [[nodiscard]] std::string text(std::string_view name) const;
  [[nodiscard]] double number(std::string_view name) const;
  [[nodiscard]] bool flag(std::string_view name) const;
  /// The value in lower case, which must be one of `words`.
  [[nodiscard]] std::string choice(std::string_view name,
                                   const std::vector<std::string>& words) const;
  [[nodiscard]] Origin origin(std::string_view name) const;

  /// Sets our `key`. A fault in the value is blamed on the TAO field `name`.
  void set(const std::string& key, const std::string& value, std::string_view name);
  void set(const std::string& key, double value, std::string_view name);
  void warn(std::string_view name, const std::string& remark) const;

  [[nodiscard]] SpecBuilder& builder() const { return builder_; }
  [[nodiscard]] Spec& spec() const { return builder_.spec(); }

 private:
  [[nodiscard]] const TaoField* find(std::string_view name) const;
  [[nodiscard]] std::vector<std::string> names() const;
  void add(const std::string& name, const Value& value, const Origin& origin);

  std::span<const TaoField> table_;
  SpecBuilder& builder_;
  std::string file_;
  std::map<std::string, std::vector<Entry>, std::less<>> entries_;
};

[[nodiscard]] std::span<const TaoField> tao_mask_rcnn_fields();
[[nodiscard]] std::span<const TaoField> tao_unet_fields();

/// Set what the tables cannot: TAO's fixed choices, and keys that follow from several fields.
void translate_mask_rcnn(TaoSpec& tao);
void translate_unet(TaoSpec& tao);

}  // namespace maskwright::spec_detail
