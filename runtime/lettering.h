#pragma once

#include <opencv2/core.hpp>

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

namespace maskwright {

/// Turns lines of text in any script into pixels. Any thread may use it.
class Lettering {
 public:
  /// With the fonts of cmake/fonts.cmake: each from ../share/maskwright/fonts beside this library,
  /// or else from where the build found it.
  [[nodiscard]] static const Lettering& standard();

  /// Each word is set in the first of these fonts that has its letters. Those that cannot be opened
  /// are passed over.
  explicit Lettering(const std::vector<std::filesystem::path>& fonts);
  ~Lettering();

  /// Without fonts there is only ASCII, and any other character is drawn as `?`.
  [[nodiscard]] bool has_fonts() const;

  /// CV_8UC1: how much of each pixel the ink covers. It is kept for the next call, so do not write
  /// to it. text: UTF-8, laid out from the left. size: of the font, in pixels.
  [[nodiscard]] cv::Mat render(const std::string& text, int size) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace maskwright
