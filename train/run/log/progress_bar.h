#pragma once

#include <chrono>
#include <functional>
#include <string>

#include <maskwright/train/run/progress.h>

namespace maskwright {

/// One line on stderr that is redrawn; where stderr is no terminal, a plain line now and then.
class ProgressBar {
 public:
  ProgressBar();
  ~ProgressBar() { clear(); }
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  void show(const Progress& training);

  /// Makes room for other messages.
  void clear();

 private:
  bool terminal_;
  bool drawn_ = false;
  std::chrono::steady_clock::time_point next_time_;
};

/// Such as "42 s", "3 min 05 s" or "26 h 10 min".
[[nodiscard]] std::string duration_text(double seconds);

}  // namespace maskwright
