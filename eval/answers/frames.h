#pragma once

#include <opencv2/core.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <maskwright/data/video/reader.h>
#include <maskwright/eval/annotate.h>
#include <maskwright/eval/answers/inputs.h>
#include <maskwright/runtime/measure.h>

namespace maskwright::answers {

/// One image on its way from its file to the outputs.
struct Frame {
  const Input* input = nullptr;
  int64_t number = 0;  // In its stack or video, from 1; 0 for a file of one image.
  double time = 0;     // In its video.
  FrameRate rate;
  cv::Mat pixels;  // Empty if it cannot be read.

  Prediction prediction;
  Detections objects;  // The confident detections, or UNet's regions.
  std::vector<ObjectMeasures> measures;
  std::vector<int64_t> ids;
  std::vector<Annotation> annotations;

  /// In lists: clip.mp4#3.
  [[nodiscard]] std::string name() const;
};

/// The inputs, frame by frame.
class Frames {
 public:
  /// `ffmpeg` is there if a video is. Both must outlive it.
  Frames(const std::vector<Input>& inputs, const std::optional<Ffmpeg>& ffmpeg);

  /// Nothing at the end. Only a video's frames have pixels yet; one that has none gives a warning.
  [[nodiscard]] std::optional<Frame> next();

  /// Gives the frame the pixels that the model takes, or a warning. Any thread may call it.
  static void read(Frame& frame, const Spec& spec);

  /// The name of the frame that `next` gave at that turn.
  [[nodiscard]] std::string name_of(size_t index) const;

  [[nodiscard]] int64_t expected() const;

 private:
  [[nodiscard]] bool next_of_video(Frame& frame);

  const std::vector<Input>& inputs_;
  const std::optional<Ffmpeg>& ffmpeg_;
  std::optional<VideoReader> video_;
  std::vector<int64_t> starts_{0};  // The turn of each input's first frame, up to the present one.
  int64_t given_ = 0;
  int64_t images_left_ = 0;  // Outside videos.
};

}  // namespace maskwright::answers
