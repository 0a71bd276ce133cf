#include <cmath>

#include <maskwright/core/ops/execution.h>
#include <maskwright/core/spec/value.h>
#include <maskwright/models/op.h>
#include <maskwright/models/rcnn/heads.h>
#include <maskwright/models/registry.h>
#include <maskwright/models/roi_head.h>

namespace maskwright {

namespace {

std::map<std::string, RoiHeadFactory>& registry() {
  static std::map<std::string, RoiHeadFactory> factories{{"cascade", make_cascade_stage},
                                                         {"cascade2", make_cascade_stage},
                                                         {"fine_masks", make_fine_masks},
                                                         {"mask_scoring", make_mask_scoring}};
  return factories;
}

/// [N * R, ...] to fp32 [N, R, ...].
struct ByImage : Op {
  exporting::Values to_onnx(const OnnxStep& step) const override {
    return {step.graph.reshape(step.input(), step.output_shapes[0])};
  }
  Role role() const override { return Role::kDecision; }
};

}  // namespace

Tensor Rois::gather(const Tensor& by_object) const {
  std::vector<int64_t> shape(by_object.dim(), 1);
  shape[0] = objects.size(0);
  shape[1] = objects.size(1);
  return by_object.take_along_dim(objects.clamp_min(0).to(at::kLong).reshape(shape), 1);
}

Tensor Rois::mean(const Tensor& values) const {
  const Tensor each = values.reshape({valid.numel(), -1}).to(at::kFloat).mean(1);
  return at::where(valid.flatten(), each, 0).sum() /
         global_count(valid.sum(at::kFloat)).clamp_min(1);
}

Tensors RoiHead::conclude(const Tensors& outputs, Rois& rois) const {
  const at::IntArrayRef slots = rois.boxes.sizes().slice(0, 2);
  Tensors predictions;
  for (const auto& [name, output] : outputs) {
    const bool by_image = output.dim() >= 2 && output.sizes().slice(0, 2) == slots &&
                          output.size(0) != slots[0] * slots[1];
    predictions[name] =
        by_image ? output
                 : recorded(ByImage(), {output}, output.unflatten(0, slots).to(at::kFloat));
  }
  return predictions;
}

HeadSpec::HeadSpec(const Spec& spec, int64_t classes, std::string name)
    : spec(spec), classes(classes), channels(spec.model.fpn.channels), name_(std::move(name)) {}

std::string HeadSpec::text(const std::string& key, const std::string& fallback) {
  asked_.insert(key);
  const auto& keys = spec.model.heads.at(name_);
  return keys.contains(key) ? keys.at(key) : fallback;
}

double HeadSpec::number(const std::string& key, double fallback) {
  const std::string given = text(key, fmt::to_string(fallback));
  const std::optional<double> value = spec_detail::to_number(given);
  if (!value) refuse("model.heads.{}.{}: got '{}', want a number", name_, key, given);
  return *value;
}

int HeadSpec::integer(const std::string& key, int fallback) {
  const double value = number(key, fallback);
  if (value != std::floor(value) || std::abs(value) > INT32_MAX)
    refuse("model.heads.{}.{}: got {}, want a whole number", name_, key, value);
  return static_cast<int>(value);
}

bool HeadSpec::flag(const std::string& key, bool fallback) {
  const std::string given = text(key, fmt::to_string(fallback));
  const std::optional<bool> value = spec_detail::to_bool(given);
  if (!value) refuse("model.heads.{}.{}: got '{}', want true or false", name_, key, given);
  return *value;
}

void HeadSpec::refuse_unknown_keys() const {
  for (const auto& [key, value] : spec.model.heads.at(name_)) {
    if (asked_.contains(key)) continue;
    refuse("unknown key model.heads.{}.{}; that head takes {}", name_, key,
           asked_.empty() ? "none" : fmt::to_string(fmt::join(asked_, ", ")));
  }
}

void register_roi_head(const std::string& name, RoiHeadFactory factory) {
  has_own_parts = true;
  registry()[name] = std::move(factory);
}

std::shared_ptr<RoiHead> make_roi_head(const std::string& name, const Spec& spec, int64_t classes) {
  HeadSpec keys(spec, classes, name);
  std::shared_ptr<RoiHead> head = find_factory(registry(), "model.heads", name)(keys);
  keys.refuse_unknown_keys();
  return head;
}

}  // namespace maskwright
