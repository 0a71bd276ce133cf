#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include <maskwright/export/prune/selection.h>

namespace maskwright::pruning {
namespace {

/// A family in the order of its scores, and how many of its best stay.
struct Ranking {
  std::vector<int> ties;       // Best first.
  std::vector<double> scores;  // Of those ties.
  int64_t layers = 0;          // That make these channels.
  int64_t step = 1;            // Counts that are multiples of it give widths of the granularity.
  int64_t least = 1;
  int64_t count = 0;

  [[nodiscard]] int64_t size() const { return static_cast<int64_t>(ties.size()); }

  /// The smallest count allowed that is at least `wanted`.
  [[nodiscard]] int64_t allowed(int64_t wanted) const {
    return std::min(size(), (std::max(wanted, least) + step - 1) / step * step);
  }
};

double sum(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

std::vector<double> normalized(std::vector<double> norms, PruneNormalizer normalizer) {
  const double divisor =
      normalizer == PruneNormalizer::kMax
          ? *std::max_element(norms.begin(), norms.end())
          : std::sqrt(std::inner_product(norms.begin(), norms.end(), norms.begin(), 0.0)) /
                static_cast<double>(norms.size());
  if (divisor > 0) {
    for (double& norm : norms) norm /= divisor;
  }
  return norms;
}

double equalized(const std::vector<double>& scores, PruneEqualization equalization) {
  if (scores.empty()) return 1;
  const auto count = static_cast<double>(scores.size());
  switch (equalization) {
    case PruneEqualization::kUnion:
      return *std::max_element(scores.begin(), scores.end());
    case PruneEqualization::kIntersection:
      return *std::min_element(scores.begin(), scores.end());
    case PruneEqualization::kArithmeticMean:
      return sum(scores) / count;
    case PruneEqualization::kGeometricMean:
      break;
  }
  double mean = 1;
  for (const double score : scores) mean *= std::pow(score, 1 / count);
  return mean;
}

std::vector<double> score_ties(const ChannelMap& map, const FilterNorms& norms,
                               const PruneOptions& options) {
  std::vector<std::vector<double>> members(map.pinned.size());
  for (size_t layer = 0; layer < map.layers.size(); ++layer) {
    if (map.layers[layer].gate) continue;
    const std::vector<double> scores = normalized(norms[layer], options.normalizer);
    for (size_t i = 0; i < scores.size(); ++i) {
      members[map.layers[layer].outputs[i]].push_back(scores[i]);
    }
  }
  std::vector<double> scores;
  scores.reserve(members.size());
  for (const auto& tie : members) scores.push_back(equalized(tie, options.equalization));
  return scores;
}

Ranking rank(const Family& family, const std::vector<double>& scores, const PruneOptions& options) {
  Ranking ranking{.ties = family.ties, .layers = std::ssize(family.channels)};
  std::stable_sort(ranking.ties.begin(), ranking.ties.end(),
                   [&](int a, int b) { return scores[a] > scores[b]; });
  for (const int tie : ranking.ties) ranking.scores.push_back(scores[tie]);
  for (const auto& [layer, channels] : family.channels) {
    ranking.step =
        std::lcm(ranking.step, options.granularity / std::gcd(options.granularity, channels));
    ranking.least =
        std::max(ranking.least, (int64_t{options.min_filters} + channels - 1) / channels);
  }
  ranking.count = ranking.size();
  return ranking;
}

/// Counts the multiply-adds of a network as its families shrink.
class Arithmetic {
 public:
  Arithmetic(const ChannelMap& map, const std::vector<Ranking>& rankings)
      : layers_(map.other_work), touched_(rankings.size()) {
    for (const LayerChannels& layer : map.layers) {
      layers_.push_back(
          {layer.name, layer.inputs, layer.outputs,
           [&layer](int64_t in, int64_t out) { return layer.uses * layer.weights(in, out); }});
    }
    std::vector<int> family_of(map.pinned.size(), -1);
    for (size_t family = 0; family < rankings.size(); ++family) {
      for (const int tie : rankings[family].ties) family_of[tie] = static_cast<int>(family);
    }
    for (size_t i = 0; i < layers_.size(); ++i) {
      const Work& layer = layers_[i];
      widths_.push_back(
          {static_cast<double>(layer.inputs.size()), static_cast<double>(layer.outputs.size())});
      const auto count = [&](const Ties& ties, double Widths::*side) {
        for (const int tie : ties) {
          if (const int family = family_of[tie]; family >= 0) {
            touched_[family][i].*side += 1.0 / static_cast<double>(rankings[family].size());
          }
        }
      };
      count(layer.inputs, &Widths::in);
      count(layer.outputs, &Widths::out);
    }
  }

  [[nodiscard]] double total() const {
    double total = 0;
    for (size_t layer = 0; layer < layers_.size(); ++layer) total += cost(layer, widths_[layer]);
    return total;
  }

  /// What it would save to remove `ties` more of a family's ties.
  [[nodiscard]] double saving(size_t family, int64_t ties) const {
    double saving = 0;
    for (const auto& [layer, each] : touched_[family]) {
      saving += cost(layer, widths_[layer]) - cost(layer, widths_[layer].less(each, ties));
    }
    return saving;
  }

  void remove(size_t family, int64_t ties) {
    for (const auto& [layer, each] : touched_[family]) {
      widths_[layer] = widths_[layer].less(each, ties);
    }
  }

 private:
  struct Widths {
    double in = 0;
    double out = 0;

    [[nodiscard]] Widths less(const Widths& each, int64_t ties) const {
      const auto times = static_cast<double>(ties);
      return {in - each.in * times, out - each.out * times};
    }
  };

  [[nodiscard]] double cost(size_t layer, const Widths& widths) const {
    return static_cast<double>(
        layers_[layer].multiply_adds(std::llround(widths.in), std::llround(widths.out)));
  }

  std::vector<Work> layers_;
  std::vector<Widths> widths_;                     // By layer, as they now are.
  std::vector<std::map<size_t, Widths>> touched_;  // By family and layer: channels in one tie.
};

/// The harm of going from `ranking.count` to `count`: the rise in one over the share of the score
/// that is left, for each layer that loses it. It is 0 for dead channels and grows as a layer
/// thins, steeply enough that a chain of like layers thins evenly instead of every other one.
double harm(const Ranking& ranking, int64_t count) {
  const auto first = ranking.scores.begin();
  const double left = std::accumulate(first, first + count, 0.0);
  const double lost = std::accumulate(first + count, first + ranking.count, 0.0);
  if (lost == 0) return 0;
  return static_cast<double>(ranking.layers) * sum(ranking.scores) * (1 / left - 1 / (left + lost));
}

/// One threshold on the scores alone would gut a pretrained backbone, whose filters differ widely
/// in size, before it touched the heads, whose filters are alike but which hold the arithmetic.
/// So the threshold is on harm for each multiply-add saved, and rises until enough are gone.
void cut_to_share(const ChannelMap& map, double keep, std::vector<Ranking>& rankings) {
  Arithmetic arithmetic(map, rankings);
  const double budget = keep * arithmetic.total();
  while (arithmetic.total() > budget) {
    double lowest = std::numeric_limits<double>::infinity();
    size_t best = rankings.size();
    int64_t best_count = 0;
    for (size_t family = 0; family < rankings.size(); ++family) {
      const Ranking& ranking = rankings[family];
      const int64_t count = ranking.allowed(ranking.count - ranking.step);
      if (count >= ranking.count) continue;
      const double price = harm(ranking, count) / arithmetic.saving(family, ranking.count - count);
      if (price < lowest) std::tie(lowest, best, best_count) = std::tuple(price, family, count);
    }
    if (best == rankings.size()) return;
    arithmetic.remove(best, rankings[best].count - best_count);
    rankings[best].count = best_count;
  }
}

void cut_at_threshold(double threshold, std::vector<Ranking>& rankings) {
  for (Ranking& ranking : rankings) {
    ranking.count = ranking.allowed(std::count_if(ranking.scores.begin(), ranking.scores.end(),
                                                  [&](double score) { return score > threshold; }));
  }
}

}  // namespace

Kept select_channels(const ChannelMap& map, const FilterNorms& norms, const PruneOptions& options) {
  const std::vector<double> scores = score_ties(map, norms, options);
  std::vector<Ranking> rankings;
  for (const Family& family : find_families(map)) rankings.push_back(rank(family, scores, options));

  if (options.keep) {
    cut_to_share(map, *options.keep, rankings);
  } else {
    cut_at_threshold(options.threshold, rankings);
  }

  Kept kept(map.pinned.size(), true);
  for (const Ranking& ranking : rankings) {
    for (int64_t i = ranking.count; i < ranking.size(); ++i) kept[ranking.ties[i]] = false;
  }
  return kept;
}

std::vector<int64_t> kept_places(const Ties& ties, const Kept& kept) {
  std::vector<int64_t> places;
  for (int64_t place = 0; place < std::ssize(ties); ++place) {
    if (kept[ties[place]]) places.push_back(place);
  }
  return places;
}

}  // namespace maskwright::pruning
