#include <algorithm>
#include <bitset>
#include <set>

#include <maskwright/core/threads.h>
#include <maskwright/data/ids.h>
#include <maskwright/data/image/image.h>
#include <maskwright/data/labels/folder.h>
#include <maskwright/data/reading.h>
#include <maskwright/data/semantic/coding.h>
#include <maskwright/data/semantic/semantic.h>
#include <maskwright/data/sets/join.h>

namespace maskwright {
namespace {

using Kind = MaskPixels::Kind;
using Values = std::bitset<256>;

constexpr int kWhite = 255;

struct MaskSummary {
  Values values;
  Kind kind = Kind::kValues;
};

Values values_in(const cv::Mat& pixels) {
  std::array<bool, 256> seen{};
  for (int y = 0; y < pixels.rows; ++y) {
    for (const uint8_t value : std::span(pixels.ptr(y), pixels.cols)) seen[value] = true;
  }
  Values values;
  for (size_t value = 0; value < seen.size(); ++value) values[value] = seen[value];
  return values;
}

std::vector<int> to_list(const Values& values) {
  std::vector<int> list;
  for (int value = 0; value <= kWhite; ++value) {
    if (values[value]) list.push_back(value);
  }
  return list;
}

std::optional<MaskSummary> scan_mask(ImageRecord& image, const LabelCoding& coding,
                                     Faults& faults) {
  MaskPixels mask;
  try {
    mask = read_mask_file(image.mask_file, image.page, coding);
  } catch (const InputError& error) {
    faults.error("unusable masks", "{} (the mask of {})", error.what(), image.bytes.file);
    return std::nullopt;
  }
  const cv::Size size = mask.pixels.size();
  if (size != image.size()) {
    if (size != probe_image(image).stored) {
      faults.error("masks of another size than their image",
                   "{}: is {}x{}, but its image {} is {}x{}", image.mask_file, size.width,
                   size.height, image.bytes.file, image.width, image.height);
      return std::nullopt;
    }
    faults.warn("images labelled without their EXIF rotation",
                "{}: fits {} only without its EXIF rotation, so the stored pixels are used",
                image.mask_file, image.bytes.file);
    image.upright = false;
    std::swap(image.width, image.height);
  }
  return MaskSummary{values_in(mask.pixels), mask.kind};
}

/// One class for each value in the masks.
std::vector<MaskClass> infer_classes(const Dataset& dataset, const std::vector<MaskSummary>& masks,
                                     int ignore_value) {
  constexpr size_t kMostInOneMask = 64;
  Values found;
  for (size_t i = 0; i < masks.size(); ++i) {
    if (masks[i].kind != Kind::kValues) continue;
    if (masks[i].values.count() > kMostInOneMask) {
      refuse(
          "{}: has {} different values, as a blurred or resized mask does; save one value for each "
          "class, or list data.classes",
          dataset.images[i].mask_file, masks[i].values.count());
    }
    found |= masks[i].values;
  }
  const bool ignores_white = found[kWhite] && ignore_value == kWhite;
  if (ignore_value >= 0 && ignore_value <= kWhite) found.reset(ignore_value);
  if ((found & ~Values().set(0).set(1).set(kWhite)).none())
    return {{"background", 0}, {"foreground", 1}};

  const std::vector<int> values = to_list(found);
  if (ignores_white && static_cast<size_t>(values.back()) >= 2 * values.size()) {
    const auto example = std::ranges::find_if(masks, [&](const MaskSummary& mask) {
      return mask.kind == Kind::kValues && mask.values[values.back()];
    });
    refuse(
        "{}: has the value {}; the masks hold {} and 255, and 255 could be a class or mean ignore; "
        "list data.classes",
        dataset.images[example - masks.begin()].mask_file, values.back(), fmt::join(values, ", "));
  }
  std::vector<MaskClass> classes;
  for (const int value : values)
    classes.push_back({value == 0 ? "background" : fmt::format("class_{}", value), value});
  return classes;
}

/// Roboflow lists "value, name" in _classes.csv beside the masks.
std::vector<MaskClass> with_listed_names(std::vector<MaskClass> classes,
                                         const std::filesystem::path& masks) {
  if (masks.empty() || !is_file(masks / "_classes.csv")) return classes;
  const std::string text = read_label_file(masks / "_classes.csv");
  std::set<std::string_view> names;
  std::vector<MaskClass> named = classes;
  for (const std::string_view line : split_at(text, "\r\n")) {
    const std::vector<std::string_view> cells = split_at(line, ",;");
    if (cells.size() != 2) continue;
    const std::optional<int64_t> value = id_number({std::string(trimmed(cells[0]))});
    for (MaskClass& one : named) {
      if (value == one.value) one.name = trimmed(cells[1]);
    }
  }
  for (const MaskClass& one : named) names.insert(one.name);
  return names.size() == named.size() ? named : classes;
}

std::vector<MaskClass> classes_of_model(const Classes& model) {
  std::vector<MaskClass> classes;
  for (const Category& category : model) {
    classes.push_back(
        {category.name, static_cast<int>(id_number(category.id).value_or(classes.size()))});
  }
  return classes;
}

/// Two classes may be saved as 0/1 or as 0/255, unless some mask shows 255 to be a third thing.
void accept_both_binary_forms(LabelCoding& coding, const std::vector<MaskSummary>& masks) {
  if (!coding.two_levels || !coding.label_of_value.contains(0)) return;
  const int high = coding.label_of_value.rbegin()->first;
  const int other = high == kWhite ? 1 : kWhite;
  if (std::ranges::none_of(masks, [&](const MaskSummary& mask) {
        return mask.kind == Kind::kValues && mask.values[high] && mask.values[other];
      })) {
    coding.label_of_value[other] = (*coding.two_levels)[1];
  }
}

/// The labels that the mask holds, or nothing if it has a fault.
std::optional<Values> check_mask(const std::string& file, const MaskSummary& mask,
                                 const LabelCoding& coding, Faults& faults) {
  if (mask.kind == Kind::kLabels) return mask.values;
  if (mask.kind == Kind::kLossy) {
    if (!coding.two_levels) {
      faults.error("JPEG masks of more than two classes",
                   "{}: is a JPEG, which cannot keep {} classes apart; save the masks as PNG", file,
                   coding.label_of_value.size());
      return std::nullopt;
    }
    faults.warn("JPEG masks", "{}: is a JPEG, so it is thresholded: 128 and above is \"{}\"", file,
                coding.classes[(*coding.two_levels)[1]].name);
  }
  Values labels;
  for (const int value : to_list(mask.values)) {
    if (mask.kind == Kind::kLossy) {
      labels.set((*coding.two_levels)[value / 128]);
    } else if (coding.label_of_value.contains(value)) {
      labels.set(coding.label_of_value.at(value));
    } else if (value != coding.ignore_value) {
      std::vector<std::string> known;
      for (const Category& category : coding.classes) known.push_back(category.id.text);
      faults.error("masks with a value beyond the classes",
                   "{}: has the value {}, which belongs to none of the {} classes ({}); mend the "
                   "mask, or list the value in data.classes",
                   file, value, known.size(), fmt::join(known, ", "));
      return std::nullopt;
    }
  }
  return labels;
}

/// A mask's value means the same in every source.
std::vector<MaskClass> with_names_of(std::span<const DataSource> sources,
                                     std::vector<MaskClass> classes) {
  const std::vector<MaskClass> nameless = classes;
  for (const DataSource& source : sources) {
    const std::vector<MaskClass> named = with_listed_names(nameless, source.masks);
    for (size_t k = 0; k < classes.size(); ++k) {
      if (named[k].name == nameless[k].name) continue;
      if (classes[k].name != nameless[k].name && classes[k].name != named[k].name) {
        refuse(
            "{}: its value {} is \"{}\", but an earlier source's is \"{}\"; export them together",
            source.masks.string(), named[k].value, named[k].name, classes[k].name);
      }
      classes[k].name = named[k].name;
    }
  }
  return classes;
}

/// Makes `data.classes` give the model's labels: by name, or in order where some are only renamed.
void use_model_labels(LabelCoding& coding, const LoadOptions& options, Faults& faults) {
  const Classes& model = options.classes;
  std::array<uint8_t, 256> labels{};
  labels.fill(kIgnoreLabel);
  size_t known = 0;
  bool in_order = coding.classes.size() == model.size();
  for (size_t k = 0; k < coding.classes.size(); ++k) {
    const std::string& name = coding.classes[k].name;
    const size_t found = k < model.size() && model[k].name == name
                             ? k
                             : std::ranges::find(model, name, &Category::name) - model.begin();
    if (found == model.size()) continue;
    labels[k] = static_cast<uint8_t>(found);
    in_order = in_order && found == k;
    ++known;
  }
  if (in_order) return;
  if (known < 2 || (options.refuse_new_classes && known < coding.classes.size())) {
    refuse("data.classes gives {} classes, but the model has {}, and {} of their names are its own",
           coding.classes.size(), model.size(), known);
  }
  for (size_t k = 0; k < coding.classes.size(); ++k) {
    if (labels[k] != kIgnoreLabel) continue;
    faults.warn(
        "classes that the model lacks",
        "data.classes: \"{}\" is not among the model's classes, so the scores leave out its pixels",
        coding.classes[k].name);
  }
  for (auto& [value, label] : coding.label_of_value) label = labels[label];
  for (auto& [color, label] : coding.label_of_color) label = labels[label];
  if (auto& levels = coding.two_levels) levels = {labels[(*levels)[0]], labels[(*levels)[1]]};
  coding.classes = model;
}

/// A few values that the model never saw are classes labelled since. Many are a blurred mask.
void ignore_new_values(LabelCoding& coding, const Dataset& dataset,
                       const std::vector<MaskSummary>& masks, Faults& faults) {
  constexpr size_t kMostNew = 8;
  Values found;
  for (const MaskSummary& mask : masks) {
    if (mask.kind == Kind::kValues) found |= mask.values;
  }
  std::vector<int> values = to_list(found);
  const size_t known =
      std::erase_if(values, [&](int value) { return coding.label_of_value.contains(value); });
  std::erase(values, coding.ignore_value);
  if (known < 2 || values.size() > kMostNew) return;
  for (const int value : values) {
    coding.label_of_value[value] = kIgnoreLabel;
    faults.warn("classes that the model lacks",
                "{}: its masks have the value {}, which is none of the model's classes, so the "
                "scores leave out those pixels",
                dataset.name, value);
  }
}

}  // namespace

Dataset load_mask_files(const DataSpec& spec, std::span<const DataSource> sources,
                        const LoadOptions& options, Faults& faults) {
  std::vector<Dataset> parts;
  for (const DataSource& source : sources)
    parts.push_back(pair_mask_files(source, spec.skip_missing, faults));
  Dataset dataset = join_sets(std::move(parts), faults);
  if (dataset.images.empty())
    faults.error("sets without images", "{}: has no images with masks", dataset.name);
  check_images(dataset, faults);
  split_stacks(dataset, faults);
  warn_of_unused_pages(dataset, spec, faults);

  LabelCoding coding = make_coding(spec.classes, spec.ignore_value);
  std::vector<std::optional<MaskSummary>> scans(dataset.images.size());
  parallel_for(scans.size(),
               [&](size_t i) { scans[i] = scan_mask(dataset.images[i], coding, faults); });
  std::vector<uint8_t> sound;
  std::vector<MaskSummary> masks;
  for (const std::optional<MaskSummary>& scan : scans) {
    sound.push_back(scan.has_value());
    if (scan) masks.push_back(*scan);
  }
  keep_images(dataset, sound);

  if (spec.classes.empty()) {
    coding =
        make_coding(options.classes.empty()
                        ? with_names_of(sources, infer_classes(dataset, masks, spec.ignore_value))
                        : classes_of_model(options.classes),
                    spec.ignore_value);
  }
  const bool by_value = spec.classes.empty() && !options.classes.empty();
  if (by_value) {
    // A model's classes need not be in the order of their values.
    const std::vector<MaskClass> values = classes_of_model(options.classes);
    for (size_t k = 0; k < values.size(); ++k)
      coding.label_of_value[values[k].value] = static_cast<uint8_t>(k);
    coding.classes = options.classes;
  } else if (!options.classes.empty()) {
    use_model_labels(coding, options, faults);
  }
  accept_both_binary_forms(coding, masks);
  if (by_value && !options.refuse_new_classes) ignore_new_values(coding, dataset, masks, faults);

  Values labels;
  sound.clear();
  for (size_t i = 0; i < masks.size(); ++i) {
    const std::optional<Values> held = check_mask(
        page_name(dataset.images[i].mask_file, dataset.images[i].page), masks[i], coding, faults);
    sound.push_back(held.has_value());
    labels |= held.value_or(Values());
  }
  keep_images(dataset, sound);
  if (options.training && !dataset.images.empty() && labels.reset(kIgnoreLabel).count() < 2) {
    faults.error(
        "sets with nothing to learn",
        "{}: the masks, such as {}, hold fewer than two classes, so there is nothing to learn",
        dataset.name, dataset.images[0].mask_file);
  }
  dataset.classes = coding.classes;
  dataset.coding = std::make_shared<LabelCoding>(std::move(coding));
  return dataset;
}

}  // namespace maskwright
