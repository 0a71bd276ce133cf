#include <algorithm>

#include <maskwright/core/spec/differences.h>
#include <maskwright/core/spec/fields.h>

namespace maskwright {
using namespace spec_detail;
namespace {

/// Whether a field that holds its default is only noise in this spec.
bool is_idle(const Field& field, const Spec& spec) {
  if (field.key == "model.heads" && spec.model.preset) return false;  // It would add its own.
  return !applies(field, spec) || (field.traits & kQuiet) != 0 ||
         (field.key == "train.steps" && spec.train.epochs);
}

std::vector<Difference> all_keys(Spec old_spec, Spec new_spec) {
  const std::vector<Field> old_fields = fields_of(old_spec);
  const std::vector<Field> new_fields = fields_of(new_spec);
  std::vector<Difference> pairs;
  pairs.reserve(old_fields.size());
  for (size_t i = 0; i < old_fields.size(); ++i) {
    pairs.push_back({old_fields[i].key, write_field(old_fields[i]), write_field(new_fields[i])});
  }
  return pairs;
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
  std::vector<Difference> pairs = all_keys(old_spec, new_spec);
  std::erase_if(pairs, [](const Difference& pair) { return pair.old_value == pair.new_value; });
  return pairs;
}

std::vector<Difference> settings_of(const Spec& spec) {
  std::vector<Difference> pairs = all_keys({}, spec);
  std::erase_if(pairs, [&](const Difference& pair) {
    return pair.old_value == pair.new_value &&
           (pair.new_value == "auto" || !spec.named_keys.contains(pair.key));
  });
  return pairs;
}

}  // namespace maskwright
