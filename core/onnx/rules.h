#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <maskwright/core/spec.h>

namespace onnx {
class ModelProto;
}

/// What TensorRT 8.5 and later can build.
namespace maskwright::exporting {

inline constexpr int64_t kTopKLimit = 3840;
inline constexpr int64_t kMaxTopK = kTopKLimit - 1;
inline constexpr int64_t kMaxTensorElements = (int64_t{1} << 31) - 1;

/// One sentence for each node or tensor of `model` that TensorRT would refuse.
[[nodiscard]] std::vector<std::string> broken_rules(const onnx::ModelProto& model);

}  // namespace maskwright::exporting
