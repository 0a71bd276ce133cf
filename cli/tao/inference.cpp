#include <fmt/ranges.h>

#include <sstream>

#include <maskwright/cli/tao/verb.h>
#include <maskwright/core/io/files.h>
#include <maskwright/core/log.h>
#include <maskwright/core/spec/value.h>
#include <maskwright/data/image/image.h>
#include <maskwright/data/semantic/semantic.h>
#include <maskwright/eval/run_inference.h>
#include <maskwright/runtime/predict.h>

namespace maskwright::cli::tao {
namespace fs = std::filesystem;
namespace {

struct Flags : Verb {
  fs::path images;
  fs::path class_map;
  double threshold = 0.6;
  bool include_mask = false;
};

/// Line k of the file names the category with the id k.
Classes renamed(Classes classes, const fs::path& class_map) {
  const std::string text = read_file(class_map);
  std::istringstream lines{std::string(spec_detail::without_bom(text))};
  int id = 1;
  for (std::string name; std::getline(lines, name); ++id) {
    name.erase(name.find_last_not_of(" \t\r") + 1);
    for (Category& category : classes) {
      if (!name.empty() && category.id.text == std::to_string(id)) category.name = name;
    }
  }
  return classes;
}

/// One image's detections, as in the label files that TAO writes when it runs an engine.
std::string label_json(const fs::path& name, cv::Size size, const Detections& detections,
                       const Classes& classes, double threshold) {
  std::string text;
  JsonWriter records(text);
  records.list(JsonLayout::kRows);
  int id = 0;
  for (const Detection& found : detections) {
    if (found.score < threshold) continue;
    const auto [x, y, width, height] = found.box;
    JsonObject record{{"area", found.area},
                      {"bbox", std::array{x, y, width, height}},
                      {"category_id", classes[found.category].id},
                      {"id", id++},
                      {"image_id", name.string()},
                      {"is_crowd", 0},
                      {"score", found.score}};
    if (!found.mask.empty()) {
      record["segmentation"] =
          JsonObject{{"size", std::array{size.height, size.width}}, {"counts", found.mask}};
    }
    records.value(record);
  }
  records.end();
  return text + '\n';
}

void set_up_mask_rcnn(const Flags& flags, const Predictor& predictor, InferenceOptions& options) {
  options.images = find_images(flags.images);
  options.overlays = "images_annotated";
  options.draw.threshold = flags.threshold;
  options.draw.masks = flags.include_mask;
  if (!flags.class_map.empty()) options.classes = renamed(predictor.classes(), flags.class_map);
  options.also_read = {flags.class_map};
  options.side_files = {
      "labels", ".json",
      [](std::string_view text) { return text == "[]\n" || text.starts_with(R"([{"area": )"); },
      [&](const fs::path& name, cv::Size size, const Prediction& prediction) {
        return label_json(name, size, prediction.detections, predictor.classes(), flags.threshold);
      }};
}

void set_up_unet(const Flags& flags, const Predictor& predictor, InferenceOptions& options) {
  const Spec& spec = predictor.spec();
  if (flags.images.empty() && !is_given(spec.data.test)) {
    refuse("there are no images to run on; set dataset_config.test_images_path, or give -i");
  }
  options.images =
      flags.images.empty() ? list_source_images(spec.data.test) : find_images(flags.images);
  options.overlays = "vis_overlay_tlt";
  options.draw.opacity = 0.5;
  const bool black_and_white = spec.model.input_channels == 1 && predictor.classes().size() == 2;
  options.masks = "mask_labels_tlt";
  options.mask_factor = black_and_white ? 255 : 1;
  OutputGuard(origins_of(spec)).check_derived(flags.results_dir / kClassMapping, is_class_mapping);
  write_class_mapping(flags.results_dir, spec, predictor.classes());
}

void infer(const Flags& flags) {
  const std::unique_ptr<Predictor> predictor = flags.open_model();
  InferenceOptions options{.output = flags.results_dir,
                           .masks = {},
                           .results = {},
                           .index = {},
                           .objects = {},
                           .counts = {}};
  (flags.is_unet() ? set_up_unet : set_up_mask_rcnn)(flags, *predictor, options);
  const InferenceSummary summary = run_inference(*predictor, options);
  log_info("wrote the results for {} to {}", count_of(summary.images, "image"),
           flags.results_dir.string());
}

}  // namespace

void describe_inference(CLI::App& app, std::string_view task) {
  const auto flags = std::make_shared<Flags>();
  app.description("Runs a model on images and draws what it finds.");
  flags->add_flags(app, task);
  flags->add_spec(app, "-e,--experiment_spec");
  flags->results_dir = fs::temp_directory_path();
  app.add_option("-m,--model_path", flags->model, "A checkpoint or an exported .onnx file")
      ->required();
  app.add_option("-o,-r,--results_dir", flags->results_dir, "The folder for the results")
      ->capture_default_str();
  add_idle_option(app, "-b,--batch_size", "the spec sets the batch");
  if (flags->is_unet()) {
    app.add_option("-i,--image_dir", flags->images, "The images, if not the spec's test set");
  } else {
    app.add_option("-i,--image_dir", flags->images, "The images")->required();
    app.add_option("-c,--class_map", flags->class_map, "Names to show; line 1 is category id 1");
    app.add_option("-t,--threshold", flags->threshold, "The least score")
        ->check(CLI::Range(0.0, 1.0))
        ->capture_default_str();
    app.add_flag("--include_mask", flags->include_mask, "Draw masks as well as boxes");
  }
  app.callback([flags] {
    flags->also_read = {flags->class_map};
    flags->run("Inference", [&](StatusLog& /*status*/) { infer(*flags); });
  });
}

}  // namespace maskwright::cli::tao
