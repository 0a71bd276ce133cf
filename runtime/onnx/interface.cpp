#include <nlohmann/json.hpp>

#include <algorithm>

#include <maskwright/core/io/json_writer.h>
#include <maskwright/core/log.h>
#include <maskwright/core/task.h>
#include <maskwright/data/image/image.h>
#include <maskwright/data/image/pixels.h>
#include <maskwright/runtime/onnx/interface.h>

namespace maskwright::exporting {
namespace {

using nlohmann::json;

std::string describe_preprocessing(const Spec& spec) {
  const Preprocessing p = preprocessing_for(spec);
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
  return {{"maskwright.version", std::to_string(kFormatVersion)},
          {"maskwright.spec", to_yaml(description.spec)},
          {"maskwright.classes", classes},
          {"maskwright.batch_size", std::to_string(description.batch_size)},
          {"maskwright.preprocessing", describe_preprocessing(description.spec)}};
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
  if (entry("version") != std::to_string(kFormatVersion)) {
    refuse("{}: has format version {}, but this program reads version {}; export it again",
           file.string(), entry("version"), kFormatVersion);
  }
  Description description{.spec = parse_yaml_spec(entry("spec"), file)};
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
  return description;
}

}  // namespace maskwright::exporting
