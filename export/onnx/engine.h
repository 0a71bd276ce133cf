#pragma once

#include <maskwright/export/export.h>
#include <maskwright/export/onnx/lower.h>

namespace maskwright::exporting {

/// Runs trtexec on the written model or, where it is not installed, prints the command to run.
void build_engine(const OnnxModel& model, const ExportOptions& options);

}  // namespace maskwright::exporting
