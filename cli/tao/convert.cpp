#include <fmt/ranges.h>

#include <charconv>

#include <maskwright/cli/tao/verb.h>
#include <maskwright/core/io/files.h>
#include <maskwright/core/log.h>
#include <maskwright/core/threads.h>
#include <maskwright/data/faults.h>
#include <maskwright/data/formats/labels.h>
#include <maskwright/data/image/image.h>
#include <maskwright/data/image/output.h>
#include <maskwright/data/masks/runs.h>
#include <maskwright/data/shards/write.h>

namespace maskwright::cli::tao {
namespace fs = std::filesystem;
namespace {

constexpr const char* kMaskKind = "converted mask";

struct ShardFlags : Verb {
  ConvertOptions options{.shards = 256};
};

struct MaskFlags : Verb {
  fs::path annotations;
  size_t count = 0;
};

uint8_t pixel_value(const Dataset& dataset, const Category& category) {
  const std::string& id = category.id.text;
  uint8_t value = 0;
  const auto [end, error] = std::from_chars(id.data(), id.data() + id.size(), value);
  if (error != std::errc() || end != id.data() + id.size() || value == 0) {
    refuse(
        "{}: category {} has the id {}, but a mask's pixel needs one from 1 to 255; train from "
        "the JSON itself, with data.train.annotations",
        dataset.name, category.name, id);
  }
  return value;
}

/// The image's name with its folders, unless those lead out of the output folder.
fs::path mask_name(const ImageRecord& image) {
  const fs::path name = fs::path(image.name).lexically_normal().replace_extension(".png");
  return name.is_absolute() || *name.begin() == ".." ? name.filename() : name;
}

/// Where objects overlap, the first one wins.
cv::Mat paint_mask(const Dataset& dataset, const ImageRecord& image) {
  cv::Mat mask = cv::Mat::zeros(image.size(), CV_8UC1);
  const auto objects = dataset.objects_of(image);
  for (auto object = objects.rbegin(); object != objects.rend(); ++object) {
    const Rle rle = dataset.rle_of(*object);
    const Box box = runs_box(rle.counts, rle.height);
    const cv::Rect window(cv::Rect2d(box.x, box.y, box.width, box.height));
    if (window.empty()) continue;
    mask(window).setTo(pixel_value(dataset, dataset.classes[object->category]),
                       rle_to_bitmap(rle, window));
  }
  return mask;
}

void convert_to_masks(const MaskFlags& flags) {
  Faults faults;
  Dataset dataset = read_truth(flags.annotations, faults, Split::kAll);
  faults.log_warnings();
  const size_t count = std::min(dataset.images.size(), flags.count > 0 ? flags.count : SIZE_MAX);

  std::vector<fs::path> files;
  Origins inputs{.files = label_files(flags.annotations)};
  for (const ImageRecord& image : dataset.images) inputs.files.emplace_back(image.bytes.file);
  OutputGuard guard(std::move(inputs));
  const fs::path log = flags.results_dir / "skipped_annotations_log.json";
  const Recognizer is_log = [](std::string_view text) {
    return text == "[]\n" || text.starts_with(R"([{"category": )");
  };
  guard.check_derived(log, is_log);
  const Recognizer is_mask = image_of_kind(kMaskKind, is_recognized(log, is_log));
  std::map<fs::path, std::string> sources;
  std::vector<JsonObject> skipped;
  for (const ImageRecord& image : std::span(dataset.images).first(count)) {
    if (image.size().empty()) {
      refuse("{}: image {} has no width and height to make a mask of", dataset.name, image.id.text);
    }
    files.push_back(fit_name(flags.results_dir / mask_name(image)));
    if (const auto [other, fresh] = sources.emplace(files.back(), image.name); !fresh) {
      refuse("{}: {} and {} would share the mask {}; rename one", dataset.name, other->second,
             image.name, files.back().string());
    }
    guard.check_derived(files.back(), is_mask);
    for (const Object& object : dataset.objects_of(image)) {
      (void)pixel_value(dataset, dataset.classes[object.category]);  // Before any file is written.
      if (object.outline.kind != MaskKind::kNone) continue;
      skipped.push_back({{"image", image.name},
                         {"category", dataset.classes[object.category].name},
                         {"error", "no segmentation"}});
    }
  }
  parallel_for(count, [&](size_t i) {
    write_image(files[i], paint_mask(dataset, dataset.images[i]), kMaskKind);
  });
  std::string text;
  JsonWriter json(text);
  json.list(JsonLayout::kRows);
  for (const JsonObject& record : skipped) json.value(record);
  json.end();
  write_file(log, text + '\n');
  log_info("wrote {} masks to {}; skipped {} annotations", count, flags.results_dir.string(),
           skipped.size());
}

}  // namespace

void describe_shard_convert(CLI::App& app) {
  const auto flags = std::make_shared<ShardFlags>();
  ConvertOptions& options = flags->options;
  app.description("Writes a data set as TFRecord shards.");
  flags->add_flags(app, "mask_rcnn");
  flags->results_dir = fs::temp_directory_path();
  app.add_option("-i,--image_dir", options.images, "The folder of images")->required();
  app.add_option("-a,--annotations_file", options.annotations, "The labels, in any format")
      ->required();
  app.add_option("-o,--output_dir", options.output, "The folder for the shards")->required();
  app.add_option("-t,--tag", options.tag, "Starts each shard's name; by default the labels' stem");
  app.add_option("-s,--num_shards", options.shards, "How many")
      ->check(CLI::PositiveNumber)
      ->capture_default_str();
  app.add_option("-r,--results_dir", flags->results_dir, "The folder for status.json")
      ->capture_default_str();
  app.add_flag("--include_masks")->description("Always on, as in TAO");
  app.callback([flags] {
    flags->also_read = {flags->options.annotations};
    flags->run("Conversion", [&](StatusLog& /*status*/) { convert_to_shards(flags->options); });
  });
}

void describe_mask_convert(CLI::App& app) {
  const auto flags = std::make_shared<MaskFlags>();
  app.description("Writes a PNG mask of category ids for each image of a data set.");
  flags->add_flags(app, "unet");
  app.add_option("-f,--coco_file", flags->annotations, "The labels, in any format")->required();
  app.add_option("-r,--results_dir", flags->results_dir, "The folder for the masks")->required();
  app.add_option("-n,--num_files", flags->count, "Convert only the first so many images");
  app.callback([flags] {
    flags->also_read = {flags->annotations};
    flags->run("Conversion", [&](StatusLog& /*status*/) { convert_to_masks(*flags); });
  });
}

}  // namespace maskwright::cli::tao
