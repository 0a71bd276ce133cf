#pragma once

#include <maskwright/export/export.h>
#include <maskwright/export/onnx/lower.h>

namespace maskwright::exporting {

/// Checks `options`, names every file that will be written and no other, and makes their folders.
[[nodiscard]] ExportOptions resolved(ExportOptions options);

/// Writes the model and the files that go with it, each whole or not at all, then the engine.
void write_outputs(const OnnxModel& model, const Description& description,
                   const ExportOptions& options);

}  // namespace maskwright::exporting
