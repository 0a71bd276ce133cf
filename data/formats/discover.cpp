#include <algorithm>
#include <array>
#include <map>
#include <set>

#include <maskwright/core/log.h>
#include <maskwright/core/spec/value.h>
#include <maskwright/data/formats/discover.h>
#include <maskwright/data/labels/folder.h>
#include <maskwright/data/names.h>
#include <maskwright/data/semantic/semantic.h>

namespace maskwright {
namespace fs = std::filesystem;
namespace {

using Parts = std::vector<LabelPart>;

bool has_split(const Parts& parts, Split split) {
  return std::ranges::count(parts, split, &LabelPart::split) > 0;
}

[[noreturn]] void refuse_rivals(const LabelPart& one, const LabelPart& other) {
  refuse("there are two sets of labels, {} ({}) and {} ({}); give the path of the one to use",
         one.labels.string(), name_of(one.format), other.labels.string(), name_of(other.format));
}

Parts parts_of_file(const fs::path& file, Format format) {
  if (format == Format::kCvat) return cvat_parts(file);
  if (format == Format::kYolo) return yolo_parts(file);
  return {{format, file}};
}

/// Keeps only the parts that are `preferred`, if there are any.
void prefer(Parts& parts, const std::function<bool(const LabelPart&)>& preferred) {
  if (std::ranges::any_of(parts, preferred)) std::erase_if(parts, std::not_fn(preferred));
}

class Search {
 public:
  Search(fs::path root, Faults& faults) : root_(std::move(root)), faults_(faults) {}

  Parts run() {
    walk_folders(root_, [&](const Folder& folder) { return visit(folder); });
    if (found_.empty()) found_ = choose_masks();
    if (found_.empty() && !broken_.empty()) throw InputError(broken_.front());
    for (const std::string& message : broken_)
      faults_.warn("files that cannot be read", "{}", message);
    if (has_split(found_, Split::kTrain)) {
      std::erase_if(found_, [&](const LabelPart& part) {
        if (part.split != Split::kAll) return false;
        faults_.warn("labels of no split", "{}: is not named train, val or test, and is left out",
                     part.labels.string());
        return true;
      });
    }
    for (const LabelPart& part : found_) {
      if (part.format != found_.front().format) refuse_rivals(found_.front(), part);
    }
    return found_;
  }

 private:
  /// Whether to look further down.
  bool visit(const Folder& folder) {
    Parts parts = voc_parts(folder.path);
    if (parts.empty()) parts = labels_in(folder);
    Split split = Split::kAll;
    for (const fs::path& name : folder.path.lexically_relative(root_)) {
      if (const Split named = split_named(name.native()); named != Split::kAll) split = named;
    }
    for (LabelPart& part : parts) {
      if (part.split == Split::kAll) part.split = split;
      found_.push_back(part);
    }
    if (parts.empty() && found_.empty()) note_masks(folder, split);
    return parts.empty();
  }

  std::optional<Format> look_at(const fs::path& file) {
    try {
      return format_of_file(file);
    } catch (const InputError& error) {
      broken_.emplace_back(error.what());
      return std::nullopt;
    }
  }

  /// Beside files of one image each, such a file is mostly a conversion of them.
  void warn_of_whole_sets(const Folder& folder, Format chosen) {
    for (const char* name : {"annotations.json", "_annotations.coco.json", "annotations.xml",
                             "coco.json", "via_region_data.json"}) {
      if (std::ranges::count(folder.files, name) == 0) continue;
      if (const auto format = look_at(folder.path / name); format && format != chosen) {
        faults_.warn("other labels that are not read",
                     "{}: is not read, but the {} files beside it are; give its path to use it",
                     (folder.path / name).string(), name_of(chosen));
      }
    }
  }

  Parts labels_in(const Folder& folder) {
    constexpr int kMostLooks = 1000;  // At files of one extension.
    std::map<std::string, int> looks{{".json", 0}, {".xml", 0}, {".csv", 0},
                                     {".yaml", 0}, {".yml", 0}, {".txt", 0}};
    Parts files;
    bool rows = false;
    for (const std::string& name : folder.files) {
      const auto count = looks.find(extension_of(name));
      if (count == looks.end() || count->second++ >= kMostLooks) continue;
      const bool text = count->first == ".txt";
      const std::optional<Format> format =
          text && rows ? std::nullopt : look_at(folder.path / name);
      if (text) {
        rows |= format == Format::kYolo;
      } else if (format == Format::kLabelMe || format == Format::kVoc) {
        warn_of_whole_sets(folder, *format);
        return {{*format, folder.path, images_beside(folder.path)}};
      } else if (format) {
        files.push_back({*format, folder.path / name, {}, split_named(name)});
      }
    }
    Parts parts;
    for (const LabelPart& file : choose_files(std::move(files))) {
      for (LabelPart& part : parts_of_file(file.labels, file.format)) {
        if (part.split == Split::kAll) part.split = file.split;
        parts.push_back(std::move(part));
      }
    }
    if (parts.empty() && rows) return {{Format::kYolo, folder.path, images_beside(folder.path)}};
    return parts;
  }

