#pragma once

#include <maskwright/models/op.h>

namespace maskwright {

/// An op that treats each channel alike and by itself, and leaves a constant as it is.
struct Spatial : Op {
  void prune(Channels& channels) const override { channels.pass(); }
  [[nodiscard]] Tensor constants(const Constants& in) const override { return in.inputs[0]; }
};

}  // namespace maskwright
