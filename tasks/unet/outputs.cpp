#include <algorithm>

#include <maskwright/runtime/onnx/interface.h>
#include <maskwright/runtime/task_outputs.h>

namespace maskwright {

namespace {

class Outputs : public TaskOutputs {
  Prediction decode(const Arrays& outputs, int64_t n, const InputView& view) const override {
    return {.labels = labels_of(outputs, n, view)};
  }

  Prediction merge(const std::vector<InputView>& views,
                   std::vector<Prediction> parts) const override {
    std::vector<cv::Mat> labels;
    for (const Prediction& part : parts) labels.push_back(part.labels);
    return {.labels = merge_views(views, labels)};
  }

  Arrays from_export(const Arrays& outputs, const Spec& /*spec*/) const override {
    Array labels;
    if (outputs.contains(exporting::kSigmoidOutput)) {
      const Array& chances = outputs.at(exporting::kSigmoidOutput);
      labels = Array::empty(DType::kUInt8, {chances.shape[0], chances.shape[2], chances.shape[3]});
      std::ranges::transform(chances.as<float>(), labels.as<uint8_t>().begin(),
                             [](float chance) { return chance > 0.5F; });
    } else {
      const Array& best =
          outputs.at(outputs.contains("labels") ? "labels" : exporting::kLabelsOutput);
      labels = Array::empty(DType::kUInt8, {best.shape[0], best.shape[1], best.shape[2]});
      std::ranges::copy(best.as<int32_t>(), labels.as<uint8_t>().begin());
    }
    return {{"labels", labels}};
  }
};

}  // namespace

const TaskOutputs& TaskOutputs::unet() {
  static const Outputs part;
  return part;
}

}  // namespace maskwright
