#include <maskwright/core/io/files.h>
#include <maskwright/core/spec/value.h>
#include <maskwright/data/image/output.h>
#include <maskwright/eval/answers/pictures.h>
#include <maskwright/runtime/regions.h>

namespace maskwright::answers {
namespace fs = std::filesystem;
namespace {

constexpr std::array kAllKinds{Pictures::kOverlay, Pictures::kMask, Pictures::kIds};
constexpr std::array kSeals{"overlay", "predicted mask", "object ids"};

}  // namespace

bool is_unsealed_picture(const fs::path& file) {
  return !is_recognized(file, sealed_as(kSeals[Pictures::kOverlay])) &&
         !is_recognized(file, sealed_as(kSeals[Pictures::kMask])) &&
         is_recognized(file, image_of_kind("", true));
}

Pictures::Pictures(const InferenceOptions& options, const Classes& classes, bool semantic,
                   const std::optional<Ffmpeg>& ffmpeg)
    : options_(options),
      classes_(classes),
      ffmpeg_(ffmpeg),
      folders_{options.overlays, semantic ? options.masks : "", options.id_masks} {}

bool Pictures::is_reel(Kind kind, const Input& input) const {
  return input.video || (input.pages > 0 && (kind == kIds || options_.stacks));
}

fs::path Pictures::file_of(Kind kind, const Input& input, int64_t frame) const {
  if (folders_[kind].empty()) return {};
  const bool reel = is_reel(kind, input);
  fs::path name = reel ? input.unique_name : input.frame_name(frame);
  const std::string own = spec_detail::lower_case(name.extension().native());
  if (reel) {
    name.replace_extension(input.video && kind == kOverlay ? ".mp4" : ".tif");
  } else if (kind != kOverlay || (own != ".jpg" && own != ".jpeg" && own != ".png")) {
    name.replace_extension(".png");
  }
  return fit_name(options_.output / folders_[kind] / name);
}

void Pictures::check(const Input& input, bool vouched, OutputGuard& guard) {
  for (const Kind kind : kAllKinds) {
    const Recognizer is_ours = image_of_kind(kSeals[kind], kind != kIds && input.is_still());
    guard.check_derived(file_of(kind, input, 1), is_ours);
    if (folders_[kind].empty() || is_reel(kind, input)) continue;
    // The guard remembers every file that it has checked, and a stack may be long.
    for (int page = 2; page <= input.pages; ++page) {
      const fs::path file = file_of(kind, input, page);
      if (!guard.may_replace(file, is_ours)) guard.check_derived(file, is_ours);
    }
  }
  if (!input.is_still() || vouched) return;
  if (!is_unsealed_picture(file_of(kOverlay, input, 0)) ||
      !is_unsealed_picture(file_of(kMask, input, 0))) {
    doubtful_.insert(&input);
  }
}

cv::Mat Pictures::picture_of(Kind kind, const Frame& frame, const cv::Mat& picture) const {
  const cv::Mat& labels = frame.prediction.labels;
  if (kind == kMask) return labels * options_.mask_factor;
  if (kind == kIds) return id_mask_of(frame.objects, frame.ids, picture.size());
  if (!labels.empty() && !options_.track) return draw_labels(picture, labels, options_.draw);
  DrawOptions draw = options_.draw;
  draw.threshold = 0;
  if (options_.track) draw.ids = frame.ids;
  return draw_detections(picture, frame.objects, classes_, draw);
}

Pictures::ForReels Pictures::draw(const Frame& frame, const cv::Mat& picture) const {
  ForReels for_reels;
  for (const Kind kind : {kMask, kOverlay, kIds}) {
    if (folders_[kind].empty()) continue;
    const cv::Mat drawn = picture_of(kind, frame, picture);
    if (is_reel(kind, *frame.input)) {
      for_reels[kind] = drawn;
      continue;
    }
    const fs::path file = file_of(kind, *frame.input, frame.number);
    if (doubtful_.contains(frame.input) && is_unsealed_picture(file) &&
        !holds_unsealed(file, drawn)) {
      refuse_to_replace(file);
    }
    write_image(file, drawn, kSeals[kind]);
  }
  return for_reels;
}

void Pictures::add_to_stack(Kind kind, const Frame& frame, const cv::Mat& page) {
  std::optional<StackWriter>& stack = stacks_[kind];
  if (!stack) {
    // Masks deflate to a small share of their size. A video's length is not known.
    const uint64_t bytes = page.total() * page.elemSize() / (kind == kOverlay ? 1 : 10) + 1024;
    stack.emplace(file_of(kind, *input_, 0), input_->video ? UINT64_MAX : bytes * input_->pages);
  }
  // Pages that could not be read stay black, so that the others keep their numbers.
  for (int64_t missed = frames_ + 1; missed < frame.number; ++missed)
    stack->add(cv::Mat::zeros(page.size(), page.type()));
  stack->add(page);
}

void Pictures::add_to_reels(const Frame& frame, const ForReels& pictures) {
  if (frame.input != input_) finish();
  input_ = frame.input;
  for (const Kind kind : kAllKinds) {
    if (pictures[kind].empty()) continue;
    if (kind == kOverlay && input_->video) {
      if (!video_) video_.emplace(ffmpeg_.value(), file_of(kind, *input_, 0), frame.rate);
      video_->add(pictures[kind], frame.time);
    } else {
      add_to_stack(kind, frame, pictures[kind]);
    }
  }
  frames_ = frame.number;
}

void Pictures::finish() {
  if (video_) video_->finish(kSeals[kOverlay]);
  video_.reset();
  for (const Kind kind : kAllKinds) {
    if (stacks_[kind]) stacks_[kind]->finish(kSeals[kind]);
    stacks_[kind].reset();
  }
  frames_ = 0;
}

}  // namespace maskwright::answers
