#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <maskwright/core/checkpoint.h>

namespace maskwright {

/// How the filter norms of one layer become scores that one threshold can cut.
enum class PruneNormalizer {
  kMax,  // Divide by the largest.
  kL2,   // Divide by the norms' own L2 norm and multiply by their count, as TAO does.
};

/// How layers whose channels are tied together, as by an add, share one score.
enum class PruneEqualization { kUnion, kIntersection, kArithmeticMean, kGeometricMean };

struct PruneOptions {
  std::optional<double> keep;  // The share of the FLOPs to keep. Replaces `threshold`.
  double threshold = 0.1;      // Channels that score above it stay.
  PruneNormalizer normalizer = PruneNormalizer::kMax;
  PruneEqualization equalization = PruneEqualization::kUnion;
  int granularity = 8;   // Widths are multiples of it; 8 is what tensor cores want.
  int min_filters = 16;  // No layer is cut below it.
  // Layers that keep their width: our names, the paths of modules that hold them, or TAO's names.
  std::vector<std::string> excluded_layers;
  // The rate of inference to reach on `device`, as a factor. Replaces `keep` and `threshold`.
  std::optional<double> speedup;
  std::string device = "auto";
};

struct ModelCost {
  int64_t parameters = 0;
  int64_t flops = 0;  // Of one image at the spec's size; a multiply-add is two.
};

struct PrunedLayer {
  std::string name;
  int64_t width_before = 0;
  int64_t width_after = 0;
  ModelCost before;
  ModelCost after;
};

struct PruneResult {
  Checkpoint checkpoint;  // An ordinary one, with no training state.
  ModelCost before;
  ModelCost after;
  std::vector<PrunedLayer> layers;      // In the order they run.
  double speedup = 0;                   // As measured; 0 unless one was asked for.
  std::vector<std::string> retraining;  // The overrides that suit training it again.
};

/// Removes whole channels from a model. Needs no GPU and no data. For a `speedup` it also
/// lowers the counts of proposals and detections, by the training labels if they are at hand.
[[nodiscard]] PruneResult prune(const Checkpoint& checkpoint, const PruneOptions& options);

/// Widths, parameters and FLOPs before and after: a row for each layer and one for the whole.
[[nodiscard]] std::string to_table(const PruneResult& result);

}  // namespace maskwright
