#include <nlohmann/json.hpp>

#include <algorithm>

#include <maskwright/core/io/json_writer.h>
#include <maskwright/core/log.h>
#include <maskwright/core/stored_thresholds.h>
#include <maskwright/core/task.h>
#include <maskwright/data/image/image.h>
#include <maskwright/data/image/pixels.h>
#include <maskwright/runtime/onnx/interface.h>

namespace maskwright::exporting {
namespace {

using nlohmann::json;

const char* filter_name(Interpolation interpolation) {
  if (interpolation == Interpolation::kNearest) return "nearest";
  if (interpolation == Interpolation::kBicubic) return "bicubic";
  return interpolation == Interpolation::kArea ? "area" : "bilinear";
}

/// For a client that has only the file.
std::string describe_results(const Spec& spec) {
  std::string text;
  JsonWriter out(text, kCompactJson);
  out.object();
  if (task<TaskTraits>(spec).finds_objects) {
    out.member("boxes", "x1 y1 x2 y2 in input pixels; pixel i spans i to i + 1");
    out.member("labels", "as in maskwright.classes; 0 in an empty slot, whose score is 0");
    out.member("masks", "probabilities on a grid of cells that fills the box");
    out.member(
        "paste",
        "take each pixel whose centre lies in the box, and whose probability, interpolated "
        "bilinearly between the centres of the cells with 0 beyond them, is above mask_threshold");
    out.member("mask_threshold", 0.5);
  } else {
    out.member("labels", "each input pixel's class, as in maskwright.classes");
    out.member("paste", "cut off the padding, and resize by nearest neighbour");
  }
  out.end();
  return text;
}

/// A plain file is made to be handed on, so it names no file of its maker's.
Spec without_paths(Spec spec) {
  spec.data.train = spec.data.val = spec.data.test = {};
  spec.data.more_train.clear();
  spec.data.held_out.clear();
  spec.data.split = 0;
  spec.model.pretrained = "none";
  spec.train.distill.teacher.clear();
  return spec;
}

std::string describe_preprocessing(const Spec& spec, bool plain) {
  const Preprocessing p =
      plain ? Preprocessing{kPlainInput, 1, std::vector<float>(spec.model.input_channels)}
            : preprocessing_for(spec);
  const Fit fit = input_fit(spec);
  const char* colors = p.offsets.size() == 1   ? "grey"
                       : p.offsets.size() != 3 ? "bands"
                       : p.bgr                 ? "bgr"
                                               : "rgb";
  const char* padding = fit == Fit::kPadCenter ? "pad_center" : "pad_corner";
  std::string text;
  JsonWriter out(text, kCompactJson);
  out.object().member("channels", colors).member("fit", fit == Fit::kStretch ? "stretch" : padding);
  out.member("image_size", spec.data.image_size.value()).member("input", p.input);
  out.member("offsets", p.offsets).member("scale", p.scale);
  out.member("layout", plain ? "NHWC" : "NCHW")
      .member("dtype", plain && !has_pixel_range(spec) ? "uint8" : "float32");
  out.member("resize_filter", filter_name(spec.data.interpolation))
      .member("antialias", false)
      .member("pad_value", 0);
  if (const TileSpec& tiles = spec.data.tiles; tiles.enabled)
    out.key("tiles").object().member("scale", tiles.scale).member("overlap", tiles.overlap).end();
  if (!spec.data.channels.empty()) out.member("bands", spec.data.channels);
  if (has_pixel_range(spec)) {
    const auto& ranges = *spec.data.pixel_range;
    out.member("pixel_limits", std::array{kLeastPixel, kMostPixel}).key("ranges").list();
    for (size_t c = 0; c < p.offsets.size(); ++c)
      out.value(ranges[(p.bgr ? 2 - c : c) % ranges.size()]);
    out.end();
  }
  out.end();
  return text;
}

template <typename Pixel>
void fill_input(const Array& images, const Preprocessing& preprocessing, float* to) {
  const int64_t pixels = images.shape[1] * images.shape[2];
  const int64_t channels = images.shape[3];
  for (int64_t n = 0; n < images.shape[0]; ++n) {
    const Pixel* image = &images.as<Pixel>()[n * pixels * channels];
    for (int64_t c = 0; c < channels; ++c) {
      const Pixel* from = image + (preprocessing.bgr ? 2 - c : c);
      const float offset = preprocessing.offsets[c];
      for (int64_t i = 0; i < pixels; ++i) {
        *to++ = preprocessing.scale * (static_cast<float>(from[i * channels]) - offset);
      }
    }
  }
}

}  // namespace

Preprocessing preprocessing_for(const Spec& spec) {
  const ModelSpec& model = spec.model;
  const bool color = model.input_channels == 3;
  // nvinfer has one scale. Green's is the one in TAO's configs, so those go on working.
  Preprocessing p{.input = task<TaskTraits>(spec).input_name,
                  .scale = static_cast<float>(1 / model.pixel_std[color ? 1 : 0]),
                  .bgr = color && model.export_bgr};
  for (int c = 0; c < model.input_channels; ++c) {
    p.offsets.push_back(static_cast<float>(model.pixel_mean[p.bgr ? 2 - c : c % 3]));
  }
  return p;
}

Array preprocess(const Array& images, const Preprocessing& preprocessing) {
  const auto& shape = images.shape;
  const Array input = Array::empty(DType::kFloat32, {shape[0], shape[3], shape[1], shape[2]});
  (images.dtype == DType::kFloat32
       ? fill_input<float>
       : fill_input<uint8_t>)(images, preprocessing, input.as<float>().data());
  return input;
}

Metadata to_metadata(const Description& description) {
  std::string classes;
  JsonWriter out(classes, kCompactJson);
  out.list();
  int label = task<TaskTraits>(description.spec).first_label;
  for (const Category& category : description.classes) {
    out.object()
        .member("id", category.id)
        .member("label", label++)
        .member("name", category.name)
        .end();
  }
  out.end();
  const auto& [spec, names, batch_size, free_batch, plain, thresholds] = description;
  Metadata metadata{
      {"maskwright.version", std::to_string(plain ? kPlainFormatVersion : kFormatVersion)},
      {"maskwright.spec", to_yaml(plain ? without_paths(spec) : spec)},
      {"maskwright.classes", classes},
      {"maskwright.batch_size", std::to_string(batch_size)},
      {"maskwright.preprocessing", describe_preprocessing(spec, plain)}};
  if (free_batch) metadata["maskwright.free_batch"] = "true";
  if (plain) metadata["maskwright.postprocessing"] = describe_results(spec);
  if (!thresholds.empty()) metadata["maskwright.thresholds"] = thresholds_text(thresholds);
  return metadata;
}

Description from_metadata(const Metadata& metadata, const std::filesystem::path& file) {
  const auto entry = [&](const std::string& key) -> const std::string& {
    const auto found = metadata.find("maskwright." + key);
    if (found == metadata.end()) {
      refuse("{}: its metadata has no maskwright.{}; give a file that `maskwright export` wrote",
             file.string(), key);
    }
    return found->second;
  };
  const bool plain = entry("version") == std::to_string(kPlainFormatVersion);
  if (!plain && entry("version") != std::to_string(kFormatVersion)) {
    refuse("{}: has format version {}, but this program reads up to version {}; export it again",
           file.string(), entry("version"), kPlainFormatVersion);
  }
  Description description{.spec = parse_yaml_spec(entry("spec"), file),
                          .free_batch = metadata.contains("maskwright.free_batch"),
                          .plain = plain};
  try {
    description.batch_size = json::parse(entry("batch_size")).get<int>();
    for (const json& category : json::parse(entry("classes"))) {
      const json& id = category.at("id");
      description.classes.push_back(
          {{id.is_string() ? id.get<std::string>() : id.dump(), id.is_string()},
           category.at("name").get<std::string>()});
    }
  } catch (const json::exception& error) {
    refuse("{}: its metadata is damaged ({}); export it again", file.string(), error.what());
  }
  if (metadata.contains("maskwright.thresholds"))
    description.thresholds = parse_thresholds(entry("thresholds"), description.classes.size());
  return description;
}

}  // namespace maskwright::exporting
