#pragma once

#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <vector>

#include <maskwright/core/predictor.h>
#include <maskwright/data/image/image.h>

namespace maskwright::testing {

/// A model with a known answer: each patch of pure red or green is an object of class 1 or 2.
/// As UNet it gives the same labels for each pixel, and 0 for the rest.
class ColorPredictor : public Predictor {
 public:
  static constexpr int kSlots = 16;
  static constexpr int kSide = 56;

  Spec settings;
  Classes names{{{"3"}, "red"}, {{"8"}, "green"}};

  ColorPredictor(TaskKind task, int height, int width) {
    settings.task = task;
    settings.data.image_size = {height, width};
    settings.data.workers = 3;
    if (task == TaskKind::kUnet) names.insert(names.begin(), {{"0"}, "background"});
  }

  [[nodiscard]] const Spec& spec() const override { return settings; }
  [[nodiscard]] const Classes& classes() const override { return names; }
  [[nodiscard]] int batch_size() const override { return 3; }

  /// Reads the images later, on another thread, as a GPU does.
  std::future<Arrays> predict(const Array& images) override {
    return std::async(std::launch::async, settings.task == TaskKind::kUnet ? label : detect,
                      images);
  }

 private:
  static cv::Mat pixels_of(const Array& images, int64_t n, int label) {
    cv::Mat channel;
    cv::extractChannel(image_view(images, n), channel, label - 1);
    return channel > 127;
  }

  static Arrays label(const Array& images) {
    const Array labels =
        Array::zeros(DType::kUInt8, {images.shape[0], images.shape[1], images.shape[2]});
    for (int64_t n = 0; n < images.shape[0]; ++n) {
      for (const int label : {1, 2})
        image_view(labels, n).setTo(label, pixels_of(images, n, label));
    }
    return {{"labels", labels}};
  }

  static Arrays detect(const Array& images) {
    const int64_t count = images.shape[0];
    Arrays out{{"boxes", Array::zeros(DType::kFloat32, {count, kSlots, 4})},
               {"scores", Array::zeros(DType::kFloat32, {count, kSlots})},
               {"labels", Array::zeros(DType::kInt32, {count, kSlots})},
               {"masks", Array::zeros(DType::kFloat32, {count, kSlots, kSide, kSide})}};
    for (int64_t n = 0; n < count; ++n) {
      int64_t slot = n * kSlots;
      for (const int label : {1, 2}) {
        cv::Mat patches;
        const int found = cv::connectedComponents(pixels_of(images, n, label), patches);
        for (int patch = 1; patch < found && slot < (n + 1) * kSlots; ++patch, ++slot) {
          const cv::Mat mask = patches == patch;
          const cv::Rect box = cv::boundingRect(mask);
          std::ranges::copy(std::vector{box.x, box.y, box.br().x, box.br().y},
                            &out["boxes"].as<float>()[4 * slot]);
          out["scores"].as<float>()[slot] = 1 - 1.0F / static_cast<float>(2 + box.width);
          out["labels"].as<int32_t>()[slot] = label;
          cv::Mat small;
          cv::resize(mask(box), small, {kSide, kSide});
          cv::Mat logits(kSide, kSide, CV_32F, &out["masks"].as<float>()[slot * kSide * kSide]);
          small.convertTo(logits, CV_32F, 8.0 / 255, -4);
        }
      }
    }
    return out;
  }
};

}  // namespace maskwright::testing
