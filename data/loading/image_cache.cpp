#include <sys/stat.h>

#include <algorithm>

#include <maskwright/core/log.h>
#include <maskwright/core/random.h>
#include <maskwright/data/loading/image_cache.h>

namespace maskwright {
namespace {

/// Changes when the file does.
uint64_t stamp_of(const std::string& file) {
  struct stat status {};
  if (file.empty() || ::stat(file.c_str(), &status) != 0) return 0;
  return Random{status.st_ino, static_cast<uint64_t>(status.st_size),
                static_cast<uint64_t>(status.st_ctim.tv_sec),
                static_cast<uint64_t>(status.st_ctim.tv_nsec)}
      .bits();
}

}  // namespace

ImageCache::ImageCache(const Spec& spec, const Dataset& dataset, size_t budget, bool with_labels)
    : dataset_(dataset), channels_(spec.model.input_channels), with_labels_(with_labels) {
  size_t bytes = 0;
  size_t fitting = 0;
  for (const ImageRecord& image : dataset.images) {
    bytes += static_cast<size_t>(image.size().area()) * (channels_ + (with_labels_ ? 1 : 0));
    if (bytes <= budget) ++fitting;
  }
  // Keeping under a quarter of a set would take the memory and save little.
  if (bytes / 4 <= budget) entries_.resize(fitting);
}

Picture ImageCache::read(int image) {
  const ImageRecord& record = dataset_.images[image];
  const bool kept = static_cast<size_t>(image) < entries_.size();
  const uint64_t stamp =
      kept ? stamp_of(record.bytes.file) + scramble(stamp_of(record.mask_file)) : 0;
  if (kept) {
    const std::lock_guard lock(mutex_);
    const Entry& entry = entries_[image];
    if (!entry.picture.pixels.empty() && entry.stamp == stamp) return entry.picture;
  }
  Picture picture{image, read_image(record, channels_)};
  if (with_labels_) picture.labels = read_labels(dataset_, record);
  if (kept) {
    const std::lock_guard lock(mutex_);
    entries_[image] = {picture, stamp};
  }
  return picture;
}

Picture ImageCache::get(int image, const std::vector<int>& others) {
  constexpr size_t kMaxTries = 50;  // So many in a row mean that the disk is gone, not a file.
  size_t place = 0;
  for (size_t tries = 1;; ++tries) {
    try {
      return read(image);
    } catch (const InputError& error) {
      if (tries >= std::min(kMaxTries, others.size())) {
        refuse("{}: {} images in a row cannot be read, the last being {}", dataset_.name, tries,
               error.what());
      }
      const std::lock_guard lock(mutex_);
      if (unreadable_.insert(image).second) {
        log_warning("skipping an unreadable image ({} so far): {}", unreadable_.size(),
                    error.what());
      }
    }
    if (tries == 1) place = std::ranges::find(others, image) - others.begin();
    image = others[++place % others.size()];
  }
}

int64_t ImageCache::unreadable_images() const {
  const std::lock_guard lock(mutex_);
  return static_cast<int64_t>(unreadable_.size());
}

}  // namespace maskwright
