#include <algorithm>
#include <set>

#include <maskwright/core/io/files.h>
#include <maskwright/core/io/output_guard.h>
#include <maskwright/core/limits.h>
#include <maskwright/core/log.h>
#include <maskwright/core/spec/value.h>
#include <maskwright/data/labels/folder.h>

namespace maskwright {
namespace fs = std::filesystem;
namespace {

constexpr size_t kNone = std::string_view::npos;

Folder list_folder(const fs::path& path) {
  Folder folder{path};
  std::error_code error;
  for (fs::directory_iterator entry(path, fs::directory_options::skip_permission_denied, error);
       !error && entry != fs::directory_iterator(); entry.increment(error)) {
    std::string name(file_name_of(entry->path().native()));
    if (name.starts_with('.') || name == "__MACOSX") continue;
    std::error_code broken;
    if (entry->is_directory(broken)) {
      folder.folders.push_back(std::move(name));
    } else if (!entry->is_other(broken)) {
      folder.files.push_back(std::move(name));
    }
  }
  if (error) refuse("{}: cannot be listed: {}", path.string(), error.message());
  std::ranges::sort(folder.files);
  std::ranges::sort(folder.folders);
  return folder;
}

bool is_run(const Folder& folder) {
  const auto is_result = [](const std::string& name) {
    return name.ends_with(".safetensors") || name.starts_with("metrics.");
  };
  return std::ranges::binary_search(folder.files, "spec.yaml") &&
         std::ranges::any_of(folder.files, is_result);
}

/// What `check` and `inference` wrote among the data is no part of it. Predicted labels count where
/// they are what the user named.
void drop_own_files(Folder& folder, bool is_root) {
  const auto is_ours = [&](const std::string& name, const char* kind) {
    return is_recognized(folder.path / name, sealed_as(kind));
  };
  const auto first = std::ranges::find_if(folder.files, is_image_name);
  const auto is_picture = [&](const std::string& name) {
    return is_ours(name, "overlay") || is_ours(name, "crop");
  };
  const bool pictures = first != folder.files.end() && is_picture(*first);
  std::erase_if(folder.files, [&](const std::string& name) {
    return (pictures && is_picture(name)) || (name == "samples.jpg" && is_ours(name, "samples")) ||
           (name == "images.json" && is_ours(name, "index")) ||
           (name == "annotations.json" && !is_root && is_ours(name, "predicted labels"));
  });
}

fs::path without_last_slash(const fs::path& path) {
  return path.has_filename() ? path : path.parent_path();
}

}  // namespace

void walk_folders(const fs::path& root, const std::function<bool(const Folder&)>& visit) {
  std::set<fs::path> seen;
  std::vector<fs::path> waiting{root};
  while (!waiting.empty()) {
    const fs::path path = std::move(waiting.back());
    waiting.pop_back();
    std::error_code ignored;
    if (!seen.insert(fs::canonical(path, ignored)).second) continue;
    Folder folder = list_folder(path);
    if (path != root && is_run(folder)) continue;
    drop_own_files(folder, path == root);
    if (!visit(folder)) continue;
    for (auto name = folder.folders.rbegin(); name != folder.folders.rend(); ++name) {
      waiting.push_back(path / *name);
    }
  }
}

std::vector<std::string> files_below(const fs::path& root,
                                     const std::function<bool(std::string_view)>& wanted) {
  std::vector<std::string> files;
  walk_folders(root, [&](const Folder& folder) {
    const std::string start = folder.path / "";
    for (const std::string& name : folder.files) {
      if (wanted(name)) files.push_back(start + name);
    }
    return true;
  });
  return files;
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

fs::path folder_above(const fs::path& path) {
  return without_last_slash((path / "..").lexically_normal());
}

std::string own_name(const fs::path& path) {
  return spec_detail::lower_case(
      without_last_slash(fs::absolute(path).lexically_normal()).filename().native());
}

bool lies_within(const fs::path& path, const fs::path& folder) {
  const auto real = [](const fs::path& one) {
    std::error_code ignored;
    return (fs::weakly_canonical(fs::absolute(one), ignored) / "").native();
  };
  return !path.empty() && !folder.empty() && real(path).starts_with(real(folder));
}

std::string_view file_name_of(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string_view without_extension(std::string_view path) {
  const size_t dot = path.find_last_of("./");
  return dot == kNone || path[dot] == '/' ? path : path.substr(0, dot);
}

std::string extension_of(std::string_view path) {
  return spec_detail::lower_case(path.substr(without_extension(path).size()));
}

bool is_image_name(std::string_view path) { return has_image_extension("a" + extension_of(path)); }

std::string_view shared_folder(std::string_view folder, std::string_view path) {
  folder = folder.substr(0, std::ranges::mismatch(folder, path).in1 - folder.begin());
  return folder.substr(0, folder.rfind('/') + 1);
}

std::string read_label_file(const fs::path& file) {
  std::error_code unknown;
  const uintmax_t size = fs::file_size(file, unknown);
  if (!unknown && size > kMaxLabelFileBytes) {
    refuse("{}: is larger than the limit of {} bytes for such a file; export it in parts",
           file.string(), kMaxLabelFileBytes);
  }
  std::string text = read_file(file);
  text.erase(0, text.size() - spec_detail::without_bom(text).size());
  return text;
}

std::vector<std::string_view> split_at(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  for (size_t start = text.find_first_not_of(separators); start != kNone;) {
    const size_t end = text.find_first_of(separators, start);
    pieces.push_back(text.substr(start, end - start));
    start = text.find_first_not_of(separators, end);
  }
  return pieces;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

}  // namespace maskwright
