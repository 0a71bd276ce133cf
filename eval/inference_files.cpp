#include <algorithm>
#include <set>

#include <maskwright/core/io/files.h>
#include <maskwright/core/log.h>
#include <maskwright/core/spec/value.h>
#include <maskwright/core/task.h>
#include <maskwright/core/text.h>
#include <maskwright/data/formats/coco.h>
#include <maskwright/data/image/output.h>
#include <maskwright/data/image/pixels.h>
#include <maskwright/data/reading.h>
#include <maskwright/eval/inference_files.h>

namespace maskwright {

namespace fs = std::filesystem;
using spec_detail::lower_case;

namespace {

// The kinds of seal.
constexpr const char* kOverlay = "overlay";
constexpr const char* kMask = "predicted mask";
constexpr const char* kIndex = "index";
constexpr const char* kAnnotations = "predicted labels";

fs::path normal(const fs::path& path) { return fs::absolute(path).lexically_normal(); }

bool lies_in(const fs::path& file, const fs::path& folder) {
  const fs::path relative = file.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

/// Leaves out what an earlier run wrote, which this one would overwrite.
std::vector<fs::path> inputs_of(const InferenceOptions& options, bool semantic) {
  std::vector<fs::path> files = options.images;
  for (const fs::path& written : {options.overlays, semantic ? options.masks : fs::path()}) {
    if (written.empty()) continue;
    std::error_code ignored;  // Reading or writing a file reports what is wrong with its path.
    const fs::path folder = fs::weakly_canonical(normal(options.output / written), ignored);
    const size_t left_out = std::erase_if(files, [&](const fs::path& file) {
      return lies_in(fs::weakly_canonical(normal(file), ignored), folder);
    });
    if (left_out == 0) continue;
    if (files.empty())
      refuse("{}: the images lie where pictures are written; choose another output folder",
             folder.string());
    log_warning("{}: its {} images are left out, since pictures are written there", folder.string(),
                left_out);
  }
  if (files.empty()) refuse("inference needs at least one image");
  return files;
}

/// Each file's path from the deepest folder that holds them all, so never with "..".
std::vector<fs::path> relative_names(const std::vector<fs::path>& files) {
  fs::path folder = normal(files.front()).parent_path();
  for (const fs::path& file : files) {
    while (folder.has_relative_path() && !lies_in(normal(file).parent_path(), folder))
      folder = folder.parent_path();
  }
  std::vector<fs::path> names;
  for (const fs::path& file : files) names.push_back(normal(file).lexically_relative(folder));
  return names;
}

/// How many images the model finds in a stack; 0 for a file of one.
int pages_in(const fs::path& file, const Spec& spec) {
  std::error_code ignored;  // A pipe can be read only once.
  if (spec.data.pages_as_channels || !lower_case(file.extension().native()).starts_with(".tif") ||
      !fs::is_regular_file(file, ignored)) {
    return 0;
  }
  ImageInfo info;
  try {
    info = probe_image(ImageRecord{.bytes = {file.string()}});
    if (info.pages == 1) (void)channels_taken(info.channels, info.alpha, spec, "");
    return info.pages > 1 ? info.pages : 0;
  } catch (const InputError&) {
    // Channels that are too many for the model, each on a page, are slices. If there are none,
    // reading the file says what is wrong with it.
    const bool plain = spec.model.input_channels == 1 || spec.model.input_channels == 3;
    return plain && info.slices() > 1 ? info.slices() : 0;
  }
}

/// Of a.jpg and a.png, the second becomes a-2.png; case does not count, as on some file systems.
std::vector<fs::path> with_unique_stems(std::vector<fs::path> names) {
  const auto key = [](fs::path name) { return lower_case(name.replace_extension().string()); };
  std::set<std::string> taken;
  std::vector<fs::path*> repeats;
  for (fs::path& name : names) {
    if (!taken.insert(key(name)).second) repeats.push_back(&name);
  }
  for (fs::path* name : repeats) {
    const fs::path first = *name;
    for (int copy = 2; !taken.insert(key(*name)).second; ++copy) {
      name->replace_filename(
          fmt::format("{}-{}{}", first.stem().string(), copy, first.extension().string()));
    }
  }
  return names;
}

void warn_of_old_encodings(const std::vector<fs::path>& names) {
  const auto is_old = [](const fs::path& name) { return to_utf8(name.native()) != name.native(); };
  const auto first = std::ranges::find_if(names, is_old);
  if (first == names.end()) return;
  log_warning("{}: the name is not UTF-8, so lists give it as {} ({} in all)", first->string(),
              to_utf8(first->native()),
              count_of(std::ranges::count_if(names, is_old), "such name"));
}

bool is_unsealed_index(std::string_view text) {
  return text.starts_with(kUnsealedCocoStart) && text.ends_with("\"annotations\": [\n\n]}\n");
}

/// Whether release 0.1 seems to have written `file`.
bool is_unsealed_picture(const fs::path& file) {
  return !is_recognized(file, sealed_as(kOverlay)) && !is_recognized(file, sealed_as(kMask)) &&
         is_recognized(file, image_of_kind("", true));
}

void write_picture(const fs::path& file, const cv::Mat& picture, const char* kind, bool doubtful) {
  if (doubtful && is_unsealed_picture(file) && !holds_unsealed(file, picture)) {
    refuse_to_replace(file);
  }
  write_image(file, picture, kind);
}

}  // namespace

InferenceFiles::InferenceFiles(const Spec& spec, const InferenceOptions& options) {
  const bool semantic = !task<TaskTraits>(spec).finds_objects;
  const auto place = [&](const fs::path& part) {
    return part.empty() ? part : options.output / part;
  };
  results = place(semantic ? "" : options.results);
  index = place(results.empty() ? "" : options.index);
  annotations = place(options.annotations);

  const std::vector<fs::path> files = inputs_of(options, semantic);
  const std::vector<fs::path> names = relative_names(files);
  warn_of_old_encodings(names);
  std::vector<fs::path> stems;
  for (size_t i = 0; i < files.size(); ++i) {
    const int pages = pages_in(files[i], spec);
    for (int page = std::min(pages, 1); page <= pages; ++page) {
      images.push_back(
          {.file = files[i], .name = page_name(names[i].string(), page), .page = page});
      fs::path& stem = stems.emplace_back(names[i]);
      if (page == 0) continue;
      stem.replace_filename(fmt::format("{}-{:0{}}{}", stem.stem().string(), page,
                                        std::to_string(pages).size(), stem.extension().string()));
    }
  }
  stems = with_unique_stems(std::move(stems));
  for (size_t i = 0; i < images.size(); ++i) {
    const auto in = [&](const fs::path& folder, const fs::path& extension) {
      if (folder.empty()) return folder;
      return fit_name(place(folder) / fs::path(stems[i]).replace_extension(extension));
    };
    const fs::path own = stems[i].extension();
    const std::string format = lower_case(own.native());
    const auto& side = options.side_files;
    Image& image = images[i];
    image.unique_name = stems[i];
    image.overlay = in(options.overlays,
                       format == ".jpg" || format == ".jpeg" || format == ".png" ? own : ".png");
    image.mask = in(semantic ? options.masks : "", ".png");
    image.side_file = side ? in(side->folder, side->extension) : "";
  }

  Origins inputs = origins_of(spec);
  inputs.files.insert(inputs.files.end(), files.begin(), files.end());
  inputs.files.insert(inputs.files.end(), options.also_read.begin(), options.also_read.end());
  OutputGuard guard(std::move(inputs));
  check_lists(guard);
  const bool indexed = is_recognized(index, is_unsealed_index);
  for (Image& image : images) {
    const Recognizer side_is_ours = options.side_files ? options.side_files->is_ours : Recognizer();
    guard.check_derived(image.side_file, side_is_ours);
    guard.check_derived(image.overlay, image_of_kind(kOverlay, true));
    guard.check_derived(image.mask, image_of_kind(kMask, true));
    image.doubtful = !indexed && !is_recognized(image.side_file, side_is_ours) &&
                     !(is_unsealed_picture(image.overlay) && is_unsealed_picture(image.mask));
  }
}

void InferenceFiles::check_lists(OutputGuard& guard) const {
  guard.check_derived(results, [](std::string_view text) {
    return text == "[]\n" || text.starts_with("[\n{\"image_id\": ");
  });
  guard.check_derived(index, sealed_as(kIndex, is_unsealed_index));
  // These are made to be corrected. Without a seal, only their age tells that nobody has.
  guard.check_derived(annotations, sealed_as(kAnnotations, [&](std::string_view text) {
                        const fs::path& before = index.empty() ? images.back().mask : index;
                        return text.starts_with(kUnsealedCocoStart) &&
                               (index.empty() ? is_unsealed_picture(before)
                                              : is_recognized(before, is_unsealed_index)) &&
                               fs::last_write_time(annotations) <
                                   fs::last_write_time(before) + std::chrono::seconds(10);
                      }));
}

void InferenceFiles::write_overlay(const Image& image, const cv::Mat& picture) {
  write_picture(image.overlay, picture, kOverlay, image.doubtful);
}

void InferenceFiles::write_mask(const Image& image, const cv::Mat& labels) {
  write_picture(image.mask, labels, kMask, image.doubtful);
}

void InferenceFiles::write_index(const Dataset& dataset) const {
  write_coco(index, dataset, kIndex);
}

void InferenceFiles::write_annotations(const Dataset& dataset) const {
  write_coco(annotations, dataset, kAnnotations);
}

}  // namespace maskwright
