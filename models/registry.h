#pragma once

#include <atomic>
#include <map>
#include <string>

#include <maskwright/core/log.h>

namespace maskwright {

/// Whether the program has registered a backbone, a neck or a head.
inline std::atomic<bool> has_own_parts = false;

/// The factory that the spec's `key` names. Refuses a name that nobody has registered.
template <typename Factory>
const Factory& find_factory(const std::map<std::string, Factory>& registry, std::string_view key,
                            const std::string& name) {
  const auto found = registry.find(name);
  if (found != registry.end()) return found->second;
  std::vector<std::string> names;
  for (const auto& entry : registry) names.push_back(entry.first);
  refuse("{}: got '{}', want {}one that your program registers", key, name,
         names.empty() ? "" : fmt::format("one of {}, or ", fmt::join(names, ", ")));
}

}  // namespace maskwright
