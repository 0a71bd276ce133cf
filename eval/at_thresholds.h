#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <maskwright/eval/evaluation.h>

// A detector as its user meets it: only what reaches its class's threshold counts.
namespace maskwright {

/// For a model to keep: the thresholds with the best F1 at an IoU of 0.5. A class with few objects
/// takes that of all classes together. Empty if there is too little to go by, and for UNet.
[[nodiscard]] std::vector<double> thresholds_to_keep(const Evaluation& evaluation,
                                                     const Dataset& dataset);

/// Of one class, or of all. A figure with nothing to divide by is NaN.
struct CountFigures {
  std::string name;
  double threshold = 0;  // NaN for all classes, if theirs differ.
  double best = 0;       // The threshold with the best F1 on this data.
  int64_t objects = 0;
  int64_t found = 0;
  double precision = 0;
  double recall = 0;
  double count_error = 0;  // The mean over images of |found - objects|.
  double area_error = 0;   // The mean over objects found rightly of |area - true area| / true area.
  double total_area = 0;   // All the area found, over all the true area, less 1.
};

/// One for each class that is there or was found, then one for all. thresholds: one for each class.
[[nodiscard]] std::vector<CountFigures> figures_at(std::span<const double> thresholds,
                                                   const Evaluation& evaluation,
                                                   const Dataset& dataset);

/// As text for a terminal.
[[nodiscard]] std::string format_table(const std::vector<CountFigures>& figures);

}  // namespace maskwright
