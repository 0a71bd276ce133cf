#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace maskwright {

/// The names in a folder, sorted, without the hidden ones.
struct Folder {
  std::filesystem::path path;
  std::vector<std::string> files;
  std::vector<std::string> folders;
};

/// Calls `visit` for `root` and, wherever it returns true, for the folders below. Links are
/// followed, but no folder is visited twice. Run folders are passed over.
void walk_folders(const std::filesystem::path& root,
                  const std::function<bool(const Folder&)>& visit);

/// The files in and below `root` whose names are `wanted`.
[[nodiscard]] std::vector<std::string> files_below(
    const std::filesystem::path& root, const std::function<bool(std::string_view)>& wanted);

[[nodiscard]] bool is_file(const std::filesystem::path& path);
[[nodiscard]] bool is_folder(const std::filesystem::path& path);

/// The folder that holds `path`, which may be "a.json", "." or "labels/".
[[nodiscard]] std::filesystem::path folder_above(const std::filesystem::path& path);

/// The last name in `path`, even if it is "." or "labels/", in lower case.
[[nodiscard]] std::string own_name(const std::filesystem::path& path);

/// Whether `path` is `folder` or lies below it, once links are followed.
[[nodiscard]] bool lies_within(const std::filesystem::path& path,
                               const std::filesystem::path& folder);

// Parts of a path with forward slashes. They spare building a std::filesystem::path for each file.
[[nodiscard]] std::string_view file_name_of(std::string_view path);
[[nodiscard]] std::string_view without_extension(std::string_view path);
[[nodiscard]] std::string extension_of(std::string_view path);  // In lower case, with its dot.
[[nodiscard]] bool is_image_name(std::string_view path);

/// The longest start, up to a slash, that `folder` and `path` share.
[[nodiscard]] std::string_view shared_folder(std::string_view folder, std::string_view path);

/// A label file's bytes without a byte order mark. Refuses one past the limit.
[[nodiscard]] std::string read_label_file(const std::filesystem::path& file);

/// The pieces of `text` between any of `separators`, without the empty ones.
[[nodiscard]] std::vector<std::string_view> split_at(std::string_view text,
                                                     std::string_view separators);
[[nodiscard]] std::string_view trimmed(std::string_view text);

}  // namespace maskwright
