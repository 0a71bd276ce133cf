#include <maskwright/cli/model_options.h>
#include <maskwright/cli/progress.h>
#include <maskwright/cli/verbs.h>
#include <maskwright/core/log.h>
#include <maskwright/core/task.h>
#include <maskwright/eval/run_inference.h>
#include <maskwright/runtime/thresholds.h>
#include <maskwright/train/run/signals.h>

namespace maskwright::cli {
namespace {

struct Flags {
  ModelArguments model;
  std::vector<std::string> images;
  std::optional<double> threshold;
  std::string format;
  InferenceOptions options;
};

/// `flags.format` is the word after --annotations, which may be none or an override.
void ask_for_annotations(Flags& flags) {
  std::string format = flags.format;
  if (format == "false") return;
  if (format.find('=') != std::string::npos)
    flags.model.options.overrides.push_back(std::exchange(format, ""));
  if (format.empty() || format == "true" || format == "coco") {
    flags.options.annotations = "annotations.json";
  } else if (format == "yolo" || format == "labelme") {
    flags.options.annotations = format;
    flags.options.annotation_format = format == "yolo" ? LabelOutput::kYolo : LabelOutput::kLabelMe;
  } else {
    refuse("--annotations is {}, but must be coco, yolo or labelme", format);
  }
}

void log_found(const InferenceSummary& done, const Predictor& predictor, const Flags& flags) {
  const std::string objects = count_of(done.objects, "object");
  const auto [lowest, highest] = std::ranges::minmax(flags.options.thresholds);
  if (!task<TaskTraits>(predictor.spec()).finds_objects) {
    log_info("found {}", count_of(done.objects, "region"));
  } else if (flags.threshold || predictor.thresholds().empty()) {
    log_info("found {} scoring {} or more", objects, lowest);
  } else if (lowest == highest) {
    log_info("found {} scoring {} or more, the model's own threshold", objects, lowest);
  } else {
    log_info("found {} at the model's own thresholds, {} to {} by class", objects, lowest, highest);
  }
  if (flags.options.track) {
    log_info("tracked {} in {}", count_of(done.distinct, "distinct object"),
             count_of(done.sequences, "sequence"));
  }
}

void infer(Flags flags) {
  InferenceOptions& options = flags.options;
  // A shell expands `-i *.jpg` to many words, and any overrides follow them.
  for (const std::string& word : flags.images) {
    const size_t equals = word.find('=');
    if (equals != std::string::npos && word.find_first_of("/*?") > equals &&
        !std::filesystem::exists(word)) {
      flags.model.options.overrides.push_back(word);
      continue;
    }
    for (const std::filesystem::path& file : find_images(word)) options.images.push_back(file);
  }
  options.progress = log_progress();
  flags.model.options.images = images_expected(options.images);

  const std::unique_ptr<Predictor> predictor = open_model(flags.model.path, flags.model.options);
  options.thresholds = thresholds_of(*predictor);
  if (flags.threshold) std::ranges::fill(options.thresholds, *flags.threshold);
  const StopSignals signals;
  options.stop = StopSignals::received;
  const InferenceSummary done = run_inference(*predictor, options);
  if (done.stopped && done.images == 0)
    throw std::runtime_error("stopped before the first image was done");
  if (done.unreadable > 0)
    log_warning("{} of {} images could not be read", done.unreadable,
                done.unreadable + done.images);
  log_found(done, *predictor, flags);
  log_info("wrote {} for {} in {:.2f} s, {:.1f} images/s", options.output.string(),
           count_of(done.images, "image"), done.seconds,
           static_cast<double>(done.images) / done.seconds);
  if (done.stopped) throw std::runtime_error("stopped before the end; the files hold those images");
}

void add_output_flags(CLI::App& app, InferenceOptions& options) {
  const auto flag = [&](const char* names, const char* help, const std::function<void()>& act) {
    app.add_flag_callback(names, act, help);
  };
  app.add_option("--pixel_size,--pixel-size", options.pixel_size,
                 "A pixel's side, in the unit that the tables are to have")
      ->type_name("SIZE");
  app.add_flag("--track", options.track,
               "Ids that last through a video, a stack or numbered images");
  flag("--crops", "Also write a picture of each object", [&] { options.crops = "crops"; });
  flag("--id_masks,--id-masks", "Also write each pixel's object id",
       [&] { options.id_masks = "ids"; });
  app.add_flag("--stacks", options.stacks, "A TIFF stack's overlays and masks are stacks too");
  flag("--no_overlays,--no-overlays", "Draw no pictures", [&] { options.overlays.clear(); });
  flag("--no_boxes,--no-boxes", "Draw no boxes", [&] { options.draw.boxes = false; });
  flag("--no_captions,--no-captions", "Draw no captions", [&] { options.draw.captions = false; });
  flag("--no_masks,--no-masks", "Draw no masks", [&] { options.draw.masks = false; });
}

}  // namespace

void describe_inference(CLI::App& app) {
  const auto flags = std::make_shared<Flags>();
  app.description(
      "Runs a model on images or video, and writes tables and pictures of what it finds.");
  add_model_options(app, flags->model);
  app.add_option("-i,--images", flags->images, "Images, TIFF stacks, videos, folders or globs")
      ->required()
      ->type_name("IMAGES");
  app.add_option("-o,--output", flags->options.output, "The folder to write into")
      ->required()
      ->type_name("DIR");
  app.add_option("-t,--threshold", flags->threshold,
                 "The least score of an object; by default the model's own, or else 0.5")
      ->check(CLI::Range(0.0, 1.0));
  const CLI::Option* annotations =
      app.add_option("--annotations", flags->format,
                     "Also write labels to correct: coco (the default), yolo or labelme")
          ->expected(0, 1)
          ->type_name("FORMAT");
  add_output_flags(app, flags->options);
  app.callback([flags, annotations] {
    if (annotations->count() > 0) ask_for_annotations(*flags);
    infer(*flags);
  });
}

}  // namespace maskwright::cli
