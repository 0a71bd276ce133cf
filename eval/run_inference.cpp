#include <glob.h>

#include <algorithm>
#include <cctype>
#include <chrono>
#include <set>

#include <maskwright/core/io/files.h>
#include <maskwright/core/log.h>
#include <maskwright/data/image/image.h>
#include <maskwright/data/image/pixels.h>
#include <maskwright/data/reading.h>
#include <maskwright/eval/annotate.h>
#include <maskwright/eval/inference_files.h>
#include <maskwright/eval/results.h>
#include <maskwright/eval/run_inference.h>
#include <maskwright/runtime/predict_images.h>

namespace maskwright {
namespace fs = std::filesystem;
namespace {

Classes shown_classes(const Predictor& predictor, const InferenceOptions& options) {
  Classes classes = predictor.classes();
  for (size_t k = 0; k < std::min(classes.size(), options.classes.size()); ++k)
    classes[k] = options.classes[k];
  return classes;
}

void write_own_files(const InferenceFiles::Image& files, const cv::Mat& pixels,
                     const Prediction& prediction, const Classes& classes,
                     const InferenceOptions& options) {
  if (!files.mask.empty())
    InferenceFiles::write_mask(files, prediction.labels * options.mask_factor);
  if (!files.overlay.empty()) {
    const cv::Mat image = picture_of_pixels(pixels);
    InferenceFiles::write_overlay(
        files, prediction.labels.empty()
                   ? draw_detections(image, prediction.detections, classes, options.draw)
                   : draw_labels(image, prediction.labels, options.draw));
  }
  if (options.side_files) {
    write_file(files.side_file,
               options.side_files->contents(files.unique_name, pixels.size(), prediction));
  }
}

/// What is kept of an image once its pictures are written.
struct Outcome {
  cv::Size size;  // Empty if it could not be read.
  Detections detections;
  std::vector<Annotation> annotations;
};

InferenceSummary write_lists(std::vector<Outcome> outcomes, const InferenceFiles& files,
                             const Classes& classes, const InferenceOptions& options) {
  InferenceSummary summary;
  Dataset dataset{.classes = classes};
  Detections detections;
  std::vector<std::vector<Annotation>> annotations;
  for (size_t i = 0; i < outcomes.size(); ++i) {
    Outcome& outcome = outcomes[i];
    if (outcome.size.empty()) {
      ++summary.unreadable;
      continue;
    }
    for (Detection& detection : outcome.detections) {
      detection.image = static_cast<int32_t>(summary.images);
      summary.objects += detection.score >= options.draw.threshold ? 1 : 0;
      detections.push_back(std::move(detection));
    }
    annotations.push_back(std::move(outcome.annotations));
    dataset.images.push_back({{std::to_string(++summary.images)},
                              files.images[i].name.generic_string(),
                              outcome.size.height,
                              outcome.size.width});
  }
  if (summary.images == 0) refuse("none of the {} images could be read", summary.unreadable);
  if (!files.results.empty()) write_results(files.results, detections, dataset, true);
  if (!files.index.empty()) files.write_index(dataset);
  if (!files.annotations.empty())
    files.write_annotations(with_annotations(std::move(dataset), annotations));
  return summary;
}

}  // namespace

std::vector<fs::path> find_images(const fs::path& images) {
  std::vector<fs::path> matches{images};
  if (std::error_code ignored; !fs::exists(images, ignored)) {
    glob_t found{};
    ::glob(images.c_str(), GLOB_BRACE | GLOB_TILDE, nullptr, &found);
    matches.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
    ::globfree(&found);
    if (matches.empty())
      refuse("{}: no such image or folder, and as a pattern it matches nothing", images.string());
  }
  std::set<fs::path> files;
  for (const fs::path& match : matches) {
    for (const fs::path& file : fs::is_directory(match) ? list_images(match) : std::vector{match})
      files.insert(file);
  }
  if (files.empty()) refuse("{}: holds no images", images.string());
  return {files.begin(), files.end()};
}

InferenceSummary run_inference(Predictor& predictor, const InferenceOptions& options) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  const InferenceFiles files(predictor.spec(), options);
  const Classes classes = shown_classes(predictor, options);
  make_folder(options.output);

  std::vector<Outcome> outcomes(files.images.size());
  ImageStream stream{.count = outcomes.size(), .keep_images = true};
  stream.read = [&](size_t i) {
    try {
      return read_pixels({.bytes = {files.images[i].file.string()}, .page = files.images[i].page},
                         predictor.spec());
    } catch (const InputError& error) {
      log_warning("{}; it is skipped", error.what());
      return cv::Mat();
    }
  };
  stream.consume = [&](size_t i, const cv::Mat& image, Prediction prediction) {
    write_own_files(files.images[i], image, prediction, classes, options);
    if (!options.annotations.empty())
      outcomes[i].annotations = annotate(prediction, image.size(), options.draw.threshold);
    outcomes[i].size = image.size();
    outcomes[i].detections = std::move(prediction.detections);
  };
  stream.name = [&](size_t i) { return files.images[i].name.string(); };
  if (options.progress) {
    stream.progress = [&](size_t done) {
      options.progress(static_cast<int64_t>(done), std::ssize(outcomes));
    };
  }
  predict_images(predictor, stream);

  InferenceSummary summary = write_lists(std::move(outcomes), files, classes, options);
  summary.seconds = std::chrono::duration<double>(Clock::now() - start).count();
  return summary;
}

}  // namespace maskwright
