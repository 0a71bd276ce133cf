#include <set>

#include <maskwright/core/io/files.h>
#include <maskwright/core/log.h>
#include <maskwright/core/text.h>
#include <maskwright/core/threads.h>
#include <maskwright/data/convert/write_plan.h>
#include <maskwright/data/labels/folder.h>

namespace maskwright {
namespace fs = std::filesystem;
namespace {

constexpr const char* kList = ".maskwright-converted";
constexpr std::string_view kHeading = "checksums of what maskwright dataset_convert wrote\n";
constexpr size_t kDigits = 8;

std::string checksum_of(std::string_view contents) {
  return fmt::format("{:08x}", crc32_of(contents));
}

/// Checksums by name.
std::map<std::string, std::string> read_list(const fs::path& file) {
  std::map<std::string, std::string> listed;
  const std::string text = is_file(file) ? read_file(file) : "";
  for (const std::string_view line : split_at(text, "\n")) {
    if (line.find(' ') == kDigits)
      listed.emplace(line.substr(kDigits + 1), line.substr(0, kDigits));
  }
  return listed;
}

bool is_copy(const fs::path& file, const fs::path& original) {
  std::error_code ignored;
  return fs::equivalent(file, original, ignored) || read_file(file) == read_file(original);
}

/// The files that are to be written, once all are checked.
std::vector<const PlannedFile*> files_due(const Plan& plan, const fs::path& folder,
                                          OutputGuard& guard) {
  guard.check_derived(folder / kList, starting_with(std::string(kHeading)));
  const std::map<std::string, std::string> listed = read_list(folder / kList);
  std::set<std::string_view> names;
  std::vector<const PlannedFile*> due;
  for (const PlannedFile& planned : plan) {
    const fs::path file = folder / planned.name;
    if (!names.insert(planned.name).second) {
      refuse("{}: would be written for two images, whose names are alike; rename one",
             file.string());
    }
    if (planned.text) {
      const auto entry = listed.find(planned.name);
      // To empty a YOLO file is to correct it.
      if (entry != listed.end() && entry->second != checksum_of("") && is_file(file) &&
          fs::is_empty(file))
        refuse_to_replace(file);
      guard.check_derived(file, [&](std::string_view contents) {
        return (entry != listed.end() && entry->second == checksum_of(contents)) ||
               contents == planned.text();
      });
    } else if (!is_file(planned.image) || (is_file(file) && is_copy(file, planned.image))) {
      continue;
    } else {
      guard.check_derived(file, {});
    }
    due.push_back(&planned);
  }
  return due;
}

}  // namespace

void check_plan(const Plan& plan, const fs::path& folder, OutputGuard& guard) {
  files_due(plan, folder, guard);
}

void write_plan(const Plan& plan, const fs::path& folder, OutputGuard& guard) {
  const std::vector<const PlannedFile*> due = files_due(plan, folder, guard);
  std::map<std::string, std::string> listed = read_list(folder / kList);
  std::set<std::string_view> names;
  for (const PlannedFile& planned : plan) names.insert(planned.name);

  std::vector<std::string> checksums(due.size());
  parallel_for(due.size(), [&](size_t i) {
    if (!due[i]->text) return link_file(due[i]->image, folder / due[i]->name);
    const std::string text = due[i]->text();
    checksums[i] = checksum_of(text);
    write_file(folder / due[i]->name, text);
  });
  std::erase_if(listed, [&](const auto& entry) {
    return names.contains(entry.first) || !is_file(folder / entry.first);
  });
  if (!listed.empty()) {
    log_warning("{}: is left from an earlier conversion ({} in all)",
                (folder / listed.begin()->first).string(), count_of(std::ssize(listed), "file"));
  }
  for (size_t i = 0; i < due.size(); ++i) {
    if (due[i]->text) listed[due[i]->name] = checksums[i];
  }
  std::string text(kHeading);
  for (const auto& [name, checksum] : listed) text += fmt::format("{} {}\n", checksum, name);
  write_file(folder / kList, text);
}

}  // namespace maskwright
