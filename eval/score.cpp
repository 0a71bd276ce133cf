#include <algorithm>
#include <atomic>
#include <bit>
#include <limits>
#include <numeric>

#include <maskwright/core/log.h>
#include <maskwright/core/threads.h>
#include <maskwright/data/ids.h>
#include <maskwright/eval/measure.h>

// COCO matches anew for each of four size ranges and ten IoU steps. We call such a pair a lane, and
// match all forty at once, one bit each. A class's detections are sorted once: walking them best
// first visits each image's best first too, so the same walk matches and draws the curves.
namespace maskwright {
namespace {

constexpr int kSizes = 4;
constexpr int kLanes = kSizes * kIouSteps;
constexpr int kStep75 = 5;
constexpr size_t kAhead = 32;  // Detections between fetching one and using it.
using Lanes = uint64_t;        // Bit size * kIouSteps + step.

constexpr auto kLanesOfSizes = [] {
  std::array<Lanes, 1U << kSizes> lanes{};
  for (unsigned sizes = 0; sizes < lanes.size(); ++sizes) {
    for (int lane = 0; lane < kLanes; ++lane) {
      lanes[sizes] |= Lanes{(sizes >> (lane / kIouSteps)) & 1U} << lane;
    }
  }
  return lanes;
}();

constexpr Lanes lanes_of_steps(unsigned steps) {
  constexpr Lanes kFirstSteps = kLanesOfSizes.back() / kLanesOfSizes[1];
  return ((Lanes{1} << steps) - 1) * kFirstSteps;
}

struct Ranked {
  double score;
  const Overlap* overlaps;  // Null if there are none.
  uint32_t image;           // Its place among the images sorted by id, which settles ties.
  uint8_t sizes;
};

using Curve = std::array<double, kRecallSteps>;

/// precisions: after each hit in turn.
Curve interpolate(const std::vector<double>& precisions, int64_t objects) {
  Curve curve{};
  double best = 0;
  size_t hits = precisions.size();
  for (int step = kRecallSteps - 1; step >= 0; --step) {
    const double recall = step * 0.01;
    while (hits > 0 && static_cast<double>(hits) / static_cast<double>(objects) >= recall) {
      best = std::max(best, precisions[--hits]);
    }
    curve[step] = best;
  }
  return curve;
}

template <typename Range>
double mean(const Range& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

/// What matching keeps for an object.
struct Target {
  Lanes taken = 0;
  uint8_t sizes = 0;
  bool crowd = false;
};

/// The truth, for one way to compare.
struct Targets {
  Compared compared;
  std::vector<Target> objects;
  std::vector<std::array<int64_t, kSizes>> counts;  // For each class.

  Targets(const Dataset& truth, size_t images, Compared compared)
      : compared(compared), counts(truth.classes.size()) {
    objects.reserve(truth.objects.size());
    for (const Object& object : truth.objects) {
      const uint8_t sizes = sizes_of(object, compared != Compared::kBoxes);
      objects.push_back({0, sizes, object.crowd});
      if (static_cast<size_t>(object.image) >= images) continue;
      for (int size = 0; size < kSizes; ++size)
        counts[object.category][size] += (sizes >> size) & 1;
    }
  }
};

/// Follows one class's detections, best first.
class ClassMatcher {
 public:
  explicit ClassMatcher(Targets& targets) : targets_(targets) {}

  /// rank: its place among its image's detections of this class.
  void add(const Ranked& detection, int rank) {
    for (int size = 0; size < kSizes; ++size) seen_[size] += (detection.sizes >> size) & 1;
    if (detection.overlaps == nullptr) return;
    // An object that counts is preferred to any that does not.
    const Lanes hit = take(detection.overlaps, kLanesOfSizes.back(), true);
    const Lanes matched = hit | take(detection.overlaps, ~hit, false);
    for (Lanes left = matched & kLanesOfSizes[detection.sizes]; left != 0; left &= left - 1) {
      ++matched_[std::countr_zero(left)];
    }
    for (Lanes left = hit; left != 0; left &= left - 1) {
      const int lane = std::countr_zero(left);
      const auto hits = static_cast<double>(precisions_[lane].size() + 1);
      const auto misses = static_cast<double>(seen_[lane / kIouSteps] - matched_[lane]);
      precisions_[lane].push_back(hits / (hits + misses + std::numeric_limits<double>::epsilon()));
    }
    const int steps_hit = std::popcount(hit & kLanesOfSizes[1]);
    hits_of_first_ += rank < 1 ? steps_hit : 0;
    hits_of_first_ten_ += rank < 10 ? steps_hit : 0;
  }

  [[nodiscard]] ClassAp finish(const std::array<int64_t, kSizes>& objects) const {
    ClassAp result{.objects = objects[0]};
    ApFigures& figures = result.figures;
    figures.fill(-1);
    for (int size = 0; size < kSizes; ++size) {
      if (objects[size] == 0) continue;
      const auto chances = static_cast<double>(objects[size] * kIouSteps);
      std::array<double, kIouSteps> ap{};
      double hits = 0;
      for (int step = 0; step < kIouSteps; ++step) {
        const std::vector<double>& precisions = precisions_[size * kIouSteps + step];
        const Curve curve = interpolate(precisions, objects[size]);
        if (size == 0) result.precision[step] = curve;
        ap[step] = mean(curve);
        hits += static_cast<double>(precisions.size());
      }
      // In the order of kApNames.
      figures[size == 0 ? 0 : 2 + size] = mean(ap);
      figures[8 + size] = hits / chances;
      if (size > 0) continue;
      figures[1] = ap[0];
      figures[2] = ap[kStep75];
      figures[6] = static_cast<double>(hits_of_first_) / chances;
      figures[7] = static_cast<double>(hits_of_first_ten_) / chances;
    }
    return result;
  }

 private:
  /// Gives each of the `open` lanes its best free object, and returns the lanes that got one.
  Lanes take(const Overlap* overlap, Lanes open, bool counting) {
    Lanes found = 0;
    for (; overlap->steps != 0; ++overlap) {
      if (overlap->compared != targets_.compared) continue;
      Target& target = targets_.objects[overlap->object];
      const Lanes counts = kLanesOfSizes[target.sizes];
      const Lanes lanes = open & ~found & ~target.taken & lanes_of_steps(overlap->steps) &
                          (counting ? counts : ~counts);
      if (!target.crowd) target.taken |= lanes;
      found |= lanes;
    }
    return found;
  }

  Targets& targets_;
  std::array<int64_t, kSizes> seen_{};
  std::array<int64_t, kLanes> matched_{};  // Of those seen in the lane's size range.
  std::array<std::vector<double>, kLanes> precisions_;
  int64_t hits_of_first_ = 0;
  int64_t hits_of_first_ten_ = 0;
};

std::vector<uint32_t> places_by_id(const Dataset& truth, size_t images) {
  std::vector<std::optional<int64_t>> numbers;
  for (size_t i = 0; i < images; ++i) numbers.push_back(id_number(truth.images[i].id));
  std::vector<uint32_t> order(images);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](uint32_t a, uint32_t b) {
    if (numbers[a] && numbers[b]) return *numbers[a] < *numbers[b];
    return id_less(truth.images[a].id, truth.images[b].id);
  });
  std::vector<uint32_t> places(images);
  for (uint32_t place = 0; place < images; ++place) places[order[place]] = place;
  return places;
}

/// Where a detection lies among the parts.
struct Address {
  uint32_t part;
  uint32_t index;
};

/// A class's detections in the order given; spread over a few lists for as many threads.
using ClassLists = std::vector<std::vector<Address>>;

std::vector<ClassLists> group_by_class(size_t classes, const std::vector<Measurements>& parts) {
  const size_t slices = available_cores();
  std::vector<ClassLists> groups(classes, ClassLists(slices));
  parallel_for(slices, [&](size_t slice) {
    const auto first = static_cast<uint32_t>(parts.size() * slice / slices);
    const auto end = static_cast<uint32_t>(parts.size() * (slice + 1) / slices);
    std::vector<size_t> counts(classes);
    for (uint32_t part = first; part < end; ++part) {
      for (const Measurement& found : parts[part].detections) ++counts[found.category];
    }
    std::vector<std::vector<Address>> lists(classes);
    for (size_t k = 0; k < classes; ++k) lists[k].reserve(counts[k]);
    for (uint32_t part = first; part < end; ++part) {
      uint32_t index = 0;
      for (const Measurement& found : parts[part].detections)
        lists[found.category].push_back({part, index++});
    }
    for (size_t k = 0; k < classes; ++k) groups[k][slice] = std::move(lists[k]);
  });
  return groups;
}

std::vector<Ranked> gather(const ClassLists& lists, const std::vector<Measurements>& parts,
                           const std::vector<uint32_t>& places) {
  size_t total = 0;
  for (const std::vector<Address>& list : lists) total += list.size();
  std::vector<Ranked> all;
  all.reserve(total);
  const auto at = [&](Address address) { return &parts[address.part].detections[address.index]; };
  for (const std::vector<Address>& list : lists) {
    for (size_t i = 0; i < list.size(); ++i) {
      if (i + kAhead < list.size()) __builtin_prefetch(at(list[i + kAhead]));
      const Measurement& found = *at(list[i]);
      const Overlap* overlaps =
          found.overlaps == kNoOverlaps ? nullptr : &parts[list[i].part].overlaps[found.overlaps];
      all.push_back({found.score, overlaps, places[found.image], found.sizes});
    }
  }
  return all;
}

constexpr int kDigitBits = 11;
constexpr int kDigits = 3;

/// The score's leading bits, as a number that never rises as the score does.
uint64_t rough_rank(const Ranked& detection) {
  const auto bits = std::bit_cast<uint64_t>(detection.score + 0.0);  // Adding turns -0 into 0.
  return (detection.score < 0 ? bits : bits ^ (UINT64_MAX >> 1U)) >> (64 - kDigits * kDigitBits);
}

/// A radix sort by `rough_rank`.
void sort_roughly(std::vector<Ranked>& detections) {
  constexpr size_t kValues = 1U << kDigitBits;
  const auto digit_of = [](const Ranked& detection, int digit) {
    return (rough_rank(detection) >> (digit * kDigitBits)) % kValues;
  };
  std::array<std::array<uint32_t, kValues>, kDigits> next{};
  for (const Ranked& detection : detections) {
    for (int digit = 0; digit < kDigits; ++digit) ++next[digit][digit_of(detection, digit)];
  }
  std::vector<Ranked> sorted(detections.size());
  for (int digit = 0; digit < kDigits; ++digit) {
    std::exclusive_scan(next[digit].begin(), next[digit].end(), next[digit].begin(), 0U);
    for (const Ranked& detection : detections)
      sorted[next[digit][digit_of(detection, digit)]++] = detection;
    detections.swap(sorted);
  }
}

std::vector<Ranked> best_first(std::vector<Ranked> all) {
  // That leaves only detections of almost one score to compare.
  sort_roughly(all);
  const auto better = [](const Ranked& a, const Ranked& b) {
    return a.score != b.score ? a.score > b.score : a.image < b.image;
  };
  for (auto start = all.begin(); start != all.end();) {
    const uint64_t rank = rough_rank(*start);
    const auto end = std::find_if(start + 1, all.end(),
                                  [&](const Ranked& other) { return rough_rank(other) != rank; });
    if (!std::is_sorted(start, end, better)) std::stable_sort(start, end, better);
    start = end;
  }
  return all;
}

void average_classes(ApScores& scores) {
  for (size_t i = 0; i < scores.figures.size(); ++i) {
    std::vector<double> values;
    for (const ClassAp& one : scores.classes) {
      if (one.figures[i] >= 0) values.push_back(one.figures[i]);
    }
    scores.figures[i] = values.empty() ? -1 : mean(values);
  }
}

}  // namespace

