#pragma once

#include <csignal>
#include <map>

namespace maskwright {

/// While it lives, the signals that would end a run only ask it to stop: SIGINT and SIGTERM, and
/// unless the program ignores or handles them, a hang-up, a closed pipe and a scheduler's warnings.
/// A second SIGINT or SIGTERM, a second or more after the first, ends the process. Afterwards the
/// earlier handlers are back.
class StopSignals {
 public:
  StopSignals();
  ~StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;

  [[nodiscard]] static bool received();

 private:
  std::map<int, struct sigaction> outer_;
};

/// For our own programs: a closed pipe or a limit on file size fails the write, which is reported,
/// instead of ending the process. A closed pipe still asks a run to stop.
void report_failed_writes();

}  // namespace maskwright
