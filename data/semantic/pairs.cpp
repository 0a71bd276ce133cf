#include <algorithm>
#include <array>
#include <map>
#include <sstream>

#include <maskwright/core/io/files.h>
#include <maskwright/data/faults.h>
#include <maskwright/data/image/image.h>
#include <maskwright/data/labels/folder.h>
#include <maskwright/data/names.h>
#include <maskwright/data/semantic/semantic.h>

namespace maskwright {
namespace fs = std::filesystem;
namespace {

/// What public sets add to an image's name to name its mask.
constexpr auto kMaskSuffixes = std::to_array<std::string_view>(
    {"", "_mask", "-mask", "_label", "_labels", "_seg", "_segmentation", "_gt", "_masks",
     "_cp_masks", "_instances", "_instance", "_inst"});

bool lies_in(const fs::path& file, const fs::path& folder) {
  return !fs::absolute(file)
              .lexically_normal()
              .lexically_relative(fs::absolute(folder).lexically_normal())
              .native()
              .starts_with("..");
}

void add_pair(Dataset& dataset, const fs::path& image, const std::string& name,
              const fs::path& mask) {
  dataset.images.push_back(
      {.id = {name, true}, .name = name, .bytes = {image.string()}, .mask_file = mask.string()});
}

void pair_by_line(Dataset& dataset, const DataSource& source, bool skip_missing, Faults& faults) {
  if (source.image_lists.size() != source.mask_lists.size()) {
    refuse("{}: there are {} lists of images but {} of masks", source.mask_lists.front().string(),
           source.image_lists.size(), source.mask_lists.size());
  }
  for (size_t list = 0; list < source.image_lists.size(); ++list) {
    std::vector<fs::path> images = read_path_list(source.image_lists[list]);
    std::vector<fs::path> masks = read_path_list(source.mask_lists[list]);
    std::ranges::transform(images, images.begin(), as_stored);
    std::ranges::transform(masks, masks.begin(), as_stored);
    if (images.size() != masks.size()) {
      refuse("{} lists {} images but {} lists {} masks; they are paired by line",
             source.image_lists[list].string(), images.size(), source.mask_lists[list].string(),
             masks.size());
    }
    for (size_t i = 0; i < images.size(); ++i) {
      std::error_code ignored;
      if (skip_missing && !(fs::exists(images[i], ignored) && fs::exists(masks[i], ignored))) {
        faults.warn("pairs that lack a file", "{} or its mask {} is missing; the pair is left out",
                    images[i].string(), masks[i].string());
      } else {
        add_pair(dataset, images[i], images[i].filename().string(), masks[i]);
      }
    }
  }
}

using MasksByName = std::map<std::string, std::vector<fs::path>>;

MasksByName::const_iterator find_mask(const MasksByName& masks, const fs::path& name) {
  const std::string stem = fs::path(name).replace_extension().string();
  if (masks.contains(name.string())) return masks.find(name.string());  // a.jpg.png
  for (const std::string_view suffix : kMaskSuffixes) {
    const auto found = masks.find(stem + std::string(suffix));
    if (found != masks.end()) return found;
  }
  return masks.end();
}

void pair_by_name(Dataset& dataset, const DataSource& source, bool skip_missing, Faults& faults) {
  const bool listed = !source.image_lists.empty();
  std::error_code ignored;
  std::vector<fs::path> images = list_source_images(source);
  std::vector<fs::path> mask_files = list_images(source.masks);
  const bool together = !listed && fs::equivalent(source.images, source.masks, ignored);
  if (together) {
    std::set<std::string> stems;
    for (const fs::path& file : images) stems.insert(composed(file.stem().native()));
    const auto is_mask = [&](const fs::path& file) {
      return is_mask_of_any(file.filename(), stems);
    };
    std::erase_if(images, is_mask);
    std::erase_if(mask_files, std::not_fn(is_mask));
    if (mask_files.empty()) {
      refuse(
          "{}: is given for both images and masks, but holds no mask named as NAME_mask.png is "
          "for NAME.jpg; rename the masks, or move them to a folder of their own",
          source.masks.string());
    }
  }
  MasksByName masks;
  for (const fs::path& mask : mask_files) {
    masks[composed(mask.lexically_relative(source.masks).replace_extension().native())].push_back(
        mask);
  }
  const bool nested = !listed && !together && lies_in(source.masks, source.images);
  std::map<std::string, fs::path> owners;
  for (const fs::path& image : images) {
    if (nested && lies_in(image, source.masks)) continue;
    const fs::path name = listed ? image.filename() : image.lexically_relative(source.images);
    const auto found = find_mask(masks, composed(name.native()));
    if (found == masks.end()) {
      const std::string tried = (source.masks / name).replace_extension(".png").string();
      if (skip_missing) {
        faults.warn("pairs that lack a file", "{}: has no mask such as {} and is left out",
                    image.string(), tried);
      } else {
        faults.error("images without a mask",
                     "{}: has no mask; there is no {}, nor that name with another extension",
                     image.string(), tried);
      }
    } else if (const auto [owner, first] = owners.emplace(found->first, image);
               !first && owner->second != image) {
      faults.error("masks of two images", "{} and {} would share the mask {}; rename one",
                   owner->second.string(), image.string(), found->second[0].string());
    } else if (found->second.size() > 1) {
      faults.error("images with two masks", "{}: has two masks, {} and {}; remove one",
                   image.string(), found->second[0].string(), found->second[1].string());
    } else {
      add_pair(dataset, image, name.string(), found->second[0]);
    }
  }
  for (const auto& [name, files] : masks) {
    if (listed || owners.contains(name)) continue;
    faults.warn("masks without an image", "{}: has no image in {} and is left out",
                files[0].string(), source.images.string());
  }
}

}  // namespace

bool is_mask_of_any(const std::string& file, const std::set<std::string>& stems) {
  const std::string stem = composed(without_extension(file));
  return std::ranges::any_of(kMaskSuffixes, [&](std::string_view suffix) {
    return !suffix.empty() && stem.ends_with(suffix) &&
           stems.contains(stem.substr(0, stem.size() - suffix.size()));
  });
}

std::vector<fs::path> list_source_images(const DataSource& source) {
  if (source.image_lists.empty()) return list_images(source.images);
  std::vector<fs::path> images;
  for (const fs::path& list : source.image_lists) {
    for (const fs::path& image : read_path_list(list)) images.push_back(as_stored(image));
  }
  return images;
}

Dataset pair_mask_files(const DataSource& source, bool skip_missing, Faults& faults) {
  Dataset dataset{
      .name = (source.image_lists.empty() ? source.images : source.image_lists[0]).string()};
  if (dataset.name.empty()) refuse("the data names neither images nor annotations");
  if (!source.mask_lists.empty()) {
    pair_by_line(dataset, source, skip_missing, faults);
  } else if (!source.masks.empty()) {
    pair_by_name(dataset, source, skip_missing, faults);
  } else {
    refuse("{}: has no labels; give masks, mask_lists or annotations beside it", dataset.name);
  }
  return dataset;
}

}  // namespace maskwright
