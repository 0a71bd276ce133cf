#include <algorithm>
#include <array>
#include <numeric>
#include <ranges>

#include <maskwright/data/sets/sides.h>

namespace maskwright {
namespace {

using Past = ImageGroup::Past;

class Sides {
 public:
  /// All groups start in training.
  Sides(const std::vector<ImageGroup>& groups, size_t classes)
      : held(groups.size()), groups_(groups), with_(classes) {
    for (const ImageGroup& group : groups) count(group, false, 1);
  }

  void move(size_t i) {
    count(groups_[i], held[i] != 0, -1);
    held[i] ^= 1U;
    count(groups_[i], held[i] != 0, 1);
  }

  /// Whether the group's side keeps an image and all its classes without it.
  [[nodiscard]] bool can_spare(size_t i) const {
    return images_[held[i]] > groups_[i].images &&
           std::ranges::all_of(groups_[i].classes, [&](int k) { return with_[k][held[i]] > 1; });
  }

  [[nodiscard]] bool has(size_t k, bool held_out) const { return with_[k][held_out] > 0; }

  /// That is held out, were `more` images to join it.
  [[nodiscard]] double share(int64_t more = 0) const {
    return static_cast<double>(images_[1] + more) / static_cast<double>(images_[0] + images_[1]);
  }

  std::vector<uint8_t> held;

 private:
  void count(const ImageGroup& group, bool held_out, int64_t sign) {
    images_[held_out] += sign * group.images;
    for (const int k : group.classes) with_[k][held_out] += sign;
  }

  const std::vector<ImageGroup>& groups_;
  std::vector<std::array<int64_t, 2>> with_;  // For each class, its groups on each side.
  std::array<int64_t, 2> images_{};
};

/// The groups, from the first to hold out to the last.
std::vector<size_t> in_order(const std::vector<ImageGroup>& groups) {
  std::vector<size_t> order(groups.size());
  std::iota(order.begin(), order.end(), size_t{0});
  std::ranges::stable_sort(order, {}, [&](size_t i) {
    const Past past = groups[i].past;
    return std::tuple(past != Past::kHeldOut, past == Past::kTrained, groups[i].draw);
  });
  return order;
}

}  // namespace

std::vector<uint8_t> choose_sides(const std::vector<ImageGroup>& groups, size_t classes,
                                  double share) {
  if (groups.empty()) return {};
  const double least = share / 2;
  const double most = std::min(2 * share, (1 + share) / 2);
  const std::vector<size_t> order = in_order(groups);
  std::vector<std::vector<size_t>> with(classes);
  Sides sides(groups, classes);
  for (const size_t i : order) {
    for (const int k : groups[i].classes) with[k].push_back(i);
    const Past past = groups[i].past;
    if (past == Past::kHeldOut || (past == Past::kNew && groups[i].draw < share)) sides.move(i);
  }

  // Training comes first: it gets every class, and enough images.
  for (size_t k = 0; k < classes; ++k) {
    if (!with[k].empty() && !sides.has(k, false)) sides.move(with[k].back());
  }
  for (const size_t i : std::views::reverse(order)) {
    if (sides.held[i] == 0 || sides.share() <= most) continue;
    if (groups[i].past == Past::kNew || sides.share() == 1) sides.move(i);
  }

  const auto is_free = [&](size_t i) { return sides.held[i] == 0 && sides.can_spare(i); };
  const auto fits = [&](size_t i) { return sides.share(groups[i].images) <= most; };
  // The first that fits within the share, or else the smallest.
  const auto hold_one_of = [&](const std::vector<size_t>& candidates) {
    auto free = candidates | std::views::filter(is_free);
    auto chosen = std::ranges::find_if(free, fits);
    if (chosen == free.end())
      chosen = std::ranges::min_element(free, {}, [&](size_t i) { return groups[i].images; });
    if (chosen != free.end()) sides.move(*chosen);
  };
  // Rare classes have the least choice, and their images often bring the common ones along.
  std::vector<size_t> rarest_first(classes);
  std::iota(rarest_first.begin(), rarest_first.end(), size_t{0});
  std::ranges::stable_sort(rarest_first, {}, [&](size_t k) { return with[k].size(); });
  for (const size_t k : rarest_first) {
    if (!sides.has(k, true)) hold_one_of(with[k]);
  }
  if (sides.share() == 0) hold_one_of(order);
  for (const size_t i : order) {
    if (sides.share() >= least || groups[i].past == Past::kTrained) break;
    if (is_free(i) && fits(i)) sides.move(i);
  }
  return std::move(sides.held);
}

}  // namespace maskwright
