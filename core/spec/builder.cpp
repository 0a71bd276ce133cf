#include <algorithm>
#include <set>
#include <utility>

#include <maskwright/core/io/hub_name.h>
#include <maskwright/core/log.h>
#include <maskwright/core/spec/builder.h>

namespace maskwright::spec_detail {
namespace fs = std::filesystem;
namespace {

using Kind = Value::Kind;

/// Pairs of keys that say one thing in two ways: an override of the first drops an inherited
/// second.
std::vector<std::pair<std::string, std::string>> replacements() {
  std::vector<std::pair<std::string, std::string>> pairs;
  const auto rivals = [&](const std::string& a, const std::string& b) {
    pairs.emplace_back(a, b);
    pairs.emplace_back(b, a);
  };
  rivals("train.steps", "train.epochs");
  pairs.emplace_back("train.checkpoint_every", "train.checkpoint_every_epochs");
  rivals("data.train.annotations", "data.train.shards");  // In val, the JSON is the shards' truth.
  for (const std::string source : {"data.train.", "data.val.", "data.test."}) {
    rivals(source + "images", source + "shards");
    rivals(source + "images", source + "image_lists");
    rivals(source + "masks", source + "mask_lists");
    rivals(source + "annotations", source + "masks");
    rivals(source + "annotations", source + "mask_lists");
  }
  return pairs;
}

std::string describe(const Value& value) {
  if (value.kind == Kind::kNull) return "empty";
  if (value.kind == Kind::kScalar) return fmt::format("\"{:.80}\"", value.text);
  std::string text;
  for (const Value& item : value.items) {
    if (text.size() > 200) break;
    text += (text.empty() ? "" : ", ") + (value.kind == Kind::kMap ? item.key + ": " : "") +
            (item.kind == Kind::kScalar ? item.text : describe(item));
  }
  return value.kind == Kind::kMap ? '{' + text + '}' : '[' + text + ']';
}

std::string resolve_pretrained(const std::string& name, const fs::path& folder) {
  if (folder.empty()) return name;
  const std::string word = lower_case(name);
  if (word == "imagenet" || word == "true") return "imagenet";
  if (word == "none" || word == "false" || word.empty()) return "none";
  const fs::path path = resolve_path(name, folder);
  if (means_coco(name, path)) return name;
  std::error_code error;
  return looks_like_path(name) || fs::exists(path, error) ? path.string() : name;
}

void check_version(const Value& value, const std::string& place) {
  const double version = to_number(value.text).value_or(0);
  if (version > kSpecVersion) {
    refuse("{}: is a version {} spec, and this program reads up to {}; update Maskwright", place,
           value.text, kSpecVersion);
  }
  if (version != kSpecVersion) {
    refuse("{}: version is {}, but must be {}", place, describe(value), kSpecVersion);
  }
}

}  // namespace

std::pair<std::string, std::string> split_override(const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos || equals == 0) {
    refuse("\"{}\" is not an override; write key=value, such as train.steps=1000", text);
  }
  std::string value = text.substr(equals + 1);
  if (value.size() >= 2 && value.front() == value.back() && (value[0] == '"' || value[0] == '\'')) {
    value = parse_yaml(value, "override " + text.substr(0, equals)).text;
  }
  return {text.substr(0, equals), value};
}

bool SpecBuilder::knows(const std::string& key) const {
  if (key.starts_with(kHeadPrefix)) return true;  // Each head checks its own keys.
  const std::string section = key + '.';
  return std::any_of(fields_.begin(), fields_.end(), [&](const Field& field) {
    return field.key == key || field.key.starts_with(section);
  });
}

std::vector<std::string> SpecBuilder::keys() const {
  std::set<std::string> names{"version"};
  for (const Field& field : fields_) {
    names.insert(field.key);
    if (field.key.find('.') != std::string::npos) {
      names.insert(field.key.substr(0, field.key.rfind('.')));
    }
  }
  return {names.begin(), names.end()};
}

void SpecBuilder::read(const Value& root, const Origin& file) {
  if (root.kind == Kind::kNull) refuse("{}: is empty; a spec needs at least `data`", file.place);
  if (root.kind != Kind::kMap) {
    refuse("{}:{}: is not a spec, which is lines of `key: value`", file.place, root.line);
  }
  // A newer spec may have keys that we lack, so its version is the first thing to report.
  for (const Value& item : root.items) {
    if (item.key == "version") check_version(item, fmt::format("{}:{}", file.place, item.line));
  }
  for (const Value& item : root.items) {
    if (item.key != "version") set(item.key, item, {file.place, file.folder, true});
  }
}

