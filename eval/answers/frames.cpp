#include <algorithm>

#include <maskwright/core/log.h>
#include <maskwright/data/image/pixels.h>
#include <maskwright/data/reading.h>
#include <maskwright/eval/answers/frames.h>

namespace maskwright::answers {

std::string Frame::name() const {
  return page_name(input->name.generic_string(), static_cast<int>(number));
}

Frames::Frames(const std::vector<Input>& inputs, const std::optional<Ffmpeg>& ffmpeg)
    : inputs_(inputs), ffmpeg_(ffmpeg) {
  for (const Input& input : inputs) images_left_ += input.video ? 0 : std::max(input.pages, 1);
}

bool Frames::next_of_video(Frame& frame) {
  if (frame.number == 1) video_.emplace(ffmpeg_.value(), frame.input->file);
  if (!video_) return false;
  try {
    if (const std::optional<VideoFrame> read = video_->next()) {
      frame.pixels = read->image;
      frame.time = read->time;
      frame.rate = video_->rate();
      return true;
    }
    video_.reset();
    return false;
  } catch (const InputError& error) {
    log_warning("{}; it is skipped", error.what());
    video_.reset();
    return true;  // Without pixels, it counts as unreadable.
  }
}

std::optional<Frame> Frames::next() {
  for (; starts_.size() <= inputs_.size(); starts_.push_back(given_)) {
    const Input& input = inputs_[starts_.size() - 1];
    const int64_t number = given_ - starts_.back() + 1;
    Frame frame{.input = &input, .number = input.is_still() ? 0 : number};
    if (input.video ? !next_of_video(frame) : number > std::max(input.pages, 1)) continue;
    ++given_;
    images_left_ -= input.video ? 0 : 1;
    return frame;
  }
  return std::nullopt;
}

void Frames::read(Frame& frame, const Spec& spec) {
  const std::string file = frame.input->file.string();
  if (frame.input->video) {
    // What is wrong with one frame is wrong with them all, so it ends the run.
    if (!frame.pixels.empty()) frame.pixels = to_pixels({frame.pixels}, spec, file);
    return;
  }
  try {
    frame.pixels = read_pixels({.bytes = {file}, .page = static_cast<int>(frame.number)}, spec);
  } catch (const InputError& error) {
    log_warning("{}; it is skipped", error.what());
  }
}

std::string Frames::name_of(size_t index) const {
  const auto turn = static_cast<int64_t>(index);
  const auto start = std::ranges::upper_bound(starts_, turn) - 1;
  const Input& input = inputs_.at(start - starts_.begin());
  return Frame{.input = &input, .number = input.is_still() ? 0 : turn - *start + 1}.name();
}

int64_t Frames::expected() const {
  const int64_t to_video_end = video_ ? starts_.back() + video_->expected_frames() : 0;
  return std::max(given_, to_video_end) + images_left_;
}

}  // namespace maskwright::answers
