#include <opencv2/imgproc.hpp>

#include <maskwright/core/log.h>
#include <maskwright/data/faults.h>
#include <maskwright/data/image/image.h>
#include <maskwright/data/image/pixels.h>
#include <maskwright/data/reading.h>
#include <maskwright/export/onnx/samples.h>

namespace maskwright::exporting {
namespace {

std::vector<ImageRecord> records_in(const std::filesystem::path& folder) {
  std::vector<ImageRecord> records;
  for (const auto& file : list_images(folder)) {
    records.push_back({.name = file.string(), .bytes = {.file = file.string()}});
  }
  return records;
}

std::vector<ImageRecord> records_at_hand(const Spec& spec, const DataSource& source) {
  try {
    std::error_code unreachable;
    if (std::filesystem::is_directory(source.images, unreachable)) return records_in(source.images);
    Faults unheard(Faults::Mode::kGather);
    return load_dataset(spec, source, {}, unheard).images;
  } catch (const InputError&) {
    return {};
  }
}

std::vector<ImageRecord> spread(const std::vector<ImageRecord>& records, size_t limit) {
  const size_t count = std::min(records.size(), limit);
  std::vector<ImageRecord> chosen;
  for (size_t i = 0; i < count; ++i) chosen.push_back(records[i * records.size() / count]);
  return chosen;
}

/// Discs of all sizes and colours: edges and flat areas that reach the whole range of pixels.
void draw_discs(cv::Mat image) {
  std::vector<cv::Mat> planes;
  cv::split(image, planes);
  cv::RNG random(1);
  for (int disc = 1; disc <= 40; ++disc) {
    std::vector<int> color(std::max<size_t>(3, planes.size()));
    for (int& level : color) level = random.uniform(0, 256);
    const int x = random.uniform(0, image.cols);
    const int y = random.uniform(0, image.rows);
    for (size_t c = 0; c < planes.size(); ++c)
      cv::circle(planes[c], {x, y}, std::max(image.rows, image.cols) / (disc + 1), color[c],
                 cv::FILLED);
  }
  cv::merge(planes, image);
}

/// A model that works on tiles sees the one in the middle.
Placement placement_for(const Spec& spec, cv::Size image) {
  const cv::Size input = input_size(spec);
  if (!spec.data.tiles.enabled) return fit_image(image, input, input_fit(spec));
  const double scale = spec.data.tiles.scale;
  const int width = std::max(1, cvRound(image.width * scale));
  const int height = std::max(1, cvRound(image.height * scale));
  return {image,
          {std::min(0, (input.width - width) / 2), std::min(0, (input.height - height) / 2), width,
           height}};
}

}  // namespace

Samples Samples::for_calibration(const Spec& spec, const std::filesystem::path& folder, int limit) {
  Samples samples(spec);
  if (!folder.empty()) {
    samples.images_ = spread(records_in(folder), limit);
    if (samples.images_.empty()) refuse("{}: has no images to calibrate on", folder.string());
    return samples;
  }
  try {
    samples.images_ = spread(load_dataset(spec, spec.data.train).images, limit);
  } catch (const InputError& error) {
    refuse("INT8 needs images, and the training set cannot be read ({}); give --cal_image_dir",
           error.what());
  }
  if (samples.images_.empty()) refuse("the training set has no images; give --cal_image_dir");
  return samples;
}

Samples Samples::at_hand(const Spec& spec, const std::filesystem::path& folder, int limit) {
  Samples samples(spec);
  for (const DataSource& source : {spec.data.val, spec.data.train, DataSource{.images = folder}}) {
    for (const ImageRecord& record : spread(records_at_hand(spec, source), limit)) {
      try {
        (void)read_pixels(record, spec);
        samples.images_.push_back(record);
      } catch (const InputError& error) {
        log_warning("{}", error.what());
      }
    }
    if (!samples.images_.empty()) break;
  }
  return samples;
}

std::string Samples::name(size_t index) const {
  return images_.empty() ? "a generated picture" : images_[index].name;
}

Array Samples::operator[](size_t index) const {
  Array batch = empty_pixels(spec_, 1, input_size(spec_));
  image_view(batch, 0).reshape(1).setTo(0);
  if (images_.empty()) {
    draw_discs(image_view(batch, 0));
  } else {
    const cv::Mat image = read_pixels(images_[index], spec_);
    place_image(image, placement_for(spec_, image.size()), spec_.data.interpolation,
                image_view(batch, 0));
  }
  return batch;
}

}  // namespace maskwright::exporting
