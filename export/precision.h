#pragma once

#include <maskwright/export/onnx/network.h>
#include <maskwright/export/onnx/samples.h>
#include <maskwright/models/model.h>

/// Each decides which nodes of `network`, a recording of `model`, compute in fewer bits.
namespace maskwright::exporting {

/// FP16 for every node whose weights, and whose values on `samples`, are well within its range.
void choose_fp16(Model& model, const Samples& samples, Network& network);

/// Fills in `network.scales` alone, with the ranges that lose least on `samples`.
void measure_ranges(Model& model, const Samples& samples, Network& network);

/// INT8 with those ranges. The first and last layers take FP16, and so does any other that
/// rounding disturbs too much.
void calibrate_int8(Model& model, const Samples& samples, Network& network);

/// INT8 for the layers that trained with it, with the ranges that they learned.
void adopt_qat(Network& network);

}  // namespace maskwright::exporting
