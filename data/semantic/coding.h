#pragma once

#include <opencv2/core.hpp>

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <maskwright/core/category.h>
#include <maskwright/core/data_spec.h>

namespace maskwright {

/// What the pixels of a data set's mask files mean. A label is a class's index or kIgnoreLabel.
struct LabelCoding {
  Classes classes;  // Each with its pixel value as its id.
  std::map<int, uint8_t> label_of_value;
  std::map<std::array<int, 3>, uint8_t> label_of_color;  // RGB.
  int ignore_value = 255;
  // Set where masks hold just two classes: the labels of a JPEG's dark and bright pixels.
  std::optional<std::array<uint8_t, 2>> two_levels;
};

/// Classes that others merge into become labels 0, 1, ... in the order of their values.
[[nodiscard]] LabelCoding make_coding(const std::vector<MaskClass>& classes, int ignore_value);

struct MaskPixels {
  enum class Kind {
    kValues,  // Grey values or palette indices.
    kLabels,  // Colours, already looked up.
    kLossy,   // A JPEG's grey levels.
  };

  cv::Mat pixels;  // CV_8UC1.
  Kind kind = Kind::kValues;
};

/// Uses only the coding's colours. Throws an InputError for colours that it does not list.
[[nodiscard]] MaskPixels read_mask_file(const std::string& file, int page,
                                        const LabelCoding& coding);

}  // namespace maskwright
