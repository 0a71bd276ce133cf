#include <algorithm>
#include <iterator>
#include <set>

#include <maskwright/core/threads.h>
#include <maskwright/data/formats/coco.h>
#include <maskwright/data/formats/coco_records.h>
#include <maskwright/data/formats/recognize.h>
#include <maskwright/data/ids.h>
#include <maskwright/data/json/values.h>
#include <maskwright/data/reading.h>

namespace maskwright {
namespace fs = std::filesystem;
namespace {

template <typename T>
std::vector<T> join(std::vector<std::vector<T>> parts) {
  size_t total = 0;
  for (const std::vector<T>& part : parts) total += part.size();
  std::vector<T> all;
  all.reserve(total);
  for (std::vector<T>& part : parts) std::ranges::move(part, std::back_inserter(all));
  return all;
}

/// Fills the data set's images and classes, and returns the annotations.
std::vector<AnnotationPiece> read_lists(Dataset& dataset, Faults& faults,
                                        std::span<const std::string> attributes) {
  JsonFile json(dataset.name);
  if (json.peek() == '[') {
    refuse(
        "{}: is a list, as a results file is, but annotations are an object with images, "
        "annotations and categories; are two files swapped? {}",
        dataset.name, kKnownFormats);
  }
  const CocoRecordReader reader{dataset.name, faults, attributes};
  std::vector<AnnotationPiece> annotations;
  std::set<std::string> seen;
  while (const std::optional<std::string> key = json.next_key()) {
    if ((key != "images" && key != "annotations" && key != "categories") || json.peek() == 'n') {
      json.skip_value();
      continue;
    }
    if (json.peek() != '[') refuse("{}: {} must be a list", dataset.name, *key);
    if (!seen.insert(*key).second) refuse("{}: has two lists of {}; join them", dataset.name, *key);
    if (key == "images") {
      dataset.images = join(json.read_list<std::vector<ImageRecord>>(
          std::bind_front(&CocoRecordReader::read_image, &reader)));
    } else if (key == "categories") {
      dataset.classes =
          join(json.read_list<Classes>(std::bind_front(&CocoRecordReader::read_category, &reader)));
    } else {
      annotations = json.read_list<AnnotationPiece>(
          std::bind_front(&CocoRecordReader::read_annotation, &reader));
    }
  }
  json.expect_end();
  for (const char* key : {"images", "categories"}) {
    if (!seen.contains(key))
      refuse("{}: has no list of {}, so it is no COCO annotation file. {}", dataset.name, key,
             kKnownFormats);
  }
  return annotations;
}

/// Tools that export a folder `images` often start each name with it, or with its whole old path.
std::string locate(const fs::path& folder, const std::string& folder_mark,
                   const std::string& name) {
  const std::string direct =
      folder.empty() || name.starts_with('/') ? name : folder.native() + name;
  const size_t mark = folder.empty() ? std::string::npos : ("/" + name).rfind(folder_mark);
  if (mark == std::string::npos) return direct;
  std::error_code ignored;
  if (fs::exists(direct, ignored)) return direct;
  return folder.native() + name.substr(mark + folder_mark.size() - 1);
}

IdIndex index_images(Dataset& dataset, const fs::path& images, Faults& faults) {
  const fs::path folder = images.empty() ? images : images / "";
  const std::string folder_mark =
      "/" + (fs::current_path() / folder).lexically_normal().parent_path().filename().string() +
      "/";
  IdIndex index(dataset.images.size());
  std::vector<ImageRecord> unique;
  unique.reserve(dataset.images.size());
  for (ImageRecord& image : dataset.images) {
    if (!index.add(image.id, static_cast<int32_t>(unique.size()))) {
      faults.error("repeated image ids",
                   "{}: two images have the id {}: {} and {}; give each its own", dataset.name,
                   image.id.text, unique[index.find(image.id)].name, image.name);
      continue;
    }
    if (!image.name.empty()) image.bytes.file = locate(folder, folder_mark, image.name);
    unique.push_back(std::move(image));
  }
  dataset.images = std::move(unique);
  return index;
}

IdIndex index_classes(Dataset& dataset, Faults& faults) {
  std::ranges::sort(dataset.classes, id_less, &Category::id);
  IdIndex index;
  Classes unique;
  std::set<std::string> names;
  for (const Category& category : dataset.classes) {
    if (index.add(category.id, static_cast<int32_t>(unique.size()))) {
      unique.push_back(category);
      if (names.insert(category.name).second) continue;
      faults.warn("repeated category names",
                  "{}: category {} repeats the name \"{}\"; the two stay separate classes",
                  dataset.name, category.id.text, category.name);
    } else if (const Category& first = unique[index.find(category.id)]; first != category) {
      faults.error("repeated category ids",
                   "{}: two categories have the id {}: \"{}\" and \"{}\"; give each its own",
                   dataset.name, category.id.text, first.name, category.name);
    }
  }
  dataset.classes = std::move(unique);
  return index;
}

std::string list_ids(const Classes& classes) {
  constexpr size_t kShown = 10;
  std::string text = classes.empty() ? "none" : classes.front().id.text;
  for (size_t i = 1; i < std::min(classes.size(), kShown); ++i) text += ", " + classes[i].id.text;
  return classes.size() > kShown ? text + ", ..., " + classes.back().id.text : text;
}

void warn_of_repeated_ids(const std::vector<AnnotationPiece>& pieces, const std::string& file,
                          Faults& faults) {
  size_t count = 0;
  for (const AnnotationPiece& piece : pieces) count += piece.links.size();
  IdIndex seen(count);
  for (const AnnotationPiece& piece : pieces) {
    for (const AnnotationLinks& links : piece.links) {
      if (!links.id || seen.add(*links.id, 0)) continue;
      faults.warn("repeated annotation ids",
                  "{}: the annotation id {} is repeated; each counts as an object", file,
                  links.id->text);
    }
  }
}

/// Sets the object's image and category, and tells whether it is sound.
bool link(Object& object, const AnnotationLinks& links, const IdIndex& images,
          const IdIndex& categories, const Dataset& dataset, Faults& faults) {
  object.image = images.find(links.image);
  object.category = categories.find(links.category);
  if (object.image < 0) {
    faults.error("annotations of unknown images",
                 "{}: {} has image_id {}, which is not among its images", dataset.name,
                 links.name(), links.image.text);
    return false;
  }
  if (object.category < 0) {
    faults.error("annotations of unknown categories",
                 "{}: {} has category_id {}, which is not among its categories ({})", dataset.name,
                 links.name(), links.category.text, list_ids(dataset.classes));
    return false;
  }
  const ImageRecord& image = dataset.images[object.image];
  const Outline& outline = object.outline;
  if (outline.kind == MaskKind::kRuns && image.width > 0 &&
      image.size() != cv::Size(outline.width, outline.height)) {
    faults.error("masks of another size than their image",
                 "{}: {} has an RLE of size [{}, {}], but image {} has height {} and width {}",
                 dataset.name, links.name(), outline.height, outline.width, image.id.text,
                 image.height, image.width);
    return false;
  }
  if (object.box.width == 0 || (object.box.width > 0 && object.box.height == 0)) {
    faults.warn("boxes of no size",
                "{}: {} has a box of no size; the box around its mask is used, and without one the "
                "object is dropped",
                dataset.name, links.name());
    object.box.width = kUnknown;
    return outline.kind != MaskKind::kNone;
  }
  return true;
}

}  // namespace

Dataset read_coco(const fs::path& file, const fs::path& images, Faults& faults,
                  std::span<const std::string> attributes) {
  Dataset dataset{.name = file.string()};
  std::vector<AnnotationPiece> pieces = read_lists(dataset, faults, attributes);
  const IdIndex image_index = index_images(dataset, images, faults);
  const IdIndex category_index = index_classes(dataset, faults);

  std::vector<size_t> offsets{0};
  for (const AnnotationPiece& piece : pieces)
    offsets.push_back(offsets.back() + piece.outlines.size());
  dataset.outlines.reserve(offsets.back());
  // Two long jobs that one thread must do run beside the many short ones.
  parallel_for(pieces.size() + 2, [&](size_t job) {
    if (job == 0) return warn_of_repeated_ids(pieces, dataset.name, faults);
    if (job == 1) {
      for (AnnotationPiece& piece : pieces) {
        dataset.outlines.insert(dataset.outlines.end(), piece.outlines.begin(),
                                piece.outlines.end());
        piece.outlines = OutlinePool();
      }
      return;
    }
    AnnotationPiece& piece = pieces[job - 2];
    size_t kept = 0;
    for (size_t i = 0; i < piece.objects.size(); ++i) {
      Object& object = piece.objects[i];
      object.outline.offset += offsets[job - 2];
      if (link(object, piece.links[i], image_index, category_index, dataset, faults)) {
        piece.objects[kept++] = object;
      }
    }
    piece.objects.resize(kept);
  });
  size_t objects = 0;
  for (const AnnotationPiece& piece : pieces) objects += piece.objects.size();
  dataset.objects.reserve(objects);
  for (AnnotationPiece& piece : pieces) {
    dataset.objects.insert(dataset.objects.end(), piece.objects.begin(), piece.objects.end());
    piece = {};
  }
  finish_objects(dataset, faults);
  return dataset;
}

}  // namespace maskwright
