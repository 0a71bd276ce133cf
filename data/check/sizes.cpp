#include <algorithm>
#include <array>
#include <cmath>

#include <maskwright/data/check/summary.h>
#include <maskwright/data/image/image.h>
#include <maskwright/data/task_data.h>

namespace maskwright {
namespace {

std::string describe_images(const Spec& spec, const Dataset& dataset) {
  std::vector<const ImageRecord*> images;
  for (const ImageRecord& image : dataset.images) images.push_back(&image);
  std::ranges::sort(images, {},
                    [](const ImageRecord* image) { return int64_t{image->height} * image->width; });
  const auto size = [](const ImageRecord* image) {
    return fmt::format("{} x {}", image->height, image->width);
  };
  const ImageRecord* median = images[images.size() / 2];
  return fmt::format(
      "images (height x width): smallest {}, median {}, largest {}\n"
      "the model takes {} of {} x {}, which scales the median image by {:.2f}\n\n",
      size(images.front()), size(median), size(images.back()),
      spec.data.tiles.enabled ? "tiles" : "inputs", input_size(spec).height, input_size(spec).width,
      input_scale(spec, *median));
}

}  // namespace

double input_scale(const Spec& spec, const ImageRecord& image) {
  if (spec.data.tiles.enabled) return spec.data.tiles.scale;
  const Placement placement = fit_image(image.size(), input_size(spec), input_fit(spec));
  return std::sqrt(placement.scale_x() * placement.scale_y());
}

std::string describe_sizes(const Spec& spec, const Dataset& dataset) {
  return describe_images(spec, dataset) + task<TaskData>(spec).describe_sizes(spec, dataset);
}

}  // namespace maskwright
