#include <algorithm>
#include <memory>
#include <set>
#include <utility>

#include <maskwright/core/log.h>
#include <maskwright/data/convert/convert.h>
#include <maskwright/data/convert/write_plan.h>
#include <maskwright/data/formats/coco.h>
#include <maskwright/data/ids.h>
#include <maskwright/data/labels/assemble.h>
#include <maskwright/data/labels/folder.h>
#include <maskwright/data/names.h>
#include <maskwright/data/reading.h>

namespace maskwright {
namespace fs = std::filesystem;
namespace {

/// Labels that give their images' sizes convert without the images.
void check_images_if_any(Dataset& dataset, bool required, Faults& faults) {
  if (dataset.images.empty()) refuse("{}: has no images to convert", dataset.name);
  const auto needs_checking = [](const ImageRecord& image) {
    const std::string& file = image.bytes.file;
    return image.width == 0 || is_file(file) || is_file(file.substr(0, file.rfind('#')));
  };
  if (required || std::ranges::any_of(dataset.images, needs_checking))
    return check_images(dataset, faults);
  faults.warn("sets without their images",
              "{}: its images, such as {}, are not found, so only labels are written; give their "
              "folder with -i",
              dataset.name, dataset.images.front().bytes.file);
}

/// A name in the labels may be a path on another machine, or lead out of the output folder.
void make_names_safe(Dataset& dataset) {
  for (ImageRecord& image : dataset.images) {
    const std::string file = page_name(image.bytes.file, image.page);
    const bool leaves =
        image.name.starts_with('/') || ("/" + image.name).find("/../") != std::string::npos;
    const bool moved = file_name_of(image.name) != image.name && !file.ends_with(image.name);
    if (leaves || moved) image.name = file_name_of(file);
    image.name = fs::path(image.name).lexically_normal();
    if (!fs::path(image.name).has_filename() || image.name == ".." || image.name == ".") {
      refuse("{}: image {} has no file_name", dataset.name, image.id.text);
    }
  }
}

/// All splits as one set. An image that two of them hold comes once.
Dataset join_splits(const SplitSets& sets, Faults& faults) {
  std::vector<Sheets> parts;
  for (const auto& [split, dataset] : sets) {
    Sheets& part = parts.emplace_back(sheets_of(dataset));
    for (size_t i = 0; i < part.sheets.size(); ++i) {
      Sheet& sheet = part.sheets[i];
      sheet.pixels = std::exchange(sheet.image, "/" + dataset.images[i].name);
    }
  }
  return assemble(sets.begin()->second.name, std::move(parts), "/", faults);
}

/// Gives every split the classes of them all, and a folder of its own where names would clash.
void unite(SplitSets& sets, Faults& faults) {
  std::map<std::string, std::string> files;
  bool clash = false;
  for (const auto& [split, dataset] : sets) {
    for (const ImageRecord& image : dataset.images) {
      clash |= files.try_emplace(image.name, image.bytes.file).first->second != image.bytes.file;
    }
  }
  for (auto& [split, dataset] : sets) {
    for (ImageRecord& image : dataset.images) image.name.insert(0, clash ? folder_of(split) : "");
  }
  const Classes classes = join_splits(sets, faults).classes;
  std::map<std::string, int32_t> index;
  for (const Category& category : classes) index.emplace(category.name, index.size());
  for (auto& [split, dataset] : sets) {
    for (Object& object : dataset.objects) {
      object.category = index.at(composed(trimmed(dataset.classes[object.category].name)));
    }
    dataset.classes = classes;
  }
}

/// Other tools want numbers as ids, so images that are known by their names count from 1.
void number_images(Dataset& dataset) {
  if (!is_known_by_name(dataset)) return;
  for (size_t i = 0; i < dataset.images.size(); ++i) dataset.images[i].id = {std::to_string(i + 1)};
}

Plan plan_coco(const SplitSets& sets, Faults& faults) {
  const auto all =
      std::make_shared<Dataset>(sets.size() > 1 ? join_splits(sets, faults) : sets.begin()->second);
  number_images(*all);
  Plan plan{{"annotations.json", {}, [all] { return coco_text(*all, "labels"); }}};
  std::set<std::pair<std::string, std::string_view>> linked;
  for (const auto& [split, dataset] : sets) {
    for (const ImageRecord& image : dataset.images) {
      const std::string name =
          image.name.substr(0, image.page > 0 ? image.name.rfind('#') : SIZE_MAX);
      if (linked.emplace(name, image.bytes.file).second)
        plan.push_back({"images/" + name, image.bytes.file});
    }
  }
  for (const auto& set : sets) {
    if (sets.size() == 1) break;
    const std::string folder = folder_of(set.first);
    plan.push_back({folder.substr(0, folder.size() - 1) + ".json", {}, [&] {
                      return coco_text(set.second, "labels");
                    }});
  }
  return plan;
}

}  // namespace

std::string folder_of(Split split) {
  return split == Split::kAll     ? ""
         : split == Split::kTrain ? "train/"
         : split == Split::kVal   ? "val/"
                                  : "test/";
}

size_t shared_start(const Dataset& dataset) {
  std::string_view shared = dataset.images.front().name;
  for (const ImageRecord& image : dataset.images) shared = shared_folder(shared, image.name);
  return shared.size();
}

void convert_labels(const fs::path& labels, const fs::path& images, const fs::path& folder,
                    LabelOutput format) {
  Faults faults;
  SplitSets sets = read_label_splits(labels, images, faults);
  if (sets.size() == 1) sets = {{Split::kAll, std::move(sets.begin()->second)}};
  Origins inputs{.files = label_files(labels)};
  int64_t image_count = 0;
  int64_t object_count = 0;
  for (auto& [split, dataset] : sets) {
    check_images_if_any(dataset, !images.empty(), faults);
    for (const ImageRecord& image : dataset.images) {
      inputs.files.emplace_back(image.bytes.file);
      if (image.page > 0 && format != LabelOutput::kCoco) {
        refuse("{}: is a page of a stack, which only COCO files can name; convert with --to coco",
               page_name(image.bytes.file, image.page));
      }
    }
    number_images(dataset);
    make_names_safe(dataset);
    image_count += std::ssize(dataset.images);
    object_count += std::ssize(dataset.objects);
  }
  if (sets.size() > 1) unite(sets, faults);
  const auto planner = format == LabelOutput::kCoco   ? plan_coco
                       : format == LabelOutput::kYolo ? plan_yolo
                                                      : plan_labelme;
  const Plan plan = planner(sets, faults);
  faults.log_warnings();
  OutputGuard guard(std::move(inputs));
  write_plan(plan, folder, guard);
  log_info("wrote {} and {} to {}", count_of(image_count, "image"),
           count_of(object_count, "object"), folder.string());
}

}  // namespace maskwright
