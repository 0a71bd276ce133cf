#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include <maskwright/core/log.h>
#include <maskwright/core/spec/tao.h>

namespace maskwright::spec_detail {
namespace fs = std::filesystem;
namespace {

using Kind = Value::Kind;

/// TAO has none of these, and our own defaults would turn them on.
void leave_out_extras(Spec& spec) {
  spec.data.augment.scale = {1, 1};
  spec.data.augment.color_jitter = 0;
  spec.data.augment.copy_paste = 0;
  spec.data.repeat_threshold = 0;
  spec.model.train_bn_affine = true;
  spec.model.freeze_block_bn = false;
  spec.train.decay_norm_scale = true;
  spec.train.clip_norm = 0;
  spec.train.ema = 0;
  spec.train.sync_bn = false;
}

/// TAO rounds the run's length up, once. This follows the overrides, which may change the batch.
void count_steps(TrainSpec& train) {
  if (train.steps || !train.epochs || train.examples_per_epoch <= 0) return;
  const double batch = std::max(1.0, 1.0 * train.batch_size.value_or(1) * train.accumulate);
  const double steps = *train.epochs * static_cast<double>(train.examples_per_epoch) / batch;
  train.steps = static_cast<int64_t>(std::clamp(std::ceil(steps), 1.0, 1e18));
}

}  // namespace

const TaoField* TaoSpec::find(std::string_view name) const {
  const auto found = std::find_if(table_.begin(), table_.end(),
                                  [&](const TaoField& field) { return field.name == name; });
  return found == table_.end() ? nullptr : &*found;
}

std::vector<std::string> TaoSpec::names() const {
  std::vector<std::string> known;
  for (const TaoField& field : table_) {
    known.emplace_back(field.name);
    known.emplace_back(field.name.substr(0, field.name.rfind('.')));
  }
  return known;
}

void TaoSpec::add(const std::string& name, const Value& value, const Origin& origin) {
  std::vector<Entry>& entries = entries_[name];
  if (value.kind == Kind::kList) {
    for (const Value& item : value.items) entries.push_back({item, origin});
  } else {
    entries.push_back({value, origin});
  }
}

void TaoSpec::read(const Value& block, const std::string& prefix, const fs::path& folder) {
  for (const Value& item : block.items) {
    const std::string name = prefix + item.key;
    const std::string place = fmt::format("{}:{}", file_, item.line);
    const bool is_block = std::any_of(table_.begin(), table_.end(), [&](const TaoField& field) {
      return field.name.starts_with(name + '.');
    });
    if (is_block) {
      if (item.kind != Kind::kMap) refuse("{}: {} must be a block in braces", place, name);
      read(item, name + '.', folder);
    } else if (find(name) == nullptr) {
      refuse("{}: unknown field {:.200}; did you mean {}?", place, name,
             nearest_name(name, names()));
    } else if (item.kind == Kind::kList && !find(name)->key.empty()) {
      refuse("{}: {} takes one value; TAO writes a list in quotes, as \"[0, 1]\"", place, name);
    } else {
      add(name, item, {place + ": " + name, folder});
    }
  }
}

void TaoSpec::override_field(const std::string& name, const std::string& text) {
  std::vector<std::string> matches;
  for (const TaoField& field : table_) {
    if (field.name == name || field.name.ends_with('.' + name)) matches.emplace_back(field.name);
  }
  if (find(name) != nullptr) matches = {name};
  // Some fields have a namesake without effect in another block.
  if (matches.size() > 1) std::erase_if(matches, [&](auto& m) { return !find(m)->idle.empty(); });
  if (matches.size() > 1) {
    refuse("override: {} may be {}; write it in full", name, fmt::join(matches, " or "));
  }
  if (matches.empty()) {
    std::vector<std::string> known = names();
    for (const std::string& key : builder_.keys()) known.push_back(key);
    refuse("override: unknown key {:.200}; did you mean {}?", name, nearest_name(name, known));
  }
  entries_.erase(matches[0]);
  add(matches[0], Value::scalar(text), {"override " + name, fs::current_path()});
}

void TaoSpec::copy_fields() {
  for (const TaoField& field : table_) {
    if (!field.key.empty()) set(std::string(field.key), text(field.name), field.name);
    if (!field.idle.empty() && has(field.name)) {
      warn(field.name, "has no effect: " + std::string(field.idle));
    }
  }
}

bool TaoSpec::overridden(std::string_view name) const {
  return has(name) && all(name).back().value.line == 0;
}

std::span<const TaoSpec::Entry> TaoSpec::all(std::string_view name) const {
  if (find(name) == nullptr) throw std::logic_error(std::string(name) + " is not in TAO's table");
  const auto found = entries_.find(name);
  if (found == entries_.end()) return {};
  return found->second;
}

std::string TaoSpec::text(std::string_view name) const {
  const bool given = has(name);
  const std::string_view omitted = find(name)->omitted;
  const bool for_zero_too = omitted.starts_with('=');
  if (given) {
    const Value& value = all(name).back().value;  // As in TAO, the last one counts.
    if (value.kind != Kind::kScalar) refuse("{}: must be a value, not a block", origin(name).place);
    const bool zero = value.text.empty() || to_number(value.text) == 0.0;
    if (!zero || !for_zero_too) return value.text;
  }
  return std::string(omitted.substr(for_zero_too ? 1 : 0));
}

double TaoSpec::number(std::string_view name) const {
  const std::string value = text(name);
  const std::optional<double> number = value.empty() ? 0 : to_number(value);
  if (!number) refuse("{} is \"{:.80}\", but must be a number", origin(name).place, value);
  return *number;
}

bool TaoSpec::flag(std::string_view name) const {
  const std::string value = text(name);
  const std::optional<bool> flag = value.empty() ? false : to_bool(value);
  if (!flag) refuse("{} is \"{:.80}\", but must be True or False", origin(name).place, value);
  return *flag;
}

std::string TaoSpec::choice(std::string_view name, const std::vector<std::string>& words) const {
  std::string word = lower_case(text(name));
  if (std::find(words.begin(), words.end(), word) == words.end()) {
    refuse("{} is \"{:.80}\", but must be one of {}", origin(name).place, text(name),
           fmt::join(words, ", "));
  }
  return word;
}

Origin TaoSpec::origin(std::string_view name) const {
  return has(name) ? all(name).back().origin
                   : Origin{fmt::format("{}: {}", file_, name), fs::current_path()};
}

void TaoSpec::set(const std::string& key, const std::string& value, std::string_view name) {
  builder_.set_text(key, value, origin(name));
}

void TaoSpec::set(const std::string& key, double value, std::string_view name) {
  set(key, yaml_number(value), name);
}

void TaoSpec::warn(std::string_view name, const std::string& remark) const {
  log_warning("{} {}", origin(name).place, remark);
}

void read_tao_spec(std::string_view text, const Origin& file,
                   const std::vector<std::string>& overrides, SpecBuilder& builder) {
  Spec& spec = builder.spec();
  const bool unet = tao_task(text) == "unet";
  spec.task = unet ? TaskKind::kUnet : TaskKind::kMaskRcnn;
  TaoSpec tao(unet ? tao_unet_fields() : tao_mask_rcnn_fields(), builder, file.place);
  tao.read(parse_tao_text(text, file.place), "", file.folder);
  std::vector<std::string> ours;
  for (const std::string& override : overrides) {
    const auto [key, value] = split_override(override);
    if (builder.knows(key)) {
      ours.push_back(override);
    } else {
      tao.override_field(key, value);
    }
  }
  leave_out_extras(spec);
  tao.copy_fields();
  if (unet) {
    translate_unet(tao);
  } else {
    translate_mask_rcnn(tao);
  }
  builder.apply(ours);
  count_steps(spec.train);
  if (!spec.train.steps && !spec.train.epochs) {
    refuse("{}: gives the run no length; set {}", file.place,
           unet ? "training_config.epochs" : "total_steps or num_epochs");
  }
}

}  // namespace maskwright::spec_detail
