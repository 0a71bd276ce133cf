#pragma once

#include <filesystem>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include <maskwright/data/dataset.h>
#include <maskwright/data/faults.h>

namespace maskwright {

/// Finds the image that labels name, although the name may be a path on another machine, a URL, or
/// spelt as another system spells it. Any thread may call it.
class ImageFinder {
 public:
  /// Names are tried in each of `folders`; the last is searched for those that lead nowhere.
  ImageFinder(std::vector<std::filesystem::path> folders, Faults& faults);

  /// `name` has forward slashes. Without an image's extension, it stands for any. Where there is
  /// no such image, returns the path that was tried first. Two that fit alike are an error.
  [[nodiscard]] std::string find(const std::string& name) const;

  /// As `find`, but empty where there is no such image.
  [[nodiscard]] std::string search(const std::string& name) const;

  /// For labels named as their image is: `stem` lacks an extension, even if it has dots.
  [[nodiscard]] std::string search_stem(const std::string& stem) const;

  /// All images in and below the last folder.
  [[nodiscard]] const std::vector<std::string>& files() const;

 private:
  [[nodiscard]] std::string look_up(const std::string& name, std::string_view stem,
                                    const std::string& extension) const;

  std::vector<std::string> folders_;  // Each ends with a slash.
  Faults& faults_;
  mutable std::once_flag listed_;
  mutable std::vector<std::string> files_;
  // By loosely spelt stem, alone and after its folder's name.
  mutable std::unordered_map<std::string, std::vector<uint32_t>> index_;
};

/// Looks for the images that are not where the data set has them. No two records come to share one.
void find_moved_images(Dataset& dataset, const ImageFinder& finder);

/// The folder of images that goes with a folder of labels: a/images/train for a/labels/train, or
/// else the folder itself.
[[nodiscard]] std::filesystem::path images_beside(const std::filesystem::path& labels);

/// Where tools put the images of one file that labels them all, most likely first.
[[nodiscard]] std::vector<std::filesystem::path> image_folders_for(
    const std::filesystem::path& file);

}  // namespace maskwright
