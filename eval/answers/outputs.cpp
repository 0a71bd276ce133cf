#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>

#include <maskwright/core/io/files.h>
#include <maskwright/core/log.h>
#include <maskwright/core/task.h>
#include <maskwright/data/formats/coco.h>
#include <maskwright/data/image/pixels.h>
#include <maskwright/eval/answers/crops.h>
#include <maskwright/eval/answers/outputs.h>
#include <maskwright/runtime/regions.h>
#include <maskwright/runtime/thresholds.h>

namespace maskwright::answers {
namespace fs = std::filesystem;
namespace {

Classes shown_classes(const Predictor& predictor, const InferenceOptions& options) {
  Classes classes = predictor.classes();
  for (size_t k = 0; k < std::min(classes.size(), options.classes.size()); ++k)
    classes[k] = options.classes[k];
  return classes;
}

size_t threads_for(const Spec& spec) {
  const size_t threads = spec.data.workers > 0 ? spec.data.workers : available_cores();
  return spec.data.tiles.enabled ? std::min<size_t>(threads, 4)
                                 : threads;  // Such images are large.
}

}  // namespace

Outputs::Outputs(const Predictor& predictor, const InferenceOptions& options,
                 const std::vector<Input>& inputs, const std::optional<Ffmpeg>& ffmpeg)
    : options_(options),
      semantic_(!task<TaskTraits>(predictor.spec()).finds_objects),
      classes_(shown_classes(predictor, options)),
      thresholds_(options.thresholds),
      results_(place(semantic_ ? "" : options.results)),
      index_(place(results_.empty() ? "" : options.index)),
      threads_(threads_for(predictor.spec())),
      pictures_(options, classes_, semantic_, ffmpeg),
      drawing_(threads_) {
  if (thresholds_.empty()) thresholds_.assign(classes_.size(), options.draw.threshold);
  if (thresholds_.size() != classes_.size()) {
    refuse("there are {}, but the model has {}", count_of(std::ssize(thresholds_), "threshold"),
           count_of(std::ssize(classes_), "class"));
  }
  if (!(options.pixel_size > 0 && std::isfinite(options.pixel_size)))
    refuse("--pixel_size is {}, but is the side of a pixel, so above 0", options.pixel_size);
  check(predictor.spec(), inputs);
  make_folder(options.output);
  if (!options.crops.empty()) clear_crops(place(options.crops), inputs);
  tables_.emplace(options, inputs, classes_, semantic_ ? 1 : 0);
  lists_.emplace(results_, index_, classes_);
}

fs::path Outputs::place(const fs::path& part) const {
  return part.empty() ? part : options_.output / part;
}

fs::path Outputs::side_file(const Input& input, int64_t frame) const {
  const std::optional<SideFiles>& side = options_.side_files;
  if (!side || side->folder.empty()) return {};
  return fit_name(place(side->folder) / input.frame_name(frame).replace_extension(side->extension));
}

void Outputs::check(const Spec& spec, const std::vector<Input>& inputs) {
  Origins read = origins_of(spec);
  for (const Input& input : inputs) read.files.push_back(input.file);
  read.files.insert(read.files.end(), options_.also_read.begin(), options_.also_read.end());
  OutputGuard guard(std::move(read));
  Lists::check(results_, index_, guard);
  const bool indexed = is_recognized(index_, is_unsealed_index);
  // Labels are made to be corrected. Without a seal, only their age tells that nobody has.
  const auto is_untouched = [&](std::string_view text) {
    const fs::path before =
        index_.empty() ? pictures_.file_of(Pictures::kMask, inputs.back(), 0) : index_;
    return text.starts_with(kUnsealedCocoStart) &&
           (index_.empty() ? is_unsealed_picture(before) : indexed) &&
           fs::last_write_time(place(options_.annotations)) <
               fs::last_write_time(before) + std::chrono::seconds(10);
  };
  if (!options_.annotations.empty())
    prelabels_.emplace(options_, inputs, classes_, guard, is_untouched);

  const Recognizer side_is_ours = options_.side_files ? options_.side_files->is_ours : Recognizer();
  for (const Input& input : inputs) {
    if (input.video && options_.side_files) {
      refuse(
          "{}: is a video, and this command writes a file for each image; `maskwright inference` "
          "takes it",
          input.file.string());
    }
    for (int page = std::min(input.pages, 1); page <= input.pages; ++page)
      guard.check_derived(side_file(input, page), side_is_ours);
    pictures_.check(input, indexed || is_recognized(side_file(input, 0), side_is_ours), guard);
  }
  Tables::check(options_, guard);
  if (!options_.crops.empty()) check_crops(place(options_.crops), inputs, guard);
}

void Outputs::examine(Frame& frame) const {
  const cv::Size size = frame.pixels.size();
  Prediction confident = frame.prediction;
  keep_confident(confident.detections, thresholds_);
  if (prelabels_) frame.annotations = annotate(confident, size);
  frame.objects = semantic_ ? regions_of(confident.labels) : std::move(confident.detections);
  for (const Detection& object : frame.objects)
    frame.measures.push_back(measure(object, size, options_.pixel_size));
}

void Outputs::identify(Frame& frame) {
  if (!options_.track) {
    frame.ids.resize(frame.objects.size());
    std::iota(frame.ids.begin(), frame.ids.end(), 1);
    return;
  }
  if (frame.input->sequence != sequence_) {
    sequence_ = frame.input->sequence;
    tracker_.cut();
    place_ = 0;
    distinct_before_ = tracker_.distinct();
    ++summary_.sequences;
  }
  ++place_;
  frame.ids = tracker_.update(frame.objects);
  summary_.distinct = tracker_.distinct();
}

Pictures::ForReels Outputs::draw(const Frame& frame) const {
  const cv::Mat picture = picture_of_pixels(frame.pixels);
  Pictures::ForReels for_reels = pictures_.draw(frame, picture);
  if (!options_.crops.empty()) write_crops(place(options_.crops), frame, picture, classes_);
  if (const fs::path file = side_file(*frame.input, frame.number); !file.empty()) {
    write_file(file, options_.side_files->contents(frame.input->frame_name(frame.number),
                                                   picture.size(), frame.prediction));
  }
  return for_reels;
}

void Outputs::add(Frame frame) {
  identify(frame);  // Objects move on, even while a frame cannot be read.
  if (frame.pixels.empty()) {
    ++summary_.unreadable;
    return;
  }
  summary_.objects += std::ssize(frame.objects);
  const ImageRecord image{
      {std::to_string(++summary_.images)}, frame.name(), frame.pixels.rows, frame.pixels.cols};
  tables_->add(frame, place_, tracker_.distinct() - distinct_before_);
  lists_->add(frame, image);
  if (prelabels_) prelabels_->add(frame, image);

  struct Job {
    Frame frame;
    Pictures::ForReels for_reels;
  };
  const auto job = std::make_shared<Job>(Job{std::move(frame)});
  const std::shared_future drawn =
      drawing_.submit([this, job] { job->for_reels = draw(job->frame); }).share();
  writing_.push_back(reeling_.submit([this, job, drawn] {
    drawn.get();
    pictures_.add_to_reels(job->frame, job->for_reels);
    *job = {};  // The task lives on in its future.
  }));
  settle(threads_ + 4);
}

void Outputs::settle(size_t allowed) {
  for (; writing_.size() > allowed; writing_.pop_front()) writing_.front().get();
}

InferenceSummary Outputs::finish(bool stopped) {
  summary_.stopped = stopped;
  settle(0);
  if (summary_.images == 0) {
    if (stopped) return summary_;
    refuse("none of the {} images could be read", summary_.unreadable);
  }
  tables_->finish();
  lists_->finish();
  if (prelabels_) prelabels_->finish();
  pictures_.finish();
  return summary_;
}

}  // namespace maskwright::answers
