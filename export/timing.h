#pragma once

#include <maskwright/core/predictor.h>

namespace maskwright {

/// From pixels in the host's memory to the network's outputs there.
struct Timing {
  double latency = 0;  // Seconds for a batch that runs alone: the median,
  double slow = 0;     // and what 19 in 20 stay under.
  double rate = 0;     // Images a second, with the next batch already queued.
};

/// Runs for about `seconds` once warm, on the model's own images if they are at hand.
[[nodiscard]] Timing time_model(Predictor& predictor, double seconds);

}  // namespace maskwright
