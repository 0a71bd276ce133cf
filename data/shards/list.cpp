#include <glob.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <memory>

#include <maskwright/data/shards/list.h>

namespace maskwright {
namespace {

namespace fs = std::filesystem;

// The part of a pattern that exists is a name, even if it holds a [ or a *.
std::string escape_existing(const fs::path& pattern) {
  fs::path plain;
  fs::path escaped;
  std::error_code ignored;
  for (const fs::path& part : pattern) {
    plain /= part;
    const bool exists = fs::exists(plain, ignored);
    std::string text;
    for (const char c : part.string()) {
      if (exists && std::string_view("*?[\\").find(c) != std::string_view::npos) text += '\\';
      text += c;
    }
    escaped /= text;
  }
  return escaped;
}

std::vector<std::string> expand(const fs::path& pattern) {
  glob_t found{};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&found, globfree);
  if (glob(escape_existing(pattern).c_str(), GLOB_NOSORT, nullptr, &found) != 0) return {};
  return {found.gl_pathv, found.gl_pathv + found.gl_pathc};
}

void warn_of_absent_shards(const std::vector<std::string>& files, Faults& faults) {
  std::map<std::pair<std::string, int>, int> found;  // By tag and stated count.
  for (const std::string& file : files) {
    const size_t of = file.rfind("-of-");
    int count = 0;
    if (of != std::string::npos && std::sscanf(file.c_str() + of, "-of-%6d", &count) == 1) {
      ++found[{file.substr(0, file.rfind('-', of - 1)), count}];
    }
  }
  for (const auto& [set, count] : found) {
    if (count < set.second) {
      faults.warn("incomplete sets of shards", "{}: only {} of its {} shards are read", set.first,
                  count, set.second);
    }
  }
}

}  // namespace

std::string shard_name(const std::string& tag, int index, int count) {
  return fmt::format("{}-{:05}-of-{:05}.tfrecord", tag, index, count);
}

std::vector<std::string> list_shards(const fs::path& pattern, Faults& faults) {
  std::error_code ignored;
  const bool folder = fs::is_directory(pattern, ignored);
  std::vector<std::string> files = expand(folder ? pattern / "*.*record*" : pattern);
  // TAO leaves TAG_warnings.json beside the shards, where TAG* matches it.
  std::erase_if(files, [&](const std::string& file) {
    return file.ends_with(".json") || fs::is_directory(file, ignored);
  });
  if (files.empty()) {
    refuse("{}: {}; `maskwright dataset_convert` writes shards", pattern.string(),
           folder ? "the folder has no .tfrecord or .record file" : "no shard matches");
  }
  std::sort(files.begin(), files.end());
  warn_of_absent_shards(files, faults);
  return files;
}

}  // namespace maskwright
