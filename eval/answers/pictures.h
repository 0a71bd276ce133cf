#pragma once

#include <opencv2/core.hpp>

#include <array>
#include <filesystem>
#include <optional>
#include <set>
#include <vector>

#include <maskwright/core/io/output_guard.h>
#include <maskwright/data/image/stack_writer.h>
#include <maskwright/data/video/writer.h>
#include <maskwright/eval/answers/frames.h>

namespace maskwright::answers {

/// Whether release 0.1 seems to have written `file`.
[[nodiscard]] bool is_unsealed_picture(const std::filesystem::path& file);

/// The outputs that show a whole frame: overlays, UNet's masks and masks of ids. Each is a file for
/// each frame, or a reel: one stack or video for all the frames of an input.
class Pictures {
 public:
  enum Kind { kOverlay, kMask, kIds, kKinds };
  using ForReels = std::array<cv::Mat, kKinds>;

  /// All must outlive it. `semantic`: the model gives labels, and not detections.
  Pictures(const InferenceOptions& options, const Classes& classes, bool semantic,
           const std::optional<Ffmpeg>& ffmpeg);

  /// Refuses if a file that is not an earlier run's would be replaced. `vouched`: a file beside
  /// them shows that release 0.1 ran on this input.
  void check(const Input& input, bool vouched, OutputGuard& guard);

  /// Empty if that kind is not wanted.
  [[nodiscard]] std::filesystem::path file_of(Kind kind, const Input& input, int64_t frame) const;

  /// Writes the frame's own files, and gives the rest. Any thread may call it.
  [[nodiscard]] ForReels draw(const Frame& frame, const cv::Mat& picture) const;

  /// In the order of the frames, which have what `draw` gave.
  void add_to_reels(const Frame& frame, const ForReels& pictures);

  /// Ends the reels in hand.
  void finish();

 private:
  [[nodiscard]] bool is_reel(Kind kind, const Input& input) const;
  [[nodiscard]] cv::Mat picture_of(Kind kind, const Frame& frame, const cv::Mat& picture) const;
  void add_to_stack(Kind kind, const Frame& frame, const cv::Mat& page);

  const InferenceOptions& options_;
  const Classes& classes_;
  const std::optional<Ffmpeg>& ffmpeg_;
  std::array<std::filesystem::path, kKinds> folders_;
  std::set<const Input*> doubtful_;  // Their pictures may be those of release 0.1, or the user's.

  const Input* input_ = nullptr;  // Whose reels are in hand.
  int64_t frames_ = 0;            // That they hold.
  std::optional<VideoWriter> video_;
  std::array<std::optional<StackWriter>, kKinds> stacks_;
};

}  // namespace maskwright::answers
