#pragma once

#include <filesystem>

#include <maskwright/core/io/output_guard.h>
#include <maskwright/data/convert/writers.h>

namespace maskwright {

/// Checks every file, then writes them all. One that is there may be replaced only if an earlier
/// conversion wrote it; YOLO's files have no room for a seal, so a hidden file lists checksums.
void write_plan(const Plan& plan, const std::filesystem::path& folder, OutputGuard& guard);

/// Only the checks.
void check_plan(const Plan& plan, const std::filesystem::path& folder, OutputGuard& guard);

}  // namespace maskwright