  /// Of the files that each label a whole set, one for each split.
  static Parts choose_files(Parts files) {
    prefer(files, [](const LabelPart& file) {
      return file.labels.filename().native().starts_with("instances");
    });
    if (std::ranges::count(files, Format::kYolo, &LabelPart::format) == std::ssize(files)) {
      prefer(files, [](const LabelPart& file) { return file.labels.filename() == "data.yaml"; });
    }
    if (has_split(files, Split::kTrain)) {
      // Beside the splits, this is all of them together.
      std::erase_if(files, [](const LabelPart& file) {
        return file.labels.filename() == "annotations.json";
      });
    }
    std::ranges::stable_sort(files, {}, &LabelPart::split);
    const auto twin = std::ranges::adjacent_find(files, {}, &LabelPart::split);
    if (twin != files.end()) refuse_rivals(twin[0], twin[1]);
    return files;
  }

  void note_masks(const Folder& folder, Split split) {
    std::set<std::string> stems;
    for (const std::string& name : folder.files) {
      if (is_image_name(name)) stems.insert(composed(without_extension(name)));
    }
    if (stems.empty()) return;
    const auto is_mask = [&](const std::string& name) {
      return is_image_name(name) && is_mask_of_any(name, stems);
    };
    const fs::path images = images_beside(folder.path);
    if (std::ranges::any_of(folder.files, is_mask)) {
      masks_.push_back({Format::kIdImages, folder.path, folder.path, split});
    } else if (images != folder.path) {
      masks_.push_back({Format::kIdImages, folder.path, images, split});
    }
  }

  /// Masks count only where there are no other labels, since tools export them beside those.
  Parts choose_masks() {
    const auto mentions = [&](const LabelPart& part, const char* word) {
      return spec_detail::lower_case(part.labels.lexically_relative(root_).native()).find(word) !=
             std::string::npos;
    };
    prefer(masks_, [&](const LabelPart& part) { return !mentions(part, "vis"); });
    prefer(masks_, [&](const LabelPart& part) { return mentions(part, "inst"); });
    std::map<fs::path, const LabelPart*> owners;
    for (const LabelPart& part : masks_) {
      const auto [owner, first] = owners.emplace(part.images, &part);
      if (!first) refuse_rivals(*owner->second, part);
    }
    return masks_;
  }

  fs::path root_;
  Faults& faults_;
  Parts found_;
  Parts masks_;
  std::vector<std::string> broken_;
};

Parts parts_at(const fs::path& path, const fs::path& images, Faults& faults) {
  if (goes_to_coco(path)) return {{Format::kCoco, path}};
  if (is_folder(path)) {
    if (own_name(path) == "segmentationobject") return voc_parts(folder_above(path));
    const Parts parts = Search(path, faults).run();
    if (!parts.empty() || images.empty() || lies_within(images, path)) return parts;
    const auto is_lossless = [](std::string_view name) {
      return is_image_name(name) && !extension_of(name).starts_with(".j");
    };
    return files_below(path, is_lossless).empty() ? Parts()
                                                  : Parts{{Format::kIdImages, path, images}};
  }
  const std::optional<Format> format = format_of_file(path);
  if (!format) return {};
  if (format == Format::kYolo && extension_of(path.native()) == ".txt") {
    refuse("{}: holds one image's YOLO labels; give their folder, or data.yaml", path.string());
  }
  const Parts parts = parts_of_file(path, *format);
  return parts.empty() ? Search(folder_above(path), faults).run() : parts;
}

}  // namespace

Split split_named(std::string_view name) {
  const std::string lower = spec_detail::lower_case(name);
  std::set<Split> named;
  for (const std::string_view word : split_at(lower, "0123456789 _-.()")) {
    if (word == "train" || word == "training") named.insert(Split::kTrain);
    if (word == "val" || word == "valid" || word == "validation") named.insert(Split::kVal);
    if (word == "test" || word == "testing") named.insert(Split::kTest);
  }
  return named.size() == 1 ? *named.begin() : Split::kAll;
}

Parts discover_labels(const fs::path& path, const fs::path& images, Faults& faults) {
  Parts parts = parts_at(path, images, faults);
  if (parts.empty()) {
    refuse("{}: {}. {}", path.string(),
           is_folder(path) ? "holds no labels that are recognized"
                           : "is in no label format that is recognized",
           kKnownFormats);
  }
  const bool split = has_split(parts, Split::kVal) || has_split(parts, Split::kTest);
  const bool trains = has_split(parts, Split::kTrain) || has_split(parts, Split::kAll);
  for (LabelPart& part : parts) {
    if (!split || !trains) {
      part.split = Split::kAll;
    } else if (part.split == Split::kAll) {
      part.split = Split::kTrain;
    }
  }
  return parts;
}

}  // namespace maskwright
