#include <array>

#include <maskwright/data/reading.h>
#include <maskwright/runtime/draw.h>
#include <maskwright/tasks/unet/scenes.h>

namespace maskwright::report {

std::vector<Shape> region_shapes(const cv::Mat& labels, const Classes& classes, Layer layer) {
  std::array<bool, 256> present{};
  for (int y = 0; y < labels.rows; ++y) {
    for (const uint8_t label : std::span(labels.ptr(y), labels.cols)) present[label] = true;
  }
  std::vector<Shape> shapes;
  for (int label = 1; label < std::min<int64_t>(std::ssize(classes), kIgnoreLabel); ++label) {
    if (!present[label]) continue;
    shapes.push_back(
        {.layer = layer,
         .caption = (layer == Layer::kLabel ? "labelled " : "predicted ") + classes[label].name,
         .outline = trace(cv::Mat(labels == label))});
    if (classes.size() > 2) shapes.back().color = class_color(label);
  }
  return shapes;
}

Scene segmentation_scene(const Dataset& dataset, const LabelledImage& predicted) {
  const ImageRecord& record = dataset.images[predicted.image];
  const cv::Mat truth = read_labels(dataset, record);
  const cv::Mat found = predicted.labels();
  Scene scene{record.name, "mean IoU " + points(predicted.mean_iou), read_picture(record),
              region_shapes(truth, dataset.classes, Layer::kLabel), true};
  std::ranges::move(region_shapes(found, dataset.classes, Layer::kPrediction),
                    std::back_inserter(scene.shapes));
  const cv::Mat differ = (truth != found) & (truth != kIgnoreLabel);
  const auto mark = [&](Layer layer, Mark kind, const char* word, const cv::Mat& pixels) {
    const int count = cv::countNonZero(pixels);
    scene.note += fmt::format(" · {} {}", counted(count, "pixel", "pixels"), word);
    if (count > 0) scene.shapes.push_back({layer, kind, word, trace(pixels)});
  };
  mark(Layer::kLabel, Mark::kMissed, "missed", differ & (found == 0));
  mark(Layer::kPrediction, Mark::kWrong, "wrong", differ & (found != 0));
  return scene;
}

}  // namespace maskwright::report
