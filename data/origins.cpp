#include <algorithm>
#include <iterator>
#include <set>

#include <maskwright/core/io/output_guard.h>
#include <maskwright/data/formats/labels.h>
#include <maskwright/data/reading.h>

namespace maskwright {

Origins origins_of(const Spec& spec, const Dataset& dataset) {
  Origins origins = origins_of(spec);
  std::set<std::filesystem::path> labels{dataset.name};
  for (const DataSource& source : origins.data) labels.insert(source.annotations);
  for (const std::filesystem::path& path : labels) {
    std::ranges::move(label_files(path), std::back_inserter(origins.files));
  }
  for (const ImageRecord& image : dataset.images) {
    if (origins.files.back() != image.bytes.file) origins.files.emplace_back(image.bytes.file);
    if (!image.mask_file.empty()) origins.files.emplace_back(image.mask_file);
  }
  return origins;
}

}  // namespace maskwright
