#include <algorithm>
#include <array>
#include <numeric>
#include <unordered_map>

#include <maskwright/core/random.h>
#include <maskwright/core/threads.h>
#include <maskwright/data/check/near_copies.h>

// Charikar's search: the signs of random projections mostly agree for thumbnails that are alike, so
// those lie close together in at least one of several orders by these signs.
namespace maskwright {
namespace {

constexpr size_t kCells = Fingerprint::kSide * size_t{Fingerprint::kSide};
constexpr size_t kKeyBits = 32;
constexpr size_t kOrders = 16;
constexpr size_t kNeighbours = 8;
constexpr size_t kMostPairs = 2'000'000;  // Up to here, all are tried.

using Cells = std::array<float, kCells>;
using Keys = std::array<uint32_t, kOrders>;
using Order = std::vector<std::pair<uint32_t, int32_t>>;  // A key, and the image that has it.

/// What the images share, such as a vignette, tells none from another.
Cells mean_thumbnail(std::span<const Fingerprint> prints) {
  std::array<int64_t, kCells> sums{};
  for (const Fingerprint& print : prints) {
    for (size_t i = 0; i < kCells; ++i) sums[i] += print.thumbnail[i];
  }
  Cells mean;
  for (size_t i = 0; i < kCells; ++i)
    mean[i] = static_cast<float>(sums[i]) / static_cast<float>(prints.size());
  return mean;
}

/// A rotation, but for its scale: random signs, then the Walsh-Hadamard transform.
void rotate(Cells& cells, const Cells& signs) {
  for (size_t i = 0; i < kCells; ++i) cells[i] *= signs[i];
  Cells next;
  for (size_t width = 1; width < kCells; width *= 2) {
    for (size_t i = 0; i < kCells / 2; ++i) {
      next[i] = cells[2 * i] + cells[2 * i + 1];
      next[i + kCells / 2] = cells[2 * i] - cells[2 * i + 1];
    }
    cells = next;
  }
}

std::vector<Keys> keys_of(std::span<const Fingerprint> prints, const Cells& centre) {
  constexpr size_t kKeysPerRotation = kCells / kKeyBits;
  Cells signs;
  Random random{kCells};
  for (float& sign : signs) sign = random.chance(0.5) ? 1 : -1;

  std::vector<Keys> keys(prints.size());
  parallel_for(prints.size(), [&](size_t n) {
    Cells cells;
    for (size_t i = 0; i < kCells; ++i)
      cells[i] = static_cast<float>(prints[n].thumbnail[i]) - centre[i];
    const float mean = std::reduce(cells.begin(), cells.end()) / kCells;
    for (float& cell : cells) cell -= mean;
    rotate(cells, signs);  // One alone leaves the pattern of a single speck.
    for (size_t order = 0; order < kOrders; ++order) {
      if (order % kKeysPerRotation == 0) rotate(cells, signs);
      for (const float cell :
           std::span(cells).subspan(order % kKeysPerRotation * kKeyBits, kKeyBits))
        keys[n][order] = keys[n][order] << 1U | static_cast<uint32_t>(cell > 0);
    }
  });
  return keys;
}

Order sorted_by(const std::vector<Keys>& keys, size_t order) {
  Order sorted(keys.size());
  for (size_t i = 0; i < keys.size(); ++i) sorted[i] = {keys[i][order], static_cast<int32_t>(i)};
  std::ranges::sort(sorted);
  return sorted;
}

int32_t root_of(std::vector<int32_t>& parents, int32_t i) {
  while (parents[i] != i) i = parents[i] = parents[parents[i]];
  return i;
}

void unite(std::vector<int32_t>& parents, int32_t a, int32_t b) {
  const int32_t one = root_of(parents, a);
  const int32_t other = root_of(parents, b);
  parents[std::max(one, other)] = std::min(one, other);
}

}  // namespace

std::vector<int32_t> find_look_alikes(std::span<const Fingerprint> prints,
                                      std::span<const Fingerprint> others) {
  std::vector<int32_t> found(prints.size(), -1);
  const auto compare = [&](size_t i, int32_t other) {
    if (found[i] < 0 && look_alike(prints[i], others[other])) found[i] = other;
  };
  if (prints.size() * others.size() <= kMostPairs) {
    for (size_t i = 0; i < prints.size(); ++i) {
      for (int32_t other = 0; other < std::ssize(others); ++other) compare(i, other);
    }
    return found;
  }
  const Cells centre = mean_thumbnail(others);
  const std::vector<Keys> own_keys = keys_of(prints, centre);
  const std::vector<Keys> other_keys = keys_of(others, centre);
  for (size_t order = 0; order < kOrders; ++order) {
    const Order sorted = sorted_by(other_keys, order);
    for (const auto& [key, i] : sorted_by(own_keys, order)) {
      const size_t at = std::ranges::lower_bound(sorted, std::pair(key, 0)) - sorted.begin();
      const size_t end = std::min(sorted.size(), at + kNeighbours / 2);
      for (size_t k = at - std::min(at, kNeighbours / 2); k < end; ++k)
        compare(i, sorted[k].second);
    }
  }
  return found;
}

std::vector<std::vector<int32_t>> group_near_copies(std::span<const Fingerprint> prints,
                                                    std::span<const double> tolerances) {
  const auto count = static_cast<int32_t>(prints.size());
  std::vector<int32_t> by_pixels(count);
  std::unordered_map<size_t, int32_t> first_with;
  for (int32_t i = 0; i < count; ++i)
    by_pixels[i] = first_with.emplace(prints[i].pixels, i).first->second;

  std::vector<std::vector<int32_t>> groups(tolerances.size(), by_pixels);
  const auto compare = [&](int32_t a, int32_t b) {
    const double apart = unlikeness(prints[a], prints[b]);
    for (size_t level = 0; level < tolerances.size(); ++level) {
      if (apart < tolerances[level]) unite(groups[level], a, b);
    }
  };
  if (prints.size() * prints.size() / 2 <= kMostPairs) {
    for (int32_t a = 0; a < count; ++a) {
      for (int32_t b = 0; b < a; ++b) compare(a, b);
    }
  } else {
    const std::vector<Keys> keys = keys_of(prints, mean_thumbnail(prints));
    for (size_t order = 0; order < kOrders; ++order) {
      const Order sorted = sorted_by(keys, order);
      for (size_t at = 0; at < sorted.size(); ++at) {
        for (size_t k = at - std::min(at, kNeighbours); k < at; ++k)
          compare(sorted[at].second, sorted[k].second);
      }
    }
  }
  for (std::vector<int32_t>& parents : groups) {
    for (int32_t i = 0; i < count; ++i) parents[i] = root_of(parents, i);
  }
  return groups;
}

}  // namespace maskwright
