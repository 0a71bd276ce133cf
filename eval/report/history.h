#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include <maskwright/eval/report/charts.h>

namespace maskwright::report {

/// The numbers of a run's metrics.jsonl by name, over the steps.
struct History {
  std::map<std::string, std::vector<Point>> training;    // From the lines that have `loss`.
  std::map<std::string, std::vector<Point>> evaluation;  // From the others.
};

/// Skips what is not a finite number, and lines that are cut off. A missing file has no history.
[[nodiscard]] History read_history(const std::filesystem::path& file);

struct Figure {
  std::string key;  // In metrics.jsonl.
  std::string label;
};

/// Adds the curves of the losses and of `figures`, and what they say about the run's length, which
/// is judged by the first figure that the history has.
void add_history(Page& page, const History& history, const std::vector<Figure>& figures);

}  // namespace maskwright::report
