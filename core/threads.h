#pragma once

#include <cstddef>
#include <functional>

#include <maskwright/core/cores.h>

namespace maskwright {

/// Calls `work(i)` for each i below `count`, on all cores. If calls throw, the rest are skipped and
/// the exception of the lowest i is rethrown, so that the message is the same on every run.
void parallel_for(size_t count, const std::function<void(size_t)>& work);

}  // namespace maskwright
