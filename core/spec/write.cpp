#include <algorithm>

#include <maskwright/core/spec/differences.h>
#include <maskwright/core/spec/fields.h>

namespace maskwright {
using namespace spec_detail;
namespace {

/// Whether a field that holds its default is only noise in this spec.
bool is_idle(const Field& field, const Spec& spec) {
  const Scope other = spec.task == TaskKind::kUnet ? Scope::kMaskRcnn : Scope::kUnet;
  return field.scope == other || field.key == "train.epochs" ||
         field.key == "train.checkpoint_every_epochs" ||
         (field.key == "train.steps" && spec.train.epochs) ||
         (field.key.starts_with("data.") &&
          (std::holds_alternative<std::filesystem::path*>(field.slot) ||
           std::holds_alternative<std::vector<std::filesystem::path>*>(field.slot)));
}

}  // namespace

std::string to_yaml(const Spec& spec) {
  Spec copy = spec;
  Spec defaults;
  const std::vector<Field> fields = fields_of(copy);
  const std::vector<Field> originals = fields_of(defaults);
  std::string yaml = "version: " + std::to_string(kSpecVersion) + '\n';
  std::string_view previous;
  for (size_t i = 0; i < fields.size(); ++i) {
    const std::string value = write_field(fields[i]);
    if (is_idle(fields[i], spec) && value == write_field(originals[i])) continue;
    const std::string_view key = fields[i].key;
    size_t start = 0;
    std::string indent;
    for (size_t dot = 0; (dot = key.find('.', start)) != std::string_view::npos; start = dot + 1) {
      if (!previous.starts_with(key.substr(0, dot + 1))) {
        yaml.append(indent).append(key.substr(start, dot - start)).append(":\n");
      }
      indent += "  ";
    }
    yaml.append(indent).append(key.substr(start)).append(": ").append(value).append("\n");
    previous = key;
  }
  return yaml;
}

std::vector<Difference> differences(const Spec& old_spec, const Spec& new_spec) {
  Spec old_copy = old_spec;
  Spec new_copy = new_spec;
  const std::vector<Field> old_fields = fields_of(old_copy);
  const std::vector<Field> new_fields = fields_of(new_copy);
  std::vector<Difference> found;
  for (size_t i = 0; i < old_fields.size(); ++i) {
    Difference pair{old_fields[i].key, write_field(old_fields[i]), write_field(new_fields[i])};
    if (pair.old_value != pair.new_value) found.push_back(std::move(pair));
  }
  return found;
}

}  // namespace maskwright
