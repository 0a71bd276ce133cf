#include <glob.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <mutex>

#include <maskwright/core/log.h>
#include <maskwright/core/natural_order.h>
#include <maskwright/data/image/image.h>
#include <maskwright/data/image/pixels.h>
#include <maskwright/data/reading.h>
#include <maskwright/eval/answers/outputs.h>
#include <maskwright/eval/run_inference.h>
#include <maskwright/runtime/predict_images.h>

namespace maskwright {
namespace fs = std::filesystem;
namespace {

using answers::Frame;

std::vector<fs::path> files_in(const fs::path& folder) {
  std::vector<fs::path> files = list_images(folder);
  if (!files.empty()) return files;
  for (auto entry = fs::recursive_directory_iterator(folder); entry != fs::end(entry); ++entry) {
    if (entry->path().filename().native().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (has_video_extension(entry->path()) && entry->is_regular_file()) {
      files.push_back(entry->path());
    }
  }
  return files;
}

/// The frames that the model has in hand. Threads finish them in any order; they leave in their
/// own.
class FramesInHand {
 public:
  void add(size_t index, Frame frame) {
    const std::lock_guard lock(mutex_);
    frames_[index].frame = std::move(frame);
  }

  /// It is the caller's until it is `done`.
  Frame& at(size_t index) {
    const std::lock_guard lock(mutex_);
    return frames_.at(index).frame;
  }

  void done(size_t index) {
    const std::lock_guard lock(mutex_);
    frames_.at(index).done = true;
  }

  /// The earliest, if it is done.
  std::optional<Frame> take() {
    const std::lock_guard lock(mutex_);
    if (frames_.empty() || !frames_.begin()->second.done) return std::nullopt;
    return std::move(frames_.extract(frames_.begin()).mapped().frame);
  }

 private:
  struct Entry {
    Frame frame;
    bool done = false;
  };

  std::mutex mutex_;
  std::map<size_t, Entry> frames_;
};

}  // namespace

std::vector<fs::path> find_images(const fs::path& images) {
  std::vector<fs::path> matches{images};
  if (std::error_code ignored; !fs::exists(images, ignored)) {
    glob_t found{};
    ::glob(images.c_str(), GLOB_BRACE | GLOB_TILDE, nullptr, &found);
    matches.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
    ::globfree(&found);
    if (matches.empty()) {
      refuse("{}: no such image, video or folder, and as a pattern it matches nothing",
             images.string());
    }
  }
  std::vector<fs::path> files;
  for (const fs::path& match : matches) {
    std::ranges::move(fs::is_directory(match) ? files_in(match) : std::vector{match},
                      std::back_inserter(files));
  }
  if (files.empty()) refuse("{}: holds no images or videos", images.string());
  std::ranges::sort(files, natural_less, &fs::path::native);
  files.erase(std::unique(files.begin(), files.end()), files.end());
  return files;
}

int64_t images_expected(const std::vector<fs::path>& files) {
  constexpr size_t kEnough = 64;  // More fill any batch, whatever they are.
  const auto has_frames = [](const fs::path& file) {
    return has_video_extension(file) || answers::pages_in(file, {}) > 0;
  };
  return files.size() < kEnough && std::ranges::any_of(files, has_frames) ? 0 : std::ssize(files);
}

InferenceSummary run_inference(Predictor& predictor, const InferenceOptions& options) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  const Spec& spec = predictor.spec();
  const std::vector<answers::Input> inputs = answers::inputs_of(options, spec);
  std::optional<Ffmpeg> ffmpeg;
  if (std::ranges::any_of(inputs, &answers::Input::video)) {
    ffmpeg.emplace();
    if (has_pixel_range(spec))
      log_warning("video is read as values from 0 to 255, so data.pixel_range must suit those");
  }
  answers::Outputs outputs(predictor, options, inputs, ffmpeg);
  answers::Frames frames(inputs, ffmpeg);
  FramesInHand in_hand;
  bool stopped = false;

  ImageStream stream{.count = SIZE_MAX};
  stream.has = [&](size_t i) {
    std::optional<Frame> frame = frames.next();
    if (!frame) return false;
    in_hand.add(i, std::move(*frame));
    return true;
  };
  stream.read = [&](size_t i) {
    Frame& frame = in_hand.at(i);
    answers::Frames::read(frame, spec);
    cv::Mat pixels = frame.pixels;
    if (pixels.empty()) in_hand.done(i);
    return pixels;
  };
  stream.consume = [&](size_t i, const cv::Mat& /*image*/, Prediction prediction) {
    Frame& frame = in_hand.at(i);
    frame.prediction = std::move(prediction);
    outputs.examine(frame);
    in_hand.done(i);
  };
  stream.progress = [&](size_t done) {
    while (std::optional<Frame> frame = in_hand.take()) outputs.add(std::move(*frame));
    if (options.progress) options.progress(static_cast<int64_t>(done), frames.expected());
  };
  stream.name = [&](size_t i) { return frames.name_of(i); };
  stream.stop = [&] { return stopped = stopped || (options.stop && options.stop()); };
  predict_images(predictor, stream);

  InferenceSummary summary = outputs.finish(stopped);
  summary.seconds = std::chrono::duration<double>(Clock::now() - start).count();
  return summary;
}

}  // namespace maskwright
