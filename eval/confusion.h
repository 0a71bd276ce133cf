#pragma once

#include <opencv2/core.hpp>

#include <cstdint>
#include <vector>

namespace maskwright {

/// One class's figures over all pixels. Those of a class in neither truth nor prediction are -1, as
/// is the recall of one that is not in the truth.
struct PixelFigures {
  int64_t pixels = 0;  // In the truth.
  double iou = -1;
  double dice = -1;
  double precision = -1;
  double recall = -1;
};

/// Counts pixels by their true and their predicted class.
struct Confusion {
  int classes = 0;
  std::vector<int64_t> counts;  // [truth][predicted]

  Confusion() = default;
  explicit Confusion(int class_count);

  [[nodiscard]] int64_t at(int truth, int predicted) const {
    return counts[static_cast<size_t>(truth) * classes + predicted];
  }

  /// Both are CV_8UC1 of one size. Pixels whose truth is kIgnoreLabel are left out.
  void add(const cv::Mat& truth, const cv::Mat& predicted);
  void add(const Confusion& other);

  [[nodiscard]] PixelFigures figures(int label) const;

  /// The mean of a figure over the classes from `first` on that have it; -1 if none does.
  [[nodiscard]] double mean(double PixelFigures::*figure, int first = 0) const;
};

}  // namespace maskwright
