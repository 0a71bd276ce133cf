#pragma once

#include <maskwright/data/formats/readers.h>
#include <maskwright/data/image/image.h>
#include <maskwright/data/labels/assemble.h>
#include <maskwright/data/masks/runs.h>
#include <maskwright/tests/fuzz/target.h>

namespace maskwright {

/// The folder of `as_file`, with the image a.png that the seeds label.
inline std::filesystem::path image_folder() {
  static const std::filesystem::path folder =
      as_file(encode_image(cv::Mat::zeros(12, 16, CV_8UC1), ".png"), "a.png").parent_path();
  return folder;
}

inline void fuzz_reader(Sheets (*read)(const LabelPart&, Faults&),
                        const std::filesystem::path& labels) {
  Faults faults(Faults::Mode::kGather);
  if (!std::filesystem::is_directory(labels)) (void)format_of_file(labels);
  const Dataset dataset =
      assemble("labels", {read({.labels = labels, .images = image_folder()}, faults)}, {}, faults);
  for (const Object& object : dataset.objects) {
    expect(static_cast<size_t>(object.category) < dataset.classes.size());
    const Rle rle = dataset.rle_of(object);
    expect(runs_fill(rle.counts, rle.height, rle.width));
  }
}

}  // namespace maskwright
