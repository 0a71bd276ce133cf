#include <algorithm>

#include <maskwright/core/io/mapped_file.h>
#include <maskwright/core/threads.h>
#include <maskwright/data/reading.h>
#include <maskwright/data/semantic/semantic.h>

namespace maskwright {

int pages_of_pair(const ImageRecord& image, Faults& faults) {
  ImageInfo mask;
  ImageInfo own{.pages = image.pages};
  try {
    const MappedFile file(image.mask_file, MappedFile::Access::kSparse);
    if (is_tiff(file.bytes())) mask = probe_image(file.bytes(), image.mask_file);
    if (mask.slices() > 1) own = probe_image(image);
  } catch (const InputError&) {
    return 0;  // Reading the mask says what is wrong with it.
  }
  if (mask.slices() == 1) return 0;
  if (mask.slices() == own.slices()) return mask.slices();
  if (mask.pages == 1) return 0;
  faults.error("stacks whose masks have other pages", "{}: has {}, but its image {} has {}",
               image.mask_file, count_of(mask.pages, "page"), image.bytes.file, own.pages);
  return -1;
}

void split_stacks(Dataset& dataset, Faults& faults) {
  std::vector<int> pages(dataset.images.size());
  parallel_for(pages.size(),
               [&](size_t i) { pages[i] = pages_of_pair(dataset.images[i], faults); });
  if (std::ranges::count(pages, 0) == std::ssize(pages)) return;
  std::vector<ImageRecord> images;
  for (size_t i = 0; i < pages.size(); ++i) {
    const ImageRecord& whole = dataset.images[i];
    if (pages[i] == 0) images.push_back(whole);
    for (int page = 1; page <= pages[i]; ++page) {
      const std::string name = page_name(whole.name, page);
      images.push_back({.id = {name, true},
                        .name = name,
                        .bytes = whole.bytes,
                        .mask_file = whole.mask_file,
                        .page = page});
    }
  }
  dataset.images = std::move(images);
  check_images(dataset, faults);
}

}  // namespace maskwright