CocoScores score(const Dataset& truth, size_t images, const std::vector<Measurements>& parts,
                 const ScoreOptions& options) {
  const std::vector<uint32_t> places = places_by_id(truth, images);
  const std::vector<ClassLists> groups = group_by_class(truth.classes.size(), parts);
  CocoScores scores;
  std::vector<std::pair<Targets, ApScores*>> kinds;
  kinds.emplace_back(Targets(truth, images, Compared::kBoxes), &scores.boxes);
  if (options.masks)
    kinds.emplace_back(Targets(truth, images, Compared::kMasks), &scores.masks.emplace());
  if (options.masks && options.boundaries)
    kinds.emplace_back(Targets(truth, images, Compared::kBoundaries), &scores.boundaries.emplace());
  for (auto& kind : kinds) kind.second->classes.resize(groups.size());

  // Classes share no object, so their threads can share the targets.
  std::atomic<int64_t> left_out = 0;
  parallel_for(groups.size(), [&](size_t k) {
    const std::vector<Ranked> detections = best_first(gather(groups[k], parts, places));
    for (auto& [targets, result] : kinds) {
      ClassMatcher matcher(targets);
      std::vector<int> ranks(detections.empty() ? 0 : images);
      int64_t beyond = 0;
      for (size_t i = 0; i < detections.size(); ++i) {
        // In the order of scores, the overlaps lie all over memory.
        if (i + kAhead < detections.size()) __builtin_prefetch(detections[i + kAhead].overlaps);
        const Ranked& detection = detections[i];
        const int rank = ranks[detection.image]++;
        if (rank < options.max_detections) {
          matcher.add(detection, rank);
        } else {
          ++beyond;
        }
      }
      result->classes[k] = matcher.finish(targets.counts[k]);
      left_out += result == kinds.front().second ? beyond : 0;
    }
  });
  if (left_out > 0) {
    log_info(
        "{} detections are not among the best {} of their image and class, and do not count; "
        "for dense scenes, raise evaluate.max_detections or score's --max_detections",
        left_out.load(), options.max_detections);
  }
  for (auto& kind : kinds) average_classes(*kind.second);
  return scores;
}

CocoScores score(const Dataset& truth, size_t images, const Detections& detections,
                 const ScoreOptions& options) {
  constexpr size_t kPart = 1024;
  const Measurer measurer(truth, options);
  std::vector<Measurements> parts((detections.size() + kPart - 1) / kPart);
  parallel_for(parts.size(), [&](size_t part) {
    const size_t end = std::min((part + 1) * kPart, detections.size());
    for (size_t i = part * kPart; i < end; ++i) measurer.add(detections[i], parts[part]);
  });
  return score(truth, images, parts, options);
}

CocoScores score(const Dataset& truth, const Detections& detections, const ScoreOptions& options) {
  return score(truth, truth.images.size(), detections, options);
}

}  // namespace maskwright
