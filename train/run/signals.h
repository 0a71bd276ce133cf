#pragma once

#include <csignal>

namespace maskwright {

/// While it lives, SIGINT and SIGTERM only ask to stop. Another one, a second or more after the
/// first, ends the process. Afterwards the earlier handlers are back.
class StopSignals {
 public:
  StopSignals();
  ~StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;

  [[nodiscard]] static bool received();

 private:
  struct sigaction outer_interrupt_ {};
  struct sigaction outer_terminate_ {};
};

}  // namespace maskwright