void SpecBuilder::set(const std::string& key, const Value& value, const Origin& origin) {
  const std::string place =
      origin.add_line ? fmt::format("{}:{}", origin.place, value.line) : origin.place;
  if (const Field* field = find_field(fields_, key)) {
    if (!read_field(*field, value, origin.folder)) {
      refuse("{}: {} is {}, but must be {}", place, key, describe(value), describe_type(*field));
    }
    if (key == "model.pretrained") {
      spec_.model.pretrained = resolve_pretrained(value.text, origin.folder);
    }
    if (key == "device") spec_.device = value.text.empty() ? "auto" : lower_case(value.text);
    places_[key] = place;
    spec_.named_keys.insert(key);
  } else if (key.starts_with(kHeadPrefix)) {
    if (!read_head(key.substr(kHeadPrefix.size()), value, spec_.model.heads)) {
      refuse("{}: {:.200} is {}, but a head holds keys, each a number or text", place, key,
             describe(value));
    }
    places_["model.heads"] = place;
    spec_.named_keys.insert("model.heads");
  } else if (key == "data.train" && value.kind == Kind::kList && !value.items.empty()) {
    reset(key);
    const Value& first = value.items.front();
    set(first.kind == Kind::kMap ? key : key + ".annotations", first, origin);
    Value more = value;
    more.items.erase(more.items.begin());
    set(key + ".more", more, origin);
  } else if (!knows(key)) {
    refuse("{}: unknown key {:.200}; did you mean {}?", place, key, nearest_name(key, keys()));
  } else if (value.kind == Kind::kScalar || value.kind == Kind::kList) {
    const auto example = std::find_if(fields_.begin(), fields_.end(), [&](const Field& inner) {
      return inner.key.starts_with(key + '.');
    });
    refuse("{}: {} is {}, but must hold keys, such as {}", place, key, describe(value),
           example->key);
  } else if (value.items.empty()) {
    reset(key);
  } else {
    for (const Value& item : value.items) set(key + '.' + item.key, item, origin);
  }
}

void SpecBuilder::set_text(const std::string& key, const std::string& text, const Origin& origin) {
  const Field* field = find_field(fields_, key);
  const bool holds_keys = field == nullptr || shape_of(*field) == Shape::kMap;
  Value value = text.empty() && holds_keys ? Value() : Value::scalar(text);
  if (holds_keys && (text.starts_with('{') || text.starts_with('[')))
    value = parse_yaml(text, origin.place);
  if (field != nullptr && shape_of(*field) == Shape::kList && text != "auto") {
    value = parse_list(text, origin.place);
  }
  set(key, value, origin);
}

void SpecBuilder::apply(const std::vector<std::string>& overrides) {
  auto inherited = std::exchange(places_, {});
  for (const std::string& override : overrides) {
    const auto [key, text] = split_override(override);
    const Origin origin{"override", fs::current_path()};
    if (override == key + "=null") {
      set(key, {}, origin);
    } else {
      set_text(key, text, origin);
    }
  }
  drop_replaced(places_);
  places_.merge(inherited);
}

void SpecBuilder::drop_replaced(const std::map<std::string, std::string>& given) {
  for (const auto& [key, rival] : replacements()) {
    if (!given.contains(key) || given.contains(rival)) continue;
    const std::string value = write_field(*find_field(fields_, key));
    const bool emptied = value == "auto" || value == "\"\"" || value == "[]";
    if (!emptied) reset(rival);
  }
}

void SpecBuilder::reset(const std::string& key) {
  Spec defaults;
  const std::vector<Field> originals = fields_of(defaults);
  for (size_t i = 0; i < fields_.size(); ++i) {
    if (fields_[i].key != key && !fields_[i].key.starts_with(key + '.')) continue;
    std::visit([&]<typename T>(T* slot) { *slot = *std::get<T*>(originals[i].slot); },
               fields_[i].slot);
    spec_.named_keys.erase(fields_[i].key);
  }
}

void SpecBuilder::check() const {
  const auto reject = [&](const Field& field, const std::string& cause) {
    const auto place = places_.find(field.key);
    refuse("{}{} is {:.200}, but {}", place == places_.end() ? "" : place->second + ": ", field.key,
           write_field(field), cause);
  };
  for (const Field& field : fields_) {
    if (!in_range(field)) reject(field, "must be " + describe_type(field));
  }
  for (const auto& [key, cause] : find_conflicts(spec_)) reject(*find_field(fields_, key), cause);
}

}  // namespace maskwright::spec_detail
