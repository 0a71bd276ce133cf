#include <maskwright/cli/model_options.h>
#include <maskwright/cli/progress.h>
#include <maskwright/cli/verbs.h>
#include <maskwright/core/log.h>
#include <maskwright/core/task.h>
#include <maskwright/data/masks/runs.h>
#include <maskwright/eval/run_inference.h>
#include <maskwright/runtime/predict.h>

namespace maskwright::cli {
namespace {

struct Flags {
  ModelArguments model;
  std::vector<std::string> images;
  bool annotations = false;
  bool no_overlays = false;
  InferenceOptions options;
};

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
  if (flags.annotations) options.annotations = "annotations.json";
  if (flags.no_overlays) options.overlays.clear();
  options.progress = log_progress();
  flags.model.options.images = std::ssize(options.images);

  const std::unique_ptr<Predictor> predictor = open_model(flags.model.path, flags.model.options);
  const InferenceSummary done = run_inference(*predictor, options);
  if (done.unreadable > 0)
    log_warning("{} of {} images could not be read", done.unreadable, options.images.size());
  if (task<TaskTraits>(predictor->spec()).finds_objects) {
    log_info("found {} scoring {} or more", count_of(done.objects, "object"),
             options.draw.threshold);
  }
  log_info("wrote {} for {} in {:.2f} s, {:.1f} images/s", options.output.string(),
           count_of(done.images, "image"), done.seconds,
           static_cast<double>(done.images) / done.seconds);
}

}  // namespace

void describe_inference(CLI::App& app) {
  const auto flags = std::make_shared<Flags>();
  app.description("Runs a model on images and writes pictures and files of what it finds.");
  add_model_options(app, flags->model);
  app.add_option("-i,--images", flags->images, "Images, folders or globs")
      ->required()
      ->type_name("IMAGES");
  app.add_option("-o,--output", flags->options.output, "The folder to write into")
      ->required()
      ->type_name("DIR");
  app.add_option("-t,--threshold", flags->options.draw.threshold,
                 "The least score to draw or annotate")
      ->check(CLI::Range(0.0, 1.0))
      ->capture_default_str();
  app.add_flag("--annotations", flags->annotations,
               "Also write annotations.json, a COCO data set to correct in CVAT");
  app.add_flag("--no_overlays,--no-overlays", flags->no_overlays, "Draw no pictures");
  app.callback([flags] { infer(*flags); });
}

}  // namespace maskwright::cli
