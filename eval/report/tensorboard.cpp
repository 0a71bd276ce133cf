#include <eval/report/event.pb.h>

#include <chrono>

#include <maskwright/core/io/files.h>
#include <maskwright/core/log.h>
#include <maskwright/data/image/image.h>
#include <maskwright/data/shards/tfrecord.h>
#include <maskwright/eval/report/tensorboard.h>

namespace maskwright {
namespace {

events::Event event_at(int64_t step) {
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  events::Event event;
  event.set_wall_time(now.count());
  event.set_step(step);
  return event;
}

events::Value& add_value(events::Event& event, const std::string& tag) {
  events::Value& value = *event.mutable_summary()->add_values();
  value.set_tag(tag);
  return value;
}

}  // namespace

EventWriter::EventWriter(const std::filesystem::path& folder, int64_t first_step) {
  events::Event version = event_at(0);
  version.set_file_version("brain.Event:2");
  // TensorBoard reads the files whose names hold "tfevents", in the order of their names.
  file_ = folder / fmt::format("events.out.tfevents.{:.6f}.maskwright", version.wall_time());
  make_folder(folder);
  stream_.open(file_, std::ios::binary);
  append(version.SerializeAsString());

  events::Event start = event_at(first_step);
  start.mutable_session_log()->set_status(events::SessionLog::START);
  append(start.SerializeAsString());
}

void EventWriter::scalar(const std::string& tag, int64_t step, double value) {
  events::Event event = event_at(step);
  add_value(event, tag).set_scalar(static_cast<float>(value));
  append(event.SerializeAsString());
}

void EventWriter::picture(const std::string& tag, int64_t step, const cv::Mat& picture) {
  events::Event event = event_at(step);
  events::Picture& encoded = *add_value(event, tag).mutable_picture();
  encoded.set_height(picture.rows);
  encoded.set_width(picture.cols);
  encoded.set_channels(picture.channels());
  encoded.set_encoded(encode_image(picture, ".jpg"));
  append(event.SerializeAsString());
}

void EventWriter::append(const std::string& event) {
  if (!(stream_ << frame_record(event) << std::flush)) {
    throw std::system_error(errno, std::generic_category(), file_.string() + ": cannot write");
  }
}

}  // namespace maskwright
