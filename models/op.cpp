#include <c10/util/Type.h>

#include <cmath>

#include <maskwright/core/log.h>
#include <maskwright/models/onnx_shared.h>
#include <maskwright/models/recorder.h>

namespace maskwright {

Op::Op(const torch::nn::Module& owner) : layer(recorded_name(owner)) {}

std::string Op::name() const {
  const std::string type = c10::demangle(typeid(*this).name());
  const size_t scope = type.rfind("::");
  return type.substr(scope == std::string::npos ? 0 : scope + 2) +
         (layer.empty() ? "" : " in " + layer);
}

exporting::Values Op::to_onnx(const OnnxStep& /*step*/) const {
  refuse(
      "{} has no ONNX form, so the model could not be exported; give it `to_onnx`, or train with "
      "train.exportable: false",
      name());
}

exporting::Value OnnxStep::input(size_t i) const { return graph.cast(inputs.at(i).value, type); }

exporting::Value OnnxStep::constant(const Tensor& tensor) const {
  const Tensor numbers = tensor.detach().to(at::kFloat);
  const auto [least, most] = numbers.aminmax();
  const float peak = std::max(-least.item<float>(), most.item<float>());
  // Finite statistics can still fold to infinity.
  if (!std::isfinite(peak)) {
    refuse("the weights of {} are not finite: training diverged; export an earlier checkpoint",
           layer);
  }
  shared.peak = std::max(shared.peak, peak);
  return graph.weights(to_array(shared.rehearsal ? at::zeros({}) : numbers), type);
}

exporting::Value OnnxStep::number(double value) const {
  return constant(at::full({}, value, at::kFloat));
}

exporting::Value OnnxStep::by_channel(const Tensor& tensor) const {
  std::vector<int64_t> shape(inputs.at(0).shape.size(), 1);
  shape.at(1) = -1;
  return constant(tensor.reshape(shape));
}

}  // namespace maskwright
