#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include <maskwright/eval/report/tensorboard.h>
#include <maskwright/train/run/run_folder.h>

namespace maskwright {

/// A run's metrics.jsonl and TensorBoard events. Failing to write them warns once and stops
/// nothing.
class MetricsLog {
 public:
  /// Drops what a killed run logged after `step`, its last checkpoint; with `unscored`, that step's
  /// evaluation too.
  MetricsLog(const RunFolder& folder, int64_t step, bool tensorboard, bool unscored = false);

  /// `section` groups the values in TensorBoard.
  void add(const std::string& section, int64_t step, const std::map<std::string, double>& values);

  /// For TensorBoard alone: without it `draw` is not called.
  void add_picture(const std::string& tag, int64_t step, const std::function<cv::Mat()>& draw);

 private:
  std::filesystem::path file_;
  std::optional<EventWriter> events_;
  bool warned_ = false;
};

}  // namespace maskwright
