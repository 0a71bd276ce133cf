#include <algorithm>
#include <cmath>

#include <maskwright/runtime/onnx/interface.h>
#include <maskwright/runtime/task_outputs.h>

namespace maskwright {

namespace {

Arrays split_detections(const Array& detections) {
  const int64_t images = detections.shape[0];
  const int64_t count = detections.shape[1];
  const Array boxes = Array::empty(DType::kFloat32, {images, count, 4});
  const Array scores = Array::empty(DType::kFloat32, {images, count});
  const Array labels = Array::empty(DType::kInt32, {images, count});
  for (size_t i = 0; i < scores.size(); ++i) {
    const auto row = detections.as<float>().subspan(i * 6, 6);
    std::ranges::copy(std::array{row[1], row[0], row[3], row[2]}, &boxes.as<float>()[i * 4]);
    labels.as<int32_t>()[i] = static_cast<int32_t>(row[4]);
    scores.as<float>()[i] = row[5];
  }
  return {{"boxes", boxes}, {"scores", scores}, {"labels", labels}};
}

Array own_planes(const Array& masks, const Array& labels) {
  const auto& shape = masks.shape;
  const Array own = Array::empty(DType::kFloat32, {shape[0], shape[1], shape[3], shape[4]});
  const size_t plane = shape[3] * shape[4];
  for (size_t i = 0; i < labels.size(); ++i) {
    const size_t first = (i * shape[2] + labels.as<int32_t>()[i]) * plane;
    std::ranges::copy(masks.as<float>().subspan(first, plane), &own.as<float>()[i * plane]);
  }
  return own;
}

/// The masks of a plain file are probabilities.
Arrays with_logits(Arrays outputs) {
  if (!outputs.contains("masks")) return outputs;
  constexpr float kLeastChance = 1e-7F;
  for (float& cell : outputs["masks"].as<float>()) {
    const float chance = std::clamp(cell, kLeastChance, 1 - kLeastChance);
    cell = std::log(chance / (1 - chance));
  }
  return outputs;
}

class Outputs : public TaskOutputs {
  Prediction decode(const Arrays& outputs, int64_t n, const InputView& view) const override {
    return {.detections = detections_of(outputs, n, view)};
  }

  Prediction merge(const std::vector<InputView>& views,
                   std::vector<Prediction> parts) const override {
    std::vector<Detections> found;
    for (Prediction& part : parts) found.push_back(std::move(part.detections));
    return {.detections = merge_views(views, std::move(found))};
  }

  Arrays from_export(const Arrays& outputs, const Spec& spec) const override {
    if (!outputs.contains(exporting::kDetectionsOutput)) return with_logits(outputs);
    Arrays prediction = split_detections(outputs.at(exporting::kDetectionsOutput));
    if (spec.model.include_mask) {
      prediction["masks"] = own_planes(outputs.at(exporting::kMasksOutput), prediction["labels"]);
    }
    for (const auto& [name, array] : outputs) {
      if (name != exporting::kDetectionsOutput && name != exporting::kMasksOutput)
        prediction[name] = array;
    }
    return prediction;
  }
};

}  // namespace

const TaskOutputs& TaskOutputs::mask_rcnn() {
  static const Outputs part;
  return part;
}

}  // namespace maskwright
