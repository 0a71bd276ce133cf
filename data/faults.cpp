#include <algorithm>
#include <tuple>

#include <maskwright/data/faults.h>

namespace maskwright {
namespace {

constexpr size_t kExamples = 5;

}  // namespace

void Faults::add(bool is_error, std::string_view cause, std::string message) {
  if (is_error && mode_ == Mode::kRefuse) throw InputError(message);
  const std::lock_guard lock(mutex_);
  auto group = std::ranges::find_if(groups_, [&](const FaultGroup& candidate) {
    return candidate.is_error == is_error && candidate.cause == cause;
  });
  if (group == groups_.end()) group = groups_.insert(group, {std::string(cause), is_error});
  ++group->count;
  // Keeping those that sort first makes the examples independent of the threads' timing.
  std::vector<std::string>& examples = group->examples;
  const auto place = std::ranges::lower_bound(examples, message);
  if (place == examples.end() || *place != message) examples.insert(place, std::move(message));
  if (examples.size() > kExamples) examples.pop_back();
}

std::vector<FaultGroup> Faults::groups() const {
  const std::lock_guard lock(mutex_);
  std::vector<FaultGroup> sorted = groups_;
  std::ranges::sort(sorted, [](const FaultGroup& a, const FaultGroup& b) {
    return std::tie(b.is_error, a.cause) < std::tie(a.is_error, b.cause);
  });
  return sorted;
}

void Faults::log_warnings() const {
  for (const FaultGroup& group : groups()) {
    if (group.is_error) continue;
    if (group.count == 1) {
      log_warning("{}", group.examples.front());
    } else {
      log_warning("{} ({} {} in all)", group.examples.front(), group.count, group.cause);
    }
  }
}

}  // namespace maskwright
