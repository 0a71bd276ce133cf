#pragma once

#include <CLI/CLI.hpp>

#include <filesystem>
#include <functional>
#include <vector>

#include <maskwright/data/dataset.h>
#include <maskwright/data/faults.h>

namespace maskwright::cli {

struct Truth {
  Dataset dataset;
  std::vector<std::filesystem::path> files;  // What it was read from.
};

/// The verb `score`, apart from how it reads --truth.
void describe_score_of(CLI::App& app,
                       std::function<Truth(const std::filesystem::path&, Faults&)> read);

}  // namespace maskwright::cli
