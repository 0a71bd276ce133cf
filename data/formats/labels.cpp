#include <algorithm>

#include <maskwright/core/log.h>
#include <maskwright/data/formats/coco.h>
#include <maskwright/data/formats/discover.h>
#include <maskwright/data/formats/labels.h>
#include <maskwright/data/labels/assemble.h>
#include <maskwright/data/labels/folder.h>

namespace maskwright {
namespace fs = std::filesystem;
namespace {

using Parts = std::vector<LabelPart>;

Parts where(Parts parts, const std::function<bool(const LabelPart&)>& wanted) {
  std::erase_if(parts, std::not_fn(wanted));
  return parts;
}

Parts of_split(const Parts& parts, Split split) {
  return where(parts, [&](const LabelPart& part) { return part.split == split; });
}

/// Those of `split` or, without any, all but the test images.
Parts pick_split(const Parts& parts, Split split) {
  if (split == Split::kAll) return parts;
  for (const Split tried : {split, split == Split::kVal ? Split::kTest : split, Split::kTrain}) {
    if (Parts picked = of_split(parts, tried); !picked.empty()) return picked;
  }
  return parts;
}

Parts pick_parts(Parts parts, const fs::path& images, Split split) {
  if (images.empty()) return pick_split(parts, split);
  const Parts within =
      where(parts, [&](const LabelPart& part) { return lies_within(part.images, images); });
  if (!within.empty()) return pick_split(within, split);
  // The images are not where the labels say, or the labels do not say.
  Split named = split_named(own_name(images));
  if (named == Split::kAll && own_name(images) == "images")
    named = split_named(own_name(folder_above(images)));
  parts = pick_split(parts, of_split(parts, named).empty() || named == Split::kAll ? split : named);
  for (LabelPart& part : parts) {
    const fs::path own = images / part.images.filename();
    part.images =
        part.split != Split::kAll && part.images.has_filename() && is_folder(own) ? own : images;
  }
  return parts;
}

Dataset read_coco_part(const LabelPart& part, Faults& faults) {
  Dataset dataset =
      read_coco(part.labels, part.images.empty() ? part.labels.parent_path() : part.images, faults,
                part.attributes);
  find_moved_images(dataset, ImageFinder(part.image_folders(), faults));
  return dataset;
}

Sheets read_part(const LabelPart& part, Faults& faults) {
  switch (part.format) {
    case Format::kCoco:
      return sheets_of(read_coco_part(part, faults));
    case Format::kYolo:
      return read_yolo(part, faults);
    case Format::kLabelMe:
      return read_labelme(part, faults);
    case Format::kVia:
      return read_via(part, faults);
    case Format::kCvat:
      return read_cvat(part, faults);
    case Format::kLabelStudio:
      return read_label_studio(part, faults);
    case Format::kVoc:
      return read_voc(part, faults);
    case Format::kIdImages:
      break;
  }
  return read_id_images(part, faults);
}

Dataset read_parts(const fs::path& labels, const Parts& parts, const fs::path& images,
                   Faults& faults) {
  const LabelPart& first = parts.front();
  if (parts.size() == 1 && first.format == Format::kCoco) return read_coco_part(first, faults);
  if (first.format == Format::kIdImages && !lies_within(labels, first.labels) &&
      holds_class_masks(first)) {
    faults.warn(
        "masks of classes read as objects",
        "{}: its values seem to name classes, but each is read as one object; for UNet, give "
        "it as masks and not as annotations",
        first.labels.string());
  }
  std::vector<Sheets> sheets;
  for (const LabelPart& part : parts) sheets.push_back(read_part(part, faults));
  return assemble(labels.string(), std::move(sheets), images, faults);
}

DataSource source_of_objects(const fs::path& root, const Parts& parts) {
  if (parts.size() != 1) return {.annotations = parts.empty() ? "" : root};
  return {.annotations = parts[0].labels,
          .images = is_folder(parts[0].images) ? parts[0].images : ""};
}

/// Several folders of masks are one source only as the folder that holds them all.
DataSource source_of_classes(const Parts& parts) {
  if (parts.empty()) return {};
  const auto shared = [&](fs::path LabelPart::*member) {
    std::string folder = parts[0].*member / "";
    for (const LabelPart& part : parts)
      folder.resize(shared_folder(folder, (part.*member / "").native()).size());
    return fs::path(folder).parent_path();
  };
  DataSource source{.images = shared(&LabelPart::images), .masks = shared(&LabelPart::labels)};
  if (source.images == source.masks && parts[0].images != parts[0].labels) {
    refuse(
        "{} and {} are two folders of masks for one split; join them, or list their files in "
        "data.train.image_lists and mask_lists",
        parts.front().labels.string(), parts.back().labels.string());
  }
  return source;
}

}  // namespace

Dataset read_label_set(const fs::path& labels, const fs::path& images, Faults& faults, Split split,
                       std::span<const std::string> attributes) {
  Parts parts = pick_parts(discover_labels(labels, images, faults), images, split);
  for (LabelPart& part : parts) part.attributes = attributes;
  if (of_split(parts, parts.front().split).size() < parts.size()) {
    faults.warn(
        "splits that are joined",
        "{}: holds several splits, which are read as one; to take one, give its folder of images",
        labels.string());
  }
  return read_parts(labels, parts, images, faults);
}

std::map<Split, Dataset> read_label_splits(const fs::path& labels, const fs::path& images,
                                           Faults& faults) {
  const Parts parts = pick_parts(discover_labels(labels, images, faults), images, Split::kAll);
  std::map<Split, Dataset> sets;
  for (const LabelPart& part : parts) {
    if (!sets.contains(part.split))
      sets[part.split] = read_parts(labels, of_split(parts, part.split), images, faults);
  }
  return sets;
}

Dataset read_truth(const fs::path& labels, Faults& faults, Split split) {
  const Parts parts = pick_split(discover_labels(labels, {}, faults), split);
  if (parts.size() == 1 && parts[0].format == Format::kCoco)
    return read_coco(parts[0].labels, {}, faults);
  return read_parts(labels, parts, {}, faults);
}

LabelSplits find_label_sets(const fs::path& folder_or_file) {
  if (!is_file(folder_or_file) && !is_folder(folder_or_file)) {
    refuse("{}: there is no such folder or file", folder_or_file.string());
  }
  Faults faults;
  const Parts parts = discover_labels(folder_or_file, {}, faults);
  faults.log_warnings();
  const Parts train = pick_split(parts, Split::kTrain);
  const bool masks = train.front().format == Format::kIdImages;
  const bool classes = masks && holds_class_masks(train.front());
  if (masks) {
    log_info("{}: each value is read as {}; if that is wrong, name the folder {}",
             train.front().labels.string(), classes ? "a class" : "an object",
             classes ? "instances" : "class_masks");
  }
  const auto source = [&](const Parts& some) {
    return classes ? source_of_classes(some) : source_of_objects(folder_or_file, some);
  };
  return {source(train), source(of_split(parts, Split::kVal)),
          source(of_split(parts, Split::kTest))};
}

std::vector<fs::path> label_files(const fs::path& labels) {
  std::vector<fs::path> files{labels};
  Parts parts;
  try {
    Faults unheard(Faults::Mode::kGather);
    parts = discover_labels(labels, {}, unheard);
  } catch (const InputError&) {  // Reading them says why.
  }
  const auto add_below = [&](const fs::path& folder, std::string_view extension) {
    if (!is_folder(folder)) return;
    const auto wanted = [&](std::string_view name) {
      return extension.empty() ? is_image_name(name) : extension_of(name) == extension;
    };
    for (std::string& file : files_below(folder, wanted)) files.emplace_back(std::move(file));
  };
  for (const LabelPart& part : parts) {
    files.push_back(part.labels);
    if (part.format == Format::kLabelMe) {
      add_below(part.labels, ".json");
    } else if (part.format == Format::kYolo) {
      add_below(is_folder(part.labels) ? part.labels : fs::path(part.subset), ".txt");
    } else if (part.format == Format::kIdImages) {
      add_below(part.labels, "");
    } else if (part.format == Format::kVoc) {
      const fs::path root = is_folder(part.labels)
                                ? part.labels
                                : folder_above(folder_above(folder_above(part.labels)));
      add_below(is_folder(part.labels) ? root : root / "Annotations", ".xml");
      for (const char* masks : {"SegmentationObject", "SegmentationClass"})
        add_below(root / masks, "");
    }
  }
  return files;
}

}  // namespace maskwright
