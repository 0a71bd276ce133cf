#include <glob.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include <maskwright/core/io/files.h>
#include <maskwright/core/io/mapped_file.h>
#include <maskwright/core/io/output_guard.h>
#include <maskwright/core/log.h>
#include <maskwright/core/spec/value.h>

namespace maskwright {

namespace fs = std::filesystem;

namespace {

std::optional<std::pair<uint64_t, uint64_t>> identity_of(const fs::path& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) return std::nullopt;
  return std::pair{status.st_dev, status.st_ino};
}

/// Nothing is lost by writing to a pipe, a device or an empty file.
bool holds_something(const fs::path& file) {
  std::error_code ignored;
  return fs::is_regular_file(file, ignored) && !fs::is_empty(file, ignored);
}

std::vector<fs::path> files_of(const DataSource& source) {
  std::vector<fs::path> files{source.annotations, source.shards};
  for (const auto* lists : {&source.image_lists, &source.mask_lists}) {
    for (const fs::path& list : *lists) {
      files.push_back(list);
      if (!holds_something(list)) continue;  // A model may be far from its data.
      std::ranges::move(read_path_list(list), std::back_inserter(files));
    }
  }
  std::error_code ignored;
  const bool folder = fs::is_directory(source.shards, ignored);
  glob_t shards{};
  ::glob((folder ? source.shards / "*.*record*" : source.shards).c_str(), 0, nullptr, &shards);
  std::copy_if(shards.gl_pathv, shards.gl_pathv + shards.gl_pathc, std::back_inserter(files),
               [](std::string_view name) { return !name.ends_with(".json"); });
  ::globfree(&shards);
  return files;
}

/// The folder of a set whose labels lie in many files.
fs::path root_of(const fs::path& annotations) {
  if (annotations.empty()) return {};
  const fs::path path = fs::absolute(annotations);
  if (path.extension() == ".yaml" || path.extension() == ".yml") return path.parent_path();
  // VOC's ImageSets/Segmentation/train.txt
  return path.extension() == ".txt" ? path.parent_path().parent_path().parent_path() : path;
}

/// Logs and figures may lie among labels, and be replaced.
bool looks_like_labels(const fs::path& file) {
  const std::string extension = spec_detail::lower_case(file.extension().string());
  if (has_image_extension(file) || extension == ".xml" || file.stem() == "classes") return true;
  if (extension != ".json" && extension != ".txt") return false;
  return is_recognized(file, [&](std::string_view text) {
    if (extension == ".txt")
      return spec_detail::without_bom(text).find_first_not_of("0123456789.e- \t\r\n") == text.npos;
    return std::ranges::any_of(std::array{"\"shapes\"", "\"regions\"", "\"annotations\""},
                               [&](const char* key) { return text.find(key) != text.npos; });
  });
}

}  // namespace

Origins origins_of(const Spec& spec) {
  Origins all = spec.origins;
  all.data.insert(all.data.end(), {spec.data.train, spec.data.val, spec.data.test});
  all.data.insert(all.data.end(), spec.data.more_train.begin(), spec.data.more_train.end());
  return all;
}

void OutputGuard::find_inputs() {
  const auto note = [](std::set<Identity>& known, const fs::path& path) {
    if (const auto identity = identity_of(path)) known.insert(*identity);
  };
  for (const fs::path& file : inputs_.files) note(files_, file);
  for (const DataSource& source : inputs_.data) {
    for (const fs::path& file : files_of(source)) note(files_, file);
    const bool beside_labels = source.images.empty() && !source.annotations.empty();
    note(image_folders_,
         beside_labels ? fs::absolute(source.annotations).parent_path() : source.images);
    note(mask_folders_, source.masks);
    note(label_folders_, root_of(source.annotations));
  }
  found_ = true;
}

bool OutputGuard::is_input(const fs::path& file, const Recognizer& is_ours) {
  if (!holds_something(file)) return false;
  if (!found_) find_inputs();
  const auto among = [](const std::set<Identity>& known, const fs::path& path) {
    const auto identity = identity_of(path);
    return identity && known.contains(*identity);
  };
  if (among(files_, file)) return true;
  // An image may be a link into a folder of data, or lie in one and be a link out of it.
  for (fs::path place : {fs::absolute(file).lexically_normal(), fs::canonical(file)}) {
    const bool image = has_image_extension(place);
    while (place.has_relative_path()) {
      place = place.parent_path();
      if (among(label_folders_, place) && looks_like_labels(file) && !is_recognized(file, is_ours))
        return true;
      if (!image) continue;
      if (among(mask_folders_, place)) return true;
      if (among(image_folders_, place) && !is_recognized(file, is_ours)) return true;
    }
  }
  return false;
}

void OutputGuard::check_named(const fs::path& file, const Recognizer& is_ours) {
  if (file.empty()) return;
  if (is_input(file, is_ours)) {
    refuse(
        "{}: is read by this command, or is data of its model or spec, so it cannot also be an "
        "output; write to another place",
        file.string());
  }
  check_writable(file);
  std::error_code ignored;
  const bool stream = fs::is_other(file, ignored);
  if (!stream && !outputs_.insert(fs::weakly_canonical(fs::absolute(file))).second) {
    refuse("{}: is named for two outputs", file.string());
  }
}

void OutputGuard::check_derived(const fs::path& file, const Recognizer& is_ours) {
  check_named(file, is_ours);
  if (holds_something(file) && !is_recognized(file, is_ours)) refuse_to_replace(file);
}

bool OutputGuard::may_replace(const fs::path& file, const Recognizer& is_ours) {
  return !holds_something(file) || (!is_input(file, is_ours) && is_recognized(file, is_ours));
}

bool is_recognized(const fs::path& file, const Recognizer& is_ours) {
  return is_ours && holds_something(file) &&
         is_ours(MappedFile(file, MappedFile::Access::kSequential).bytes());
}

void refuse_to_replace(const fs::path& file) {
  refuse(
      "{}: is in the way: this command did not write it, or it has been changed since; move it, or "
      "write to another place",
      file.string());
}

bool has_image_extension(const fs::path& file) {
  constexpr auto kExtensions = std::to_array<std::string_view>(
      {".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp", ".ppm", ".pgm", ".pbm"});
  return std::ranges::count(kExtensions, spec_detail::lower_case(file.extension().string())) > 0;
}

}  // namespace maskwright
