#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <maskwright/eval/evaluation.h>

namespace maskwright {

/// What one rank predicted: every `ranks`-th of the first `images` images, from its own number on.
struct Share {
  TaskKind task = TaskKind::kMaskRcnn;
  int rank = 0;
  int ranks = 1;
  uint64_t images = 0;
  double seconds = 0;
  ScoreOptions options;
  Detections detections;
  Confusion confusion;
  std::vector<LabelledImage> labelled;
};

/// In this machine's byte order: for the ranks of one job, not for keeping.
[[nodiscard]] std::string to_bytes(Share share);
[[nodiscard]] Share share_from_bytes(std::string_view bytes);

}  // namespace maskwright
