#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace maskwright {

struct Dataset;
struct Evaluation;
struct LabelReview;

struct ReportOptions {
  std::string title;              // The run's or the model's name.
  std::filesystem::path metrics;  // A run's metrics.jsonl; without it there are no training curves.
  int worst_images = 8;
  const LabelReview* review = nullptr;  // With it the page ranks the training labels.
};

/// Writes one self-contained page that says how good a model is and what its errors are, for either
/// task. `dataset` is the one that was evaluated; only its worst images are decoded.
void write_report(const std::filesystem::path& file, const Evaluation& evaluation,
                  const Dataset& dataset, const ReportOptions& options = {});

/// Whether a file's contents are such a page.
[[nodiscard]] bool is_report(std::string_view contents);

}  // namespace maskwright
