#pragma once

#include <maskwright/core/onnx/builder.h>
#include <maskwright/core/onnx/rules.h>
#include <maskwright/core/ops/tensors.h>
#include <maskwright/runtime/onnx/session.h>
#include <maskwright/runtime/onnx_predictor.h>
#include <maskwright/tests/support/catch.h>

namespace maskwright::exporting {

inline bool skipped() {
  if (!has_onnx_runtime()) testing::skip("ONNX Runtime");
  return !has_onnx_runtime();
}

/// A graph whose inputs are constants.
class Trial {
 public:
  Shaped add(const Tensor& tensor) {
    return {b.weights(to_array(tensor), Type::kFloat), tensor.sizes().vec()};
  }

  std::vector<Shaped> add(const std::vector<Tensor>& tensors) {
    std::vector<Shaped> all;
    for (const Tensor& tensor : tensors) all.push_back(add(tensor));
    return all;
  }

  void expect(const Value& value, const Tensor& tensor, double tolerance) {
    const std::string name = "output" + std::to_string(expected_.size());
    b.output(name, b.cast(value, Type::kFloat), tensor.sizes().vec());
    expected_[name] = {tensor.to(at::kFloat), tolerance};
  }

  void run() {
    b.input("unused", {1});
    REQUIRE(broken_rules(b.model()).empty());
    const auto session = open_session(b.finish({}), "trial.onnx");
    for (const auto& [name, array] : session->run("unused", Array::zeros(DType::kFloat32, {1}))) {
      const auto& [tensor, tolerance] = expected_.at(name);
      CAPTURE(name);
      REQUIRE(array.shape == tensor.sizes().vec());
      CHECK((to_tensor(array) - tensor).abs().max().item<double>() <= tolerance);
    }
  }

  Builder b{17};

 private:
  std::map<std::string, std::pair<Tensor, double>> expected_;
};

}  // namespace maskwright::exporting
