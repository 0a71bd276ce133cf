#include <sys/stat.h>

#include <algorithm>

#include <maskwright/core/log.h>
#include <maskwright/core/random.h>
#include <maskwright/data/loading/image_cache.h>
#include <maskwright/data/loading/visits.h>
#include <maskwright/data/reading.h>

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

ImageCache::ImageCache(const Spec& spec, const Dataset& dataset, size_t budget, bool with_labels,
                       int open_images)
    : spec_(spec),
      dataset_(dataset),
      budget_(budget),
      open_images_(budget > 0 ? open_images : 0),
      with_labels_(with_labels) {
  size_t bytes = 0;
  size_t fitting = 0;
  for (const ImageRecord& image : dataset.images) {
    bytes += decoded_bytes(spec, image, with_labels);
    if (bytes <= budget) ++fitting;
  }
  // Keeping under a quarter of a set would take the memory and save little.
  entries_.resize(open_images_ > 0 ? dataset.images.size() : bytes / 4 <= budget ? fitting : 0);
}

Picture ImageCache::decode(int image) const {
  const ImageRecord& record = dataset_.images[image];
  Picture picture{image, read_pixels(record, spec_)};
  if (with_labels_) picture.labels = read_labels(dataset_, record);
  return picture;
}

void ImageCache::note_use(int image) {
  if (open_images_ == 0) return;
  used_.remove(image);
  used_.push_front(image);
  size_t bytes = 0;
  size_t count = 0;
  used_.remove_if([&](int one) {
    bytes += decoded_bytes(spec_, dataset_.images[one], with_labels_);
    // Threads finish a little out of order, so the lanes alone would not be enough.
    if (++count <= open_images_ + 2 || bytes <= budget_) return false;
    entries_[one].picture = {};
    return true;
  });
}

Picture ImageCache::read(int image) {
  if (static_cast<size_t>(image) >= entries_.size()) return decode(image);
  const ImageRecord& record = dataset_.images[image];
  const uint64_t stamp = stamp_of(record.bytes.file) + scramble(stamp_of(record.mask_file));
  Entry& entry = entries_[image];
  const std::lock_guard alone(entry.decoding);
  std::unique_lock lock(mutex_);
  if (entry.picture.pixels.empty() || entry.stamp != stamp) {
    lock.unlock();
    Picture picture = decode(image);
    lock.lock();
    entry.picture = std::move(picture);
    entry.stamp = stamp;
  }
  note_use(image);
  return entry.picture;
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
