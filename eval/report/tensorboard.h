#pragma once

#include <opencv2/core/mat.hpp>

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>

namespace maskwright {

/// Writes a TensorBoard event file. Each event is flushed, so a live TensorBoard keeps up.
class EventWriter {
 public:
  /// Starts a new file in `folder`. TensorBoard forgets what earlier files there hold from
  /// `first_step` on, so a resumed run shows no doubled curve.
  explicit EventWriter(const std::filesystem::path& folder, int64_t first_step = 0);

  void scalar(const std::string& tag, int64_t step, double value);

  /// picture: 8-bit RGB or grey.
  void picture(const std::string& tag, int64_t step, const cv::Mat& picture);

 private:
  void append(const std::string& event);

  std::filesystem::path file_;
  std::ofstream stream_;
};

}  // namespace maskwright
