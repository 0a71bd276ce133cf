#pragma once

#include <maskwright/export/export.h>
#include <maskwright/export/onnx/lower.h>

namespace maskwright::exporting {

/// Checks `options`, and names every file that will be written and no other. Refuses if one would
/// replace what `spec` came from, or a file of the user's that they did not name.
[[nodiscard]] ExportOptions resolved(ExportOptions options, const Spec& spec);

/// Writes the model and the files that go with it, each whole or not at all, then the engine.
void write_outputs(const OnnxModel& model, const Description& description,
                   const ExportOptions& options);

}  // namespace maskwright::exporting
