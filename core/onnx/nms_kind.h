#pragma once

namespace maskwright {

/// kStandard is ONNX's own operator. kEfficient is the EfficientNMS_TRT plugin that comes with
/// TensorRT, which ONNX Runtime cannot run.
enum class NmsKind { kStandard, kEfficient };

}  // namespace maskwright
