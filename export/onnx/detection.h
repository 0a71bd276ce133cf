#pragma once

#include <span>

#include <maskwright/core/onnx/builder.h>
#include <maskwright/export/export.h>
#include <maskwright/models/graph.h>

/// Propose and Detect as models/graph.h defines them, in FP32.
namespace maskwright::exporting {

/// A value together with its shape, at the batch size of the export.
struct Shaped {
  Value value;
  Ints shape;
};

/// Gives `count` proposals an image. An empty slot's score is kEmptyScore.
Values lower_propose(Builder& b, const op::Propose& op, std::span<const Shaped> inputs,
                     int64_t count, NmsKind nms);

/// Gives `count` detections an image. Labels are int64.
Values lower_detect(Builder& b, const op::Detect& op, std::span<const Shaped> inputs, int64_t count,
                    NmsKind nms);

}  // namespace maskwright::exporting
