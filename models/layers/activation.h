#pragma once

#include <maskwright/core/ops/options.h>
#include <maskwright/models/op.h>

namespace maskwright {

// For the layers that end in an activation.

[[nodiscard]] exporting::Value activation_to_onnx(const OnnxStep& step, const exporting::Value& x,
                                                  Activation activation);

}  // namespace maskwright
