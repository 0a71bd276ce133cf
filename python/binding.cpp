// The runtime as C functions, which maskwright/_library.py declares for ctypes. So one wheel serves
// every version of Python, and no call holds the GIL.
#include <nlohmann/json.hpp>

#include <mutex>

#include <maskwright/core/io/files.h>
#include <maskwright/core/log.h>
#include <maskwright/data/image/image.h>
#include <maskwright/data/image/pixels.h>
#include <maskwright/runtime/draw.h>
#include <maskwright/runtime/open_model.h>
#include <maskwright/runtime/polygons.h>
#include <maskwright/runtime/predict_images.h>
#include <maskwright/runtime/regions.h>
#include <maskwright/runtime/thresholds.h>

namespace maskwright {
namespace {

using Json = nlohmann::json;

struct Model {
  std::unique_ptr<Predictor> predictor;
  std::mutex busy;
};

struct Found {
  Classes classes;
  cv::Mat pixels;
  Prediction prediction;
};

std::string text_of(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// What `call` gives or throws, as JSON that lasts until this thread's next call.
template <typename Call>
const char* answer(const Call& call) {
  thread_local std::string text;
  try {
    text = text_of({{"value", call()}});
  } catch (const InputError& error) {
    text = text_of({{"fault", error.what()}, {"input", true}});
  } catch (const std::exception& error) {
    text = text_of({{"fault", cause_of(error)}, {"input", false}});
  }
  return text.c_str();
}

/// A negative threshold asks for the model's own.
Json find(Model& model, cv::Mat pixels, double threshold, Found** result) {
  Predictor& predictor = *model.predictor;
  auto found = std::make_unique<Found>(Found{predictor.classes(), std::move(pixels)});
  Prediction& prediction = found->prediction;
  {
    const std::lock_guard lock(model.busy);
    prediction = predict_pixels(predictor, found->pixels);
  }
  std::vector<double> thresholds = thresholds_of(predictor);
  if (threshold >= 0) std::ranges::fill(thresholds, threshold);
  keep_confident(prediction.detections, thresholds);
  if (!prediction.labels.empty()) prediction.detections = regions_of(prediction.labels);

  Json objects = Json::array();
  for (const Detection& object : prediction.detections) {
    const auto& [x, y, width, height] = object.box;
    objects.push_back({{"box", {x, y, x + width, y + height}},
                       {"score", object.score},
                       {"label", object.category},
                       {"extras", object.extras}});
  }
  Json summary{{"size", {found->pixels.rows, found->pixels.cols}},
               {"semantic", !prediction.labels.empty()},
               {"objects", objects}};
  *result = found.release();
  return summary;
}

cv::Mat picture_of(const Found& found, bool masks, bool boxes, bool captions) {
  const DrawOptions options{.threshold = 0, .masks = masks, .boxes = boxes, .captions = captions};
  const cv::Mat image = picture_of_pixels(found.pixels);
  const auto& [detections, labels] = found.prediction;
  return labels.empty() ? draw_detections(image, detections, found.classes, options)
                        : draw_labels(image, labels, options);
}

Json copy(const cv::Mat& image, uint8_t* into) {
  image.copyTo(cv::Mat(image.size(), image.type(), into));
  return nullptr;
}

}  // namespace

extern "C" {

const char* maskwright_open(const char* path, const char* const* overrides, int count,
                            Model** result) {
  return answer([&] {
    auto model = std::make_unique<Model>();
    model->predictor = open_model(path, {.overrides = {overrides, overrides + count}, .images = 1});
    const Predictor& predictor = *model->predictor;
    Json summary{{"device", predictor.device()}, {"thresholds", thresholds_of(predictor)}};
    for (const Category& one : predictor.classes()) summary["classes"].push_back(one.name);
    *result = model.release();
    return summary;
  });
}

void maskwright_close(Model* model) { delete model; }
void maskwright_forget(Found* found) { delete found; }

const char* maskwright_predict_file(Model* model, const char* path, double threshold,
                                    Found** result) {
  return answer([&] {
    const Spec& spec = model->predictor->spec();
    const StoredImage image = decode_stored(read_file(path), path, stored_options(spec));
    return find(*model, to_pixels(image, spec, path), threshold, result);
  });
}

/// `depth` is OpenCV's code for the samples' type.
const char* maskwright_predict_array(Model* model, void* samples, int64_t height, int64_t width,
                                     int channels, int depth, double threshold, Found** result) {
  return answer([&] {
    const std::string name = "the array";
    if (channels < 1 || channels > CV_CN_MAX) {
      refuse("{}: has {} channels; its axes must be height, width and channels", name, channels);
    }
    const cv::Mat image(checked_size(width, height, name), CV_MAKETYPE(depth, channels), samples);
    return find(*model, to_pixels({image.clone()}, model->predictor->spec(), name), threshold,
                result);
  });
}

/// into: [objects, H, W].
const char* maskwright_masks(const Found* found, uint8_t* into) {
  return answer([&] {
    for (const Detection& object : found->prediction.detections) {
      copy(rle_to_bitmap(rle_of(object, found->pixels.size())), into);
      into += found->pixels.total();
    }
    return Json();
  });
}

/// into: [H, W].
const char* maskwright_label_map(const Found* found, uint8_t* into) {
  return answer([&] { return copy(found->prediction.labels, into); });
}

const char* maskwright_polygons(const Found* found) {
  return answer([&] {
    Json objects = Json::array();
    for (const Detection& object : found->prediction.detections)
      objects.push_back(polygons_of(rle_of(object, found->pixels.size())));
    return objects;
  });
}

/// into: [H, W, 3].
const char* maskwright_plot(const Found* found, bool masks, bool boxes, bool captions,
                            uint8_t* into) {
  return answer([&] { return copy(picture_of(*found, masks, boxes, captions), into); });
}

/// Hands the bytes of a PNG file to `take`. rgb: [H, W, 3].
const char* maskwright_png(uint8_t* rgb, int height, int width, void (*take)(const char*, size_t)) {
  return answer([&] {
    const std::string bytes = encode_image(cv::Mat(height, width, CV_8UC3, rgb), ".png");
    take(bytes.data(), bytes.size());
    return Json();
  });
}

}  // extern "C"

}  // namespace maskwright
