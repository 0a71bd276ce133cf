#include <maskwright/eval/draw.h>
#include <maskwright/runtime/draw_objects.h>

namespace maskwright {

cv::Mat draw_truth(const cv::Mat& image, const Dataset& dataset, const ImageRecord& record,
                   const DrawOptions& options) {
  std::vector<DrawnObject> items;
  for (const Object& object : dataset.objects_of(record)) {
    items.push_back(
        {object.box, options.masks ? dataset.rle_of(object) : Rle{},
         object_color(dataset.classes, object.category, items.size()),
         drawable_name(dataset.classes[object.category]) + (object.crowd ? " (crowd)" : "")});
  }
  return draw_objects(image, items, options);
}

}  // namespace maskwright
