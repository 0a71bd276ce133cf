#include <algorithm>
#include <array>
#include <charconv>
#include <set>

#include <maskwright/core/spec/value.h>
#include <maskwright/core/threads.h>
#include <maskwright/data/labels/folder.h>
#include <maskwright/data/labels/image_finder.h>
#include <maskwright/data/names.h>

namespace maskwright {
namespace fs = std::filesystem;
namespace {

constexpr std::array kImageFolders{"images", "Images", "JPEGImages", "PNGImages", "image",
                                   "Image",  "imgs",   "img",        "frames"};

/// Label Studio starts an uploaded file's name with eight hex digits.
std::string_view without_upload_mark(std::string_view name) {
  constexpr size_t kDigits = 8;
  if (name.find_first_not_of("0123456789abcdef") != kDigits) return name;
  for (const std::string_view joint : {"-", "__"}) {
    if (name.substr(kDigits).starts_with(joint)) return name.substr(kDigits + joint.size());
  }
  return name;
}

std::string loosely(std::string_view name) {
  std::string key = spec_detail::lower_case(composed(without_upload_mark(name)));
  std::ranges::replace(key, ' ', '_');
  return key;
}

/// "train/" of "a/train/b.jpg".
std::string last_folder(std::string_view path) {
  const size_t slash = path.rfind('/');
  return slash == std::string_view::npos ? "" : loosely(file_name_of(path.substr(0, slash))) + '/';
}

/// The path in a URL, or in its query as Label Studio serves local files.
std::string path_of_url(std::string_view url) {
  const size_t query = url.find("?d=");
  url = query == std::string_view::npos ? url.substr(0, url.find('?')) : url.substr(query + 3);
  std::string path;
  for (size_t i = 0; i < url.size(); ++i) {
    uint8_t byte = 0;
    const char* at = url.data() + i;
    const bool escaped =
        *at == '%' && i + 2 < url.size() && std::from_chars(at + 1, at + 3, byte, 16).ptr == at + 3;
    path += escaped ? static_cast<char>(byte) : *at;
    i += escaped ? 2 : 0;
  }
  std::ranges::replace(path, '\\', '/');
  return path;
}

/// How many names, from the last, two paths share.
size_t shared_ending(std::string_view a, std::string_view b) {
  const std::string first = composed(a);
  const std::string second = composed(b);
  const std::vector<std::string_view> one = split_at(first, "/");
  const std::vector<std::string_view> other = split_at(second, "/");
  return std::mismatch(one.rbegin(), one.rend(), other.rbegin(), other.rend()).first - one.rbegin();
}

}  // namespace

ImageFinder::ImageFinder(std::vector<fs::path> folders, Faults& faults) : faults_(faults) {
  for (fs::path& folder : folders) folders_.push_back(folder /= "");
}

const std::vector<std::string>& ImageFinder::files() const {
  std::call_once(listed_, [&] {
    if (is_folder(folders_.back())) files_ = files_below(folders_.back(), is_image_name);
    for (uint32_t i = 0; i < files_.size(); ++i) {
      const std::string key = loosely(without_extension(file_name_of(files_[i])));
      index_[last_folder(files_[i]) + key].push_back(i);
      index_[key].push_back(i);
    }
  });
  return files_;
}

std::string ImageFinder::look_up(const std::string& name, std::string_view stem,
                                 const std::string& extension) const {
  const std::vector<std::string>& all = files();
  const std::string_view own = file_name_of(stem);
  const std::string_view folder = stem.substr(0, stem.size() - own.size());
  auto entry = index_.find(last_folder(stem) + loosely(own));
  if (entry == index_.end()) entry = index_.find(loosely(own));
  if (entry == index_.end()) return {};

  std::vector<const std::string*> best;
  std::pair<bool, size_t> best_fit;
  for (const uint32_t i : entry->second) {
    if (!extension.empty() && extension_of(all[i]) != extension) continue;
    const std::string_view other_stem = without_extension(all[i]);
    const std::string_view other = file_name_of(other_stem);
    const bool same = composed(other) == composed(own);
    if (!same && without_upload_mark(own) != own && without_upload_mark(other) != other &&
        own.substr(0, 8) != other.substr(0, 8)) {
      continue;  // Two uploads of one name are two images.
    }
    const std::string_view other_folder = other_stem.substr(0, other_stem.size() - other.size());
    const auto root = std::ranges::find_if(folders_, [&](const std::string& start) {
      return composed(other_folder) == composed(start + std::string(folder));
    });
    const std::pair fit(same, root == folders_.end() ? shared_ending(folder, other_folder)
                                                     : SIZE_MAX - (root - folders_.begin()));
    if (best.empty() || fit > best_fit) {
      best.clear();
      best_fit = fit;
    }
    if (fit == best_fit) best.push_back(&all[i]);
  }
  if (best.empty()) return {};
  const bool elsewhere = !folder.empty() && best_fit.second == 0;
  // A folder that is there and lacks the image: one of that name in another is another image.
  const auto holds_folder = [&](const std::string& root) {
    return is_folder(root + std::string(folder)) && !folder.starts_with('.');
  };
  if (elsewhere && std::ranges::any_of(folders_, holds_folder)) return {};
  if (best.size() > 1) {
    faults_.error("names that fit several images",
                  "the labels name the image {}, which could be {} or {}; give the folder of the "
                  "right ones as the images",
                  name, *best[0], *best[1]);
  } else if (elsewhere) {
    faults_.warn("images found by name alone",
                 "the labels name the image {}, which leads nowhere; {} is used", name, *best[0]);
  }
  return *best[0];
}

std::string ImageFinder::search_stem(const std::string& stem) const {
  return look_up(stem, stem, {});
}

std::string ImageFinder::search(const std::string& name) const {
  for (const std::string& folder : folders_) {
    std::string direct = name.starts_with('/') ? name : folder + name;
    const std::string stack = direct.substr(0, direct.rfind('#'));  // As in stack.tif#3.
    if (is_file(direct) || (extension_of(stack).starts_with(".tif") && is_file(stack)))
      return direct;
  }
  for (const std::string& path : {name, path_of_url(name)}) {
    std::string found = is_image_name(path)
                            ? look_up(name, without_extension(path), extension_of(path))
                            : look_up(name, path, {});
    if (!found.empty()) return found;
  }
  return {};
}

std::string ImageFinder::find(const std::string& name) const {
  std::string found = search(name);
  if (!found.empty()) return found;
  return name.starts_with('/') ? name : folders_.front() + name;
}

void find_moved_images(Dataset& dataset, const ImageFinder& finder) {
  std::vector<std::string> found(dataset.images.size());
  parallel_for(found.size(), [&](size_t i) {
    const ImageRecord& image = dataset.images[i];
    if (!image.name.empty() && !is_file(image.bytes.file)) found[i] = finder.search(image.name);
  });
  if (std::ranges::all_of(found, &std::string::empty)) return;
  std::unordered_map<std::string, std::set<std::string_view>> names;
  const auto names_of = [&](const std::string& file) -> auto& {
    return names[fs::path(file).lexically_normal()];
  };
  for (size_t i = 0; i < found.size(); ++i) {
    const ImageRecord& image = dataset.images[i];
    names_of(found[i].empty() ? image.bytes.file : found[i]).insert(image.name);
  }
  for (size_t i = 0; i < found.size(); ++i) {
    if (!found[i].empty() && names_of(found[i]).size() == 1)
      dataset.images[i].bytes.file = found[i];
  }
}

fs::path images_beside(const fs::path& labels) {
  constexpr std::array kWords{"label", "mask", "annot", "instance", "seg",
                              "json",  "xml",  "truth", "gt",       "ann"};
  constexpr int kMostLevels = 3;
  fs::path below;
  fs::path folder = labels;
  for (int level = 0; level < kMostLevels; ++level, folder = folder_above(folder)) {
    const std::string name = own_name(folder);
    if (std::ranges::any_of(kWords, [&](auto word) { return name.find(word) != name.npos; })) {
      for (const char* sibling : kImageFolders) {
        const fs::path images = (folder_above(folder) / sibling).lexically_normal();
        if (is_folder(images / below)) return below.empty() ? images : images / below;
      }
    }
    const fs::path whole = (fs::absolute(folder) / "").lexically_normal().parent_path().filename();
    below = below.empty() ? whole : whole / below;
  }
  return labels;
}

std::vector<fs::path> image_folders_for(const fs::path& file) {
  const fs::path own = folder_above(file);
  const std::string stem = file.stem().string();
  const std::string subset =
      stem.starts_with("instances_") ? stem.substr(stem.find('_') + 1) : stem;
  std::vector<fs::path> roots{own};
  if (own_name(own).starts_with("annot") || own_name(own) == "labels") {
    roots.push_back(folder_above(own));
  }
  std::vector<fs::path> folders{own};
  for (const fs::path& root : roots) {
    for (const char* name : kImageFolders) {
      folders.insert(folders.end(), {root / name / subset, root / name});
    }
    folders.push_back(root / subset);
  }
  std::erase_if(folders, [](const fs::path& folder) { return !is_folder(folder); });
  if (folders.empty() || folders.back() != roots.back()) folders.push_back(roots.back());
  return folders;
}

}  // namespace maskwright
