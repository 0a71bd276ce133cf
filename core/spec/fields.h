#pragma once

#include <limits>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <maskwright/core/spec.h>
#include <maskwright/core/spec/traits.h>
#include <maskwright/core/spec/value.h>

namespace maskwright::spec_detail {

inline constexpr int kSpecVersion = 1;
inline constexpr int kMaxExportedTopK = 3840;  // TensorRT's TopK takes no more.

using Heads = decltype(ModelSpec::heads);
inline constexpr std::string_view kHeadPrefix = "model.heads.";

/// Points to a member of a Spec.
using Slot =
    std::variant<bool*, int*, int64_t*, double*, std::string*, std::filesystem::path*, TaskKind*,
                 Precision*, Interpolation*, Fit*, Norm*, BoxLoss*, SegmentationLoss*,
                 OutputActivation*, Initializer*, ScheduleKind*, std::array<double, 3>*,
                 std::array<double, 4>*, std::vector<int64_t>*, std::vector<double>*,
                 std::vector<std::filesystem::path>*, std::vector<MaskClass>*, std::optional<bool>*,
                 std::optional<int>*, std::optional<int64_t>*, std::optional<double>*,
                 std::optional<OptimizerKind>*, std::optional<std::array<int, 2>>*,
                 std::optional<std::array<double, 2>>*, std::optional<std::vector<int>>*,
                 std::optional<std::vector<std::array<double, 2>>>*, std::vector<std::string>*,
                 Heads*, std::vector<DataSource>*, std::vector<int>*, std::optional<Preset>*>;

/// What each number of a field must lie in.
struct Range {
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
  bool above_low = false;   // `low` itself is out.
  bool below_high = false;  // `high` itself is out.
};

/// The tasks for which a field has an effect.
enum class Scope { kAll, kMaskRcnn, kUnet };

struct Field {
  std::string key;
  Slot slot;
  Range range;
  std::string_view description;
  Scope scope = Scope::kAll;
  unsigned traits = 0;  // Of KeyTrait.
};

/// The one table of a spec's keys, pointing into `spec`. Reading, writing, overrides, range checks
/// and the reference page all follow from it: a new option is a member and a row.
[[nodiscard]] std::vector<Field> fields_of(Spec& spec);

/// Whether the field has an effect in the spec's task.
[[nodiscard]] inline bool applies(const Field& field, const Spec& spec) {
  return field.scope != (spec.task == TaskKind::kUnet ? Scope::kMaskRcnn : Scope::kUnet);
}

[[nodiscard]] const Field* find_field(const std::vector<Field>& fields, std::string_view key);

enum class Shape { kText, kScalar, kList, kMap };

[[nodiscard]] Shape shape_of(const Field& field);

/// Stores `value`, or returns false if it is not of the field's type. Relative paths are taken from
/// `folder`, unless that is empty.
[[nodiscard]] bool read_field(const Field& field, const Value& value,
                              const std::filesystem::path& folder);

/// Stores one head, where `key` is its name, or one of its keys, where `key` is `name.key`.
[[nodiscard]] bool read_head(const std::string& key, const Value& value, Heads& heads);

/// The value as YAML on one line.
[[nodiscard]] std::string write_field(const Field& field);

[[nodiscard]] bool in_range(const Field& field);

/// What the field takes, such as "a whole number from 1 to 64".
[[nodiscard]] std::string describe_type(const Field& field);

[[nodiscard]] std::filesystem::path resolve_path(const std::string& text,
                                                 const std::filesystem::path& folder);

/// The Markdown of docs/spec.md.
[[nodiscard]] std::string reference_page();

}  // namespace maskwright::spec_detail
