#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <maskwright/data/faults.h>

namespace maskwright {

/// `TAG-00003-of-00256.tfrecord`.
[[nodiscard]] std::string shard_name(const std::string& tag, int index, int count);

/// The shards that a file name, a glob or a folder stands for, sorted. Refuses if there are none,
/// and warns if their names say that there are more.
[[nodiscard]] std::vector<std::string> list_shards(const std::filesystem::path& pattern,
                                                   Faults& faults);

}  // namespace maskwright
