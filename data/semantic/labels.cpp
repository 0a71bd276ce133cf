#include <algorithm>

#include <maskwright/data/faults.h>
#include <maskwright/data/ids.h>
#include <maskwright/data/names.h>
#include <maskwright/data/semantic/coding.h>
#include <maskwright/data/semantic/semantic.h>

namespace maskwright {
namespace {

bool is_background(const Category& category) {
  return category.name == "background" || category.name == "_background_" ||
         category.name == "__background__";
}

/// Large objects first, so that the small ones on top of them show, whatever the file's order.
cv::Mat paint_objects(const Dataset& dataset, const ImageRecord& image) {
  std::vector<Object> objects;
  std::ranges::copy(dataset.objects_of(image), std::back_inserter(objects));
  std::ranges::sort(objects, {},
                    [](const Object& object) { return std::pair(-object.area, object.category); });
  cv::Mat columns = cv::Mat::zeros(image.width, image.height, CV_8UC1);
  for (const Object& object : objects) {
    const Rle mask = dataset.rle_of(object);
    uint8_t* at = columns.data;
    for (size_t i = 1; i < mask.counts.size(); i += 2) {
      at = std::fill_n(at + mask.counts[i - 1], mask.counts[i], object.category);
    }
  }
  return columns.t();
}

cv::Mat label_table(const LabelCoding& coding, MaskPixels::Kind kind) {
  cv::Mat table(1, 256, CV_8UC1, cv::Scalar(kIgnoreLabel));
  for (int value = 0; value < table.cols; ++value) {
    if (kind == MaskPixels::Kind::kLossy) {
      if (coding.two_levels) table.data[value] = (*coding.two_levels)[value / 128];
    } else if (const auto found = coding.label_of_value.find(value);
               found != coding.label_of_value.end()) {
      table.data[value] = found->second;
    }
  }
  return table;
}

}  // namespace

void use_semantic_classes(Dataset& dataset, const DataSpec& spec, Faults& faults) {
  Classes classes;
  std::vector<int> labels;
  if (spec.classes.empty()) {
    const bool zero_is_taken = std::ranges::count(dataset.classes, Id{"0"}, &Category::id) > 0;
    classes.push_back({{zero_is_taken ? "-1" : "0"}, "background"});
    for (const Category& category : dataset.classes) {
      labels.push_back(is_background(category) ? 0 : static_cast<int>(classes.size()));
      (is_background(category) ? classes[0].id : classes.emplace_back(category).id) = category.id;
    }
    if (classes.size() > kIgnoreLabel) {
      refuse("{}: has {} classes with the background; UNet's limit is {}", dataset.name,
             classes.size(), kIgnoreLabel);
    }
  } else {
    const LabelCoding coding = make_coding(spec.classes, spec.ignore_value);
    if (!coding.label_of_value.contains(0) || coding.label_of_value.at(0) != 0) {
      refuse(
          "data.classes: {} needs a background class with the value 0 for the pixels outside all "
          "objects",
          dataset.name);
    }
    classes = coding.classes;
    for (const Category& category : dataset.classes) {
      const auto named = std::ranges::find(spec.classes, composed(category.name),
                                           [](const MaskClass& one) { return composed(one.name); });
      const auto found = coding.label_of_value.find(
          named != spec.classes.end() ? named->value
                                      : static_cast<int>(id_number(category.id).value_or(-1)));
      labels.push_back(found == coding.label_of_value.end() ? -1 : found->second);
    }
  }
  for (Object& object : dataset.objects) {
    const Category& category = dataset.classes[object.category];
    if (labels[object.category] < 0) {
      faults.error("objects beyond the classes",
                   "{}: category {} (\"{}\") is not among data.classes, by name or by value",
                   dataset.name, category.id.text, category.name);
    }
    object.category = std::max(labels[object.category], 0);
  }
  dataset.classes = std::move(classes);
}

cv::Mat read_labels(const Dataset& dataset, const ImageRecord& image) {
  if (image.mask_file.empty()) return paint_objects(dataset, image);
  MaskPixels mask = read_mask_file(image.mask_file, image.page, *dataset.coding);
  if (mask.pixels.size() != image.size()) {
    refuse("{}: is {}x{}, but its image {} is {}x{}", image.mask_file, mask.pixels.cols,
           mask.pixels.rows, image.bytes.file, image.width, image.height);
  }
  if (mask.kind != MaskPixels::Kind::kLabels)
    cv::LUT(mask.pixels, label_table(*dataset.coding, mask.kind), mask.pixels);
  return mask.pixels;
}

}  // namespace maskwright
