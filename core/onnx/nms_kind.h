#pragma once

namespace maskwright {

/// kStandard is ONNX's own operator. kEfficient is the EfficientNMS_TRT plugin that comes with
/// TensorRT, which ONNX Runtime cannot run.
enum class NmsKind { kStandard, kEfficient };

/// kStatic pools by sampling and suppresses by arithmetic: it has no RoiAlign, no NMS operator and
/// no shape that depends on the data.
enum class GraphKind { kStandard, kStatic };

}  // namespace maskwright
