#include <glob.h>

#include <algorithm>
#include <cctype>
#include <chrono>
#include <set>

#include <maskwright/core/log.h>
#include <maskwright/data/coco.h>
#include <maskwright/data/image.h>
#include <maskwright/eval/annotate.h>
#include <maskwright/eval/predict_images.h>
#include <maskwright/eval/results.h>
#include <maskwright/eval/run_inference.h>

namespace maskwright {
namespace fs = std::filesystem;
namespace {

fs::path normal(const fs::path& path) { return fs::absolute(path).lexically_normal(); }

bool lies_in(const fs::path& file, const fs::path& folder) {
  const fs::path relative = file.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

std::string lower(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

/// Leaves out what an earlier run wrote, which this one would overwrite.
std::vector<fs::path> inputs_of(const InferenceOptions& options, bool semantic) {
  std::vector<fs::path> files = options.images;
  for (const fs::path& written : {options.overlays, semantic ? options.masks : fs::path()}) {
    if (written.empty()) continue;
    const fs::path folder = fs::weakly_canonical(normal(options.output / written));
    const size_t left_out = std::erase_if(files, [&](const fs::path& file) {
      std::error_code ignored;  // Reading the file reports what is wrong with its path.
      return lies_in(fs::weakly_canonical(normal(file), ignored), folder);
    });
    if (left_out == 0) continue;
    if (files.empty())
      refuse("{}: the images lie where pictures are written; choose another output folder",
             folder.string());
    log_warning("{}: its {} images are left out, since pictures are written there", folder.string(),
                left_out);
  }
  if (files.empty()) refuse("inference needs at least one image");
  return files;
}

/// Each file's path from the deepest folder that holds them all, so never with "..".
std::vector<fs::path> relative_names(const std::vector<fs::path>& files) {
  fs::path folder = normal(files.front()).parent_path();
  for (const fs::path& file : files) {
    while (folder.has_relative_path() && !lies_in(normal(file).parent_path(), folder))
      folder = folder.parent_path();
  }
  std::vector<fs::path> names;
  for (const fs::path& file : files) names.push_back(normal(file).lexically_relative(folder));
  return names;
}

/// Of a.jpg and a.png, the second becomes a-2.png; case does not count, as on some file systems.
std::vector<fs::path> with_unique_stems(std::vector<fs::path> names) {
  const auto key = [](fs::path name) { return lower(name.replace_extension().string()); };
  std::set<std::string> taken;
  std::vector<fs::path*> repeats;
  for (fs::path& name : names) {
    if (!taken.insert(key(name)).second) repeats.push_back(&name);
  }
  for (fs::path* name : repeats) {
    const fs::path first = *name;
    for (int copy = 2; !taken.insert(key(*name)).second; ++copy) {
      name->replace_filename(
          fmt::format("{}-{}{}", first.stem().string(), copy, first.extension().string()));
    }
  }
  return names;
}

Classes shown_classes(const Predictor& predictor, const InferenceOptions& options) {
  Classes classes = predictor.classes();
  for (size_t k = 0; k < std::min(classes.size(), options.classes.size()); ++k)
    classes[k] = options.classes[k];
  return classes;
}

void write_pictures(fs::path name, const cv::Mat& image, const Prediction& prediction,
                    const Classes& classes, const InferenceOptions& options) {
  const bool semantic = !prediction.labels.empty();
  if (!options.overlays.empty()) {
    const std::string extension = lower(name.extension().string());
    if (extension != ".jpg" && extension != ".jpeg" && extension != ".png")
      name.replace_extension(".png");
    write_image(options.output / options.overlays / name,
                semantic ? draw_labels(image, prediction.labels, options.draw)
                         : draw_detections(image, prediction.detections, classes, options.draw));
  }
  if (semantic && !options.masks.empty()) {
    write_image(options.output / options.masks / name.replace_extension(".png"), prediction.labels);
  }
}

/// What is kept of an image once its pictures are written.
struct Outcome {
  cv::Size size;  // Empty if it could not be read.
  Detections detections;
  std::vector<Annotation> annotations;
};

InferenceSummary write_lists(std::vector<Outcome> outcomes, const std::vector<fs::path>& names,
                             const Classes& classes, bool semantic,
                             const InferenceOptions& options) {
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
                              names[i].generic_string(),
                              outcome.size.height,
                              outcome.size.width});
  }
  if (summary.images == 0) refuse("none of the {} images could be read", summary.unreadable);
  if (!semantic && !options.results.empty()) {
    write_results(options.output / options.results, detections, dataset, true);
    if (!options.index.empty()) write_coco(options.output / options.index, dataset);
  }
  if (!options.annotations.empty()) {
    write_coco(options.output / options.annotations,
               with_annotations(std::move(dataset), annotations));
  }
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
  const bool semantic = predictor.spec().task == TaskKind::kUnet;
  const std::vector<fs::path> files = inputs_of(options, semantic);
  const std::vector<fs::path> names = relative_names(files);
  const std::vector<fs::path> output_names = with_unique_stems(names);
  const Classes classes = shown_classes(predictor, options);
  if (std::error_code error; !fs::create_directories(options.output, error) && error) {
    refuse("{}: cannot make the output folder: {}", options.output.string(), error.message());
  }

  std::vector<Outcome> outcomes(files.size());
  ImageStream stream{.count = files.size(), .keep_images = true};
  stream.read = [&](size_t i) {
    try {
      return read_image(files[i], {.channels = predictor.spec().model.input_channels});
    } catch (const InputError& error) {
      log_warning("{}; it is skipped", error.what());
      return cv::Mat();
    }
  };
  stream.consume = [&](size_t i, const cv::Mat& image, Prediction prediction) {
    write_pictures(output_names[i], image, prediction, classes, options);
    if (options.on_image) options.on_image(output_names[i], image, prediction);
    if (!options.annotations.empty())
      outcomes[i].annotations = annotate(prediction, image.size(), options.draw.threshold);
    outcomes[i].size = image.size();
    outcomes[i].detections = std::move(prediction.detections);
  };
  if (options.progress) {
    stream.progress = [&](size_t done) {
      options.progress(static_cast<int64_t>(done), static_cast<int64_t>(files.size()));
    };
  }
  predict_images(predictor, stream);

  InferenceSummary summary = write_lists(std::move(outcomes), names, classes, semantic, options);
  summary.seconds = std::chrono::duration<double>(Clock::now() - start).count();
  return summary;
}

}  // namespace maskwright
