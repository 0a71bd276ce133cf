#include <torch/utils.h>

#include <algorithm>
#include <ranges>
#include <regex>
#include <set>

#include <maskwright/core/hub/hub.h>
#include <maskwright/core/io/safetensors.h>
#include <maskwright/core/log.h>
#include <maskwright/models/model.h>
#include <maskwright/models/recorder.h>
#include <maskwright/models/weights/class_rows.h>
#include <maskwright/models/widths.h>

namespace maskwright {
namespace {

bool is_skipped(const ModelSpec& spec, const std::string& name) {
  return !spec.skip_pretrained.empty() && std::regex_search(name, std::regex(spec.skip_pretrained));
}

/// The filters that read the image, for the model's channels. Equal channels give the response that
/// they gave. Any other tensor of the backbone stays as it is.
Tensor for_own_channels(const Model& model, const std::string& name, const Tensor& weight) {
  const int64_t channels = model.spec.model.input_channels;
  if (weight.dim() != 4 || weight.size(1) == channels) return weight;
  const auto parameters = model.backbone->named_parameters();
  const auto first =
      std::ranges::find_if(parameters, [](const auto& item) { return item.value().dim() == 4; });
  if (first == parameters.end() || name != first->key() || first->value().size(1) != channels)
    return weight;
  const int64_t before = weight.size(1);
  Tensor shared = at::zeros({weight.size(0), channels, weight.size(2), weight.size(3)});
  for (int64_t i = 0; i < std::max(before, channels); ++i) {
    const int64_t takers = (std::max(before, channels) - i % before + before - 1) / before;
    shared.select(1, i % channels) += weight.select(1, i % before) / takers;
  }
  return shared;
}

std::vector<std::string> parts_of(const std::string& joined) {
  std::vector<std::string> parts;
  for (const auto part : std::views::split(joined, '+'))
    parts.emplace_back(part.begin(), part.end());
  return parts;
}

void load_backbone(Model& model, const std::filesystem::path& file) {
  const Safetensors contents = read_safetensors(file);
  const Tensors published = to_tensors(contents.tensors);
  std::vector<std::string> unused;
  for (const auto& [name, tensor] : published) unused.push_back(name);
  for (const auto& [name, type] : contents.other_types) unused.push_back(name);
  const std::set<std::string> present(unused.begin(), unused.end());
  if (const std::string other = model.backbone->published_for(unused); !other.empty()) {
    refuse("{}: these are weights for {}, but model.backbone is {}; make the two match",
           file.string(), other, model.spec.model.backbone);
  }
  Tensors weights;
  for (const auto& [name, own] : named_tensors(*model.backbone)) {
    const std::vector<std::string> names = model.backbone->published_names(name);
    if (names.empty() || name.ends_with("input_range") ||
        is_skipped(model.spec.model, "backbone." + name))
      continue;
    const auto found = std::ranges::find_if(names, [&](const std::string& joined) {
      return std::ranges::all_of(parts_of(joined),
                                 [&](const std::string& n) { return present.contains(n); });
    });
    if (found == names.end()) {
      refuse("{}: has no tensor {}; are these weights for {}?", file.string(), names[0],
             model.spec.model.backbone);
    }
    std::vector<Tensor> parts;
    for (const std::string& part : parts_of(*found)) {
      if (!published.contains(part)) {
        refuse("{}: tensor {} has the type {}; save it as F32, F16 or BF16", file.string(), part,
               contents.other_types.at(part));
      }
      std::erase(unused, part);
      parts.push_back(published.at(part).to(at::kFloat));
      if (parts.back().sizes() != parts[0].sizes())
        refuse("{}: the tensors {} differ in shape", file.string(), *found);
    }
    Tensor weight = parts.size() == 1 ? parts[0] : at::cat(parts);
    if (weight.squeeze().sizes() == own.squeeze().sizes()) weight = weight.reshape(own.sizes());
    if (!weight.isfinite().all().item<bool>()) {
      refuse("{}: its weights are not finite (in {}), so it is damaged", file.string(), *found);
    }
    weight = for_own_channels(model, name, weight);
    if (weight.sizes() != own.sizes()) {
      refuse("{}: {} is [{}], but {} wants [{}]", file.string(), *found,
             fmt::join(weight.sizes(), ", "), model.spec.model.backbone,
             fmt::join(own.sizes(), ", "));
    }
    weights[name] = weight;
  }
  assign_weights(*model.backbone, weights);
  std::erase_if(unused,
                [](const std::string& name) { return name.ends_with("num_batches_tracked"); });
  if (!unused.empty()) {
    log_info("{} ignores these pretrained tensors: {}", model.spec.model.backbone,
             list_some(unused));
  }
}

std::string layer_of(const std::string& tensor) { return tensor.substr(0, tensor.rfind('.')); }

// Fresh values for a layer, with the inputs that pruning left it.
Tensor fresh_like(const Tensor& own, const Tensor& stored) {
  const bool narrower = own.dim() >= 2 && stored.dim() == own.dim() && stored.size(1) < own.size(1);
  return narrower ? own.detach().narrow(1, 0, stored.size(1)).clone() : own;
}

void load_checkpoint(Model& model, const std::filesystem::path& file) {
  const Checkpoint checkpoint = read_checkpoint(file);
  if (checkpoint.spec.model.backbone != model.spec.model.backbone) {
    refuse("{}: its backbone is {}, but the spec's is {}; set model.backbone to match",
           file.string(), checkpoint.spec.model.backbone, model.spec.model.backbone);
  }
  const ClassRows rows(checkpoint, model);
  const bool unrelated = !rows.same() && rows.kept.empty();
  const Tensors stored = to_tensors(checkpoint.weights);
  Tensors weights;
  std::vector<std::string> fresh;
  for (const auto& [name, own] : named_tensors(model)) {
    const auto found = stored.find(name);
    const bool replaced = model.is_class_tensor(name) && unrelated;
    if (found != stored.end() && !replaced && !is_skipped(model.spec.model, name)) {
      const bool has_rows = model.is_class_tensor(name) && !name.ends_with("input_range");
      Tensor weight = has_rows && !rows.same() ? rows.carry(found->second, own) : found->second;
      if (constexpr std::string_view kBackbone = "backbone."; name.starts_with(kBackbone))
        weight = for_own_channels(model, name.substr(kBackbone.size()), weight);
      if (weight.defined() && is_narrowing(model, name, weight, own)) {
        weights[name] = weight;
        continue;
      }
    }
    if (found != stored.end()) weights[name] = fresh_like(own, found->second);
    const bool noted = !fresh.empty() && fresh.back() == layer_of(name);
    if (!replaced && !noted && !name.ends_with("input_range")) fresh.push_back(layer_of(name));
  }
  assign_weights(model, weights);
  try {
    try_out(model);
  } catch (const c10::Error& error) {
    refuse(
        "{}: its layers do not fit the spec's model ({}); leave the architecture keys as it has "
        "them",
        file.string(), error.what_without_backtrace());
  }
  warn_of_ignored(file.string(), stored, named_tensors(model));
  if (unrelated) {
    log_info("{} has {} other classes, so the class layers are replaced by new ones for these {}",
             file.string(), checkpoint.classes.size(), model.classes.size());
  } else if (!rows.same()) {
    log_info("what {} learned is kept for {}{}{}", file.string(), list_some(rows.kept),
             rows.added.empty() ? "" : "; new: ", list_some(rows.added));
  }
  if (!fresh.empty())
    log_warning("{}: these layers start afresh: {}", file.string(), fmt::join(fresh, ", "));
}

}  // namespace

void load_pretrained(Model& model) {
  const ModelSpec& spec = model.spec.model;
  if (spec.pretrained == "none") return;
  const std::string name =
      spec.pretrained == "imagenet" ? model.backbone->imagenet_weights() : spec.pretrained;
  if (name.empty()) {
    refuse("model.pretrained: no ImageNet weights are known for {}; name a weights file, or none",
           spec.backbone);
  }
  const std::filesystem::path file = find_weights(name);
  is_checkpoint(file) ? load_checkpoint(model, file) : load_backbone(model, file);
  log_info("starting from {}", name);
}

}  // namespace maskwright
