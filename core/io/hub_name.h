#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace maskwright {

// One part of a hub name, and so a file name that stays in its folder.
inline constexpr const char* kHubNamePart = R"([\w-][\w.-]{0,127})";

struct HubName {
  std::string owner, model, revision;
};

/// From OWNER/MODEL or OWNER/MODEL@REVISION.
[[nodiscard]] std::optional<HubName> parse_hub_name(const std::string& name);

/// Whether `name` is written as a path rather than as a hub name or a keyword.
[[nodiscard]] bool looks_like_path(const std::string& name);

/// Whether `name` stands for the COCO weights. `path` is what it would name otherwise: a folder
/// named coco often holds the data set, and counts only if it holds weights.
[[nodiscard]] bool means_coco(const std::string& name, const std::filesystem::path& path);

/// Whether all of a short `text` matches a regular expression.
[[nodiscard]] bool matches(const std::string& text, const std::string& pattern);

}  // namespace maskwright
